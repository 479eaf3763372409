"""A server as users start it, a client of the matmul protocol, and ggml as the oracle."""

import ctypes
import os
import re
import socket
import struct
import subprocess
import threading
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).parents[3]
OUTBOARD = Path(os.environ.get("OUTBOARD_BUILD", ROOT / "build")) / "bin" / "outboard"
ASSETS = Path(os.environ.get("OUTBOARD_ASSETS", ROOT / ".cache"))
DEVICE = os.environ.get("OUTBOARD_TEST_DEVICE", "cpu")
ENVIRONMENT = {name: text for name, text in os.environ.items() if not name.startswith("OUTBOARD_")}
TIMEOUT_S = 120

MAGIC = 0x564B4D54
DONE, REFUSED, NO_WEIGHTS, OUT_OF_MEMORY = range(4)
TYPES = {
    "f32": 0, "f16": 1, "q4_0": 2, "q4_1": 3, "q5_0": 6, "q5_1": 7, "q8_0": 8, "q4_K": 12,
    "q5_K": 13, "q6_K": 14, "iq4_nl": 20, "bf16": 30, "q2_K": 10, "q3_K": 11, "iq4_xs": 23,
    "mxfp4": 39,
}  # fmt: skip
FLOAT_DECODERS = {"f16": "ggml_fp16_to_fp32_row", "bf16": "ggml_bf16_to_fp32_row"}


@cache
def ggml():
    path = ASSETS / "llama" / "lib" / "libggml-base.so"
    if not path.exists():
        pytest.skip(f"{path} is missing")
    library = ctypes.CDLL(str(path))
    library.ggml_type_name.restype = ctypes.c_char_p
    return library


def call_ggml(name, *arguments):
    return getattr(ggml(), name)(
        *(x.ctypes if isinstance(x, np.ndarray) else ctypes.c_int64(x) for x in arguments)
    )


@dataclass
class Weights:
    """B as it is sent, and as the N rows of K values that it stands for."""

    type: int
    data: bytes
    values: np.ndarray


def randoms(rows, columns, seed=0):
    return np.random.default_rng([rows, columns, seed]).standard_normal((rows, columns), np.float32)


def decoded_by_ggml(name, data, shape):
    values = np.empty(shape, np.float32)
    call_ggml(FLOAT_DECODERS.get(name, f"dequantize_row_{name}"), data, values, values.size)
    return Weights(TYPES[name], data.tobytes(), values)


def make_weights(name, n, k, seed=1):
    """`name` is a type of the rocm dialect, or "vulkan"."""
    values = randoms(n, k, seed)
    if name == "vulkan":
        return Weights(1, values.T.tobytes(), values)
    if name == "f32":
        return Weights(0, values.tobytes(), values)
    assert call_ggml("ggml_type_name", TYPES[name]).decode() == name
    data = np.empty(n * call_ggml("ggml_row_size", TYPES[name], k), np.uint8)
    call_ggml("ggml_quantize_chunk", TYPES[name], values, data, 0, n, k, 0)
    return decoded_by_ggml(name, data, values.shape)


def check_product(c, a, weights, float32=False):
    """Each row meets ggml's bound, or each element that of float32 sums."""
    a, b = a.astype(np.float64), weights.values.astype(np.float64)
    exact = np.einsum("mk,nk->mn", a, b)  # BLAS threads would fight the server's for the cores.
    assert c.shape == exact.shape
    if float32:
        # Rounding the inputs to TF32 or fp16 would cost a hundred times as much.
        bound = 1e-6 * np.outer(np.linalg.norm(a, axis=1), np.linalg.norm(b, axis=1))
        assert np.all(np.abs(c - exact) <= bound)
    else:
        assert np.all(np.mean((c - exact) ** 2, axis=1) <= 5e-4 * np.mean(exact**2, axis=1))


def header(m, n, k, type=0, a_only=0, key=0, magic=MAGIC):
    return struct.pack("<6IQ", magic, m, n, k, type, a_only, key)


def request(a, weights, key=0, upload=True):
    start = header(len(a), *weights.values.shape, weights.type, not upload, key)
    return b"".join((start, a.tobytes(), weights.data if upload else b""))


class Client:
    def __init__(self, port, source="127.0.0.1"):
        self.socket = socket.create_connection(("127.0.0.1", port), TIMEOUT_S, (source, 0))
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._replies = self.socket.makefile("rb")
        self.send = self.socket.sendall

    def reply(self, m, n):
        """The status, and C if there is one."""
        magic, status, *shape = struct.unpack("<4I", self._replies.read(16))
        assert (magic, *shape) == (MAGIC, m, n)
        if status != DONE:
            return status, None
        return status, np.frombuffer(self._replies.read(4 * m * n), np.float32).reshape(m, n)

    def ask(self, a, weights, key=0, upload=True):
        self.send(request(a, weights, key, upload))
        return self.reply(len(a), len(weights.values))

    def status(self, weights, key=0, upload=False, m=2, float32=False):
        """Asks for a product, and checks it if one comes."""
        a = randoms(m, weights.values.shape[1])
        status, c = self.ask(a, weights, key, upload)
        if status == DONE:
            check_product(c, a, weights, float32)
        return status

    def upload(self, weights, key=0, **options):
        assert self.status(weights, key, upload=True, **options) == DONE

    def is_closed(self):
        return self._replies.read(1) == b""

    def close(self):
        self._replies.close()
        self.socket.close()


class Server:
    def __init__(self, *arguments):
        self.process = subprocess.Popen(
            [OUTBOARD, *arguments], env=ENVIRONMENT, stderr=subprocess.PIPE, text=True
        )
        self.log = ""
        self._ended = False
        self._changed = threading.Condition()
        self._clients = []
        threading.Thread(target=self._collect_log, daemon=True).start()

    def _collect_log(self):
        with self.process.stderr as lines:
            for line in lines:
                with self._changed:
                    self.log += line
                    self._changed.notify_all()
        with self._changed:
            self._ended = True
            self._changed.notify_all()

    def await_log(self, pattern):
        with self._changed:
            self._changed.wait_for(lambda: self._ended or re.search(pattern, self.log), TIMEOUT_S)
            found = re.search(pattern, self.log)
        assert found, self.log
        return found

    def connect(self, dialect=r"\w+", **options):
        port = self.await_log(rf"matmul protocol \({dialect}\) at 127\.0\.0\.1:(\d+) ")[1]
        self._clients.append(Client(int(port), **options))
        return self._clients[-1]

    def memory_mib(self, field="VmRSS"):
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(re.search(rf"{field}:\s+(\d+) kB", status)[1]) / 1024

    def stop(self):
        """Stops it with its clients still connected, and returns its exit status."""
        self.process.terminate()
        try:
            return self.process.wait(TIMEOUT_S)
        finally:
            self.process.kill()
            for client in self._clients:
                client.close()

    def totals(self):
        assert self.stop() == 0
        line = self.await_log(r"(?s)stopping.*matmul totals: ([^\n]*)\n")[1]
        return {name: int(count) for count, name in re.findall(r"(\d+) ([a-z]+)\b", line)}
