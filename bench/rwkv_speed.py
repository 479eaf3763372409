#!/usr/bin/env python3
"""Measure RWKV beside llama.cpp's own back end, on synthetic q8_0 models.

    rwkv_speed.py ~/llama.cpp/build/bin
    rwkv_speed.py .cache/llama/lib --device cpu --tiny     a trial without a GPU

Prints Markdown tables as it goes. Outboard's own figures are the rates that `outboard generate`
reports, each from a new process. A missed target is only marked. Needs numpy and no network.
"""

import argparse
import re
import statistics
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import rig
import synth_gguf
import synth_rwkv_x
from processes import Command, MeasurementError, ask_gpu, nvidia_smi, running
from rig import OURS, print_heading, print_row

RATES = re.compile(r"prompt: \d+ tokens, ([\d.]+) tok/s; generation: \d+ tokens, ([\d.]+) tok/s")
PASS, STREAMS = 512, 32
GENERATE, PROMPT, BATCH = "generate", f"prompt of {PASS}", f"{STREAMS} streams"
LONG_PROMPT = "long prompt"
PLUGGED = "llama.cpp through the plugin: "
# As multiples of the peer's rate.
TARGETS = {
    "rwkv7-0.1b": {GENERATE: 3, PROMPT: 1.7, LONG_PROMPT: 1.7},
    "rwkv7-2.9b": {GENERATE: 2.5, PROMPT: 1.7, LONG_PROMPT: 1.7, BATCH: 2, PLUGGED + GENERATE: 1.5},
}
LEAST_AT_DEPTH = 0.8


class Rates(NamedTuple):
    prompt: float
    generate: float


class Bench:
    def __init__(self, args: argparse.Namespace):
        self._args = args
        self._rig = rig.Rig(args)
        self._shrink = 64 if args.tiny else 1  # Of all lengths but a pass.

    def compare(self, name: str) -> None:
        model = self._rig.scratch / f"{name}-q8_0.gguf"
        if not model.exists():
            synth_gguf.write_model(name, "q8_0", model)
        side = "cpu" if self._args.device == "cpu" else "gpu"
        peer = self._drive(side, model) if self._args.peer else {}
        for work, rate in self._own_rates(model):
            kind = PROMPT if work == LONG_PROMPT else work.removeprefix(PLUGGED)
            cells = [f"{peer[kind]:,.0f}", f"{rate / peer[kind]:.2f}"] if peer else ["", ""]
            target = TARGETS.get(name, {}).get(work)
            verdict = judge(rate / peer[kind], target) if peer and target else ""
            print_row(name, work, f"{rate:,.0f}", *cells, verdict)

    def go_deep(self, name: str) -> None:
        """Generates enough for the longer cache to shrink once."""
        model = self._rig.scratch / f"{name}.safetensors"
        if not model.exists():
            synth_rwkv_x.write_model(name, model)
        shallow = None
        for depth in (8192 // self._shrink, 65536 // self._shrink):
            rates, peak = self._watch_memory(model, depth, 4096 // self._shrink)
            verdict = judge(rates.generate / shallow, LEAST_AT_DEPTH) if shallow else ""
            shallow = shallow or rates.generate
            figures = (f"{rate:,.0f}" for rate in rates)
            print_row(
                name, f"{depth:,}", *figures, f"{rates.generate / shallow:.2f}", peak, verdict
            )

    def _own_rates(self, model: Path) -> Iterator[tuple[str, float]]:
        runs = [
            self._generate(model, PASS, 1024 // self._shrink) for _ in range(self._args.repeats)
        ]
        yield GENERATE, statistics.median(run.generate for run in runs)
        yield PROMPT, statistics.median(run.prompt for run in runs)
        yield LONG_PROMPT, self._generate(model, 16384 // self._shrink, 1).prompt
        yield BATCH, self._generate(model, 1, 256 // self._shrink, STREAMS).generate
        for work, rate in self._drive(OURS, model).items():
            yield PLUGGED + work, rate

    def _drive(self, side: str, model: Path) -> dict[str, float]:
        with self._rig.load(side, model) as session:
            steps = 128 // self._shrink
            alone = session.run({"prompt": PASS, "generate": steps, "repeats": self._args.repeats})
            together = session.run(
                {"prompt": 0, "generate": steps // 2, "streams": STREAMS, "repeats": 1}
            )
        return {
            GENERATE: alone["generate_tok_s"],
            PROMPT: alone["prompt_tok_s"],
            BATCH: together["generate_tok_s"],
        }

    def _generate(self, model: Path, prompt: int, tokens: int, streams: int = 1) -> Rates:
        path = self._rig.scratch / "prompts"
        lines = (
            ",".join(str((position * 7919 + stream * 131) % 1000) for position in range(prompt))
            for stream in range(streams)
        )
        path.write_text("\n".join(lines))
        command: Command = [
            *(self._rig.outboard, "generate", "--model", model, "--device", self._args.device),
            *("--vocab", "none", "--tokens", str(tokens)),
            *("--prompts" if streams > 1 else "--prompt-file", path),
        ]
        with running(command, {}, self._args.timeout) as process:
            process.finish()
            if not (rates := RATES.search(process.log())):
                raise MeasurementError("it reported no rates")
        return Rates(*map(float, rates.groups()))

    def _watch_memory(self, model: Path, prompt: int, tokens: int) -> tuple[Rates, str]:
        if self._args.device == "cpu":
            return self._generate(model, prompt, tokens), ""
        before = float(ask_gpu("memory.used"))
        with running([*nvidia_smi("memory.used"), "-lms", "50"], {}, self._args.timeout) as gauge:
            rates = self._generate(model, prompt, tokens)
            peak = max(map(float, gauge.waiting_lines()), default=before)
        return rates, f"{peak - before:,.0f}"


def judge(ratio: float, target: float) -> str:
    return f"{target:g}: {'met' if ratio >= target else '**missed**'}"


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    rig.add_arguments(parser)
    parser.add_argument("--no-peer", dest="peer", action="store_false", help="Outboard alone")
    parser.add_argument("--tiny", action="store_true", help="tiny models and short texts")
    parser.add_argument("--repeats", type=int, default=3, help="of the first rows (default: 3)")
    args = parser.parse_args()
    bench = Bench(args)
    try:
        print_heading("model", "work", "Outboard, tok/s", "llama.cpp, tok/s", "ratio", "target")
        for name in ["rwkv7-tiny"] if args.tiny else TARGETS:
            bench.compare(name)
        print()
        print_heading("model", "context", "prompt", "generate", "ratio", "peak MiB", "target")
        bench.go_deep("rwkv-x-tiny" if args.tiny else "rwkv-x-0.2b")
    except MeasurementError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
