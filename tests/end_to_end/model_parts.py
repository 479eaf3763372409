"""The blocks that tiny models are put together from, each with its settings and tensors' shapes."""

from dataclasses import dataclass, field

WIDTH, VOCABULARY = 256, 320


@dataclass(frozen=True)
class Part:
    """Names are GGUF's, less the architecture's or the layer's prefix. Shapes are numpy's."""

    shapes: dict = field(default_factory=dict)
    settings: dict = field(default_factory=dict)

    def __add__(self, other):
        return Part(self.shapes | other.shapes, self.settings | other.settings)

    def biased(self, *names):
        """With a bias for each of the weights named, or for all."""
        names = names or [name.removesuffix(".weight") for name in self.shapes]
        shapes = {name: self.shapes[f"{name}.weight"] for name in names}
        return self + Part({f"{name}.bias": s[:-1] or s for name, s in shapes.items()})


def weights(**shapes):
    return Part({f"{name}.weight": shape for name, shape in shapes.items()})


def settings(prefix="", **values):
    return Part(settings={f"{prefix}.{name}".lstrip("."): v for name, v in values.items()})


def norms(*names, width=WIDTH):
    return weights(**{f"{name}_norm": (width,) for name in names})


def ends(width=WIDTH, tied=False):
    """What lies outside the layers. A tied model multiplies by its embeddings at the end."""
    output = Part() if tied else weights(output=(VOCABULARY, width))
    return (
        weights(token_embd=(VOCABULARY, width))
        + norms("output", width=width)
        + output
        + settings(embedding_length=width)
    )


def attention(heads=4, kv_heads=2, head=64, width=WIDTH, fused=False, gated=False):
    queries, keys = heads * head * (2 if gated else 1), kv_heads * head
    inputs = weights(attn_q=(queries, width), attn_k=(keys, width), attn_v=(keys, width))
    return (
        norms("attn", width=width)
        + (weights(attn_qkv=(queries + 2 * keys, width)) if fused else inputs)
        + weights(attn_output=(width, heads * head))
        + settings("attention", head_count=heads, head_count_kv=kv_heads)
        + settings("attention", key_length=head, value_length=head)
    )


def normed_attention(heads=4, kv_heads=2, head=64, gated=False):
    return attention(heads, kv_heads, head, gated=gated) + norms("attn_q", "attn_k", width=head)


def latent_attention():
    """DeepSeek's, whose cache holds one key of 576 values a token. The first 512 are its value."""
    heads, head, rotated, latent, query_rank = 16, 32, 64, 512, 256
    return (
        norms("attn")
        + weights(
            attn_q_a=(query_rank, WIDTH),
            attn_q_a_norm=(query_rank,),
            attn_q_b=(heads * (head + rotated), query_rank),
            attn_kv_a_mqa=(latent + rotated, WIDTH),
            attn_kv_a_norm=(latent,),
            attn_k_b=(heads, latent, head),
            attn_v_b=(heads, head, latent),
            attn_output=(WIDTH, heads * head),
        )
        + settings("attention", head_count=heads, head_count_kv=1)
        + settings("attention", q_lora_rank=query_rank, kv_lora_rank=latent)
        + settings("attention", key_length=latent + rotated, value_length=latent)
        + settings("attention", key_length_mla=head + rotated, value_length_mla=head)
        + settings("rope", dimension_count=rotated)
    )


def yarn():
    return settings("rope.scaling", type="yarn", factor=4.0, original_context_length=4096)


def feed_forward(inner=512, width=WIDTH, gated=True):
    gate = weights(ffn_gate=(inner, width)) if gated else Part()
    matrices = gate + weights(ffn_up=(inner, width), ffn_down=(width, inner))
    return matrices + settings(feed_forward_length=inner)


def experts(count, used, inner=256):
    return weights(
        ffn_gate_inp=(count, WIDTH),
        ffn_gate_exps=(count, inner, WIDTH),
        ffn_up_exps=(count, inner, WIDTH),
        ffn_down_exps=(count, WIDTH, inner),
    ) + settings(
        expert_count=count,
        expert_used_count=used,
        expert_feed_forward_length=inner,
        feed_forward_length=inner,
    )


def shared_expert(inner=256):
    return weights(
        ffn_gate_shexp=(inner, WIDTH), ffn_up_shexp=(inner, WIDTH), ffn_down_shexp=(WIDTH, inner)
    ) + settings(expert_shared_count=1, expert_shared_feed_forward_length=inner)


def recurrence(inner, channels, state, rank):
    """What Mamba and the gated delta net share: a short convolution, a state and a projection."""
    return (
        norms("attn")
        + weights(ssm_conv1d=(channels, 4), ssm_out=(WIDTH, inner))
        + settings("ssm", conv_kernel=4, inner_size=inner, state_size=state, time_step_rank=rank)
    )


def mamba():
    inner, state, rank = 2 * WIDTH, 16, 16
    return (
        recurrence(inner, inner, state, rank)
        + weights(ssm_in=(2 * inner, WIDTH), ssm_x=(rank + 2 * state, inner), ssm_dt=(inner, rank))
        + Part({"ssm_a": (inner, state), "ssm_d": (inner,)})
    ).biased("ssm_conv1d", "ssm_dt")


def mamba2():
    inner, state, heads, groups = 2 * WIDTH, 128, 8, 2
    channels = inner + 2 * groups * state
    return (
        recurrence(inner, channels, state, heads).biased("ssm_conv1d")
        + weights(ssm_in=(inner + channels + heads, WIDTH), ssm_norm=(groups, inner // groups))
        + Part({"ssm_dt.bias": (heads,), "ssm_a": (heads, 1), "ssm_d": (heads, 1)})
        + settings("ssm", group_count=groups)
        + settings("attention", head_count=heads)  # Build 9222 looks for the number here.
    )


def delta_net(fused_rates):
    state, key_heads, heads = 128, 2, 4
    inner, channels = heads * state, (2 * key_heads + heads) * state
    rates = weights(ssm_alpha=(heads, WIDTH), ssm_beta=(heads, WIDTH))
    return (
        recurrence(inner, channels, state, heads)
        + weights(attn_qkv=(channels, WIDTH), attn_gate=(inner, WIDTH), ssm_norm=(state,))
        + (weights(ssm_ba=(2 * heads, WIDTH)) if fused_rates else rates)
        + Part({"ssm_dt.bias": (heads,), "ssm_a": (heads,)})
        + settings("ssm", group_count=key_heads)
    )


def rwkv7():
    head, rank, inner = 64, 32, 512
    vector, square = (WIDTH,), (WIDTH, WIDTH)
    mix = dict.fromkeys(["receptance", "key", "value", "output"], square)
    mix |= dict.fromkeys(["w0", "a0", "v0", "k_k", "k_a", "r_k", "ln"], vector)
    mix |= {f"{name}1": (rank, WIDTH) for name in "wavg"}
    mix |= {f"{name}2": (WIDTH, rank) for name in "wavg"}
    mix["lerp_fused"] = (6, 1, 1, WIDTH)
    ranks = ("decay", "iclr", "value_residual_mix", "gate")
    return (
        weights(attn_norm=vector, attn_norm_2=vector).biased()
        + weights(**{f"time_mix_{name}": shape for name, shape in mix.items()}).biased(
            "time_mix_ln"
        )
        + weights(channel_mix_lerp_k=vector)
        + weights(channel_mix_key=(inner, WIDTH), channel_mix_value=(WIDTH, inner))
        + settings(feed_forward_length=inner)
        + settings("wkv", head_size=head)
        + settings("attention", head_count=0, **{f"{name}_lora_rank": rank for name in ranks})
    )
