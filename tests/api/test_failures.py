"""Whatever a caller does, the outcome is an exception that says why, never a crash."""

import pickle
import re

import numpy as np
import outboard as ob
import pytest
from array_cases import run_python
from harness import free_port

WRONG_CALLS = [
    ("ones(2, 3) + ones(4)", ob.ArgumentError, "add: the shapes (2, 3) and (4,) do not broadcast"),
    ("ob.maximum(ones(2), ones(0))", ob.ArgumentError, "maximum: the shapes (2,) and (0,)"),
    ("ones(2, 3) @ ones(4, 5)", ob.ArgumentError, "matmul: the shapes (2, 3) and (4, 5) differ"),
    ("ones(2, 1, 3) @ ones(5, 3, 1)", ob.ArgumentError, "(2, 1, 3) and (5, 3, 1) have batches"),
    ("ones(2) @ 2", ob.ArgumentError, "(2,) and () must each have a dimension"),
    ("device.array([1]) @ ones(1).astype('int8')", ob.UnsupportedError, "not int32 and int8"),
    ("ones(2).astype('int32') + 1", ob.UnsupportedError, "no arithmetic on int32"),
    ("device.array([1]) + [1]", ob.UnsupportedError, "add takes floats, not int32: cast"),
    ("np.sum(ones(2), dtype=float)", TypeError, "takes no `dtype`"),
    ("ones(2, 3).sum(2)", ob.ArgumentError, "sum: the shape (2, 3) has no axis 2"),
    ("ones(2, 3).mean((1, -1))", ob.ArgumentError, "the axis -1 is named twice"),
    ("ones(2, 3, 4).argmax((0, 1))", ob.ArgumentError, "argmax takes one axis, or all"),
    ("ob.softmax(ones())", ob.ArgumentError, "the shape () has no axis -1"),
    ("ob.layer_norm(ones(2, 3), ones(2))", ob.ArgumentError, "fit the last axis of (2, 3)"),
    ("ob.rms_norm(ones(2), eps=np.nan)", ob.ArgumentError, "epsilon cannot be nan"),
    ("ones(2, 3).reshape(4, -1)", ob.ArgumentError, "shape (2, 3) cannot take the shape (4, -1)"),
    ("ones(0).reshape(0, -1)", ob.ArgumentError, "cannot take the shape (0, -1)"),
    ("ones(4).reshape(-1, -1)", ob.ArgumentError, "negative"),
    ("ones(0).reshape(0, 2**62, 2**62)", ob.ArgumentError, "too large"),
    ("ones(1).reshape([1] * 33)", ob.ArgumentError, "0 to 32 dimensions"),
    ("ones(2, 3).transpose(0, 0)", ob.ArgumentError, "does not name each axis"),
    ("ones(*[2] * 18).T.numpy()", ob.UnsupportedError, "too many dimensions"),
    ("ones(2).astype('q4_k')", ob.ArgumentError, "quantised when they are uploaded"),
    ("ones(2).astype(float)", ob.ArgumentError, "there is no type 'float64'"),
    ("ob.attention(ones(4, 2, 8), *[ones(3, 2, 8)] * 2)", ob.ArgumentError, "(4, 2, 8), (3, 2, 8)"),
    ("ob.attention(ones(2, 8), ones(3, 8), ones(4, 8))", ob.ArgumentError, "needs a value"),
    ("ob.attention(*[ones(2, 8)] * 3, ones(3))", ob.ArgumentError, "(3,) does not broadcast"),
    ("ob.attention(*[ones(2, 8)] * 3, past=1)", ob.ArgumentError, "goes with `causal`"),
    ("ob.attention(*[ones(2, 8)] * 3, scale=np.inf)", ob.ArgumentError, "must be finite"),
    ("ob.attention(*[ones(1, 2000)] * 3)", ob.ArgumentError, "limited to 1024"),
    ("device.weights(np.ones((100, 8)), 'q4_k')", ob.ArgumentError, "of 256, not (100, 8)"),
    ("device.weights(np.ones(32), 'q8_0')", ob.ArgumentError, "(..., K, N), not (32,)"),
    ("device.weights(np.full((32, 1), np.nan), 'q8_0')", ob.ArgumentError, "must be finite"),
    ("device.weights(np.ones((32, 1)), 'int8')", ob.UnsupportedError, "converted to int8"),
    ("device.array([1j])", ob.UnsupportedError, "real numbers, not complex128"),
    ("device.array([2**40])", ob.ArgumentError, "do not fit int32"),
    ("ones(2) + None", ob.UnsupportedError, "real numbers, not object"),
    ("ob.gelu(None)", TypeError, "an outboard.Array is needed, not NoneType"),
    ("ob.gelu(ob.Array(device, None))", TypeError, "incompatible"),
    ("ones(2) == ones(2)", TypeError, "cannot be compared"),
    ("bool(ones(2))", ValueError, "ambiguous"),
    ("pickle.dumps(ones(2))", TypeError, "use .numpy()"),
    ("ob.device('gpu:99')", ob.DeviceError, "cannot use gpu:99"),
    ("ob.device('cpu,cpu')", ob.ArgumentError, "name one device"),
    ("ob.device('cpu', priority='low')", ob.ArgumentError, "'normal' or 'high'"),
]  # fmt: skip


@pytest.mark.parametrize(("call", "kind", "message"), WRONG_CALLS, ids=[c[0] for c in WRONG_CALLS])
def test_a_wrong_call_says_why_and_harms_nothing(local, call, kind, message):
    def ones(*shape):
        return local.array(np.ones(shape))

    with pytest.raises(kind, match=re.escape(message)):
        eval(call, {"ones": ones, "device": local, "ob": ob, "np": np, "pickle": pickle})
    assert (ones(3) * 2).sum().item() == 6


def test_a_closed_device(device):
    queue = device.queue()
    stored = queue.array([1.0])
    pending = stored * 2
    queue.close()
    queue.close()
    for use in (stored.numpy, pending.eval, lambda: stored + 1, stored.transpose, queue.memory):
        with pytest.raises(ob.ClosedError, match="closed"):
            use()
    with pytest.raises(ob.ClosedError):
        device.array([1.0]).to(queue)
    assert pending.shape == (1,)


def test_a_server_that_is_not_there():
    address = f"127.0.0.1:{free_port()}"
    for use in (ob.device, ob.status, ob.release, ob.acquire):
        with pytest.raises(ob.LinkError, match=address):
            use(address)


def test_a_lost_server(own_server, monkeypatch):
    monkeypatch.setenv("OUTBOARD_RECONNECT_WINDOW", "0")
    with ob.device(own_server.address) as device:
        x = device.array([1.0])
        assert x.item() == 1
        own_server.program.process.kill()
        own_server.program.process.wait()
        for use in ((x + 1).numpy, x.numpy, device.synchronize, device.memory):
            with pytest.raises(ob.LinkError):
                use()


def test_a_full_server_never_gives_a_wrong_result(own_server):
    with ob.device(own_server.address) as device:
        column = device.array(np.ones((8192, 1)))
        device.synchronize()
        with pytest.raises(ob.OutOfMemoryError):  # The result does not fit.
            (column * column.T).eval()
        total = (column * column.T).sum()  # Only the server finds that a temporary does not.
        following = total.eval() + 1
        for use in (total.numpy, total.numpy, following.numpy):
            with pytest.raises(ob.OutOfMemoryError):
                use()
        assert column.sum().item() == 8192
        for mebibytes in (40, 50):  # The pool gives way.
            device.array(np.zeros(mebibytes << 20, np.uint8))
        device.synchronize()


BUSY_THREADS = """
import threading
device = ob.device(NAME)
x = device.array(np.ones((64, 64)))
started = threading.Barrier(4)
def work():
    (x @ x).numpy()
    started.wait()
    while True:
        try:
            ob.gelu(x @ device.array(np.ones((64, 64)))).numpy()
        except ob.ClosedError:
            pass
for _ in range(3):
    threading.Thread(target=work, daemon=True).start()
started.wait()
"""

FORK = """
import os, sys
device = ob.device(NAME)
x = device.array([1.0])
if os.fork() == 0:
    for use in (x.numpy, lambda: ob.device("cpu")):
        try:
            use()
            os._exit(1)
        except ob.Error as error:
            assert "fork" in str(error)
    sys.exit(0)
assert os.wait()[1] == 0
assert (x + 1).item() == 2
"""

ALIVE_AT_EXIT = """
x = ob.device(NAME).array([1.0])
cycle = [x * 2, x.__dlpack__(), x.to(x.device.queue())]
cycle += [cycle, ob.device("cpu").from_dlpack(np.ones(2, "f"))]
"""


@pytest.mark.parametrize("remote", [False, True], ids=["local", "remote"])
@pytest.mark.parametrize(
    "source",
    [BUSY_THREADS, BUSY_THREADS + "device.close()", FORK, ALIVE_AT_EXIT],
    ids=["busy threads", "closed under threads", "fork", "arrays alive"],
)
def test_the_interpreter_ends_cleanly(shared_server, source, remote):
    choice = f"NAME = {shared_server.address!r}\n" if remote else ""
    result = run_python(choice + source, OUTBOARD_LOG="error", PYTHONWARNINGS="ignore")
    assert result.stderr == ""
