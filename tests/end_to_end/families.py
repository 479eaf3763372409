"""A tiny model for each family. A new one here is tested, and gets its row in docs/models.md.

Heads and states have their real sizes, because those choose the kernels. Windows and soft caps are
small, so that a few dozen tokens reach them.
"""

from dataclasses import dataclass, field

from model_parts import (
    Part,
    attention,
    delta_net,
    ends,
    experts,
    feed_forward,
    latent_attention,
    mamba,
    mamba2,
    normed_attention,
    norms,
    rwkv7,
    settings,
    shared_expert,
    weights,
    yarn,
)


@dataclass(frozen=True)
class Family:
    title: str
    features: str
    architecture: str
    layers: list[Part]
    rest: Part = field(default_factory=ends)
    mix: str | None = None  # The quantisation that it is tested in as well.


DENSE = norms("ffn") + feed_forward()
WINDOW = settings("attention", sliding_window=16)
GEMMA = DENSE + norms("post_attention", "post_ffw")
QWEN2 = attention().biased("attn_q", "attn_k", "attn_v") + DENSE
HYBRID_ATTENTION = normed_attention(4, 1, 256, gated=True) + settings("rope", dimension_count=64)
HYBRID_EXPERTS = experts(8, 3) + shared_expert() + weights(ffn_gate_inp_shexp=(256,))
DEEPSEEK = latent_attention() + norms("ffn")
DEEPSEEK_EXPERTS = experts(12, 3) + shared_expert() + Part({"exp_probs_b.bias": (12,)})
DEEPSEEK_ROUTING = settings(
    leading_dense_block_count=1,
    expert_gating_func=2,  # Sigmoid.
    expert_group_count=3,
    expert_group_used_count=2,
    expert_weights_norm=True,
    expert_weights_scale=1.2,
)


def hybrid(linear, rest):
    rest += norms("post_attention") + settings(full_attention_interval=2)
    return [mixer + rest for mixer in (linear, HYBRID_ATTENTION, linear)]


FAMILIES = {
    "llama": Family(
        "Llama",
        "RoPE on neighbours, frequency factors",
        "llama",
        2 * [attention() + DENSE],
        ends() + weights(rope_freqs=(32,)),
    ),
    "gpt2": Family(
        "GPT-2",
        "layer norm, learnt positions",
        "gpt2",
        2 * [(attention(4, 4, fused=True) + norms("ffn") + feed_forward(gated=False)).biased()],
        ends().biased("output_norm")
        + weights(position_embd=(512, 256))
        + settings(context_length=512),
    ),
    "qwen2": Family("Qwen2", "NeoX RoPE, biases", "qwen2", 2 * [QWEN2]),
    "qwen3": Family(
        "Qwen3", "normed heads, YaRN", "qwen3", 2 * [normed_attention() + DENSE], ends() + yarn()
    ),
    "qwen2vl": Family(
        "Qwen2-VL",
        "RoPE in sections",
        "qwen2vl",
        2 * [attention(2, 1, 128).biased("attn_q", "attn_k", "attn_v") + DENSE],
        ends() + settings("rope", dimension_sections=[16, 24, 24, 0]),
    ),
    "qwen3vl": Family(
        "Qwen3-VL",
        "RoPE in interleaved sections",
        "qwen3vl",
        2 * [normed_attention(4, 2, 128) + DENSE],
        ends()
        + settings("rope", dimension_sections=[24, 20, 20, 0])
        + settings(n_deepstack_layers=1),
    ),
    "gemma2": Family(
        "Gemma 2",
        "soft caps, sliding window, heads of 256",
        "gemma2",
        2 * [attention(4, 2, 256) + GEMMA],
        ends(tied=True)
        + WINDOW
        + settings(attn_logit_softcapping=2.0, final_logit_softcapping=3.0),
    ),
    "gemma3": Family(
        "Gemma 3",
        "sliding window, linear RoPE scaling, heads of 256",
        "gemma3",
        2 * [normed_attention(4, 2, 256) + GEMMA],
        ends(tied=True)
        + WINDOW
        + settings("attention", sliding_window_pattern=2)
        + settings("rope.scaling", type="linear", factor=8.0),
        mix="Q4_K_M",
    ),
    "phi2": Family(
        "Phi-2",
        "partial RoPE, heads of 80",
        "phi2",
        2 * [(attention(4, 4, 80, 320) + feed_forward(width=320, gated=False)).biased()],
        ends(320).biased("output", "output_norm") + settings("rope", dimension_count=32),
    ),
    "phi3": Family(
        "Phi-3, Phi-4",
        "LongRoPE, fused projections, heads of 96",
        "phi3",
        2
        * [
            attention(4, 4, 96, 384, fused=True)
            + feed_forward(width=384, gated=False)
            + weights(ffn_norm=(384,), ffn_up=(1024, 384))
        ],
        ends(384)
        + weights(rope_factors_long=(48,), rope_factors_short=(48,))
        + settings("rope.scaling", original_context_length=4096, attn_factor=1.2),
    ),
    "mixtral": Family(
        "Mixtral",
        "experts",
        "llama",
        2 * [attention(4, 1, 128) + norms("ffn") + experts(8, 2)],
        mix="Q4_K_M",
    ),
    "qwen3moe": Family(
        "Qwen3-MoE",
        "many small experts",
        "qwen3moe",
        2 * [normed_attention(8, 1, 128) + norms("ffn") + experts(16, 8)],
        mix="Q4_K_M",
    ),
    "gpt-oss": Family(
        "gpt-oss",
        "attention sinks, biased experts, clamped gate",
        "gpt-oss",
        2
        * [
            attention(8, 1).biased("attn_q", "attn_k", "attn_v", "attn_output")
            + weights(attn_sinks=(8,))
            + norms("post_attention")
            + experts(8, 4, inner=160).biased()  # Its rows are no multiple of 256 either.
        ],
        ends() + WINDOW + yarn(),
        mix="MXFP4_MOE",
    ),
    "deepseek2": Family(
        "DeepSeek V2, V3",
        "latent attention, grouped and shared experts",
        "deepseek2",
        [DEEPSEEK + feed_forward(256), *2 * [DEEPSEEK + DEEPSEEK_EXPERTS]],
        ends() + DEEPSEEK_ROUTING + yarn() + settings("rope.scaling", yarn_log_multiplier=0.02),
        mix="Q4_0",  # In Q4_K_M rounding alone reaches the bound, over so many products.
    ),
    "qwen3next": Family(
        "Qwen3-Next",
        "gated delta net, gated attention, experts",
        "qwen3next",
        hybrid(delta_net(fused_rates=True), HYBRID_EXPERTS),
        mix="Q4_K_M",
    ),
    "qwen35": Family(
        "Qwen3.5",
        "gated delta net, partial RoPE in interleaved sections",
        "qwen35",
        hybrid(delta_net(fused_rates=False), feed_forward()),
        ends() + settings("rope", dimension_sections=[11, 11, 10, 0]),
    ),
    "mamba": Family("Mamba", "convolution, scan", "mamba", 2 * [mamba()]),
    "mamba2": Family("Mamba-2", "convolution, scan by heads", "mamba2", 2 * [mamba2()]),
    "rwkv7": Family(
        "RWKV-7",
        "token shift, low-rank gates, a matrix of state for each head",
        "rwkv7",
        2 * [rwkv7()],
        (ends() + norms("token_embd")).biased("output_norm", "token_embd_norm"),
        mix="Q8_0",
    ),
}

# For the types of weight: plain matrices and experts, and as few values as K-quants' rows allow.
SPECIMEN = Family("", "", "llama", 2 * [attention(4, 1) + norms("ffn") + experts(3, 2)])
