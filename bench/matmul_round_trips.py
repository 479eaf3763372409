#!/usr/bin/env python3
"""Time round trips of a Q4_K product through `outboard matmul-server` and the baseline server.

The baseline, matmul_baseline.cpp, is built with nvcc and holds the same weights as float32. The two
take turns, and each figure is a median. Exits with 1 if their results differ by more than the
protocol allows, or a target is missed.
"""

import argparse
import os
import shutil
import socket
import statistics
import struct
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from processes import MeasurementError, free_port, running

Floats = NDArray[np.float32]

MAGIC = 0x564B4D54
F32, Q4_K = 0, 12
BATCHES = (1, 4, 16, 64, 512, 1024)
TARGETS = {1: 1.5, 512: 1.2}  # How many times as fast as the baseline; elsewhere 1.
MAX_SQUARED_ERROR = 5e-4  # As a share of the result's mean square.
TIMEOUT_S = 60
TURNS = 4


def random_q4_k(rows: int, columns: int) -> tuple[bytes, Floats]:
    """Blocks of 256 weights with a mean near zero, and the values that they stand for."""
    random = np.random.default_rng(1)
    count = rows * columns // 256
    scales, minima = random.integers(0, 64, (2, count, 8), np.uint8)
    codes = random.integers(0, 256, (count, 4, 32), np.uint8)
    units = (random.uniform(5e-5, 1e-4, (count, 1)) * (1, 7.5)).astype(np.float16)
    fields = (
        units.view(np.uint8),
        scales[:, :4] | scales[:, 4:] >> 4 << 6,
        minima[:, :4] | minima[:, 4:] >> 4 << 6,
        scales[:, 4:] & 15 | minima[:, 4:] << 4,
        codes.reshape(count, -1),
    )
    values = np.stack((codes & 15, codes >> 4), axis=2).reshape(count, 8, 32).astype(np.float32)
    values *= (units[:, :1].astype(np.float32) * scales)[..., None]
    values -= (units[:, 1:].astype(np.float32) * minima)[..., None]
    return np.hstack(fields).tobytes(), values.reshape(rows, columns)


class Client:
    """One connection that holds one matrix of weights."""

    def __init__(self, port: int, ggml_type: int, rows: int):
        self._type = ggml_type
        self._rows = rows
        self._socket = socket.create_connection(("127.0.0.1", port))
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        # Python's own timeout would add a poll to every call.
        for option in (socket.SO_RCVTIMEO, socket.SO_SNDTIMEO):
            self._socket.setsockopt(socket.SOL_SOCKET, option, struct.pack("ll", TIMEOUT_S, 0))
        self._request = b""
        self._reply = bytearray()

    def prepare(self, a: Floats, weights: bytes = b"") -> None:
        m, k = a.shape
        header = struct.pack("<6IQ", MAGIC, m, self._rows, k, self._type, not weights, 1)
        self._request = b"".join((header, a.tobytes(), weights))
        self._reply = bytearray(16 + 4 * m * self._rows)

    def round_trip(self) -> float:
        rest = memoryview(self._reply)
        start = time.perf_counter()
        self._socket.sendall(self._request)
        while rest:
            received = self._socket.recv_into(rest)
            if received == 0 or self._reply[4] != 0:
                raise MeasurementError(f"no result; the status is {self._reply[4]}")
            rest = rest[received:]
        return time.perf_counter() - start

    def result(self) -> Floats:
        return np.frombuffer(self._reply, np.float32, offset=16)

    def close(self) -> None:
        self._socket.close()


def median_seconds(clients: list[Client], budget_s: float) -> list[float]:
    samples: list[list[float]] = [[] for _ in clients]
    for _ in range(TURNS):
        for client, times in zip(clients, samples, strict=True):
            client.round_trip()  # To warm up.
            end = time.perf_counter() + budget_s / TURNS / len(clients)
            times.append(client.round_trip())
            while time.perf_counter() < end:
                times.append(client.round_trip())
    return [statistics.median(times) for times in samples]


def compare(ours: Client, baseline: Client, columns: int, budget_s: float) -> bool:
    print("    M  outboard ms  baseline ms   ratio  target  squared error")
    passed = True
    for m in BATCHES:
        a = np.random.default_rng(m).standard_normal((m, columns), np.float32)
        ours.prepare(a)
        baseline.prepare(a)
        our_s, baseline_s = median_seconds([ours, baseline], budget_s)
        expected = baseline.result()
        error = np.mean(np.square(ours.result() - expected)) / np.mean(np.square(expected))
        ratio, target = baseline_s / our_s, TARGETS.get(m, 1.0)
        faults = "" if error <= MAX_SQUARED_ERROR else "  RESULTS DIFFER"
        faults += "" if ratio >= target else "  MISSED"
        passed = passed and not faults
        print(
            f"{m:5} {our_s * 1e3:12.3f} {baseline_s * 1e3:12.3f} {ratio:6.2f}x {target:6.1f}x"
            f" {error:14.1e}{faults}",
            flush=True,
        )
    return passed


def build_baseline(folder: Path) -> Path:
    nvcc = os.environ.get("CUDACXX") or shutil.which("nvcc") or "/usr/local/cuda/bin/nvcc"
    libraries = Path(nvcc).resolve().parents[1] / "lib64"
    program = folder / "matmul_baseline"
    source = Path(__file__).with_name("matmul_baseline.cpp")
    command = [nvcc, "-O2", str(source), "-o", str(program), "-lcublas"]
    subprocess.run([*command, "-Xlinker", f"-rpath={libraries}"], check=True)
    return program


def measure(options: argparse.Namespace, stack: ExitStack) -> bool:
    folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
    blocks, values = random_q4_k(options.rows, options.columns)
    servers = (
        ([options.outboard, "matmul-server", "--device", options.device], Q4_K, blocks),
        ([options.baseline or build_baseline(folder)], F32, values.tobytes()),
    )
    clients = []
    for command, ggml_type, weights in servers:
        port = free_port()
        stack.enter_context(running([*command, str(port)], {}, TIMEOUT_S)).await_port(port)
        client = Client(port, ggml_type, options.rows)
        stack.callback(client.close)
        client.prepare(np.ones((1, options.columns), np.float32), weights)
        client.round_trip()
        clients.append(client)
    print(f"{options.rows} x {options.columns} Q4_K on {options.device}, over loopback")
    return compare(clients[0], clients[1], options.columns, options.seconds)


def main() -> int:
    build = Path(os.environ.get("OUTBOARD_BUILD", Path(__file__).parents[1] / "build"))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--outboard", type=Path, default=build / "bin" / "outboard")
    parser.add_argument("--baseline", type=Path, help="a baseline that is built already")
    parser.add_argument("--device", default="gpu", help="Outboard's device")
    parser.add_argument("--rows", type=int, default=14336, help="N")
    parser.add_argument("--columns", type=int, default=4096, help="K, a multiple of 256")
    parser.add_argument("--seconds", type=float, default=0.8, help="spent on timing each M")
    options = parser.parse_args()
    try:
        with ExitStack() as stack:
            return 0 if measure(options, stack) else 1
    except (MeasurementError, OSError, subprocess.CalledProcessError) as error:
        print(f"matmul_round_trips: {error}", file=sys.stderr)
        return 1


if __name__ == "__main__":
    sys.exit(main())
