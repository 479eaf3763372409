"""Two-layer models with random weights and no vocabulary, in the shapes of real architectures."""

import gguf
import numpy as np
from harness import asset, run

WIDTH, HEADS, FEED_FORWARD, LAYERS, VOCABULARY = 256, 4, 512, 2, 320
HEAD = WIDTH // HEADS
CONTEXT = 16384


def llama_layer(kv_width=2 * HEAD):
    return {
        "attn_norm.weight": (WIDTH,),
        "attn_q.weight": (WIDTH, WIDTH),
        "attn_k.weight": (kv_width, WIDTH),
        "attn_v.weight": (kv_width, WIDTH),
        "attn_output.weight": (WIDTH, WIDTH),
        "ffn_norm.weight": (WIDTH,),
        "ffn_gate.weight": (FEED_FORWARD, WIDTH),
        "ffn_up.weight": (FEED_FORWARD, WIDTH),
        "ffn_down.weight": (WIDTH, FEED_FORWARD),
    }


def with_biases(shapes, *names):
    return shapes | {f"{name}.bias": shapes[f"{name}.weight"][:1] for name in names}


def gpt2_layer():
    shapes = {
        "attn_norm.weight": (WIDTH,),
        "attn_qkv.weight": (3 * WIDTH, WIDTH),
        "attn_output.weight": (WIDTH, WIDTH),
        "ffn_norm.weight": (WIDTH,),
        "ffn_up.weight": (FEED_FORWARD, WIDTH),
        "ffn_down.weight": (WIDTH, FEED_FORWARD),
    }
    return with_biases(shapes, *(name.removesuffix(".weight") for name in shapes))


LAYER_SHAPES = {
    "llama": llama_layer(),
    "qwen2": with_biases(llama_layer(), "attn_q", "attn_k", "attn_v"),
    "qwen3": llama_layer() | {"attn_q_norm.weight": (HEAD,), "attn_k_norm.weight": (HEAD,)},
    "gpt2": gpt2_layer(),
}
OTHER_SHAPES = {
    "llama": {"rope_freqs.weight": (HEAD // 2,)},
    "gpt2": {"output_norm.bias": (WIDTH,), "position_embd.weight": (CONTEXT, WIDTH)},
}


def describe(writer, architecture):
    writer.add_context_length(CONTEXT)
    writer.add_embedding_length(WIDTH)
    writer.add_block_count(LAYERS)
    writer.add_feed_forward_length(FEED_FORWARD)
    writer.add_vocab_size(VOCABULARY)
    writer.add_tokenizer_model("no_vocab")
    writer.add_head_count(HEADS)
    if architecture == "gpt2":
        writer.add_layer_norm_eps(1e-5)
        return
    writer.add_head_count_kv(2)
    writer.add_layer_norm_rms_eps(1e-5)
    writer.add_rope_freq_base(10000.0)
    if architecture == "qwen3":
        writer.add_rope_scaling_type(gguf.RopeScalingType.YARN)
        writer.add_rope_scaling_factor(4.0)
        writer.add_rope_scaling_orig_ctx_len(CONTEXT // 4)


def random_tensor(random, name, shape):
    if name.endswith(".bias"):
        return random.normal(0, 0.3, shape)
    if len(shape) == 1:
        return random.uniform(0.7, 1.3, shape)
    return random.normal(0, 1 if "embd" in name else shape[1] ** -0.5, shape)


def write_model(folder, architecture, weight_type="F32"):
    """All matrices get `weight_type`, which is any that llama-quantize knows."""
    shapes = {
        "token_embd.weight": (VOCABULARY, WIDTH),
        "output_norm.weight": (WIDTH,),
        "output.weight": (VOCABULARY, WIDTH),
        **OTHER_SHAPES.get(architecture, {}),
    }
    for layer in range(LAYERS):
        shapes |= {f"blk.{layer}.{name}": s for name, s in LAYER_SHAPES[architecture].items()}

    path = folder / f"{architecture}-F32.gguf"
    writer = gguf.GGUFWriter(path, architecture)
    describe(writer, architecture)
    random = np.random.default_rng(1)
    for name, shape in shapes.items():
        writer.add_tensor(name, random_tensor(random, name, shape).astype(np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    if weight_type == "F32":
        return path

    converted = folder / f"{architecture}-{weight_type}.gguf"
    run([asset("llama/bin/llama-quantize"), "--pure", path, converted, weight_type, 1])
    types = {tensor.name: tensor.tensor_type.name for tensor in gguf.GGUFReader(converted).tensors}
    assert types["blk.0.ffn_down.weight"] == weight_type
    return converted
