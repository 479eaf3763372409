"""Tiny models give llama.cpp's own logits, for each architecture and each type of weight."""

import numpy as np
import pytest
from harness import built, graph_splits, on_llama_cpu, run
from tiny_models import LAYER_SHAPES, VOCABULARY, write_model

STEPS = 6
# The largest error of a logit, in standard deviations of the logits. Both sides round activations
# to the weights' precision, or to 8 bits for quantised weights, but not in the same way.
FLOAT_ERROR = 0.01
ROUNDED_ERROR = 0.15
WEIGHT_TYPES = ["F16", "BF16", "Q4_0", "Q4_1", "Q5_0", "Q5_1", "Q8_0", "Q4_K", "Q5_K", "Q6_K"]


def compare(server, folder, model, *options):
    """Returns the largest error in a prompt's and some steps' logits, and our side's run."""

    def job(side):
        sizes = ["--depth", 21, "--prompt", 37, "--generate", STEPS, "--repeats", 0]
        files = ["--prompt-logits", folder / f"{side}.prompt", "--logits", folder / f"{side}.steps"]
        return [built("llama_drive"), model, "--threads", 1, *sizes, *files, *options]

    def logits(side):
        parts = [np.fromfile(folder / f"{side}.{part}", np.float32) for part in ("prompt", "steps")]
        return np.concatenate(parts).reshape(1 + STEPS, VOCABULARY)

    run(on_llama_cpu(job("theirs")))
    result = server.run([*job("ours"), "--device", "Outboard0"], graphs=STEPS + 2)
    return np.abs(logits("ours") - logits("theirs")).max() / logits("theirs").std(), result


@pytest.mark.parametrize("flash_attention", [0, 1])
@pytest.mark.parametrize("architecture", LAYER_SHAPES)
def test_architecture(server, tmp_path, architecture, flash_attention):
    model = write_model(tmp_path, architecture)
    error, result = compare(server, tmp_path, model, "--flash-attn", flash_attention)
    assert error < FLOAT_ERROR
    assert graph_splits(result.stderr) <= 2


@pytest.mark.parametrize("weight_type", WEIGHT_TYPES)
def test_weight_type(server, tmp_path, weight_type):
    error, result = compare(server, tmp_path, write_model(tmp_path, "llama", weight_type))
    assert error < (FLOAT_ERROR if weight_type == "F16" else ROUNDED_ERROR)
    assert graph_splits(result.stderr) <= 2


@pytest.mark.parametrize("flash_attention", [0, 1])
def test_several_sequences_in_changing_batches(server, tmp_path, flash_attention):
    options = ["--streams", 3, "--vary", 1, "--flash-attn", flash_attention]
    error, _ = compare(server, tmp_path, write_model(tmp_path, "qwen3"), *options)
    assert error < FLOAT_ERROR


def test_what_is_refused_runs_on_the_client_and_is_named_once(server, tmp_path):
    error, result = compare(server, tmp_path, write_model(tmp_path, "llama", "Q3_K"))
    assert error < ROUNDED_ERROR
    assert graph_splits(result.stderr) > 2
    assert result.stderr.count("MUL_MAT of q3_K is left to this machine's CPU") == 1
