#!/usr/bin/env python3
"""Time the array library's operations beside PyTorch's, on one NVIDIA GPU.

Both read the same tensors and are timed alike: a run of calls from Python, then a wait. They take
turns, and each figure is a median. Exits with 1 if results differ or a target is missed.
"""

import argparse
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import outboard as ob
import torch
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel

FLOATS = (torch.float32, torch.float16, torch.bfloat16)
# Of the root mean square of a result, by which it may differ from PyTorch's.
TOLERANCES = {torch.float32: 1e-5, torch.float16: 2e-3, torch.bfloat16: 1.6e-2, torch.int32: 0.0}
LARGE = (32768, 4096)
TURNS = 5
SECONDS_PER_TURN = 0.015
LEAST_CALLS = 2


@dataclass(frozen=True)
class Case:
    name: str
    inputs: list[Any]
    ours: Callable[..., ob.Array]
    theirs: Callable[..., Any]
    target: float | None
    """The least share of PyTorch's speed, or with `passes`, of a copy's bandwidth."""
    passes: int = 0
    """How often the first input's bytes must cross the memory bus. A copy's do twice."""
    operations: float = 0


def random(dtype: Any, *shape: int) -> Any:
    if dtype == torch.int8:
        return torch.randint(-128, 128, shape, dtype=dtype, device="cuda")
    return torch.randn(shape, device="cuda").to(dtype)


def name_of(dtype: Any) -> str:
    return str(dtype).removeprefix("torch.")


def products() -> Iterator[Case]:
    for dtype in (*FLOATS, torch.int8):
        theirs = torch._int_mm if dtype == torch.int8 else torch.matmul
        for size in (4096, 8192):
            a, b = random(dtype, size, size), random(dtype, size, size)
            for form, right in (("a @ b", b), ("a @ b.T", b.T)):
                name = f"{form} {name_of(dtype)} {size}"
                yield Case(name, [a, right], ob.matmul, theirs, 0.95, operations=2 * size**3)


def streams() -> Iterator[Case]:
    for dtype in FLOATS:
        x = random(dtype, *LARGE)
        kind = name_of(dtype)
        yield Case(
            f"layer norm {kind}",
            [x, random(dtype, LARGE[1]), random(dtype, LARGE[1])],
            ob.layer_norm,
            lambda x, weight, bias: functional.layer_norm(x, LARGE[1:], weight, bias),
            0.8,
            passes=2,
        )
        yield Case(f"GELU {kind}", [x], ob.gelu, functional.gelu, 0.8, passes=2)
        yield Case(f"softmax {kind}", [x], ob.softmax, lambda x: x.softmax(-1), None, passes=2)
        offset = x + 2**-13  # So that the whole sum neither cancels nor overflows float16.
        for name, total in (
            ("sum", lambda x: x.sum()),
            ("sum of each row", lambda x: x.sum(1)),
            ("sum of each column", lambda x: x.sum(0)),
        ):
            yield Case(f"{name} {kind}", [offset], total, total, 0.8, passes=1)


def chains() -> Iterator[Case]:
    for dtype in FLOATS:
        yield Case(
            f"tanh(x * 2 + 1) * x + 3 {name_of(dtype)}",
            [random(dtype, *LARGE)],
            lambda x: ob.tanh(x * 2 + 1) * x + 3,
            lambda x: torch.tanh(x * 2 + 1) * x + 3,
            3,
        )


def attentions() -> Iterator[Case]:
    def back_end(which: Any) -> Callable[..., Any]:
        def attend(*inputs: Any) -> Any:
            with sdpa_kernel(which):
                return functional.scaled_dot_product_attention(*inputs, is_causal=True)

        return attend

    heads, tokens, size = 32, 4096, 128
    for batch in (1, 4):
        inputs = [random(torch.bfloat16, batch, heads, tokens, size) for _ in "qkv"]
        for peer, which, target in (
            ("flash", SDPBackend.FLASH_ATTENTION, 1),
            ("cuDNN", SDPBackend.CUDNN_ATTENTION, None),
        ):
            yield Case(
                f"causal attention, batch {batch}, {peer}",
                inputs,
                lambda *arrays: ob.attention(*arrays, causal=True),
                back_end(which),
                target,
                operations=2 * batch * heads * tokens**2 * size,
            )
    yield Case(
        "causal attention, float32, efficient",
        [random(torch.float32, 1, heads, tokens, size) for _ in "qkv"],
        lambda *arrays: ob.attention(*arrays, causal=True),
        back_end(SDPBackend.EFFICIENT_ATTENTION),
        None,
        operations=2 * heads * tokens**2 * size,
    )


GROUPS = {"matmul": products, "streams": streams, "chain": chains, "attention": attentions}


def median_seconds(gpu: ob.Device, *calls: Callable[[], object]) -> list[float]:
    def seconds_each(call: Callable[[], object], count: int) -> float:
        start = time.perf_counter()
        for _ in range(count):
            call()
        gpu.synchronize()
        torch.cuda.synchronize()
        return (time.perf_counter() - start) / count

    for call in calls:
        seconds_each(call, 3)  # Outboard records a plan when it comes again.
    counts = [max(LEAST_CALLS, round(SECONDS_PER_TURN / seconds_each(call, 1))) for call in calls]
    times: list[list[float]] = [[] for _ in calls]
    for turn in range(TURNS):
        # Whoever goes second finds the card warmer.
        for index in sorted(range(len(calls)), reverse=turn % 2 == 1):
            times[index].append(seconds_each(calls[index], counts[index]))
    return [statistics.median(each) for each in times]


def agree(result: ob.Array, expected: Any) -> bool:
    got = torch.from_dlpack(result)
    if got.dtype != expected.dtype or got.shape != expected.shape:
        return False
    error = (got.double() - expected.double()).norm() / expected.double().norm()
    return bool(error <= TOLERANCES[expected.dtype])


def measure(gpu: ob.Device, case: Case) -> bool:
    arrays = [gpu.array(tensor) for tensor in case.inputs]
    right = agree(case.ours(*arrays), case.theirs(*case.inputs))
    calls: list[Callable[[], object]] = [
        lambda: case.ours(*arrays).eval(),
        lambda: case.theirs(*case.inputs),
    ]
    if case.passes:
        copy = torch.empty_like(case.inputs[0])
        calls.append(lambda: copy.copy_(case.inputs[0]))
    ours, theirs, *copying = median_seconds(gpu, *calls)
    score = theirs / ours
    line = f"{case.name:<36}{ours * 1e6:9.0f}{theirs * 1e6:9.0f}{score:7.2f}x"
    if case.passes:
        score = case.passes / 2 * copying[0] / ours
        line += (
            f"  {case.passes * case.inputs[0].nbytes / ours / 1e12:.2f} TB/s, {score:.0%} of a copy"
        )
    elif case.operations:
        line += f"  {case.operations / ours / 1e12:.0f} Top/s"
    fast = case.target is None or score >= case.target
    print(line + "  WRONG" * (not right) + "  MISSED" * (not fast), flush=True)
    return right and fast


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=GROUPS, help="one group of operations")
    only = parser.parse_args().only
    if not torch.cuda.is_available():
        sys.exit("PyTorch finds no GPU")
    torch.manual_seed(1)
    torch.set_float32_matmul_precision("highest")
    with ob.device("gpu") as gpu:
        print(f"{gpu.properties.description}, PyTorch {torch.__version__}")
        print(f"{'microseconds':<36}{'Outboard':>9}{'PyTorch':>9}")
        groups = [GROUPS[only]] if only else list(GROUPS.values())
        passed = [measure(gpu, case) for group in groups for case in group()]
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
