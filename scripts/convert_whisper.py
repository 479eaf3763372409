#!/usr/bin/env python3
"""Convert a Whisper checkpoint to whisper.cpp's own file format, in F16, for the tests.

convert_whisper.py openai/whisper-tiny whisper-tiny.bin
"""

import argparse
import json
import struct
import sys
from collections.abc import Iterator
from pathlib import Path

import gguf.vocab
import numpy as np
from convert_model import FILES, Floats, read_checkpoint
from huggingface_hub import snapshot_download

MAGIC, MOSTLY_F16 = 0x67676D6C, 1
FILTERS_FILE = "preprocessor_config.json"
SIZES = [
    "vocab_size",
    *["max_source_positions", "d_model", "encoder_attention_heads", "encoder_layers"],
    *["max_target_positions", "d_model", "decoder_attention_heads", "decoder_layers"],
    "num_mel_bins",
]
# From the checkpoint's names to whisper.cpp's, applied in order.
RENAMES = {
    "model.": "",
    "layers.": "blocks.",
    "encoder.layer_norm": "encoder.ln_post",
    "final_layer_norm": "mlp_ln",
    "layer_norm": "ln",
    "self_attn": "attn",
    "encoder_attn": "cross_attn",
    "q_proj": "query",
    "k_proj": "key",
    "v_proj": "value",
    "out_proj": "out",
    "fc1": "mlp.0",
    "fc2": "mlp.2",
    "embed_positions.weight": "positional_embedding",
    "embed_tokens": "token_embedding",
}


def numbers(*values: int) -> bytes:
    return struct.pack(f"<{len(values)}i", *values)


def tensor_record(name: str, values: Floats) -> bytes:
    for old, new in RENAMES.items():
        name = name.replace(old, new)
    halves = values.ndim > 1 and "positional" not in name
    shape = (*values.shape, 1) if ".conv" in name and values.ndim == 1 else values.shape
    header = numbers(len(shape), len(name), halves, *reversed(shape)) + name.encode()
    return header + values.astype("<f2" if halves else "<f4").tobytes()


def records(model: str) -> Iterator[bytes]:
    if not Path(model).is_dir():
        model = snapshot_download(model, allow_patterns=[*FILES, FILTERS_FILE])
    source = read_checkpoint(model)
    if source.config["model_type"] != "whisper":
        raise ValueError("it is no Whisper model")
    yield numbers(MAGIC, *(source.config[size] for size in SIZES), MOSTLY_F16)

    filters = json.loads(Path(model, FILTERS_FILE).read_bytes()).get("mel_filters")
    if filters is None:
        raise ValueError(f"{FILTERS_FILE} lists no mel filters")
    yield numbers(len(filters), len(filters[0])) + np.array(filters, "<f4").tobytes()

    byte_of = {letter: byte for byte, letter in gguf.vocab.bytes_to_unicode().items()}
    vocabulary = source.tokenizer["model"]["vocab"]
    yield numbers(len(vocabulary))
    for token in sorted(vocabulary, key=vocabulary.get):
        yield numbers(len(token)) + bytes(byte_of[letter] for letter in token)

    for name, values in source.tensors.items():
        if name != "proj_out.weight":  # The same as the embeddings.
            yield tensor_record(name, values)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("model", help="a name on huggingface.co, or a folder")
    parser.add_argument("output", type=Path)
    args = parser.parse_args()
    unfinished = args.output.with_name(args.output.name + ".part")
    try:
        unfinished.write_bytes(b"".join(records(args.model)))
        unfinished.replace(args.output)
    except (OSError, ValueError) as error:
        sys.exit(f"cannot convert {args.model}: {error}")


if __name__ == "__main__":
    main()
