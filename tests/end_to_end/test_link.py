"""What crosses the link, and what llama.cpp does when there is none."""

import socket

import pytest
from harness import BUILD, PATIENCE_S, background, built, free_port, llama, model, run, through
from lab import listens
from tiny_models import write_model

STEPS = 32


def count_traffic(server, folder, model_path, depth):
    """The link's totals before some steady steps, and after them."""
    port = free_port()
    relay = [built("slow_link"), port, server.address.split(":")[1], 0, 0, "--control"]
    drive = [built("llama_drive"), model_path, "--device", "Outboard0", "--threads", 1]
    drive += ["--depth", depth, "--prompt", 0, "--generate", STEPS, "--repeats", 1, "--pause", 1]
    totals = []
    with server.running_graphs(2 * STEPS), background(relay, folder / "link.log") as link:
        link.wait_until(lambda: listens(port))
        with background(through(f"127.0.0.1:{port}", drive), folder / "drive.log") as client:
            for pause in (1, 2):
                assert client.json_line(pause) == {"paused": True}
                link.send("0 0")
                totals.append(link.json_line(pause))
                client.send("")
            assert client.process.wait(PATIENCE_S) == 0
    return totals


def assert_steady(before, after):
    assert after["turns"] - before["turns"] == STEPS
    assert (after["bytes_up"] - before["bytes_up"]) / STEPS < 32_000


def test_a_token_is_one_round_trip_and_loading_a_few(server, tmp_path):
    before, after = count_traffic(server, tmp_path, model("chat-q4_k_m"), depth=0)
    assert_steady(before, after)
    assert before["turns"] - STEPS < 30  # The model has 272 tensors.


def test_a_token_stays_small_at_depth_8192(server, tmp_path):
    assert_steady(*count_traffic(server, tmp_path, write_model(tmp_path, "llama"), depth=8192))


def endless_completion(*options):
    endless = ["-p", "Once upon a time", "-n", -1, "--ignore-eos", "-no-cnv", "-c", 4096]
    return llama("completion", model("chat-q4_k_m"), *endless, *options)


@pytest.mark.parametrize("launcher", ["outboard run", "variables"])
def test_no_server_there(launcher):
    with socket.socket() as closed:  # Bound, so the port is ours, but not listening.
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        if launcher == "outboard run":
            result = run(through(address, endless_completion()), check=False)
        else:
            result = run(
                endless_completion(),
                check=False,
                GGML_BACKEND_PATH=str(BUILD / "lib" / "libggml-outboard.so"),
                LLAMA_ARG_DEVICE="Outboard0",
                OUTBOARD_DEVICE=address,
            )
    assert result.returncode == 1
    assert address in result.stderr
    assert result.stdout == ""


@pytest.mark.parametrize("temperature", [0, 0.8])
def test_server_killed_while_generating(server, tmp_path, temperature):
    """llama.cpp is left to find out by itself, as it is without `outboard run`."""
    variables = {"OUTBOARD_EXIT_ON_FAILURE": "0", "OUTBOARD_RECONNECT_WINDOW": "0.2"}
    command = through(server.address, endless_completion("--temp", temperature))
    with background(command, tmp_path / "llama.log", **variables) as client:
        client.wait_for(r"Once upon a time(?:\W+\w+){5}")
        server.program.process.kill()
        assert client.process.wait(PATIENCE_S) == 1, client.log()[-3000:]
        assert f"the device {server.address} has failed" in client.log()
