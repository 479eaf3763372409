"""Bad requests, bad clients, and who may connect."""

import json
import subprocess
import time
from contextlib import suppress

import pytest
from matmul_harness import (
    DEVICE,
    DONE,
    ENVIRONMENT,
    NO_WEIGHTS,
    OUT_OF_MEMORY,
    OUTBOARD,
    REFUSED,
    TIMEOUT_S,
    check_product,
    header,
    make_weights,
    randoms,
    request,
)

MOST = 2**32 - 1


def serve_with_memory(start, size, *options):
    return start(
        "serve", "--listen", "127.0.0.1:0", "--device", DEVICE, "--memory", size,
        "--matmul-rocm", "0", *options,
    )  # fmt: skip


def call(*arguments):
    return subprocess.run(
        [OUTBOARD, *arguments], env=ENVIRONMENT, capture_output=True, text=True, timeout=TIMEOUT_S
    )


def device_mib_in_use(server):
    address = server.await_log(r"serving .* on (\S+)\n")[1]
    device = json.loads(call("devices", "--json", "--device", address).stdout)["devices"][-1]
    return (device["limit_bytes"] - device["free_bytes"]) / 2**20


def test_zero_sizes_are_refused_and_the_stream_keeps_its_place(serve, dialect, f32):
    client = serve(dialect=dialect).connect()
    weights = make_weights(f32, 8, 8)
    for m, n, k in ((0, 8, 8), (8, 0, 8), (8, 8, 0), (0, 0, 0)):
        for a_only in (0, 1):
            body = bytes(4 * k * (m if a_only else m + n))
            client.send(header(m, n, k, weights.type, a_only) + body)
            assert client.reply(m, n)[0] == REFUSED
            client.upload(weights)


@pytest.mark.parametrize(
    ("m", "n", "k", "fields"),
    [
        (1, 1, 1, {"magic": 0x12345678}),
        (1, 1, 256, {"type": 4}),
        (1, 1, 256, {"type": MOST, "a_only": 1}),
        (1, 1, 255, {"type": 12}),
        (MOST, MOST, MOST, {}),
        (2**31, 1, 2**31, {"a_only": 1}),  # A's bytes are 0 in 64 bits.
        (1, 2**16, 2**16, {}),  # B's elements are 0 in 32 bits.
    ],
)
def test_an_unknown_or_excessive_length_gets_status_1_and_a_close(serve, m, n, k, fields):
    server = serve()
    other, client = server.connect(), server.connect()
    weights = make_weights("f32", 8, 8)
    other.upload(weights)
    before = server.memory_mib()
    client.send(header(m, n, k, **fields) + bytes(1 << 20))
    assert client.reply(m, n)[0] == REFUSED
    assert client.is_closed()
    assert server.memory_mib() < before + 16
    assert other.status(weights) == DONE


def test_sizes_that_overflow_in_the_vulkan_dialect(serve):
    client = serve(dialect="vulkan").connect()
    client.send(header(MOST, MOST, MOST, type=1))
    assert client.reply(MOST, MOST)[0] == REFUSED
    assert client.is_closed()


def test_a_huge_result_of_a_small_request_is_refused(serve, dialect, f32):
    client = serve(dialect=dialect).connect()
    assert client.status(make_weights(f32, 2**16, 1), upload=True, m=2**16) == REFUSED
    client.upload(make_weights(f32, 8, 8))


def test_status_3_comes_after_the_whole_request_and_costs_no_other_weights(start):
    client = serve_with_memory(start, "8M").connect()
    small = make_weights("f32", 8, 8)
    client.upload(small, key=1)
    client.upload(small, key=2)
    assert client.status(make_weights("f32", 3000, 1024), key=2, upload=True) == OUT_OF_MEMORY
    assert client.status(make_weights("f32", 4096, 8), key=3, upload=True, m=1024) == OUT_OF_MEMORY
    assert [client.status(small, key) for key in (1, 2)] == [DONE, NO_WEIGHTS]


@pytest.mark.parametrize("stage", ["header", "a", "b", "reply"])
def test_a_stalled_client_blocks_nobody_and_its_weights_can_be_evicted(start, stage):
    server = serve_with_memory(start, "96M", "--matmul-cache-mb", "24")
    stalled, other = server.connect(), server.connect()
    large, small = make_weights("f32", 4096, 1024), make_weights("f32", 4096, 16)
    stalled.upload(large, key=1)
    a = randoms(2048 if stage == "reply" else 2, 16)
    message = request(a, small, key=2)
    cut = {"header": 10, "a": 40, "b": 100_000, "reply": len(message)}[stage]
    stalled.send(message[:cut])
    for key in range(3):
        other.upload(large, key)
        assert other.status(large, key) == DONE
    # One matrix of 16 MiB is left, beside the stalled reply's 32.
    assert device_mib_in_use(server) < (24 + 32 if stage == "reply" else 24)
    stalled.send(message[cut:])
    check_product(stalled.reply(len(a), 4096)[1], a, small, float32=True)
    assert stalled.status(large, key=1) == NO_WEIGHTS


def test_a_client_that_stalls_for_long_is_dropped_and_an_idle_one_is_not(serve, dialect, f32):
    server = serve("--stall-timeout", "1", dialect=dialect)
    idle, stalled = server.connect(), server.connect()
    weights = make_weights(f32, 64, 64)
    idle.upload(weights)
    stalled.send(request(randoms(1, 64), weights)[:-1])
    assert stalled.is_closed()
    assert "stalled in the middle of a request" in server.await_log("dropping .*\n")[0]
    assert idle.status(weights) == DONE


def test_a_client_that_trickles_is_dropped(serve, dialect):
    server = serve("--stall-timeout", "1", dialect=dialect)
    client = server.connect()
    client.send(header(1, 4096, 4096))
    with suppress(OSError):
        for _ in range(300):
            client.send(b"x")
            time.sleep(0.1)
    assert "stalled in the middle of a request" in server.log


def test_clients_that_vanish_leave_nothing_behind(start, dialect, f32):
    server = serve_with_memory(start, "256M", "--matmul-vulkan", "0", "--matmul-cache-mb", "64")
    other = server.connect(dialect)
    weights = make_weights(f32, 4096, 16)
    other.upload(weights)
    before = server.memory_mib()
    in_upload = header(1, 4096, 4096, weights.type) + bytes(8 << 20)
    in_reply = request(randoms(2048, 16), weights)
    for number in range(2, 22):
        client = server.connect(dialect)
        client.send(in_upload if number % 2 else in_reply)
        client.close()
        server.await_log(f"client {number} left")
    assert server.memory_mib() < before + 64
    assert device_mib_in_use(server) < 4
    assert other.status(weights) == DONE
    assert "refusing" not in server.log
    assert server.totals()["evictions"] == 0


def test_a_lost_remote_device_gives_status_1_and_then_status_2(start, serve):
    remote = start("serve", "--listen", "127.0.0.1:0", "--device", DEVICE)
    address = remote.await_log(r"serving .* on (\S+)\n")[1]
    client = serve(device=address).connect()
    weights = make_weights("f32", 8, 8)
    client.upload(weights)
    assert remote.stop() == 0
    assert client.status(weights) == REFUSED
    start("serve", "--listen", address, "--device", DEVICE).await_log("serving")
    assert client.status(weights) == NO_WEIGHTS
    client.upload(weights)


def test_it_is_on_loopback_and_says_how_to_open_it(serve):
    serve().await_log(r"at 127\.0\.0\.1:\d+ .* --listen 0\.0\.0\.0 --allow CIDR\n")


def test_only_allowed_networks_get_in(serve):
    server = serve("--allow", "127.0.0.4/31,127.0.0.9,::1/128")
    weights = make_weights("f32", 8, 8)
    for host in (4, 5, 9):
        server.connect(source=f"127.0.0.{host}").upload(weights)
    for host in (1, 6, 8):
        assert server.connect(source=f"127.0.0.{host}").is_closed()


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["65536"], "a port is"),
        (["0", "lots"], "the cache size"),
        (["0", "--dialect", "cuda"], "rocm or vulkan"),
        (["0", "--allow", "127.0.0.0/33"], "not a network"),
        (["0", "--allow", "127.0.0.1,"], "not a network"),
        (["0", "--listen", "127.0.0.1:8099"], "without a port"),
    ],
)
def test_wrong_calls(arguments, complaint):
    result = call("matmul-server", *arguments)
    assert result.returncode == 2
    assert complaint in result.stderr
