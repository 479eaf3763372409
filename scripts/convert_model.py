#!/usr/bin/env python3
"""Convert a small Llama, GPT-2 or BERT checkpoint to an F16 GGUF file, for tests and the demo.

    convert_model.py HuggingFaceTB/SmolLM2-135M-Instruct chat-f16.gguf

It handles single-file checkpoints with the tokenizers of SmolLM, GPT-2 and BERT and refuses the
rest. For any other model use llama.cpp's converter, which needs PyTorch.
"""

import argparse
import json
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import gguf
import numpy as np
import safetensors
from huggingface_hub import snapshot_download
from numpy.typing import NDArray

Floats = NDArray[np.float32]
Json = dict[str, Any]
FILES = ["config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors"]


@dataclass
class Checkpoint:
    config: Json
    tokenizer: Json
    tokenizer_config: Json
    tensors: dict[str, Floats]


def read_tensors(path: Path) -> dict[str, Floats]:
    """The floating-point tensors, read raw because numpy has no bfloat16."""
    tensors = {}
    for name, entry in sorted(safetensors.deserialize(path.read_bytes())):
        if entry["dtype"] == "BF16":
            bits = np.frombuffer(entry["data"], np.uint16).astype(np.uint32) << 16
            tensors[name] = bits.view(np.float32).reshape(entry["shape"])
        elif stored := {"F16": "<f2", "F32": "<f4"}.get(entry["dtype"]):
            values = np.frombuffer(entry["data"], stored)
            tensors[name] = values.astype(np.float32).reshape(entry["shape"])
    return tensors


def read_checkpoint(model: str) -> Checkpoint:
    folder = Path(model if Path(model).is_dir() else snapshot_download(model, allow_patterns=FILES))
    config, tokenizer, tokenizer_config = (json.loads((folder / f).read_bytes()) for f in FILES[:3])
    return Checkpoint(config, tokenizer, tokenizer_config, read_tensors(folder / FILES[3]))


def add_tokens(writer: gguf.GGUFWriter, tokenizer: Json, spell: Callable[[str], str] = str) -> None:
    entries = {
        number: (spell(text), gguf.TokenType.NORMAL)
        for text, number in tokenizer["model"]["vocab"].items()
    }
    for token in tokenizer["added_tokens"]:
        kind = gguf.TokenType.CONTROL if token["special"] else gguf.TokenType.USER_DEFINED
        entries[token["id"]] = (token["content"], kind)
    writer.add_token_list([entries[number][0] for number in range(len(entries))])
    writer.add_token_types([entries[number][1] for number in range(len(entries))])


def add_byte_pair_tokenizer(writer: gguf.GGUFWriter, source: Checkpoint) -> None:
    splitter = source.tokenizer["pre_tokenizer"] or {}
    steps = "+".join(step.get("type", "") for step in splitter.get("pretokenizers", [splitter]))
    name = {"ByteLevel": "gpt-2", "Digits+ByteLevel": "smollm"}.get(steps)
    if name is None:
        raise ValueError(f"the pre-tokenizer '{steps}' is not supported")
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(name)
    add_tokens(writer, source.tokenizer)
    merges = source.tokenizer["model"]["merges"]
    writer.add_token_merges([pair if isinstance(pair, str) else " ".join(pair) for pair in merges])
    writer.add_bos_token_id(source.config["bos_token_id"])
    writer.add_eos_token_id(source.config["eos_token_id"])
    writer.add_add_bos_token(False)
    if template := source.tokenizer_config.get("chat_template"):
        writer.add_chat_template(template)


def add_word_piece_tokenizer(writer: gguf.GGUFWriter, source: Checkpoint) -> None:
    writer.add_tokenizer_model("bert")
    writer.add_token_type_count(source.config["type_vocab_size"])
    # BERT marks the pieces that continue a word; llama.cpp marks those that begin one.
    add_tokens(writer, source.tokenizer, lambda t: t[2:] if t.startswith("##") else "\u2581" + t)
    numbers = source.tokenizer["model"]["vocab"]
    writer.add_bos_token_id(numbers["[CLS]"])
    writer.add_sep_token_id(numbers["[SEP]"])
    writer.add_unk_token_id(numbers["[UNK]"])
    writer.add_pad_token_id(numbers["[PAD]"])
    writer.add_mask_token_id(numbers["[MASK]"])


def add_sizes(writer: gguf.GGUFWriter, config: Json) -> None:
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])


def describe_llama(writer: gguf.GGUFWriter, source: Checkpoint) -> dict[str, Floats]:
    config = source.config
    if config.get("rope_scaling"):
        raise ValueError("RoPE scaling is not supported")
    head = config["hidden_size"] // config["num_attention_heads"]
    add_sizes(writer, config)
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_dimension_count(head)
    writer.add_rope_freq_base(config["rope_theta"])
    add_byte_pair_tokenizer(writer, source)

    def pair_up(rows: Floats) -> Floats:
        """The checkpoint rotates element i with i + head/2; llama.cpp rotates neighbours."""
        return rows.reshape(-1, 2, head // 2, *rows.shape[1:]).swapaxes(1, 2).reshape(rows.shape)

    return {
        name: pair_up(values) if ".q_proj." in name or ".k_proj." in name else values
        for name, values in source.tensors.items()
    }


def describe_gpt2(writer: gguf.GGUFWriter, source: Checkpoint) -> dict[str, Floats]:
    config = source.config
    writer.add_context_length(config["n_positions"])
    writer.add_embedding_length(config["n_embd"])
    writer.add_feed_forward_length(4 * config["n_embd"])
    writer.add_head_count(config["n_head"])
    writer.add_layer_norm_eps(config["layer_norm_epsilon"])
    add_byte_pair_tokenizer(writer, source)
    # Layers store their matrices input first, and "attn.bias" is the causal mask.
    return {
        name: values.T if name.startswith("h.") else values
        for name, values in source.tensors.items()
        if not name.endswith(".attn.bias")
    }


def describe_bert(writer: gguf.GGUFWriter, source: Checkpoint) -> dict[str, Floats]:
    add_sizes(writer, source.config)
    writer.add_layer_norm_eps(source.config["layer_norm_eps"])
    writer.add_causal_attention(False)
    writer.add_pooling_type(gguf.PoolingType.MEAN)
    add_word_piece_tokenizer(writer, source)
    return {name: v for name, v in source.tensors.items() if not name.startswith("pooler.")}


# Each writes a model's metadata and returns its tensors in the form that llama.cpp expects.
ARCHITECTURES = {
    "llama": (gguf.MODEL_ARCH.LLAMA, describe_llama),
    "gpt2": (gguf.MODEL_ARCH.GPT2, describe_gpt2),
    "bert": (gguf.MODEL_ARCH.BERT, describe_bert),
}


def convert(model: str, output: Path, layers: int | None) -> None:
    source = read_checkpoint(model)
    kind = source.config["model_type"]
    if kind not in ARCHITECTURES:
        raise ValueError(f"the architecture '{kind}' is not one of {', '.join(ARCHITECTURES)}")
    architecture, describe = ARCHITECTURES[kind]
    all_layers = source.config.get("num_hidden_layers") or source.config["n_layer"]
    layers = all_layers if layers is None else layers
    if not 1 <= layers <= all_layers:
        raise ValueError(f"--layers must be from 1 to {all_layers}")

    unfinished = output.with_name(output.name + ".part")
    writer = gguf.GGUFWriter(unfinished, kind)
    writer.add_name(Path(model).name)
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_F16)
    writer.add_block_count(layers)
    names = gguf.get_tensor_name_map(architecture, all_layers)
    for original, values in describe(writer, source).items():
        name = names.get_name(original, try_suffixes=(".weight", ".bias"))
        if name is None:
            raise ValueError(f"the tensor {original} has no name in GGUF")
        if name.startswith("blk.") and int(name.split(".")[1]) >= layers:
            continue
        # llama.cpp adds or multiplies these element by element, which it does in F32.
        keep_f32 = values.ndim == 1 or name.startswith(("position_embd", "token_types"))
        writer.add_tensor(name, np.ascontiguousarray(values, "<f4" if keep_f32 else "<f2"))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    unfinished.replace(output)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("model", help="a name on huggingface.co, or a folder")
    parser.add_argument("output", type=Path)
    parser.add_argument("--layers", type=int, help="keep only the first LAYERS layers")
    args = parser.parse_args()
    try:
        convert(args.model, args.output, args.layers)
    except (OSError, ValueError) as error:
        sys.exit(f"cannot convert {args.model}: {error}")


if __name__ == "__main__":
    main()
