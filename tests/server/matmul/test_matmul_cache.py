"""What keys mean, and what is evicted."""

import re
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from matmul_harness import DEVICE, DONE, NO_WEIGHTS, make_weights


def mebibyte(name, seed):
    return make_weights(name, 512, 512, seed)


def test_an_upload_replaces_contents_and_shape(serve, dialect, f32):
    client = serve(dialect=dialect).connect()
    first, second = make_weights(f32, 48, 64, 1), make_weights(f32, 48, 64, 2)
    for weights in (first, first, second, make_weights(f32, 64, 48)):
        client.upload(weights, key=7)
        assert client.status(weights, key=7) == DONE
    assert client.status(second, key=7) == NO_WEIGHTS


def test_a_key_held_with_another_n_k_or_type_is_a_miss(serve):
    client = serve().connect()
    held = make_weights("q4_0", 32, 64)
    client.upload(held)
    for other in (("q4_0", 33, 64), ("q4_0", 32, 96), ("iq4_nl", 32, 64)):
        assert client.status(make_weights(*other)) == NO_WEIGHTS
    assert client.status(held, key=1 << 32) == NO_WEIGHTS
    assert client.status(held) == DONE


def test_keys_belong_to_the_connection(serve, dialect, f32):
    server = serve(dialect=dialect)
    clients = [(server.connect(), make_weights(f32, 48, 64, seed)) for seed in (1, 2)]
    for client, weights in clients:
        assert client.status(weights) == NO_WEIGHTS
        client.upload(weights)
    for client, weights in clients:
        assert client.status(weights) == DONE
    clients[0][0].close()
    server.await_log("client 1 left")
    assert server.connect().status(clients[0][1]) == NO_WEIGHTS
    assert server.totals()["weights"] == 1


def test_vulkan_type_0_leaves_the_cache_alone(serve):
    client = serve(dialect="vulkan").connect()
    cached = make_weights("vulkan", 48, 64, 1)
    plain = replace(make_weights("vulkan", 48, 64, 2), type=0)
    client.upload(cached)
    client.upload(plain)
    assert client.status(plain) == NO_WEIGHTS
    assert client.status(replace(cached, type=99)) == DONE


def test_the_least_recently_used_of_all_clients_goes(serve, dialect, f32):
    server = serve(dialect=dialect, cache_mb=3)
    one, two = server.connect(), server.connect()
    weights = [mebibyte(f32, seed) for seed in range(4)]
    for key in range(3):
        one.upload(weights[key], key)
    one.upload(weights[2], 2)  # A repeated upload takes no more room.
    assert one.status(weights[0], 0) == DONE
    two.upload(weights[3], 3)
    assert [one.status(weights[key], key) for key in range(3)] == [DONE, NO_WEIGHTS, DONE]
    one.upload(weights[1], 1)
    assert one.status(weights[1], 1) == DONE
    assert two.status(weights[3], 3) == NO_WEIGHTS
    expected = {"requests": 12, "hits": 4, "misses": 2, "uploads": 6, "evictions": 2, "weights": 3}
    assert expected.items() <= server.totals().items()
    times = re.search(r"totals: .* receive (\S+) ms, GPU (\S+) ms, total (\S+) ms", server.log)
    assert 0 < float(times[1]) < float(times[3])
    assert 0 < float(times[2]) < float(times[3])


def test_weights_stay_quantised(serve):
    server = serve(cache_mb=1)
    client = server.connect()
    weights = mebibyte("q4_K", 1)
    for key in range(7):
        client.upload(weights, key)
    assert [client.status(weights, key) for key in range(7)] == [DONE] * 7


def test_weights_larger_than_the_cache_are_computed_and_not_kept(serve, dialect, f32):
    client = serve(dialect=dialect, cache_mb=1).connect()
    small, large = make_weights(f32, 48, 64), make_weights(f32, 513, 512)
    client.upload(small, key=1)
    client.upload(small, key=2)
    client.upload(large, key=2)
    assert client.status(large, key=2) == NO_WEIGHTS
    assert client.status(small, key=2) == NO_WEIGHTS
    assert client.status(small, key=1) == DONE


def test_a_device_smaller_than_the_cache_evicts_too(start):
    server = start(
        "serve", "--listen", "127.0.0.1:0", "--device", DEVICE, "--memory", "8M",
        "--matmul-rocm", "0",
    )  # fmt: skip
    client = server.connect()
    weights = mebibyte("f32", 1)
    for key in range(16):
        client.upload(weights, key)
    assert [client.status(weights, key) for key in (0, 14, 15)] == [NO_WEIGHTS, DONE, DONE]


def test_many_clients_that_evict_each_other(serve):
    server = serve(cache_mb=1)

    def work(client, seed):
        weights = [make_weights(name, 256, 256, seed) for name in ("f32", "f16", "q8_0")]
        for step in range(60):
            key = step // 2 % 3
            status = client.status(weights[key], key, m=1 + step % 7)
            assert status in (DONE, NO_WEIGHTS)
            if status == NO_WEIGHTS:
                client.upload(weights[key], key)

    clients = [server.connect() for _ in range(8)]
    with ThreadPoolExecutor(len(clients)) as pool:
        list(pool.map(work, clients, range(len(clients))))
    assert server.totals()["evictions"] > 0
