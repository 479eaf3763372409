"""When work runs, as how many kernels and round trips, and in what memory."""

import gc
import re
import select
import socket
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor, TimeoutError

import numpy as np
import outboard as ob
import pytest
from array_cases import run_python
from harness import DEVICE, PATIENCE_S

on_cpu = pytest.mark.skipif(DEVICE != "cpu", reason="NumPy cannot share a GPU's memory")


def plans_of(source, dtype="float32"):
    """The nodes and steps of each graph that the device was asked to prepare."""
    start = f"x = ob.device(NAME).array(np.ones((8, 64), {dtype!r}))\n"
    log = run_python(start + source, OUTBOARD_LOG="debug").stderr
    found = re.findall(r"plan \d+: (\d+) nodes in (\d+) steps", log)
    return [(int(nodes), int(steps)) for nodes, steps in found]


@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_a_chain_is_one_kernel_even_if_its_links_have_names(dtype):
    source = "a = x * 2 + 1; b = ob.gelu(a) / 3; ob.exp(x); ob.relu(b - x).numpy()"
    assert plans_of(source, dtype) == [(6, 1)]


def test_a_loop_prepares_its_graph_once_for_each_place_of_the_result():
    assert len(plans_of("for _ in range(50): y = ob.softmax(x @ x.T).eval()")) <= 2


def test_results_that_are_held_are_not_computed_over_and_over():
    plans = plans_of("for step in range(50): x = x + step; (x * 2).numpy()")
    assert max(nodes for nodes, _ in plans) <= 3
    assert plans_of("h = x @ x.T; ob.exp(h).numpy(); h.numpy()")[1:] == []


class Dam:
    """A relay to a server, which can hold back all replies."""

    def __init__(self, server):
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.address = f"127.0.0.1:{self._listener.getsockname()[1]}"
        self.awaited = None  # Replies are held until these bytes are among them.
        threading.Thread(target=self._relay, args=[server], daemon=True).start()

    def _relay(self, server):
        host, port = server.split(":")
        with (
            self._listener,
            self._listener.accept()[0] as client,
            socket.create_connection((host, int(port))) as upstream,
        ):
            held = b""
            while True:
                source = select.select([client, upstream], [], [])[0][0]
                if not (data := source.recv(1 << 16)):
                    return
                if source is client:
                    upstream.sendall(data)
                    continue
                held += data
                if self.awaited is None or self.awaited in held:
                    self.awaited = None
                    client.sendall(held)
                    held = b""


def test_a_remote_result_costs_one_round_trip(shared_server, monkeypatch):
    monkeypatch.setenv("OUTBOARD_RECONNECT_WINDOW", "0")  # A second trip then ends in an error.
    dam = Dam(shared_server.address)
    with ob.device(dam.address) as device:
        w = device.weights(np.eye(32), type="float32")
        device.array([1.0])  # The pool's first slab.
        for rows in (1, 5, 9):  # Graphs that the server has never seen.
            x = np.arange(rows * 32, dtype=np.float32).reshape(rows, 32)
            expected = (x / np.float32(3) + x).max(0)
            dam.awaited = expected.tobytes()
            y = ob.max(ob.relu(device.array(x) @ w).eval() / 3 + x, axis=0)
            np.testing.assert_array_equal(y.numpy(), expected)
            assert dam.awaited is None


def test_very_long_and_very_wide_graphs(device):
    x = device.array([0.0, 1.0])
    for _ in range(20_000):
        x = x + 1
    assert x.numpy().tolist() == [20_000, 20_001]
    assert device.memory().in_use_bytes < 1024

    terms = [ob.maximum(x * 0, number) for number in range(4096)]  # Each has a constant too.
    while len(terms) > 1:
        terms = [left + right for left, right in zip(terms[::2], terms[1::2], strict=True)]
    assert terms[0].numpy().tolist() == [4095 * 2048] * 2


def test_more_graphs_than_a_device_keeps_plans_for(device):
    x = device.array([1.0])
    assert [(x * step).item() for step in [*range(600), 0, 599]] == [*range(600), 0, 599]


def test_memory_statistics(device):
    with device.queue() as queue:
        assert queue.memory().peak_bytes == 0
        mebibyte = np.zeros(1 << 18, np.float32)
        arrays = [queue.array(mebibyte) for _ in range(8)]
        del arrays[::2]
        memory = queue.memory()
        assert (memory.in_use_bytes, memory.peak_bytes) == (4 << 20, 8 << 20)
        assert (memory.pooled_bytes, memory.fragmentation) == (4 << 20, 0.75)
        assert 8 << 20 <= memory.device_used_bytes <= memory.device_peak_bytes
        assert 0 < memory.device_free_bytes < memory.device_total_bytes
        arrays = queue.weights(np.ones((256, 4)), type="q4_k")
        memory = queue.memory()
        assert (memory.in_use_bytes, memory.pooled_bytes, memory.fragmentation) == (576, 8 << 20, 0)
        del arrays
        queue.trim()
        assert (queue.memory().in_use_bytes, queue.memory().pooled_bytes) == (0, 0)


def test_trim_also_frees_the_working_memory_of_graphs(device):
    with device.queue() as queue:
        column = queue.array(np.ones((1024, 1)))
        assert (column * column.T).sum().item() == 1 << 20
        before = queue.memory().device_used_bytes
        queue.trim()
        assert before - queue.memory().device_used_bytes >= 4 << 20


def test_arrays_that_keep_growing_leave_no_trail(local):
    for mebibytes in range(4, 24, 2):
        local.array(np.zeros(mebibytes << 20, np.uint8))
    memory = local.memory()
    assert memory.pooled_bytes <= 2 * memory.peak_bytes


def test_devices_are_listed_with_their_properties(shared_server):
    listed = ob.devices()
    assert (listed[-1].name, listed[-1].kind, listed[-1].is_remote) == ("cpu", "cpu", False)
    with ob.device(listed[0].name) as first, ob.device(shared_server.address) as remote:
        assert first.properties == listed[0]
        assert (remote.properties.name, remote.properties.is_remote) == (
            shared_server.address,
            True,
        )
        assert remote.properties.memory_bytes > 0
        assert remote.properties.description


def test_arrays_move_between_queues(device, local):
    values = np.arange(512.0).reshape(256, 2)
    with device.queue(priority="high") as second:
        x = (device.array(values) * 2).T
        with pytest.raises(ob.ArgumentError, match="different queues"):
            x + second.array(1.0)
        np.testing.assert_array_equal((x.to(second) + 1).to(local).numpy(), values.T * 2 + 1)
        w = device.weights(values, type="q6_k")
        np.testing.assert_array_equal(w.to(second).numpy(), w.numpy())


def test_local_queues_share_an_array_even_once_its_own_is_closed(local):
    with local.queue() as first:
        x = (first.array(np.ones(1000)) + 1).to(local)
    assert local.memory().in_use_bytes == 0
    assert x.sum().item() == 2000


def test_an_array_may_go_back_and_forth_without_end(local):
    with local.queue() as other:
        x = local.array([1.0])
        for _ in range(30_000):
            x = x.to(other).to(local)
        assert x.item() == 1
        del x


def test_a_loop_that_never_reads_keeps_few_of_its_inputs(device):
    with device.queue() as queue:
        total = 0
        for _ in range(64):
            total = queue.array(np.ones(1 << 18, np.float32)).sum() + total
        assert total.item() == 64 << 18
        assert queue.memory().peak_bytes < 20 << 20


@on_cpu
def test_what_was_computed_from_a_tensor_survives_its_change(local):
    values = np.ones(4, np.float32)
    shared = local.from_dlpack(values)
    link, copy = shared * 2, shared.copy()
    ob.eval(link + 1, copy)
    local.synchronize()
    values[:] = 5
    assert (link.max().item(), copy.max().item(), shared.max().item()) == (2, 1, 5)


@pytest.mark.parametrize("own_queues", [False, True])
def test_threads_share_a_device(device, own_queues):
    pending = device.array(np.arange(64.0)) * 2

    def work(number):
        queue = device.queue() if own_queues else device
        return [(pending.to(queue) + number + step).sum().item() for step in range(30)]

    with ThreadPoolExecutor(4) as pool:
        for number, sums in enumerate(pool.map(work, range(4), timeout=PATIENCE_S)):
            assert sums == [4032 + 64 * (number + step) for step in range(30)]


@on_cpu
def test_dlpack_shares_a_local_devices_memory(local):
    values = np.arange(24, dtype=np.float32).reshape(4, 6)[1:, 1::2]
    x = local.from_dlpack(values)
    assert np.shares_memory(np.from_dlpack(x), values)
    values += 1
    y = x.T * 2
    shared = np.from_dlpack(y)
    assert np.shares_memory(shared, np.from_dlpack(y))
    assert not shared.flags.writeable
    assert not np.shares_memory(shared, np.from_dlpack(y, copy=True))
    with pytest.raises(ob.UnsupportedError, match="make it contiguous"):
        local.from_dlpack(values[::-1])
    del x, y
    local.close()
    np.testing.assert_array_equal(shared, values.T * 2)


@on_cpu
def test_a_shared_tensor_is_held_until_it_has_been_read(local):
    for number in range(300):
        values = np.full(number + 1, 2, np.float32)
        alive = weakref.ref(values)
        total = local.from_dlpack(values).sum()
        del values
        assert alive() is not None
        assert total.item() == 2 * number + 2
        assert alive() is None


def test_dlpack_copies_from_a_server(shared_server):
    with ob.device(shared_server.address) as remote:
        x = remote.array([[1.0, 2.0]]).T * 2
        assert np.from_dlpack(x).tolist() == [[2], [4]]
        with pytest.raises(BufferError):
            x.__dlpack__(copy=False)
        with pytest.raises(ob.UnsupportedError, match="cannot share"):
            remote.from_dlpack(np.ones(2, np.float32))


def test_a_device_closes_with_its_last_array(own_server):
    x = ob.device(own_server.address).array([1.0])
    gc.collect()
    assert x.item() == 1
    assert len(ob.status(own_server.address)["clients"]) == 1
    del x
    own_server.program.wait_until(lambda: ob.status(own_server.address)["clients"] == [])


def test_release_holds_a_result_back_without_the_gil_and_acquire_lets_it_through(own_server):
    with ob.device(own_server.address) as device, ThreadPoolExecutor(1) as pool:
        x = (device.array([1.0, 2.0]) * 2).eval()
        device.synchronize()
        ob.release(own_server.address)
        try:
            waiting = pool.submit((x + 1).numpy)
            assert ob.status(own_server.address)["state"] == "released"
            with pytest.raises(TimeoutError):
                waiting.result(0.2)
            assert (x * 3).shape == (2,)  # Building and dropping arrays need no turn.
        finally:
            ob.acquire(own_server.address)
        assert waiting.result(PATIENCE_S).tolist() == [3, 5]


def test_a_mask_of_keys_is_not_expanded(local):
    heads = local.array(np.ones((2048, 8)), "float16")
    ob.attention(heads, heads, heads).mean().item()  # The kernels need some memory anyway.
    before = local.memory().device_used_bytes
    assert ob.attention(heads, heads, heads, np.arange(2048) < 9).mean().item() == 1
    assert local.memory().device_used_bytes - before < 2048 * 2048 * 2
