"""The programs that a measurement runs beside itself, each stopped when its `with` block ends."""

import json
import os
import queue
import socket
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

Command = Sequence[str | Path]


class MeasurementError(Exception):
    pass


class Process:
    """A program that answers in lines, and is never waited on for longer than `timeout_s`."""

    def __init__(self, command: Command, environment: Mapping[str, str], timeout_s: float):
        self._name = Path(command[0]).name
        self._timeout_s = timeout_s
        self._log = tempfile.TemporaryFile("a+", errors="replace")  # noqa: SIM115
        self._child = subprocess.Popen(
            command,
            env={**os.environ, **environment},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            text=True,
            bufsize=1,
        )
        self._lines: queue.Queue[str | None] = queue.Queue()
        threading.Thread(target=self._collect_lines, daemon=True).start()

    def _collect_lines(self) -> None:
        for line in self._child.stdout or ():
            self._lines.put(line)
        self._lines.put(None)

    def log(self) -> str:
        self._log.seek(0)
        return "".join(f"  {self._name}| {line}" for line in self._log.readlines()[-20:])

    def resident_mib(self) -> float:
        pages = int(Path(f"/proc/{self._child.pid}/statm").read_text().split()[1])
        return pages * os.sysconf("SC_PAGE_SIZE") / 2**20

    def send(self, line: str) -> None:
        assert self._child.stdin
        with suppress(BrokenPipeError):  # The next read says how the program ended.
            self._child.stdin.write(line + "\n")

    def read_line(self) -> str:
        try:
            line = self._lines.get(timeout=self._timeout_s)
        except queue.Empty:
            raise MeasurementError(f"{self._name} was silent for {self._timeout_s} s") from None
        if line is None:
            raise MeasurementError(f"{self._name} ended with status {self._child.wait()}")
        return line

    def read_json(self) -> dict[str, Any]:
        while not (line := self.read_line()).startswith("{"):
            pass  # Some back ends chat on stdout.
        answer: dict[str, Any] = json.loads(line)
        return answer

    def waiting_lines(self) -> list[str]:
        return [line for _ in range(self._lines.qsize()) if (line := self._lines.get())]

    def await_port(self, port: int) -> None:
        deadline = time.monotonic() + self._timeout_s
        while self._child.poll() is None and time.monotonic() < deadline:
            with suppress(ConnectionError), socket.create_connection(("127.0.0.1", port)):
                return
            time.sleep(0.02)
        raise MeasurementError(f"{self._name} did not start to listen")

    def finish(self) -> None:
        """Waits for the program to end by itself, and to succeed."""
        try:
            status = self._child.wait(self._timeout_s)
        except subprocess.TimeoutExpired:
            raise MeasurementError(f"{self._name} took over {self._timeout_s} s") from None
        if status != 0:
            raise MeasurementError(f"{self._name} ended with status {status}")

    def stop(self) -> None:
        self._child.terminate()
        try:
            self._child.wait(10)
        except subprocess.TimeoutExpired:
            self._child.kill()
            self._child.wait()
        with suppress(BrokenPipeError):
            assert self._child.stdin
            self._child.stdin.close()
        self._log.close()


@contextmanager
def running(
    command: Command, environment: Mapping[str, str], timeout_s: float
) -> Iterator[Process]:
    """A failure inside the block leaves it with the end of this program's log attached."""
    process = Process(command, environment, timeout_s)
    try:
        yield process
    except MeasurementError as error:
        raise MeasurementError(f"{error}\n{process.log()}".rstrip()) from None
    finally:
        process.stop()


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


def nvidia_smi(field: str) -> list[str]:
    """The command that prints one property of the GPU that CUDA programs take first."""
    gpu = os.environ.get("CUDA_VISIBLE_DEVICES", "").split(",")[0] or "0"
    return ["nvidia-smi", f"--id={gpu}", f"--query-gpu={field}", "--format=csv,noheader,nounits"]


def ask_gpu(field: str) -> str:
    try:
        return subprocess.check_output(nvidia_smi(field), text=True, timeout=30).strip()
    except (OSError, subprocess.SubprocessError) as error:
        raise MeasurementError(f"nvidia-smi does not answer: {error}") from None
