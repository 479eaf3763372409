"""The same plugin in the other builds of llama.cpp that scripts/get_hosts.sh has installed."""

import pytest
from harness import ASSETS, graph_splits, refusals
from llama_server import logits_on_both, tokens
from tiny_models import FLOAT_ERROR, logit_error, write_model

# The usual build is from after April 2026, when ggml moved its tables about. 6999 is from before.
BUILDS = sorted({"llama-6999", *(path.name for path in ASSETS.glob("llama-[0-9]*[0-9]"))})


# Not DeepSeek: with groups of experts, 6999's own CPU disagrees with later builds and with us.
@pytest.mark.parametrize("name", ["llama", "gpt-oss", "qwen3moe", "mamba2"])
@pytest.mark.parametrize("build", BUILDS)
def test_build(server, tmp_path, build, name):
    path = write_model(tmp_path, name)
    ours, theirs, log = logits_on_both(server, tmp_path, path, tokens(40), "-ngl", 99, build=build)
    assert refusals(log) == []
    # Old builds touch a recurrent state before they look up the embeddings, on any GPU.
    assert graph_splits(log) <= (3 if name == "mamba2" else 2)
    assert logit_error(ours, theirs) < FLOAT_ERROR
