"""Weights that a server keeps, and the trouble that their folder may meet."""

import os
import time

import pytest
from harness import PATIENCE_S, llama, model
from lab import stop


def entries(lab):
    return sorted(path for path in lab.box.cache.glob("weights/*/*") if not path.suffix)


def fill_cache(lab):
    server = lab.serve()
    lab.generate(server).finish()
    stop(server)
    return entries(lab)


def test_loading_again_sends_next_to_nothing_also_after_a_restart(lab):
    path = model("chat-q4_k_m")

    def load(server):
        relay = lab.relay(server)
        client = lab.drive(relay, "--generate", 0, model=path)
        assert client.process.wait(PATIENCE_S) == 0, client.log()[-3000:]
        totals = relay.command("0 0")
        assert totals["turns"] < 30
        return totals["bytes_up"] / path.stat().st_size

    server = lab.serve()
    assert f"keeping up to 64.0 GiB of weights in {lab.box.cache}" in server.program.log()
    assert load(server) > 0.9
    assert load(server) < 0.01
    stop(server)
    assert load(lab.serve()) < 0.01


def test_an_entry_that_is_cut_short_or_altered_is_a_miss(lab, unbroken):
    kept = fill_cache(lab)
    right = [path.read_bytes() for path in kept]
    os.truncate(kept[0], len(right[0]) // 2)
    times = kept[1].stat()
    kept[1].write_bytes(bytes([right[1][0] ^ 1]) + right[1][1:])
    os.utime(kept[1], ns=(times.st_atime_ns, times.st_mtime_ns))
    server = lab.serve()
    assert lab.generate(server).finish() == unbroken
    cache = lab.box.status(server)["cache"]
    assert (cache["misses"], cache["hits"]) == (2, len(kept) - 2)
    stop(server)
    assert [path.read_bytes() for path in kept] == right


def test_a_server_killed_while_writing_leaves_nothing_wrong(lab):
    def logits(server):
        path = lab.folder / "logits"
        client = lab.drive(server, "--generate", 2, "--logits", path, model=model("chat-q4_k_m"))
        assert client.process.wait(PATIENCE_S) == 0, client.log()[-3000:]
        return path.read_bytes()

    def drafts():
        return list(lab.box.cache.glob("weights/*/*.part"))

    expected = logits(lab.serve("--no-cache"))
    for _ in range(10):  # A draft may be finished between seeing it and the signal.
        server = lab.serve()
        client = lab.drive(server, "--pause", 1, model=model("chat-q4_k_m"))
        deadline = time.monotonic() + 20
        while not drafts() and time.monotonic() < deadline:
            time.sleep(0.0005)
        server.program.process.kill()
        server.program.process.wait()
        client.process.kill()
        if drafts():
            break
    left_over = drafts()
    assert left_over
    assert logits(lab.serve()) == expected
    assert not any(path.exists() for path in left_over)


def assert_goes_on_without_room(lab, server, unbroken):
    assert lab.generate(server).finish() == unbroken
    server.program.wait_for("going on without the weight cache")
    generation = lab.generate(server).advance(1)
    lab.box.outboard("release", server.address)
    lab.box.outboard("acquire", server.address)
    assert generation.finish() == unbroken
    stop(server)


def test_a_limit_on_file_size_loses_nothing(lab, unbroken):
    assert_goes_on_without_room(lab, lab.serve(under=["prlimit", "--fsize=200000"]), unbroken)
    assert not list(lab.box.cache.glob("weights/*/*.part"))


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can mount a small disk")
def test_a_full_disk_loses_nothing_as_root(lab, unbroken):
    lab.box.cache.mkdir(parents=True)
    mount = 'mount -t tmpfs -o size=1m small "$0" && exec "$@"'
    server = lab.serve(under=["unshare", "--mount", "sh", "-c", mount, lab.box.cache])
    assert_goes_on_without_room(lab, server, unbroken)


def test_the_folder_stays_within_its_size(lab, unbroken):
    server = lab.serve("--cache-size", "2M")
    assert lab.generate(server).finish() == unbroken
    stop(server)
    assert 0 < sum(path.stat().st_size for path in entries(lab)) <= 2 << 20


def test_two_servers_share_a_folder(lab, unbroken):
    folder = lab.folder / "shared"
    servers = [lab.serve("--cache-dir", folder) for _ in range(2)]
    generations = [lab.generate(server) for server in servers]
    assert [generation.finish() for generation in generations] == [unbroken] * 2
    for server in servers:
        stop(server)
    third = lab.serve("--cache-dir", folder)
    assert lab.generate(third).finish() == unbroken
    assert lab.box.status(third)["cache"]["misses"] == 0
    assert not lab.box.cache.exists()


def test_two_clients_hold_one_copy_and_the_second_still_fits(lab):
    path = model("chat-q4_k_m")
    size = path.stat().st_size
    server = lab.serve("--memory", int(1.7 * size), "--no-cache")
    options = ["-c", 256, "-b", 8, "-ub", 8, "--fit-target", 8, "-n", 2, "-cnv", "-v"]
    for count in (1, 2):
        client = lab.client(server, llama("completion", path, *options))
        loaded, layers = client.wait_for(r"offloaded (\d+)/(\d+) layers(?s:.*)interactive mode")
        assert loaded == layers
        status = lab.box.status(server)
        assert len(status["clients"]) == count
        assert 0.9 * size < status["accounts"][0]["weight_bytes"] < 1.2 * size


def test_clients_killed_while_loading_leak_nothing(lab, unbroken):
    """The model fits once, and each client leaves its reservation behind."""
    server = lab.serve("--memory", "9M", "--no-cache")
    relay = lab.relay(server, megabits=40)
    descriptors = f"/proc/{server.program.process.pid}/fd"
    counts = []
    for _ in range(50):
        sent = relay.command("0 40")["bytes_up"]
        client = lab.drive(relay)
        client.wait_until(lambda sent=sent: relay.command("0 40")["bytes_up"] > sent + 100_000)
        client.process.kill()
        client.process.wait()
        counts.append(len(os.listdir(descriptors)))  # noqa: PTH208
    assert min(counts[-10:]) <= max(counts[:10])
    assert lab.generate(server).finish() == unbroken
    status = lab.await_status(server, lambda s: not any(c["present"] for c in s["clients"]))
    assert status["memory"]["free_bytes"] == status["memory"]["limit_bytes"]
