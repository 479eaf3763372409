#!/usr/bin/env python3
"""Measure llama.cpp through Outboard beside llama.cpp's own back ends, on synthetic models.

    compare.py ~/llama.cpp/build/bin                           the whole table
    compare.py ~/llama.cpp/build/bin --rows main --peers none  the headline alone

Prints a Markdown table as it goes. A ratio is Outboard's figure over the peer's. Exits with 1 if a
measurement failed; a missed target is only marked. Needs numpy and no network.
"""

import argparse
import json
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import rig
import synth_gguf
from processes import MeasurementError, ask_gpu, nvidia_smi, running
from rig import NAMES, OURS, Session
from rows import FIGURES, GROUPS, ROWS, SOAK_GRAPHS, Job, Row, Setup
from synth_shapes import MODELS

Figures = dict[str, float]
PEERS = ["gpu", "rpc", "cpu"]


def job_options(job: Job, repeats: int) -> dict[str, object]:
    sizes = {name: getattr(job, name) for name in ("prompt", "generate", "depth", "streams")}
    return {**sizes, "vary": int(job.vary), "repeats": repeats}


def count_traffic(session: Session, job: Job) -> Figures:
    totals: list[dict[str, int]] = []
    session.run(job_options(job, 1), lambda: totals.append(session.set_link(*job.link)))
    before, after = totals
    turns, up, down = (after[name] - before[name] for name in ("turns", "bytes_up", "bytes_down"))
    return {
        "round_trips": turns / job.generate,
        "kb_up": up / job.generate / 1000,
        "kb_down": down / job.generate / 1000,
    }


def soak(session: Session, on_gpu: bool) -> Figures:
    """How much memory grows over the second half of many graphs of varying shape."""
    assert session.server
    gauges = {"server": session.server.resident_mib, "client": session.drive.resident_mib}
    if on_gpu:
        gauges["gpu"] = lambda: float(ask_gpu("memory.used"))
    samples: list[Figures] = []
    run = session.run(
        {"soak": SOAK_GRAPHS}, lambda: samples.append({n: read() for n, read in gauges.items()})
    )
    print(
        f"{run['graphs']} graphs of {run['shapes']} shapes in {run['soak_s']:.1f} s",
        file=sys.stderr,
    )
    growth = {}
    for name in gauges:
        series = [sample[name] for sample in samples]
        print(f"  {name}, MiB after each quarter:", *(f"{v:.1f}" for v in series), file=sys.stderr)
        growth[f"{name}_growth_mib"] = series[-1] - series[len(series) // 2 - 1]
    return growth


def as_run_by(side: str, setup: Setup, job: Job) -> tuple[str, Setup, Job]:
    """Peers have none of Outboard's modes, and only RPC has a link."""
    if side != OURS:
        setup = replace(setup, variant="", logits="exact")
    if side not in (OURS, "rpc"):
        setup, job = replace(setup, relayed=False), replace(job, link=(0, 0))
    return side, setup, job


class MemoryWatch:
    """The most GPU memory in use from now on, over what is in use now."""

    def __init__(self, stack: ExitStack):
        self._samples = [float(ask_gpu("memory.used"))]
        command = [*nvidia_smi("memory.used"), "--loop-ms=50"]
        self._polling = stack.enter_context(ExitStack())
        self._poller = self._polling.enter_context(running(command, {}, 30))

    def sample(self) -> None:
        self._samples.append(float(ask_gpu("memory.used")))

    def finish(self) -> float:
        self._samples += map(float, self._poller.waiting_lines())
        self._polling.close()  # Polling would disturb the timings that follow.
        return max(self._samples) - self._samples[0]


class Comparison:
    def __init__(self, args: argparse.Namespace, rows: list[Row]):
        self._repeats = args.repeats
        self._on_gpu = args.device != "cpu"
        self._rig = rig.Rig(args, needs_relay=any(row.setup.relayed for row in rows))
        self._results: dict[tuple[str, Setup, Job], Figures | None] = {}
        self.failed = False
        models = {self._model_file(row.setup): row.setup for row in rows}
        with ThreadPoolExecutor() as pool:
            list(pool.map(self._write_model, models.values()))

    def _model_file(self, setup: Setup) -> Path:
        return self._rig.scratch / f"{setup.model}-{setup.mix}.gguf"

    def _write_model(self, setup: Setup) -> None:
        if not (file := self._model_file(setup)).exists():
            print(f"Writing {file}\n", end="", file=sys.stderr)
            for derived in file.parent.glob(f"{file.stem}.*.f32"):
                derived.unlink()
            synth_gguf.write_model(setup.model, setup.mix, file)

    def _logit_files(self, side: str, setup: Setup, job: Job) -> dict[str, Path]:
        stem = f"{self._model_file(setup).stem}.{side}-{job.prompt}-{job.generate}"
        return {kind: self._rig.scratch / f"{stem}.{kind}.f32" for kind in ("prompt", "generate")}

    def _write_logits(self, session: Session, side: str, setup: Setup, job: Job) -> None:
        files = self._logit_files(side, setup, job)
        parts = {kind: file.with_suffix(".part") for kind, file in files.items()}
        outputs = {"prompt-logits": parts["prompt"], "logits": parts["generate"]}
        session.run({**job_options(job, 0), **outputs})
        for kind, file in files.items():
            parts[kind].replace(file)

    def _logit_errors(self, session: Session, side: str, setup: Setup, job: Job) -> Figures:
        expected = self._logit_files("cpu", setup, job)
        if not all(file.exists() for file in expected.values()):
            with self._rig.load("cpu", self._model_file(setup)) as cpu:
                self._write_logits(cpu, "cpu", setup, job)
        self._write_logits(session, side, setup, job)
        return {
            f"{kind}_error": rig.relative_error(*map(rig.read_floats, (file, expected[kind])))
            for kind, file in self._logit_files(side, setup, job).items()
        }

    def _run_jobs(self, side: str, setup: Setup, pending: list[Job]) -> None:
        """Takes jobs off `pending`, all on one loading of the model, until one fails."""
        with ExitStack() as stack:
            watch = None
            if pending[0].kind == "memory":
                job = pending.pop(0)  # Without nvidia-smi only this job fails.
                watch = MemoryWatch(stack)
                pending.insert(0, job)
            model = self._model_file(setup)
            session = stack.enter_context(
                self._rig.load(side, model, setup.variant, setup.relayed, setup.logits)
            )
            while pending:
                job = pending.pop(0)
                if setup.relayed:
                    session.set_link(*job.link)
                if job.kind == "traffic":
                    figures = count_traffic(session, job)
                elif job.kind == "soak":
                    figures = soak(session, self._on_gpu)
                elif job.kind == "accuracy":
                    figures = self._logit_errors(session, side, setup, job)
                elif job.kind == "memory" and watch:
                    session.run(job_options(job, 1), watch.sample)
                    figures = {"memory_mib": watch.finish()}
                else:
                    figures = session.run(job_options(job, self._repeats))
                self._results[side, setup, job] = figures

    def measure(self, side: str, setup: Setup, jobs: list[Job]) -> dict[Job, Figures | None]:
        """None stands for a job that failed. Nothing is measured twice."""
        keys = {job: as_run_by(side, setup, job) for job in jobs}
        missing = [key for key in dict.fromkeys(keys.values()) if key not in self._results]
        self._results |= dict.fromkeys(missing)
        pending = [job for _, _, job in missing]
        setup = missing[0][1] if missing else setup
        while before := len(pending):
            try:
                self._run_jobs(side, setup, pending)
            except MeasurementError as error:
                print(f"{NAMES[side]}, {setup.model} {setup.mix}: {error}", file=sys.stderr)
                self.failed = True
                if len(pending) == before:  # The model did not load, and would not next time.
                    break
        return {job: self._results[key] for job, key in keys.items()}


def show(value: float | None) -> str:
    if value is None:
        return "failed"
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def report(row: Row, values: dict[str, float | None], peers: list[str]) -> dict[str, Any]:
    """Prints one row, and returns it for the JSON file."""
    ours = values[OURS]
    ratios = {p: ours / theirs for p in peers if ours is not None and (theirs := values.get(p))}
    judged = {
        str(target): target.met(value)
        for target in row.targets
        if (value := ratios.get(target.peer) if target.peer else ours) is not None
    }
    title = ", ".join(filter(None, [f"{row.setup.model} {row.setup.mix}", row.title]))
    cells = [title, FIGURES[row.figure], show(ours)]
    for peer in peers:
        cells += [show(values[peer]) if peer in values else ""]
        cells += [f"{ratios[peer]:.2f}x" if peer in ratios else ""]
    rig.print_row(*cells, "; ".join(f"{t} {'met' if ok else 'MISSED'}" for t, ok in judged.items()))
    names = {"group": row.group, "title": title, "figure": row.figure}
    return {**names, "values": values, "ratios": ratios, "targets_met": judged}


def list_of(choices: list[str]) -> Callable[[str], list[str]]:
    def parse(text: str) -> list[str]:
        chosen = {"all": choices, "none": []}.get(text, text.split(","))
        if unknown := set(chosen) - set(choices):
            raise argparse.ArgumentTypeError(f"{unknown.pop()} is not one of {', '.join(choices)}")
        return chosen

    return parse


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    rig.add_arguments(parser)
    add = parser.add_argument
    add("--rows", type=list_of(GROUPS), default="all", help=f"all, or some of {', '.join(GROUPS)}")
    add("--peers", type=list_of(PEERS), default="all", help="all, none, or some of gpu, rpc, cpu")
    add("--repeats", type=int, default=3, help="timed passes after one that warms up (default: 3)")
    add("--model", choices=MODELS, help="use this model in every row, for a trial")
    add("--json", type=Path, metavar="FILE", help="also write the figures here")
    return parser.parse_args()


def main() -> None:
    args = parse_arguments()
    started = time.monotonic()
    rows = [row for row in ROWS if row.group in args.rows]
    if args.device == "cpu":
        rows = [row for row in rows if row.figure != "gpu_growth_mib"]
    if args.model:  # The targets belong to the real sizes.
        rows = [replace(r, setup=replace(r.setup, model=args.model), targets=[]) for r in rows]
    peers = [peer for peer in PEERS if peer in args.peers and any(peer in r.peers for r in rows)]
    comparison = Comparison(args, rows)
    output: dict[str, Any] = {"version": 1, "gpu": None, "threads": args.threads, "rows": []}
    with suppress(MeasurementError):
        output["gpu"] = ask_gpu("name")
    print(f"Served device: {args.device}. GPU: {output['gpu']}. CPU threads: {args.threads}.\n")
    columns = [column for peer in peers for column in (NAMES[peer], "ratio")]
    rig.print_heading("synthetic model", "figure", NAMES[OURS], *columns, "target")

    for setup in dict.fromkeys(row.setup for row in rows):
        together = [row for row in rows if row.setup == setup]
        results = {
            side: comparison.measure(
                side, setup, [row.job for row in together if side in (OURS, *row.peers)]
            )
            for side in (OURS, *peers)
        }
        for row in together:
            figures = {s: results[s][row.job] for s in results if s in (OURS, *row.peers)}
            values = {side: found[row.figure] if found else None for side, found in figures.items()}
            output["rows"].append(report(row, values, peers))
        if args.json:
            args.json.write_text(json.dumps(output, indent=1) + "\n")
    print(f"Took {time.monotonic() - started:.0f} s", file=sys.stderr)
    sys.exit(int(comparison.failed))


if __name__ == "__main__":
    main()
