"""llama.cpp's own programs on real models."""

import json
import re
import urllib.request
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from harness import (
    DEVICE,
    PATIENCE_S,
    ROOT,
    background,
    built,
    free_port,
    graph_splits,
    llama,
    model,
    on_llama_cpu,
    run,
    through,
)

CACHE_TYPES = ["f32", "f16", "bf16", "q8_0", "q4_0", "q4_1", "q5_0", "q5_1", "iq4_nl"]
CAPITALS = {"France": "Paris", "Italy": "Rome", "Japan": "Tokyo", "Germany": "Berlin"}


def completion(*options, prompt="The capital of France is", tokens=4):
    greedy = ["-p", prompt, "-n", tokens, "--temp", 0, "-no-cnv", "--no-display-prompt"]
    return llama("completion", model("chat-q4_k_m"), "-c", 256, "-v", *greedy, *options)


@pytest.mark.parametrize("flash_attention", ["on", "off"])
def test_completion(server, flash_attention):
    result = server.run(completion("-fa", flash_attention), graphs=4)
    assert result.stdout.split()[0].startswith("Paris")
    assert graph_splits(result.stderr) <= 2
    assert re.search(rf"using .* on {server.address}", result.stderr)
    assert "left to this machine's CPU" not in result.stderr


def test_completion_without_a_server():
    result = run(through(DEVICE, completion()), OUTBOARD_LOG="debug")
    assert result.stdout.split()[0].startswith("Paris")
    assert graph_splits(result.stderr) <= 2
    assert re.search(r"outboard debug: plan \d+: \d{3} nodes", result.stderr)


@pytest.mark.parametrize("cache_type", CACHE_TYPES)
def test_cache_type(server, cache_type):
    result = server.run(completion("-fa", "on", "-ctk", cache_type, "-ctv", cache_type), graphs=4)
    assert "Paris" in result.stdout
    assert graph_splits(result.stderr) <= 2
    assert f"K ({cache_type})" in result.stderr


@pytest.mark.parametrize("cache_type", ["f16", "q8_0"])
def test_counting_goes_on_across_a_context_shift(server, cache_type):
    prompt = ", ".join(str(number) for number in range(1, 64)) + ","  # Nearly all 256 cells.
    command = completion(
        "--context-shift", "--keep", 8, "-ctk", cache_type, prompt=prompt, tokens=32
    )
    result = server.run(command, graphs=32)
    assert "applying K-shift" in result.stderr
    assert result.stdout.startswith(" 64, 65, 66, 67, 68, 69, 70, 71,")


@pytest.mark.parametrize("name", ["chat-f16", "chat-q4_k_m"])
def test_perplexity(server, name):
    def estimate(result):
        return float(re.search(r"Final estimate: PPL = ([\d.]+)", result.stdout + result.stderr)[1])

    command = llama("perplexity", model(name), "-f", ROOT / "LICENSE", "-c", 256, "-b", 256)
    command += ["--chunks", 4]
    ours = server.run([*command, "-v"], graphs=4)
    assert estimate(ours) == pytest.approx(estimate(run(on_llama_cpu(command))), rel=0.005)
    assert graph_splits(ours.stderr) <= 2


# Through llama_drive, because llama-embedding often exits before it has printed all its numbers.
@pytest.mark.parametrize("flash_attention", [0, 1])
def test_embeddings(server, tmp_path, flash_attention):
    lines = ["A heron stood in the shallows.", "Invoices are due in thirty days, net.", "Yes"]
    (tmp_path / "lines").write_text("\n".join(lines))
    command = [built("llama_drive"), model("embed-f16"), "--embed", tmp_path / "lines"]
    command += ["--streams", 2, "--threads", 1, "--flash-attn", flash_attention, "--embeddings"]
    result = server.run([*command, tmp_path / "ours", "--device", "Outboard0"], graphs=2)
    run(on_llama_cpu([*command, tmp_path / "theirs"]))
    ours, theirs = (
        np.fromfile(tmp_path / side, np.float32).reshape(len(lines), 384)
        for side in ("ours", "theirs")
    )
    norms = np.linalg.norm(ours, axis=1) * np.linalg.norm(theirs, axis=1)
    assert ((ours * theirs).sum(axis=1) / norms).min() >= 0.999
    assert graph_splits(result.stderr) <= 2


def test_llama_server_answers_four_requests_at_once(server, tmp_path):
    port = free_port()
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def ask(country):
        body = {"prompt": f"The capital of {country} is", "temperature": 0, "n_predict": 24}
        request = urllib.request.Request(
            f"http://127.0.0.1:{port}/completion",
            json.dumps(body | {"ignore_eos": True}).encode(),
            {"Content-Type": "application/json"},
        )
        with opener.open(request, timeout=PATIENCE_S) as response:
            return json.load(response)

    command = llama("server", model("chat-q4_k_m"), "-np", 4, "-c", 1024)
    command += ["--host", "127.0.0.1", "--port", port]
    with (
        server.running_graphs(24),
        background(through(server.address, command), tmp_path / "llama.log") as program,
    ):
        program.wait_for(r"listening on http")
        with ThreadPoolExecutor(len(CAPITALS)) as pool:
            answers = list(pool.map(ask, CAPITALS))
    for answer, capital in zip(answers, CAPITALS.values(), strict=True):
        assert capital in answer["content"]
    assert {answer["id_slot"] for answer in answers} == {0, 1, 2, 3}
    assert server.graphs_run() < 3 * 24, "the requests shared no batches"
