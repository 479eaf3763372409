"""Results against a float64 oracle, with weights that ggml quantised and decoded."""

import threading
import time

import numpy as np
import pytest
from matmul_harness import (
    DEVICE,
    DONE,
    NO_WEIGHTS,
    TYPES,
    check_product,
    decoded_by_ggml,
    make_weights,
    randoms,
    request,
)

BATCHES = (1, 2, 3, 4, 5, 8, 15, 16, 17, 33, 64, 127, 129, 512, 1000, 1024)


@pytest.mark.parametrize("name", [*TYPES, "vulkan"])
def test_every_type_at_every_size_of_batch(serve, name):
    client = serve(dialect="vulkan" if name == "vulkan" else "rocm").connect()
    weights = make_weights(name, 200, 512)
    float32 = name in ("f32", "vulkan")
    client.upload(weights, float32=float32)
    for m in (*BATCHES, 1, 1):
        assert client.status(weights, m=m, float32=float32) == DONE


def test_every_batch_from_1_to_1024_outlasts_the_limit_on_plans(serve, dialect):
    client = serve(dialect=dialect).connect()
    weights = make_weights("q8_0" if dialect == "rocm" else "vulkan", 32, 32)
    client.upload(weights)
    for m in range(1, 1025):
        assert client.status(weights, m=m) == DONE


def test_the_float32_option_covers_every_type(serve):
    client = serve("--float32").connect()
    for name in TYPES:
        weights = make_weights(name, 72, 512)
        client.upload(weights, m=1, float32=True)
        assert client.status(weights, m=40, float32=True) == DONE


@pytest.mark.parametrize("name", ["f32", "f16", "vulkan"])
def test_k_need_not_be_a_multiple_of_anything(serve, name):
    client = serve(dialect="vulkan" if name == "vulkan" else "rocm").connect()
    for n, k in ((61, 1), (37, 3), (129, 257), (64, 1001)):
        for m in (1, 19):
            client.upload(make_weights(name, n, k), m=m, float32=name != "f16")


def test_long_float32_rows_stay_within_a_hundredth(serve, dialect, f32):
    client = serve(dialect=dialect).connect()
    weights = make_weights(f32, 128, 7168)
    for m in (1, 32):
        a = randoms(m, 7168)
        _, c = client.ask(a, weights)
        assert np.abs(c - a.astype(np.float64) @ weights.values.T).max() < 0.01


@pytest.mark.parametrize("m", [1, 32])
def test_f16_subnormals_and_infinities(serve, m):
    bits = np.random.default_rng(0).integers(1, 0x400, (64, 256), np.uint16)
    bits[::2] |= 0x8000
    bits[0, 5], bits[1, 200] = 0x7C00, 0xFC00
    weights = decoded_by_ggml("f16", bits, bits.shape)
    a = 1 + np.abs(randoms(m, 256))
    _, c = serve().connect().ask(a, weights)
    assert np.all(c[:, 0] == np.inf)
    assert np.all(c[:, 1] == -np.inf)
    weights.values = weights.values[2:]
    check_product(c[:, 2:], a, weights)


def test_a_300_mb_upload(serve, dialect, f32):
    # Repeating a few rows saves time. Their count is prime, so a misplaced piece still shows.
    part = make_weights(f32, 191, 4096)
    weights = make_weights(f32, 1, 1)
    weights.values = np.tile(part.values, (96, 1))
    weights.data = (np.tile(part.values.T, 96) if dialect == "vulkan" else weights.values).data
    assert weights.values.nbytes > 300e6
    client = serve(dialect=dialect).connect()
    a = randoms(1, 4096)
    for upload in (True, False):
        status, c = client.ask(a, weights, upload=upload)
        assert status == DONE
        check_product(c.reshape(96, -1), np.repeat(a, 96, axis=0), part, float32=True)


def test_a_request_sent_a_byte_at_a_time(serve, dialect, f32):
    client = serve(dialect=dialect).connect()
    a, weights = randoms(2, 9), make_weights(f32, 7, 9)
    for upload in (True, False):
        for byte in request(a, weights, upload=upload):
            client.send(bytes([byte]))
            time.sleep(0.0005)  # So that each arrives alone.
        check_product(client.reply(2, 7)[1], a, weights, float32=True)


def test_requests_sent_back_to_back(serve, dialect, f32):
    client = serve(dialect=dialect).connect()
    calls = []
    for key in range(40):
        a, weights = randoms(1 + key % 5, 64, key), make_weights(f32, 10 + key, 64)
        calls += [(a, weights, key, upload) for upload in (False, True, False)]
    sender = threading.Thread(target=client.send, args=[b"".join(request(*c) for c in calls)])
    sender.start()
    for index, (a, weights, _, _) in enumerate(calls):
        status, c = client.reply(len(a), len(weights.values))
        assert status == (DONE if index % 3 else NO_WEIGHTS)
        if status == DONE:
            check_product(c, a, weights, float32=True)
    sender.join()


def test_a_remote_device(start, serve, dialect, f32):
    remote = start("serve", "--listen", "127.0.0.1:0", "--device", DEVICE)
    address = remote.await_log(r"serving .* on (\S+)\n")[1]
    client = serve(dialect=dialect, device=address).connect()
    client.upload(make_weights(f32, 2500, 1024), float32=True)  # In several pieces.
    weights = make_weights("q4_K" if dialect == "rocm" else f32, 2500, 256)
    client.upload(weights)
    assert client.status(weights, m=1024) == DONE
