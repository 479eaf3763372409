#!/usr/bin/env python3
"""Write a safetensors file with the shapes of RWKV-X and random, well-scaled weights.

GGUF has no names for its attention blocks. Needs numpy.

    synth_rwkv_x.py rwkv-x-0.2b x.safetensors
"""

import argparse
import json
import struct
from collections.abc import Iterator
from pathlib import Path

from synth_gguf import size, weights
from synth_shapes import F16, F32, MODELS, Rwkv7, Tensor

# The RWKV-7 within each, and its number of attention blocks.
HYBRIDS = {"rwkv-x-tiny": ("rwkv7-tiny", 1), "rwkv-x-0.2b": ("rwkv7-0.1b", 4)}
HEAD_SIZE = 64


def vectors(model: Rwkv7, prefix: str, *names: str) -> Iterator[Tensor]:
    return (Tensor(prefix + name, (model.width,), F32) for name in names)


def block(model: Rwkv7, prefix: str) -> Iterator[Tensor]:
    """What a recurrent layer and an attention block have alike."""
    yield from vectors(model, prefix, "ln1.weight", "ln1.bias", "ln2.weight", "ln2.bias", "ffn.x_k")
    for name in ("receptance", "key", "value", "output"):
        yield Tensor(f"{prefix}att.{name}.weight", (model.width, model.width), F16)
    yield Tensor(f"{prefix}ffn.key.weight", (model.width, model.ffn), F16)
    yield Tensor(f"{prefix}ffn.value.weight", (model.ffn, model.width), F16)


def tensors(model: Rwkv7, attention_blocks: int) -> Iterator[Tensor]:
    width = model.width
    for name in ("emb", "head"):
        yield Tensor(f"rwkv.{name}.weight", (width, model.vocab), F16)
    for name in ("blocks.0.ln0", "ln_out"):
        yield from vectors(model, f"rwkv.{name}.", "weight", "bias")
    for layer in range(model.layers):
        yield from block(model, f"rwkv.blocks.{layer}.")
        mix = f"rwkv.blocks.{layer}.att."
        yield from vectors(model, f"{mix}x_", *"rwkvag")
        yield from vectors(model, mix, "w0", "a0", "v0", "k_k", "k_a", "ln_x.weight", "ln_x.bias")
        yield Tensor(f"{mix}r_k", (HEAD_SIZE, width // HEAD_SIZE), F32)
        for name, rank in zip("wavg", model.ranks, strict=True):
            yield Tensor(f"{mix}{name}1", (rank, width), F16, width**-0.5)
            yield Tensor(f"{mix}{name}2", (width, rank), F16, rank**-0.5)
    for index in range(attention_blocks):
        yield from block(model, f"moba.{index}.")


def write_model(name: str, output: Path, seed: int = 1) -> None:
    recurrent, attention_blocks = HYBRIDS[name]
    model = MODELS[recurrent]
    assert isinstance(model, Rwkv7)
    table = list(tensors(model, attention_blocks))
    entries, end = {}, 0
    for tensor in table:
        entries[tensor.name] = {
            "dtype": "F32" if tensor.kind == F32 else "F16",
            "shape": tensor.dims[::-1],
            "data_offsets": [end, end := end + size(tensor)],
        }
    header = json.dumps(entries).encode()
    header += b" " * (-len(header) % 8)
    unfinished = output.with_name(f"{output.name}.part")
    with unfinished.open("wb") as file:
        file.write(struct.pack("<Q", len(header)) + header)
        for index, tensor in enumerate(table):
            file.write(weights((seed, index), size(tensor), tensor).data)
    unfinished.replace(output)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("model", choices=HYBRIDS)
    parser.add_argument("output", type=Path)
    args = parser.parse_args()
    write_model(args.model, args.output)


if __name__ == "__main__":
    main()
