"""Giving the device up and taking it again, under a client that is generating."""

import re
import socket
import struct
from pathlib import Path

import pytest
from harness import DEVICE, free_port
from lab import stop

SECRET = "ob-0123456789abcdefghjkmnpqrstvwxyz"
MATMUL_REQUEST = struct.pack("<6IQ2f", 0x564B4D54, 1, 1, 1, 0, 0, 0, 2, 3)  # 2 times 3.


def state(lab, server):
    return lab.box.status(server)["state"]


@pytest.mark.parametrize(("options", "held"), [((), "released"), (("--keep-memory",), "paused")])
def test_a_client_waits_and_says_why(lab, unbroken, options, held):
    server = lab.serve()
    generation = lab.generate(server).advance(10)
    said = lab.box.outboard("release", server.address, *options).stdout
    assert re.search(rf"{held} its device in \d+\.\d\d s", said)
    generation.run_on().program.wait_for(rf"waiting for the server at .*{held}")
    status = lab.box.status(server)
    assert status["state"] == held
    assert (status["memory"]["used_bytes"] > 0) == (held == "paused")
    # As in a client's shell, where the variable names the server and no device of its own.
    said = lab.box.outboard("acquire", OUTBOARD_DEVICE=server.address).stdout
    assert re.search(r"acquired its device in \d+\.\d\d s", said)
    assert generation.finish() == unbroken


@pytest.mark.parametrize("cache", [(), ("--no-cache",)], ids=["disk", "host"])
def test_ten_swaps_change_no_bit(lab, unbroken, cache):
    server = lab.serve(*cache)
    generation = lab.generate(server)
    for _ in range(10):
        generation.advance(8)
        lab.box.outboard("release", server.address)
        lab.box.outboard("acquire", server.address, "--device", DEVICE)
    assert lab.box.status(server)["releases"] == 10
    assert generation.finish() == unbroken


def test_a_swap_that_cannot_be_done_changes_nothing(lab, unbroken):
    cramped = lab.serve("--no-cache", "--host-memory", "1M")
    generation = lab.generate(cramped).advance(10)
    assert "nothing has changed" in lab.box.refusal("release", cramped.address)
    assert generation.finish() == unbroken

    server = lab.serve()
    generation = lab.generate(server).advance(10)
    lab.box.outboard("release", server.address)
    assert "stays released" in lab.box.refusal("acquire", server.address, "--device", "gpu:99")
    lab.box.outboard("acquire", server.address)
    assert generation.finish() == unbroken


def test_idle_release_undoes_itself_but_not_a_manual_one(lab, unbroken):
    server = lab.serve("--idle-release", "0.2")
    generation = lab.generate(server).advance(10)
    lab.await_status(server, lambda status: status["state"] == "idle")
    generation.advance(10)
    lab.box.outboard("release", server.address)
    generation.run_on().program.wait_for("waiting for the server at .*outboard acquire")
    assert state(lab, server) == "released"
    lab.box.outboard("acquire", server.address)
    assert generation.finish() == unbroken


def test_steps_run_in_order_and_inherit_nothing(lab):
    report = lab.folder / "report"
    inherited = "ls -l /proc/self/fd/; grep '^Sig[BI]' /proc/self/status; env"
    steps = ["--on-release", f"exec >>{report}; echo released; {inherited}"]
    steps += ["--on-acquire", f"echo acquired >>{report}"]
    server = lab.serve(*steps, OUTBOARD_TOKEN=SECRET)
    for command in ("release", "acquire"):
        lab.box.outboard(command, server.address, OUTBOARD_TOKEN=SECRET)
    text = report.read_text()
    assert text.startswith("released\n")
    assert text.endswith("\nacquired\n")
    assert "socket:" not in text
    assert SECRET not in text
    masks = re.findall(r"(?m)^Sig(?:Blk|Ign):\t(\w+)", text)
    assert [int(mask, 16) % (1 << 31) for mask in masks] == [0, 0]  # libc has 32 and 33.


def test_a_step_that_fails_leaves_the_device_released(lab, unbroken):
    mended = lab.folder / "mended"
    server = lab.serve("--on-release", "exit 3", "--on-acquire", f"test -e {mended}")
    generation = lab.generate(server).advance(10)
    said = lab.box.refusal("release", server.address)
    assert re.search("is released.*--on-release ended with status 3", said)
    said = lab.box.refusal("acquire", server.address)
    assert re.search("stays released.*--on-acquire ended with status 1", said)
    assert state(lab, server) == "released"
    mended.touch()
    lab.box.outboard("acquire", server.address)
    assert generation.finish() == unbroken


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().split()[2] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


def test_a_step_that_hangs_is_ended_with_its_children(lab):
    child = lab.folder / "child"
    step = f"(trap '' TERM; exec sleep 600) & echo $! >{child}; wait"
    server = lab.serve("--on-acquire", step, "--step-timeout", "1")
    lab.box.outboard("release", server.address)
    assert "did not finish in 1 s" in lab.box.refusal("acquire", server.address)
    server.program.wait_until(lambda: not is_running(int(child.read_text())))
    assert state(lab, server) == "released"


def test_sigterm_ends_a_server_whose_clients_wait_for_the_device(lab):
    port = free_port()
    server = lab.serve("--matmul-rocm", port)
    generation = lab.generate(server, OUTBOARD_RECONNECT_WINDOW="0.2").advance(10)
    lab.box.outboard("release", server.address)
    with socket.create_connection(("127.0.0.1", port)) as matmul:
        matmul.sendall(MATMUL_REQUEST)
        generation.run_on().program.wait_for("waiting for the server at")
        stop(server)
    assert generation.exit_status() == 1
