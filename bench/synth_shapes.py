"""The settings and tensors of real models, for synth_gguf.py."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

F32, F16, Q8_0, Q4_K, Q6_K = 0, 1, 8, 12, 14
Value = str | int | float


class Tensor(NamedTuple):
    name: str
    dims: tuple[int, ...]  # Fastest first.
    kind: int
    deviation: float | None = None  # By default F32 holds gains, and a matrix keeps a row's size.


def ends(width: int, vocab: int, plain: int, fine: int) -> tuple[Tensor, Tensor, Tensor]:
    return (
        Tensor("token_embd.weight", (width, vocab), plain),
        Tensor("output_norm.weight", (width,), F32),
        Tensor("output.weight", (width, vocab), fine),
    )


@dataclass(frozen=True)
class Llama:
    layers: int
    width: int
    heads: int
    kv_heads: int
    ffn: int
    vocab: int
    architecture = "llama"

    @property
    def head(self) -> int:
        return self.width // self.heads

    def keys(self) -> dict[str, Value]:
        return {
            "attention.head_count": self.heads,
            "attention.head_count_kv": self.kv_heads,
            "attention.key_length": self.head,
            "attention.value_length": self.head,
            "attention.layer_norm_rms_epsilon": 1e-5,
            "rope.freq_base": 500000.0,
            "rope.dimension_count": self.head,
        }

    def outside_layers(self, plain: int, fine: int) -> Iterator[Tensor]:
        yield from ends(self.width, self.vocab, plain, fine)

    def attention(self, plain: int, mixed: int) -> Iterator[Tensor]:
        yield Tensor("attn_norm.weight", (self.width,), F32)
        yield Tensor("attn_q.weight", (self.width, self.head * self.heads), plain)
        yield Tensor("attn_k.weight", (self.width, self.head * self.kv_heads), plain)
        yield Tensor("attn_v.weight", (self.width, self.head * self.kv_heads), mixed)
        yield Tensor("attn_output.weight", (self.head * self.heads, self.width), plain)

    def feed_forward(self, plain: int, mixed: int) -> Iterator[Tensor]:
        yield Tensor("ffn_norm.weight", (self.width,), F32)
        yield Tensor("ffn_gate.weight", (self.width, self.ffn), plain)
        yield Tensor("ffn_up.weight", (self.width, self.ffn), plain)
        yield Tensor("ffn_down.weight", (self.ffn, self.width), mixed)

    def tensors(self, plain: int, fine: int) -> Iterator[Tensor]:
        yield from self.outside_layers(plain, fine)
        eighth = self.layers // 8
        for i in range(self.layers):
            # Q4_K_M keeps more bits in the first and last eighth and every third layer.
            more = i < eighth or i >= 7 * self.layers // 8 or (i - eighth) % 3 == 2
            mixed = fine if more else plain
            for tensor in (*self.attention(plain, mixed), *self.feed_forward(plain, mixed)):
                yield tensor._replace(name=f"blk.{i}.{tensor.name}")


class Qwen2(Llama):
    architecture = "qwen2"

    def attention(self, plain: int, mixed: int) -> Iterator[Tensor]:
        for tensor in super().attention(plain, mixed):
            yield tensor
            if tensor.name in ("attn_q.weight", "attn_k.weight", "attn_v.weight"):
                yield Tensor(tensor.name.replace(".weight", ".bias"), tensor.dims[1:], F32)


class NormedHeads(Llama):
    def attention(self, plain: int, mixed: int) -> Iterator[Tensor]:
        yield from super().attention(plain, mixed)
        yield Tensor("attn_q_norm.weight", (self.head,), F32)
        yield Tensor("attn_k_norm.weight", (self.head,), F32)


@dataclass(frozen=True)
class Qwen3Moe(NormedHeads):
    """`ffn` is one expert's."""

    experts: int = 128
    experts_used: int = 8
    architecture = "qwen3moe"
    head = 128

    def keys(self) -> dict[str, Value]:
        return super().keys() | {
            "rope.freq_base": 1e6,
            "expert_count": self.experts,
            "expert_used_count": self.experts_used,
            "expert_feed_forward_length": self.ffn,
        }

    def outside_layers(self, plain: int, fine: int) -> Iterator[Tensor]:
        # Random attention averages over tokens. Unless the embeddings outweigh that, all tokens
        # come to look alike and choose the same few experts, and a prompt reads only those.
        embeddings, *rest = super().outside_layers(plain, fine)
        yield embeddings._replace(deviation=2)
        yield from rest

    def feed_forward(self, plain: int, mixed: int) -> Iterator[Tensor]:
        norm, *matrices = super().feed_forward(plain, mixed)
        yield norm
        yield Tensor("ffn_gate_inp.weight", (self.width, self.experts), F32, 2 * self.width**-0.5)
        for name, dims, kind, _ in matrices:
            yield Tensor(name.replace(".", "_exps."), (*dims, self.experts), kind)


class Gemma3(NormedHeads):
    architecture = "gemma3"
    head = 256

    def keys(self) -> dict[str, Value]:
        return super().keys() | {
            "attention.sliding_window": 1024,
            "rope.freq_base": 1e6,
            "rope.scaling.type": "linear",
            "rope.scaling.factor": 8.0,
        }

    def outside_layers(self, plain: int, fine: int) -> Iterator[Tensor]:
        embeddings, norm, _ = super().outside_layers(plain, fine)
        yield embeddings._replace(kind=fine)  # It is the output matrix too.
        yield norm

    def feed_forward(self, plain: int, mixed: int) -> Iterator[Tensor]:
        yield Tensor("post_attention_norm.weight", (self.width,), F32)
        yield from super().feed_forward(plain, mixed)
        yield Tensor("post_ffw_norm.weight", (self.width,), F32)


@dataclass(frozen=True)
class Rwkv7:
    layers: int
    width: int
    ranks: tuple[int, int, int, int]  # decay, rate, value residual, gate
    ffn: int
    vocab: int
    architecture = "rwkv7"

    def keys(self) -> dict[str, Value]:
        names = ("decay", "iclr", "value_residual_mix", "gate")
        return {
            "attention.head_count": 0,
            "attention.layer_norm_epsilon": 1e-5,
            "wkv.head_size": 64,
            **{f"attention.{n}_lora_rank": rank for n, rank in zip(names, self.ranks, strict=True)},
        }

    def tensors(self, plain: int, fine: int) -> Iterator[Tensor]:
        width = self.width
        yield from ends(width, self.vocab, plain, fine)
        for name in ("token_embd_norm.weight", "token_embd_norm.bias", "output_norm.bias"):
            yield Tensor(name, (width,), F32)
        for i in range(self.layers):
            for name in ("attn_norm", "attn_norm_2", "time_mix_ln"):
                yield Tensor(f"blk.{i}.{name}.weight", (width,), F32)
                yield Tensor(f"blk.{i}.{name}.bias", (width,), F32)
            for name in ("w0", "a0", "v0", "k_k", "k_a", "r_k"):
                yield Tensor(f"blk.{i}.time_mix_{name}.weight", (width,), F32)
            for name, rank in zip("wavg", self.ranks, strict=True):
                rank = self.ranks[1] if name == "v" and i == 0 else rank  # unused in layer 0
                yield Tensor(f"blk.{i}.time_mix_{name}1.weight", (width, rank), F16)
                yield Tensor(f"blk.{i}.time_mix_{name}2.weight", (rank, width), F16)
            for name in ("receptance", "key", "value", "output"):
                yield Tensor(f"blk.{i}.time_mix_{name}.weight", (width, width), plain)
            yield Tensor(f"blk.{i}.time_mix_lerp_fused.weight", (width, 1, 1, 6), F32)
            yield Tensor(f"blk.{i}.channel_mix_lerp_k.weight", (width, 1, 1), F32)
            yield Tensor(f"blk.{i}.channel_mix_key.weight", (width, self.ffn), plain)
            yield Tensor(f"blk.{i}.channel_mix_value.weight", (self.ffn, width), plain)


MODELS: dict[str, Llama | Rwkv7] = {
    "tiny": Llama(2, 256, 4, 2, 768, 1024),
    "llama-1b": Llama(16, 2048, 32, 8, 8192, 128256),
    "llama-8b": Llama(32, 4096, 32, 8, 14336, 128256),
    "llama-70b": Llama(80, 8192, 64, 8, 28672, 128256),
    "qwen2-tiny": Qwen2(2, 768, 6, 2, 1280, 1024),
    "qwen2-7b": Qwen2(28, 3584, 28, 4, 18944, 152064),
    "qwen3-moe-tiny": Qwen3Moe(2, 256, 8, 1, 256, 1024, experts=16),
    "qwen3-30b-a3b": Qwen3Moe(48, 2048, 32, 4, 768, 151936),
    "gemma3-tiny": Gemma3(6, 256, 2, 1, 768, 1024),
    "gemma3-12b": Gemma3(48, 3840, 16, 8, 15360, 262208),
    "rwkv7-tiny": Rwkv7(2, 256, (32, 32, 32, 64), 1024, 1024),
    "rwkv7-0.1b": Rwkv7(12, 768, (64, 64, 32, 128), 3072, 65536),
    "rwkv7-2.9b": Rwkv7(32, 2560, (96, 96, 64, 320), 10240, 65536),
}
