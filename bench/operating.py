#!/usr/bin/env python3
"""Measure a server that is left running: reloads, swaps, broken links, TLS and fair turns.

Prints a table, and exits with 1 if a figure misses its target.
"""

import argparse
import json
import os
import random
import secrets
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import synth_gguf
from processes import Command, MeasurementError, Process, ask_gpu, free_port, running
from rig import Rig, Session, add_arguments, print_heading, print_row, read_floats, relative_error

RATES = ("generate_tok_s", "prompt_tok_s")
FIRST_TOKEN = {"prompt": 0, "generate": 0}


@dataclass
class Server:
    process: Process
    port: int


class Bench:
    def __init__(self, args: argparse.Namespace):
        self._args = args
        self._rig = Rig(args, needs_relay=True)
        self._on_gpu = args.device != "cpu"
        self._cache = args.cache_dir or args.scratch / f"cache-{os.getpid()}"
        self._model = args.scratch / f"{args.model}-q4_k_m.gguf"
        self.misses = 0
        if self._cache.exists():
            sys.exit(f"{self._cache} exists, and would be emptied")
        if not self._model.exists():
            synth_gguf.write_model(args.model, "q4_k_m", self._model)
        os.environ["XDG_CONFIG_HOME"] = str(args.scratch / "config")

    def empty_cache(self) -> None:
        shutil.rmtree(self._cache, ignore_errors=True)

    def _report(self, name: str, figure: str, target: str = "", holds: bool = True) -> None:
        self.misses += not holds
        print_row(name, figure, target + ("" if holds else " MISSED"))

    def _at_most(self, name: str, value: float, most: float, unit: str) -> None:
        self._report(name, f"{value:.3g}{unit}", f"at most {most:g}{unit}", value <= most)

    @contextmanager
    def _serve(self) -> Iterator[Server]:
        port = free_port()
        command: Command = [self._rig.outboard, "serve", "--listen", f"127.0.0.1:{port}"]
        command = [*command, "--device", self._args.device, "--cache-dir", self._cache]
        with running(command, {}, self._args.timeout) as process:
            process.await_port(port)
            yield Server(process, port)

    def _command(self, server: Server, name: str, *options: str) -> tuple[str, float]:
        started = time.monotonic()
        command = [self._rig.outboard, name, f"127.0.0.1:{server.port}", *options]
        result = subprocess.run(command, capture_output=True, text=True, check=False)
        if result.returncode != 0:
            raise MeasurementError(result.stderr)
        return result.stdout, time.monotonic() - started

    def _status(self, server: Server) -> Any:
        return json.loads(self._command(server, "status", "--json")[0])

    def _await_saving(self, server: Server) -> None:
        while self._status(server)["cache"]["unsaved_weights"] > 0:
            time.sleep(0.05)

    @contextmanager
    def _client(self, server: Server, link: tuple[float, float] | None = None) -> Iterator[Session]:
        """`link` is a relay's round trip in ms, and its Mbit/s."""
        with ExitStack() as stack:
            relay, port = (
                self._rig.relay(stack, server.port, *link) if link else (None, server.port)
            )
            yield Session(self._rig.drive(stack, self._model, port), relay, server.process)

    def _first_token(self, server: Server) -> float:
        """From the start of the client's process."""
        started = time.monotonic()
        with self._client(server) as client:
            client.run(FIRST_TOKEN)
            return time.monotonic() - started

    def _report_warm_traffic(self, server: Server, when: str) -> None:
        with self._client(server, link=(0, 0)) as client:
            client.run(FIRST_TOKEN)
            totals = client.set_link(0, 0)
        share = 100 * totals["bytes_up"] / self._model.stat().st_size
        self._at_most(f"bytes sent, {when}", share, 1, "%")
        self._at_most(f"round trips, {when}", totals["turns"], 29, "")

    def loads(self) -> None:
        self.empty_cache()
        with self._serve() as server:
            if self._on_gpu:
                self._at_most("GPU memory before any client", self._gpu_mib(), 8, " MiB")
            self._at_most("first token, cold", self._first_token(server), 6, " s")
            started = time.monotonic()
            self._await_saving(server)
            self._report("until all is on disk, after that", f"{time.monotonic() - started:.2f} s")
            self._at_most("first token, still on the device", self._first_token(server), 3, " s")
            self._report_warm_traffic(server, "still on the device")
        with self._serve() as server:
            self._at_most("first token, after a restart", self._first_token(server), 3, " s")
        with self._serve() as server:
            self._report_warm_traffic(server, "after a restart")
            with self._client(server) as first, self._client(server) as second:
                first.run(FIRST_TOKEN)
                second.run(FIRST_TOKEN)
                held = self._status(server)["memory"]["used_bytes"] / self._model.stat().st_size
                self._at_most("device memory of two clients", held, 1.1, " x the file")

    def gigabit(self) -> None:
        self.empty_cache()
        with self._serve() as server:
            started = time.monotonic()
            with self._client(server, link=(0.5, 1000)) as client:
                seconds = time.monotonic() - started
                share = 100 * client.set_link(0, 0)["bytes_up"] * 8 / seconds / 1e9
        self._report(
            "cold load at 1 Gbit/s", f"{share:.1f}% of the link", "at least 90%", share >= 90
        )

    def _gpu_mib(self) -> float:
        return float(ask_gpu("memory.used"))

    def _logits(self, client: Session, steps: int, meanwhile: Callable[[], object] | None) -> Any:
        """`meanwhile` is called again and again while the steps run."""
        file = self._rig.scratch / f"operating-{os.getpid()}.f32"
        job = {"prompt": 0, "depth": 64, "generate": steps, "repeats": 0, "logits": file}
        with ThreadPoolExecutor() as pool:
            result = pool.submit(client.run, job)
            while meanwhile and not result.done():
                meanwhile()
            result.result()
        logits = read_floats(file)
        file.unlink()
        return logits

    def _report_equal(self, name: str, logits: Any, expected: Any) -> None:
        equal = np.array_equal(logits, expected)
        self._report(name, "bit-identical" if equal else "different", "bit-identical", equal)

    def swaps(self) -> None:
        steps = self._args.steps
        releases: list[float] = []
        acquires: list[float] = []
        with self._serve() as server, self._client(server) as client:

            def swap(*options: str) -> None:
                releases.append(self._command(server, "release")[1])
                acquires.append(self._command(server, "acquire", *options)[1])

            def swap_rapidly(count: int) -> None:
                for _ in range(count):
                    swap()

            def swap_soon() -> None:
                time.sleep(dice.uniform(0.1, 0.5))
                swap()

            def once_under_way(action: Callable[[], object]) -> Callable[[], None]:
                start = self._status(server)["clients"][0]["graphs_run"]
                due = [action]

                def look() -> None:
                    if due and self._status(server)["clients"][0]["graphs_run"] > start + 4:
                        due.pop()()

                return look

            expected = self._logits(client, steps, None)
            self._await_saving(server)
            self._command(server, "release")
            if self._on_gpu:
                self._at_most("GPU memory when released", self._gpu_mib(), 8, " MiB")
            self._report(
                "server's resident memory then", f"{server.process.resident_mib():.0f} MiB"
            )
            started = time.monotonic()
            self._command(server, "acquire")
            client.run(FIRST_TOKEN)
            self._report("acquire and first token", f"{time.monotonic() - started:.2f} s")

            for count in (1, 10):
                rapid = once_under_way(partial(swap_rapidly, count))
                self._report_equal(f"{count} x swap", self._logits(client, steps, rapid), expected)
            before, dice = len(acquires), random.Random(1)
            logits = self._logits(client, steps, swap_soon)
            self._report_equal(f"{len(acquires) - before} swaps at random", logits, expected)
            self._report("release, median", f"{median(releases):.2f} s")
            self._at_most("acquire, median", median(acquires), 1.5, " s")
            self._report("acquire, slowest", f"{max(acquires):.2f} s")

            def visit_the_cpu() -> None:
                swap("--device", "cpu")
                start = self._status(server)["clients"][0]["graphs_run"]
                deadline = time.monotonic() + 20
                while self._status(server)["clients"][0]["graphs_run"] < start + 8:
                    if time.monotonic() > deadline:
                        raise MeasurementError("nothing ran on the CPU: give more --steps")
                swap("--device", self._args.device)

            logits = self._logits(client, steps, once_under_way(visit_the_cpu))
            self._report(
                "logit error, to the CPU and back", f"{relative_error(logits, expected):.2e}"
            )

    def links(self) -> None:
        with self._serve() as server, self._client(server, link=(0, 0)) as client:
            relay, dice = client.relay, random.Random(1)
            assert relay

            def disturb(command: str, pause_s: float) -> None:
                time.sleep(pause_s)
                relay.send(command)
                relay.read_json()

            def black_out_once() -> None:
                disturb(blackouts.pop() if blackouts else "0 0", 0.3)

            steps, blackouts = self._args.steps, ["blackout 10"]
            expected = self._logits(client, steps, None)
            logits = self._logits(client, steps, lambda: disturb("cut", dice.uniform(0, 0.1)))
            cuts = self._status(server)["clients"][0]["resumptions"]
            self._report_equal(f"{cuts} cuts", logits, expected)
            self._report_equal(
                "10 s of silence", self._logits(client, steps, black_out_once), expected
            )

    def tls(self) -> None:
        """The two take turns, since a machine's speed drifts by as much as TLS costs."""
        with ExitStack() as stack:

            def connect() -> Session:
                server = stack.enter_context(self._serve())
                client = stack.enter_context(self._client(server))
                self._await_saving(server)
                return client

            clients = [connect()]
            os.environ["OUTBOARD_TOKEN"] = secrets.token_hex(32)
            try:
                clients.append(connect())
            finally:
                del os.environ["OUTBOARD_TOKEN"]
            rounds = [[client.run({"repeats": 1}) for client in clients] for _ in range(3)]
        plain, secure = (
            {kind: median(figures[side][kind] for figures in rounds) for kind in RATES}
            for side in (0, 1)
        )
        for kind in ("generate", "prompt"):
            rates = plain[f"{kind}_tok_s"], secure[f"{kind}_tok_s"]
            self._report(f"{kind}, plain and with TLS", "{:.0f} and {:.0f} tok/s".format(*rates))
        cost = 100 * (1 - secure["generate_tok_s"] / plain["generate_tok_s"])
        self._at_most("cost of TLS to generation", cost, 10, "%")

    def turns(self) -> None:
        talk = {"prompt": 0, "repeats": 1}
        read = {"prompt": 8 * self._args.steps, "generate": 0, "repeats": 15}
        with (
            self._serve() as server,
            self._client(server) as talker,
            self._client(server) as reader,
        ):
            self._await_saving(server)
            alone = (
                talker.run(talk)["generate_tok_s"],
                reader.run(read | {"repeats": 1})["prompt_tok_s"],
            )
            rates = []
            with ThreadPoolExecutor() as pool:
                reading = pool.submit(reader.run, read)
                while not reading.done():
                    rates.append(talker.run(talk)["generate_tok_s"])
        self._report(
            "generation alone, and beside prompts", f"{alone[0]:.0f} and {median(rates):.0f} tok/s"
        )
        beside = reading.result()["prompt_tok_s"]
        self._report(
            "prompts alone, and beside generation", f"{alone[1]:.0f} and {beside:.0f} tok/s"
        )


PARTS = ("loads", "gigabit", "swaps", "links", "tls", "turns")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_arguments(parser)
    parser.add_argument("--model", default="llama-8b", help="a shape of synth_gguf.py")
    parser.add_argument("--cache-dir", type=Path, help="a new folder (default: in the scratch one)")
    parser.add_argument("--steps", type=int, default=256, help="tokens of a run that is disturbed")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    args = parser.parse_args()
    bench = Bench(args)
    print_heading("what", "measured", "target")
    try:
        for part in args.parts:
            getattr(bench, part)()
    except MeasurementError as error:
        sys.exit(str(error))
    finally:
        bench.empty_cache()
    sys.exit(int(bench.misses > 0))


if __name__ == "__main__":
    main()
