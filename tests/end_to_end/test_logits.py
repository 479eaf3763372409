"""Tiny models give llama.cpp's own logits, for each family and each type of weight."""

import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from families import FAMILIES
from harness import built, graph_splits, on_llama_cpu, refusals, run
from model_parts import VOCABULARY
from tiny_models import FLOAT_ERROR, ROUNDED_ERROR, logit_error, write_model, write_model_of_type

STEPS = 6
WEIGHT_TYPES = [
    *["F16", "BF16", "Q8_0", "Q5_1", "Q5_0", "Q4_1", "Q4_0", "Q1_0", "TQ2_0", "TQ1_0", "MXFP4"],
    *["Q6_K", "Q5_K", "Q4_K", "Q3_K", "Q2_K", "IQ4_NL", "IQ4_XS", "IQ3_S", "IQ3_XXS"],
    *["IQ2_S", "IQ2_XS", "IQ2_XXS", "IQ1_M", "IQ1_S"],
]


@pytest.fixture(scope="module", autouse=True)
def models_of_types(request, tmp_path_factory):
    """Made on the spare cores while the tests before theirs run."""
    specs = (item.callspec for item in request.session.items if hasattr(item, "callspec"))
    wanted = [name for spec in specs if (name := spec.params.get("typed_model"))]
    kept = request.config.cache.mkdir("tiny_models")
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        yield {
            name: pool.submit(write_model_of_type, tmp_path_factory.mktemp(name), name, kept)
            for name in wanted
        }
        pool.shutdown(cancel_futures=True)


@pytest.fixture
def check(server, tmp_path, record_property):
    """Compares a prompt's and some steps' logits. scripts/model_table.py reads what it records."""

    def job(side, model, options):
        sizes = ["--depth", 21, "--prompt", 37, "--generate", STEPS, "--repeats", 0]
        files = ["--prompt-logits", tmp_path / f"{side}.0", "--logits", tmp_path / f"{side}.1"]
        return [built("llama_drive"), model, "--threads", 1, *sizes, *files, *options]

    def logits(side):
        parts = [np.fromfile(tmp_path / f"{side}.{part}", np.float32) for part in (0, 1)]
        return np.concatenate(parts).reshape(1 + STEPS, VOCABULARY)

    def compare(model, tolerance, *options):
        run(on_llama_cpu(job("theirs", model, options)))
        log = server.run([*job("ours", model, options), "--device", "Outboard0"], STEPS + 2).stderr
        error = logit_error(logits("ours"), logits("theirs"))
        record_property("error", error)
        record_property("splits", graph_splits(log))
        assert refusals(log) == []
        assert graph_splits(log) == 2  # The client looks up the embeddings, as it does for CUDA.
        assert error < tolerance

    return compare


@pytest.mark.parametrize("flash_attention", [0, 1])
@pytest.mark.parametrize("name", FAMILIES)
def test_family(check, tmp_path, record_property, name, flash_attention):
    record_property("family", FAMILIES[name].title)
    record_property("features", FAMILIES[name].features)
    check(write_model(tmp_path, name), FLOAT_ERROR, "--flash-attn", flash_attention)


@pytest.mark.parametrize("name", [name for name, family in FAMILIES.items() if family.mix])
def test_quantised_family(check, tmp_path, record_property, name):
    record_property("family", FAMILIES[name].title)
    record_property("mix", FAMILIES[name].mix)
    check(write_model(tmp_path, name, FAMILIES[name].mix), ROUNDED_ERROR)


@pytest.mark.parametrize(
    ("name", "flash_attention"),
    [
        *[("qwen3", 0), ("qwen3", 1), ("gpt-oss", 1), ("qwen35", 1)],
        *[("mamba", 0), ("mamba2", 0), ("rwkv7", 0)],
    ],
)
def test_several_sequences_in_changing_batches(check, tmp_path, name, flash_attention):
    options = ["--streams", 3, "--vary", 1, "--flash-attn", flash_attention]
    check(write_model(tmp_path, name), FLOAT_ERROR, *options)


@pytest.mark.parametrize("cache_type", ["q8_0", "q4_0"])
@pytest.mark.parametrize("name", ["llama", "gemma3", "gpt-oss"])
def test_quantised_cache(check, tmp_path, name, cache_type):
    check(write_model(tmp_path, name), ROUNDED_ERROR, "--flash-attn", 1, "--cache-type", cache_type)


@pytest.mark.parametrize("typed_model", WEIGHT_TYPES)
def test_weight_type(check, models_of_types, record_property, typed_model):
    record_property("type", typed_model)
    tolerance = FLOAT_ERROR if typed_model == "F16" else ROUNDED_ERROR
    check(models_of_types[typed_model].result(), tolerance)
