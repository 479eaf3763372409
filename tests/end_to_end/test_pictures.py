"""Tiny vision encoders through mtmd, each feeding its family's text model.

Only a picture gives a token different positions in the sections of a RoPE.
"""

import base64
import re

import numpy as np
import pytest
from harness import refusals
from llama_server import PICTURE, logits_on_both
from model_parts import WIDTH, Part, settings, weights
from tiny_models import FLOAT_ERROR, logit_error, random_tensor, write_gguf, write_model

HEADS, INNER, PATCH, SIDE, LAYERS = 2, 208, 4, 32, 2


def named(**shapes):
    """Double underscores stand for dots."""
    return weights(**{name.replace("__", "."): shape for name, shape in shapes.items()})


def encoder(width, fused=False, gated=False):
    square = (width, width)
    layer = weights(attn_q=square, attn_k=square, attn_v=square)
    layer = weights(attn_qkv=(3 * width, width)) if fused else layer
    layer += weights(ln1=(width,), ln2=(width,), attn_out=square)
    layer += weights(ffn_up=(INNER, width), ffn_down=(width, INNER))
    layer += weights(ffn_gate=(INNER, width)) if gated else Part()
    shapes = layer.biased().shapes
    return (
        Part({f"v.blk.{i}.{name}": s for i in range(LAYERS) for name, s in shapes.items()})
        + named(v__patch_embd=(width, 3, PATCH, PATCH), v__post_ln=(width,))
        + settings("vision", embedding_length=width, feed_forward_length=INNER, block_count=LAYERS)
        + settings("vision", image_size=SIDE, patch_size=PATCH, projection_dim=WIDTH)
        + settings("vision", image_mean=[0.5] * 3, image_std=[0.25] * 3)
        + settings("vision.attention", head_count=HEADS, layer_norm_epsilon=1e-6)
        + settings(has_vision_encoder=True)
    )


def learnt_positions(width):
    table = named(v__position_embd=((SIDE // PATCH) ** 2, width))
    return table + Part({"v.patch_embd.bias": (width,), "v.post_ln.bias": (width,)})


def qwen_merger(width):
    """A second frame's patches, and the network that makes one token of four."""
    matrices = named(mm__0=(INNER, 4 * width), mm__2=(WIDTH, INNER)).biased()
    return matrices + Part({"v.patch_embd.weight.1": (width, 3, PATCH, PATCH)})


# Heads of 72 and 80, as in the real ones.
ENCODERS = {
    "gemma3": (
        "Gemma 3 vision",
        "SigLIP: patches, heads of 72, pooling",
        encoder(144)
        + learnt_positions(144)
        + named(mm__input_projection=(144, WIDTH), mm__soft_emb_norm=(144,))
        + settings(projector_type="gemma3", use_gelu=True)
        + settings("vision.projector", scale_factor=2),
    ),
    "qwen2vl": (
        "Qwen2.5-VL vision",
        "RoPE in two dimensions, windows, heads of 80",
        encoder(160, gated=True)
        + qwen_merger(160)
        + settings(projector_type="qwen2.5vl_merger", use_silu=True)
        + settings("vision", n_wa_pattern=2, window_size=16),
    ),
    "qwen3vl": (
        "Qwen3-VL vision",
        "RoPE in two dimensions, resized positions, deep stack",
        encoder(144, fused=True)
        + learnt_positions(144)
        + qwen_merger(144)
        + named(
            v__deepstack__0__norm=(576,),
            v__deepstack__0__fc1=(INNER, 576),
            v__deepstack__0__fc2=(WIDTH, INNER),
        ).biased()
        + settings(projector_type="qwen3vl_merger", use_gelu=True)
        + settings("vision", spatial_merge_size=2),
    ),
}


def write_encoder(path, part):
    random, tensors = np.random.default_rng(3), {}
    for name, shape in part.shapes.items():
        values = random_tensor(random, name, shape)
        if len(shape) == 4:
            values /= np.sqrt(3 * PATCH, dtype=np.float32)
        halves = len(shape) > 1 and "position" not in name and "projection" not in name
        tensors[name] = values.astype(np.float16) if halves else values
    about = {f"clip.{key}": value for key, value in part.settings.items()}
    return write_gguf(path, "clip", about, tensors)


def noise_picture(columns, rows):
    pixels = np.random.default_rng(4).bytes(3 * columns * rows)
    return base64.b64encode(f"P6 {columns} {rows} 255\n".encode() + pixels).decode()


@pytest.mark.parametrize("flash_attention", ["off", "on"])
@pytest.mark.parametrize("name", ENCODERS)
def test_picture(server, tmp_path, record_property, name, flash_attention):
    title, features, part = ENCODERS[name]
    options = ["--mmproj", write_encoder(tmp_path / "encoder.gguf", part), "-fa", flash_attention]
    options += ["--image-max-tokens", 64]
    prompt = {"prompt_string": f"a{PICTURE}b", "multimodal_data": [noise_picture(56, 40)]}
    path = write_model(tmp_path, name)
    ours, theirs, log = logits_on_both(server, tmp_path, path, prompt, *options)
    error = logit_error(ours, theirs)
    splits = max(map(int, re.findall(r"alloc_compute_meta: graph splits = (\d+)", log)))
    figures = {"family": title, "features": features, "error": error, "splits": splits}
    for figure in figures.items():
        record_property(*figure)
    assert "CLIP using Outboard0" in log
    assert refusals(log) == []
    assert splits == 1
    assert error < FLOAT_ERROR
