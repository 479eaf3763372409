#!/usr/bin/env python3
"""Check real models' results through Outboard against llama.cpp's CPU, with libllama alone.

    check_real.py ~/llama.cpp/build/bin --chat chat-q4_k_m.gguf --embed embed-f16.gguf

A chat model's perplexity must be within 0.5%, in whole batches, in small ones and token by token,
which take different kernels. Embeddings must have a cosine of 0.999 or more. Every graph must run
on Outboard: at most 2 splits. Exits with 1 otherwise.
"""

import argparse
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import rig
from numpy.typing import NDArray
from processes import MeasurementError
from rig import NAMES, OURS, Session

PERPLEXITY_TOLERANCE = 0.005
LEAST_COSINE = 0.999
MOST_SPLITS = 2


@dataclass
class Result:
    figures: Any
    rows: NDArray[np.float32]


def run(session: Session, job: dict[str, object], scratch: Path) -> Result:
    file = scratch / "check_real.f32"
    figures = session.run({**job, "logits" if "score" in job else "embeddings": file})
    values = rig.read_floats(file)
    file.unlink()
    return Result(figures, values.reshape(int(figures["rows"]), -1))


def judge(result: Result, expected: Result) -> tuple[str, bool]:
    if "perplexity" in expected.figures:
        found, wanted = result.figures["perplexity"], expected.figures["perplexity"]
        change = found / wanted - 1
        verdict = f"perplexity {found:.4f} against {wanted:.4f}, {change:+.3%}"
        return verdict, abs(change) <= PERPLEXITY_TOLERANCE
    lengths = np.linalg.norm(result.rows, axis=1) * np.linalg.norm(expected.rows, axis=1)
    cosine = float(np.min(np.sum(result.rows * expected.rows, axis=1) / lengths))
    return f"least cosine {cosine:.6f}", cosine >= LEAST_COSINE


def check(
    bench: rig.Rig, model: Path, sides: list[str], job: dict[str, object], cases: list[str]
) -> Iterator[bool]:
    """Each case is NAME=VALUE, one more option for the job. The CPU runs the job as it is."""
    with bench.load("cpu", model) as cpu:
        expected = run(cpu, job, bench.scratch)
    for side in sides:
        with bench.load(side, model) as session:
            for case in cases:
                name, value = case.split("=")
                result = run(session, {**job, name: value}, bench.scratch)
                verdict, right = judge(result, expected)
                splits = result.figures["graph_splits"]
                passed = right and 1 <= splits <= MOST_SPLITS
                error = f"{rig.relative_error(result.rows, expected.rows):.2e}"
                mark = "" if side != OURS else "passed" if passed else "FAILED"
                rig.print_row(model.name, NAMES[side], case, verdict, error, str(splits), mark)
                if side == OURS:
                    yield passed


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    rig.add_arguments(parser)
    add = parser.add_argument
    add("--chat", type=Path, nargs="+", default=[], metavar="GGUF")
    add("--embed", type=Path, nargs="+", default=[], metavar="GGUF")
    add("--text", type=Path, default=rig.BENCH.parent / "LICENSE", help="default: the licence")
    add("--tokens", type=int, default=2048, help="to score; few are noisy (default: 2048)")
    add("--peer", action="store_true", help="show llama.cpp's own GPU back end too")
    args = parser.parse_args()
    if not args.chat + args.embed:
        parser.error("give --chat or --embed")
    bench = rig.Rig(args)
    sides = [OURS, "gpu"] if args.peer else [OURS]

    rig.print_heading("model", "on", "case", "against the CPU", "relative error", "splits", "")
    passed: list[bool] = []
    try:
        for model in args.chat:
            job = {"score": args.text, "tokens": args.tokens}
            passed += check(
                bench, model, sides, job, ["batch=512", "batch=7", "batch=1", "flash-attn=0"]
            )
        for model in args.embed:
            cases = ["streams=1", "streams=8", "flash-attn=0"]
            passed += check(bench, model, sides, {"embed": args.text}, cases)
    except MeasurementError as error:
        sys.exit(str(error))
    print(f"\n{sum(passed)} passed, {len(passed) - sum(passed)} failed")
    sys.exit(int(not all(passed)))


if __name__ == "__main__":
    main()
