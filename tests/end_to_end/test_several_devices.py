"""One model split by layers over a list of devices."""

import re
import signal
from contextlib import ExitStack

import pytest
from harness import DEVICE, PATIENCE_S, Server, background, built, graph_splits, through
from llama_server import llama_server, tokens
from test_link import endless_completion
from tiny_models import FLOAT_ERROR, logit_error, write_model


@pytest.fixture
def start_server(tmp_path, tmp_path_factory):
    command = ["env", f"XDG_CACHE_HOME={tmp_path}", built("outboard"), "serve"]
    command += ["--listen", "127.0.0.1:0", "--device", DEVICE]
    with ExitStack() as stack:
        yield lambda: Server(
            stack.enter_context(background(command, tmp_path_factory.mktemp("server") / "log"))
        )


@pytest.mark.parametrize(
    ("name", "kinds"),
    [("llama", "server,server"), ("gemma3", "local,server"), ("qwen3next", "server,server,server")],
)
def test_a_split_model_gives_the_same_logits(start_server, tmp_path, name, kinds):
    servers = [start_server() if kind == "server" else None for kind in kinds.split(",")]
    devices = ",".join(server.address if server else DEVICE for server in servers)
    path = write_model(tmp_path, name)
    shares = ",".join(["1"] * (len(servers) - 1) + ["2"])  # A layer each, and the output matrix.
    with ExitStack() as stack:
        for server in filter(None, servers):
            stack.enter_context(server.running_graphs(5))
        with llama_server(devices, path, "-ts", shares, log_folder=tmp_path) as ours:
            logits = ours.logits(tokens(40))
    with llama_server(None, path, log_folder=tmp_path) as theirs:
        assert logit_error(logits, theirs.logits(tokens(40))) < FLOAT_ERROR
    log = ours.program.log()
    for number in range(len(servers)):
        assert re.search(rf"layer +{number} assigned to device Outboard{number}", log)
    assert graph_splits(log) == 1 + len(servers)


def test_a_frozen_server_is_named(start_server, tmp_path):
    frozen, healthy = start_server(), start_server()
    command = through(f"{frozen.address},{healthy.address}", endless_completion())
    command = ["env", "OUTBOARD_SILENCE_TIMEOUT=3", "OUTBOARD_RECONNECT_WINDOW=1", *command]
    with healthy.running_graphs(5), background(command, tmp_path / "llama.log") as client:
        client.wait_for(r"Once upon a time(?:\W+\w+){5}")
        frozen.program.process.send_signal(signal.SIGSTOP)
        assert client.process.wait(PATIENCE_S) == 1, client.log()[-3000:]
    assert re.findall(r"the device (\S+) has failed", client.log()) == [frozen.address]
