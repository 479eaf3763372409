"""Puts a model on one back end, Outboard's or one of llama.cpp's own, and runs jobs on it."""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from processes import Command, MeasurementError, Process, free_port, running

BENCH = Path(__file__).resolve().parent
OURS = "outboard"
NAMES = {OURS: "Outboard", "gpu": "llama.cpp GPU", "rpc": "ggml RPC", "cpu": "llama.cpp CPU"}
PORTABLE = "OUTBOARD_GPU_PORTABLE"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    def path(text: str) -> Path:
        return Path(text).resolve()

    add = parser.add_argument
    add("llama", type=path, help="the folder that holds llama.cpp's shared libraries")
    add("--drive", type=path, help="a llama_drive linked against them (default: compile one)")
    add("--include", type=path, action="append", default=[], help="llama.cpp's headers, for that")
    build = os.environ.get("OUTBOARD_BUILD", str(BENCH.parent / "build"))
    add("--build", type=path, default=build, help="Outboard's build folder")
    add("--device", default="gpu", help="what the server serves (default: gpu)")
    scratch = f"{tempfile.gettempdir()}/outboard-bench-{os.getuid()}"
    add("--scratch", type=path, default=scratch, help="kept between runs (default: %(default)s)")
    cores = len(os.sched_getaffinity(0))
    add(
        "--threads", type=int, default=cores, help="for llama.cpp's CPU (default: all, as Outboard)"
    )
    add("--timeout", type=float, default=120, help="seconds for one load or job (default: 120)")


@dataclass
class Session:
    """A loaded model."""

    drive: Process
    relay: Process | None
    server: Process | None

    def run(self, job: Mapping[str, object], on_pause: Callable[[], None] | None = None) -> Any:
        """Runs llama_drive with these options and returns its figures."""
        options = {**job, "pause": int(on_pause is not None)}
        words = (f"--{k} {json.dumps(str(v), ensure_ascii=False)}" for k, v in options.items())
        self.drive.send(" ".join(words))
        while "paused" in (answer := self.drive.read_json()) and on_pause:
            on_pause()
            self.drive.send("")
        return answer

    def set_link(self, round_trip_ms: float, megabits_per_s: float) -> dict[str, int]:
        """Returns what has crossed the link so far."""
        assert self.relay
        self.relay.send(f"{round_trip_ms} {megabits_per_s}")
        return self.relay.read_json()


class Rig:
    def __init__(self, args: argparse.Namespace, needs_relay: bool = False):
        self._args = args
        self.scratch: Path = args.scratch
        self.outboard = args.build / "bin/outboard"
        self._plugin = args.build / "lib/libggml-outboard.so"
        for needed in (args.llama / "libllama.so", self.outboard, self._plugin):
            if not needed.exists():
                sys.exit(f"{needed} is missing")
        os.environ.pop("GGML_BACKEND_PATH", None)  # The peers run without any plugin.
        self.scratch.mkdir(parents=True, exist_ok=True)
        with ThreadPoolExecutor() as pool:
            relay = pool.submit(self._find_relay) if needs_relay else None
            self._drive_program = args.drive or self._compile_drive()
            self._slow_link = relay.result() if relay else None

    def _compile(self, name: str, flags: list[str], inputs: list[Path]) -> Path:
        source, program = BENCH / f"{name}.cpp", self.scratch / name
        command = [os.environ.get("CXX", "c++"), "-O2", "-std=c++20", str(source), *flags]
        recipe = f"{command} {[path.stat().st_mtime for path in (source, *inputs)]}"
        stamp = program.with_suffix(".recipe")
        if not (program.exists() and stamp.exists() and stamp.read_text() == recipe):
            print(f"Compiling {name}", file=sys.stderr)
            if subprocess.run([*command, "-o", program], check=False).returncode != 0:
                sys.exit(f"cannot compile {name}")
            stamp.write_text(recipe)
        return program

    def _compile_drive(self) -> Path:
        llama = self._args.llama
        installed, source = llama.parent, llama.parent.parent
        headers = self._args.include or [
            installed / "include",
            source / "include",
            source / "ggml/include",
        ]
        if not any((folder / "llama.h").exists() for folder in headers):
            sys.exit("llama.h was not found: give --include or --drive")
        flags = [f"-I{folder}" for folder in headers]
        flags += [f"-L{llama}", f"-Wl,-rpath,{llama}", "-lllama", "-lggml", "-lggml-base"]
        return self._compile("llama_drive", flags, [llama / "libllama.so", *BENCH.glob("drive/*")])

    def _find_relay(self) -> Path:
        built: Path = self._args.build / "bin/slow_link"
        return built if built.exists() else self._compile("slow_link", ["-pthread"], [])

    def _backends(self, side: str) -> Path:
        """A folder of just the back ends that this side's client needs: it must not open a GPU."""
        if side == "gpu":
            return Path(self._args.llama)
        folder = self.scratch / "backends" / side
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        for kind in {"cpu", side}:
            for library in self._args.llama.glob(f"libggml-{kind}*.so"):
                (folder / library.name).symlink_to(library)
        return folder

    def _run_drive(
        self,
        stack: ExitStack,
        side: str,
        arguments: Command,
        server: str = "",
        logits: str = "exact",
    ) -> Process:
        libraries = [str(self._args.llama), os.environ.get("LD_LIBRARY_PATH", "")]
        environment = {"LD_LIBRARY_PATH": ":".join(filter(None, libraries))}
        if side != "gpu":
            environment["CUDA_VISIBLE_DEVICES"] = ""  # For a ggml that has CUDA linked in.
        if side == OURS:
            environment |= {"GGML_BACKEND_PATH": str(self._plugin), "OUTBOARD_DEVICE": server}
            environment["OUTBOARD_LOGITS"] = logits
        command = [self._drive_program, "--backends", self._backends(side), *arguments]
        return stack.enter_context(running(command, environment, self._args.timeout))

    def _serve(self, stack: ExitStack, side: str, variant: str) -> tuple[Process, int]:
        port = free_port()
        address = f"127.0.0.1:{port}"
        device = "cpu" if variant == "cpu" else self._args.device
        if side == OURS:
            command = [self.outboard, "serve", "--listen", address, "--device", device]
            command.append("--no-cache")  # Every load is cold, as the peer's is.
            environment = {PORTABLE: "1"} if variant == "portable" else {}
            server = stack.enter_context(running(command, environment, self._args.timeout))
        elif device == "cpu":
            threads = str(self._args.threads)
            arguments = ["--serve-rpc", address, "--device", "none", "--threads", threads]
            server = self._run_drive(stack, "rpc", arguments)
        else:
            server = self._run_drive(stack, "gpu", ["--serve-rpc", address])
        server.await_port(port)
        return server, port

    @contextmanager
    def load(
        self,
        side: str,
        model: Path,
        variant: str = "",
        relayed: bool = False,
        logits: str = "exact",
    ) -> Iterator[Session]:
        """`variant` is "cpu" or "portable" for a server other than the one --device names."""
        with ExitStack() as stack:
            server, relay, port = None, None, 0
            if side in (OURS, "rpc"):
                server, port = self._serve(stack, side, variant)
                if relayed:
                    relay, port = self.relay(stack, port)
            yield Session(self.drive(stack, model, port, side, logits), relay, server)

    def relay(
        self, stack: ExitStack, target: int, round_trip_ms: float = 0, megabits_per_s: float = 0
    ) -> tuple[Process, int]:
        """Starts slow_link in front of a port, and returns it with its own."""
        assert self._slow_link
        port = free_port()
        command: Command = [self._slow_link, str(port), str(target), "0", "0", "--control"]
        relay = stack.enter_context(running(command, {}, self._args.timeout))
        relay.send(f"{round_trip_ms} {megabits_per_s}")
        relay.read_json()
        return relay, port

    def drive(
        self, stack: ExitStack, model: Path, port: int, side: str = OURS, logits: str = "exact"
    ) -> Process:
        """Starts a client, and returns it once it has loaded the model."""
        address = f"127.0.0.1:{port}"
        threads = self._args.threads if side == "cpu" else min(4, self._args.threads)
        device = {
            OURS: ["--device", "Outboard0"],
            "gpu": [],
            "rpc": ["--rpc", address],
            "cpu": ["--device", "none"],
        }[side]
        arguments: Command = [model, "--jobs", "1", "--threads", str(threads), *device]
        drive = self._run_drive(stack, side, arguments, address, logits)
        drive.read_json()
        return drive


def read_floats(path: Path) -> NDArray[np.float32]:
    values = np.fromfile(path, np.float32)
    if values.size == 0 or not np.isfinite(values).all():
        raise MeasurementError(f"{path.name} is empty or not finite")
    return values


def relative_error(values: NDArray[np.float32], expected: NDArray[np.float32]) -> float:
    """The root-mean-square difference, as a share of the expected values' own."""
    return float(np.sqrt(np.mean((values - expected) ** 2) / np.mean(expected**2)))


def print_row(*cells: str) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def print_heading(*cells: str) -> None:
    print_row(*cells)
    print_row(*["---"] * len(cells))
