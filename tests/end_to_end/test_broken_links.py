"""Links that break in the middle of a generation, and servers that go away."""

import json
import os
import socket
import urllib.request
from contextlib import suppress
from types import SimpleNamespace

import pytest
from harness import PATIENCE_S, free_port, llama, model, run
from lab import listens, stop

SECRET = "ob-0123456789abcdefghjkmnpqrstvwxyz"


@pytest.mark.parametrize("variables", [{}, {"OUTBOARD_TOKEN": SECRET}], ids=["plain", "tls"])
def test_cuts_change_no_bit(lab, unbroken, variables):
    server = lab.serve(**variables)
    relay = lab.relay(server, round_trip_ms=2, megabits=200)
    generation = lab.generate(relay, **variables)
    generation.program.wait_until(lambda: relay.command("2 200")["bytes_up"] > 500_000)
    for _ in range(8):  # The first falls among the weights.
        relay.command("cut")
        generation.advance(10)
    assert generation.finish() == unbroken
    assert generation.program.log().count("resumed the session at") == 8


def test_ten_seconds_of_silence_change_no_bit(lab, unbroken):
    relay = lab.relay(lab.serve(), round_trip_ms=2)
    generation = lab.generate(relay).advance(20)
    relay.command("blackout 10")
    assert generation.finish() == unbroken


@pytest.fixture
def two_hosts(lab):
    """Puts the box at 10.0.0.1 and the laptop at 10.0.0.2, on a cable of their own."""
    box, laptop = (f"outboard-{os.getpid()}-{name}" for name in ("box", "laptop"))
    try:
        for host in (box, laptop):
            run(["ip", "netns", "add", host])
        ends = ["name", "cable", "type", "veth", "peer", "name", "cable", "netns", laptop]
        run(["ip", "-n", box, "link", "add", *ends])
        for machine, host, number in ((lab.box, box, 1), (lab.laptop, laptop, 2)):
            run(["ip", "-n", host, "address", "add", f"10.0.0.{number}/24", "dev", "cable"])
            for device in ("lo", "cable"):
                run(["ip", "-n", host, "link", "set", device, "up"])
            machine.prefix = ["ip", "netns", "exec", host]
        yield
    finally:
        for host in (box, laptop):
            run(["ip", "netns", "delete", host], check=False)


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can make network namespaces")
@pytest.mark.usefixtures("two_hosts")
class TestBetweenHosts:
    def test_pair_run_and_change_address_as_root(self, lab, unbroken):
        server = lab.serve(listen="0.0.0.0:8099")
        secret = lab.box.token("show", "admin")
        assert "idle" in lab.box.outboard("status", "10.0.0.1").stdout
        # Not even a token that would be accepted is shown to another machine unasked.
        own = {"OUTBOARD_SERVE_TOKEN_FILE": str(lab.box.config / "tokens")}
        assert "outboard pair 10.0.0.1" in lab.laptop.refusal("status", "10.0.0.1", **own)
        lab.laptop.outboard("pair", "10.0.0.1", typed=secret)
        remote = SimpleNamespace(address="10.0.0.1")
        generation = lab.generate(remote, OUTBOARD_SILENCE_TIMEOUT="3").advance(20)
        run([*lab.laptop.prefix, "ip", "address", "delete", "10.0.0.2/24", "dev", "cable"])
        run([*lab.laptop.prefix, "ip", "address", "add", "10.0.0.3/24", "dev", "cable"])
        assert generation.finish() == unbroken
        server.program.wait_for(r"came back from 10\.0\.0\.3:")

    def test_both_sides_must_ask_for_an_insecure_link_as_root(self, lab):
        server = lab.serve("--insecure", listen="0.0.0.0:8099")
        assert "--insecure" in server.program.log()
        assert not lab.box.config.exists()
        assert "--insecure" in lab.laptop.refusal("status", "10.0.0.1")
        assert "idle" in lab.laptop.outboard("status", "10.0.0.1", "--insecure").stdout


def has_ipv6():
    with suppress(OSError), socket.create_server(("::1", 0), family=socket.AF_INET6):
        return True
    return False


@pytest.mark.skipif(not has_ipv6(), reason="this machine has no IPv6")
def test_ipv6_and_host_names(lab, unbroken):
    port = lab.serve(listen="[::]:0").address.rsplit(":", 1)[1]
    for host in ("[::1]", "localhost"):
        remote = SimpleNamespace(address=f"{host}:{port}")
        lab.laptop.outboard("pair", remote.address, typed=lab.box.token("show", "admin"))
        assert lab.generate(remote).finish() == unbroken


def test_sigterm_tells_clients_why_and_saves_their_weights(lab):
    server = lab.serve()
    generation = lab.generate(server, OUTBOARD_RECONNECT_WINDOW="0.2").advance(5)
    uploaded = lab.box.status(server)["cache"]["misses"]
    stop(server)
    assert len([path for path in lab.box.cache.glob("weights/*/*") if not path.suffix]) == uploaded
    assert generation.exit_status() == 1
    assert f"the device {server.address} has failed" in generation.program.log()


def test_llama_server_exits_with_1_when_a_restart_has_lost_its_state(lab):
    server, port = lab.serve("--no-cache"), free_port()
    options = ["--port", port, "-c", 256, "-np", 1, "--fit", "off", "--no-warmup"]
    host = lab.client(server, llama("server", model("chat-q4_k_m"), *options))

    def complete():
        body = json.dumps({"prompt": "Once", "n_predict": 2}).encode()
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with suppress(OSError), direct.open(f"http://127.0.0.1:{port}/completion", body, 60):
            return True
        return False

    host.wait_until(lambda: listens(port) and complete())
    server.program.process.kill()
    server.program.process.wait()
    lab.serve("--no-cache", listen=server.address)
    assert not complete()
    assert host.process.wait(PATIENCE_S) == 1
    assert f"the device {server.address} has failed" in host.log()
    assert "restart" in host.log()
