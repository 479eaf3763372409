"""/healthz and /metrics."""

import subprocess
import urllib.error
import urllib.request

import pytest
from matmul_harness import DEVICE, DONE, ENVIRONMENT, NO_WEIGHTS, OUTBOARD, make_weights

ANY_PORT = ("--http", "127.0.0.1:0")


def get(server, path):
    address = server.await_log(r"metrics at (http://127\.0\.0\.1:\d+)/metrics")[1]
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(address + path, timeout=60) as response:
        return response.read().decode()


def metrics(server):
    lines = (row.rsplit(" ", 1) for row in get(server, "/metrics").splitlines() if row[0] != "#")
    return {name.removeprefix("outboard_"): float(value) for name, value in lines}


def test_metrics_count_what_clients_did(serve):
    server = serve(*ANY_PORT, cache_mb=10)
    client, weights = server.connect(), make_weights("f32", 8, 64)
    assert client.status(weights) == NO_WEIGHTS
    client.upload(weights)
    assert [client.status(weights) for _ in range(3)] == [DONE] * 3
    client.close()
    server.await_log("left")
    found = metrics(server)
    counted = [found[f"matmul_{name}_total"] for name in ("requests", "hits", "misses", "uploads")]
    assert counted == [5, 3, 1, 1]
    assert found["matmul_received_bytes_total"] == 5 * (32 + 2 * 64 * 4) + 8 * 64 * 4
    assert found["matmul_sent_bytes_total"] == 5 * 16 + 4 * 2 * 8 * 4
    assert found["matmul_cache_limit_bytes"] == 10 << 20
    assert 0 < found["matmul_gpu_seconds_total"] < found["matmul_request_seconds_total"]


def test_serve_reports_its_health_and_memory(start):
    options = ("--listen", "127.0.0.1:0", "--device", DEVICE, "--memory", "64M")
    server = start("serve", *options, *ANY_PORT)
    assert get(server, "/healthz") == "ok\n"
    found = metrics(server)
    assert found["memory_limit_bytes"] == found["memory_free_bytes"] == 64 << 20
    with pytest.raises(urllib.error.HTTPError, match="404"):
        get(server, "/other")


def test_an_address_that_cannot_be_used_is_refused(serve):
    taken = serve(*ANY_PORT).await_log(r"metrics at http://(\S+)/metrics")[1]
    for address, status, reason in [
        ("0.0.0.0:0", 2, "stays on loopback"),
        ("127.0.0.1", 2, "needs HOST:PORT"),
        (taken, 1, "in use"),
    ]:
        command = [OUTBOARD, "matmul-server", "0", "--device", "cpu", "--http", address]
        result = subprocess.run(
            command, env=ENVIRONMENT, capture_output=True, text=True, timeout=60
        )
        assert result.returncode == status
        assert reason in result.stderr
