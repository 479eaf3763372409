#!/usr/bin/env python3
"""Write a Swin2SR folder, as Hugging Face lays it out, with real shapes and random weights.

For speed measurements on a machine that cannot download a model. Both `outboard upscale` and
transformers load it. Needs numpy.

    synth_swin.py lightweight /tmp/lightweight
"""

import argparse
import json
import math
import struct
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

HEADS = 6
BLOCKS = 6
HEAD_FEATURES = 64
# Channels, stages, head, scale.
MODELS = {
    "lightweight": (60, 4, "pixelshuffledirect", 2),
    "classical": (180, 6, "pixelshuffle", 2),
    "realworld": (180, 6, "nearest+conv", 4),
}


class Checkpoint:
    def __init__(self) -> None:
        self.random = np.random.default_rng(1)
        self.tensors: dict[str, NDArray[np.float32]] = {}

    def add(self, name: str, shape: tuple[int, ...], mean: float, deviation: float) -> None:
        self.tensors[name] = self.random.normal(mean, deviation, shape).astype(np.float32)

    def layer(self, name: str, *shape: int, bias: bool = True, gain: float = 0.5) -> None:
        self.add(f"{name}.weight", shape, 0, gain / math.sqrt(math.prod(shape[1:])))
        if bias:
            self.add(f"{name}.bias", shape[:1], 0, 0.02)

    def norm(self, name: str, width: int, gain: float = 1) -> None:
        self.add(f"{name}.weight", (width,), gain, 0.1 * gain)
        self.add(f"{name}.bias", (width,), 0, 0.02)

    def block(self, name: str, width: int) -> None:
        attention = f"{name}.attention.self"
        self.add(f"{attention}.logit_scale", (HEADS, 1, 1), math.log(10), 0.3)
        self.layer(f"{attention}.continuous_position_bias_mlp.0", 512, 2)
        self.layer(f"{attention}.continuous_position_bias_mlp.2", HEADS, 512, bias=False)
        for part in ("query", "key", "value"):
            self.layer(f"{attention}.{part}", width, width, bias=part != "key")
        self.layer(f"{name}.attention.output.dense", width, width)
        self.layer(f"{name}.intermediate.dense", 2 * width, width)
        self.layer(f"{name}.output.dense", width, 2 * width)
        # Small branches keep rounding errors from growing through the blocks, as training does.
        self.norm(f"{name}.layernorm_before", width, gain=0.2)
        self.norm(f"{name}.layernorm_after", width, gain=0.2)

    def body(self, width: int, stages: int) -> None:
        self.layer("swin2sr.first_convolution", width, 3, 3, 3)
        self.layer("swin2sr.embeddings.patch_embeddings.projection", width, width, 1, 1)
        self.norm("swin2sr.embeddings.patch_embeddings.layernorm", width)
        for index in range(stages):
            stage = f"swin2sr.encoder.stages.{index}"
            for block in range(BLOCKS):
                self.block(f"{stage}.layers.{block}", width)
            self.layer(f"{stage}.conv", width, width, 3, 3)
            self.layer(f"{stage}.patch_embed.projection", width, width, 1, 1)
        self.norm("swin2sr.layernorm", width)
        self.layer("swin2sr.conv_after_body", width, width, 3, 3)

    def head(self, kind: str, width: int, scale: int) -> None:
        if kind == "pixelshuffledirect":
            self.layer("upsample.conv", 3 * scale**2, width, 3, 3)
            return
        self.layer("upsample.conv_before_upsample", HEAD_FEATURES, width, 3, 3, gain=1)
        if kind == "pixelshuffle":
            self.layer("upsample.upsample.convolution_0", 4 * HEAD_FEATURES, HEAD_FEATURES, 3, 3)
        else:
            for step in ("up1", "up2", "hr"):
                self.layer(f"upsample.conv_{step}", HEAD_FEATURES, HEAD_FEATURES, 3, 3, gain=1)
        self.layer("upsample.final_convolution", 3, HEAD_FEATURES, 3, 3)

    def safetensors(self) -> bytes:
        header: dict[str, object] = {"__metadata__": {"format": "pt"}}
        offset = 0
        for name, tensor in self.tensors.items():
            span = [offset, offset + tensor.nbytes]
            header[name] = {"dtype": "F32", "shape": tensor.shape, "data_offsets": span}
            offset += tensor.nbytes
        text = json.dumps(header).encode()
        text += b" " * (-len(text) % 8)
        data = b"".join(tensor.tobytes() for tensor in self.tensors.values())
        return struct.pack("<Q", len(text)) + text + data


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("model", choices=MODELS)
    parser.add_argument("folder", type=Path)
    arguments = parser.parse_args()
    width, stages, head, scale = MODELS[arguments.model]
    checkpoint = Checkpoint()
    checkpoint.body(width, stages)
    checkpoint.head(head, width, scale)
    config = {
        "model_type": "swin2sr",
        "embed_dim": width,
        "depths": [BLOCKS] * stages,
        "num_heads": [HEADS] * stages,
        "upsampler": head,
        "upscale": scale,
    }
    arguments.folder.mkdir(parents=True, exist_ok=True)
    (arguments.folder / "config.json").write_text(json.dumps(config, indent=1) + "\n")
    (arguments.folder / "model.safetensors").write_bytes(checkpoint.safetensors())
    parameters = sum(tensor.size for tensor in checkpoint.tensors.values())
    print(f"{len(checkpoint.tensors)} tensors, {parameters:,} parameters")


if __name__ == "__main__":
    main()
