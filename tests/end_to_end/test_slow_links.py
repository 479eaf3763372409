"""`outboard run --logits`, under llama.cpp."""

import numpy as np
import pytest
from harness import ROOT, built, model, run

ROWS = 24


def run_with_logits(server, mode, arguments):
    command = [built("outboard"), "run", "--device", server.address, "--logits", mode, "--"]
    with server.running_graphs(1):
        run([*command, built("llama_drive"), *arguments, "--device", "Outboard0", "--threads", 1])


def log_sum_exp(rows):
    return np.logaddexp.reduce(rows.astype(np.float64), axis=1)


@pytest.mark.parametrize("batch", [1, ROWS])
def test_logits_shrink_as_promised(server, tmp_path, batch):
    def logits(mode):
        score = ["--score", ROOT / "LICENSE", "--tokens", ROWS, "--batch", batch]
        run_with_logits(server, mode, [model("chat-q4_k_m"), *score, "--logits", tmp_path / "out"])
        return np.fromfile(tmp_path / "out", np.float32).reshape(ROWS, -1)

    exact, halves, top = logits("exact"), logits("f16"), logits("top:40")
    assert (halves != exact).any()
    np.testing.assert_array_equal(halves, exact.astype(np.float16).astype(np.float32))
    order = np.argsort(-exact, axis=1, kind="stable")
    ranked, expected = (np.take_along_axis(rows, order, axis=1) for rows in (top, exact))
    np.testing.assert_array_equal(ranked[:, :40], expected[:, :40])
    assert (ranked[:, 40:] == ranked[:, -1:]).all()
    assert (ranked[:, -1] < ranked[:, 39]).all()
    np.testing.assert_allclose(log_sum_exp(top), log_sum_exp(exact), rtol=0, atol=1e-5)


@pytest.mark.parametrize("mode", ["f16", "top:4"])
def test_embeddings_stay_exact(server, tmp_path, mode):
    (tmp_path / "lines").write_text("A heron stood in the shallows.\nYes")

    def embeddings(mode):
        embed = ["--embed", tmp_path / "lines", "--embeddings", tmp_path / "out"]
        run_with_logits(server, mode, [model("embed-f16"), *embed])
        return (tmp_path / "out").read_bytes()

    assert embeddings(mode) == embeddings("exact")
