"""Who may use a server, and how much of it."""

import json
import os
import pty
import stat
import subprocess

import pytest
from harness import ENVIRONMENT, PATIENCE_S, built, run
from lab import stop

WRONG = "ob-0123456789abcdefghjkmnpqrstvwxyz"


@pytest.fixture
def guarded(lab):
    return lab.serve(listen="0.0.0.0:0")


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def test_the_first_start_makes_a_token_and_pairing_saves_it(lab, guarded, unbroken):
    secret = lab.box.token("show", "admin")
    assert secret not in guarded.program.log()
    guarded.program.wait_for(f"outboard pair .*:{guarded.address.split(':')[1]}.*token show admin")
    lab.laptop.outboard("pair", guarded.address, typed=f" {secret}\r\n")
    assert mode(lab.box.config / "tokens") == mode(lab.laptop.config / "servers") == 0o600
    assert lab.generate(guarded).finish() == unbroken
    guarded.program.wait_for("client 1 left")  # Its goodbye takes a handshake while it exits.
    stop(guarded)

    again = lab.serve(listen=guarded.address.replace("127.0.0.1", "0.0.0.0"))
    assert lab.laptop.status(again)["state"] == "idle"
    lab.laptop.outboard("pair", "--forget", again.address)
    assert "outboard pair" in lab.laptop.refusal("status", again.address)


def test_the_first_token_is_shown_on_a_terminal(lab):
    keyboard, terminal = pty.openpty()
    command = [built("outboard"), "serve", "--listen", "0.0.0.0:0", "--device", "cpu"]
    with subprocess.Popen(command, env=ENVIRONMENT | lab.box.variables, stderr=terminal) as server:
        os.close(terminal)
        screen = b""
        while b"serving" not in screen:
            screen += os.read(keyboard, 4096)
        server.terminate()
    os.close(keyboard)
    assert lab.box.token("show", "admin").encode() in screen


def test_a_clients_variables_do_not_open_a_server(lab):
    file = lab.folder / "secret"
    file.write_text(WRONG)
    server = lab.serve(listen="0.0.0.0:0", OUTBOARD_INSECURE="1", OUTBOARD_TOKEN_FILE=str(file))
    assert "needs a token" in lab.laptop.refusal("status", server.address)
    assert "does not know" in lab.laptop.refusal("status", server.address, OUTBOARD_TOKEN=WRONG)


def test_a_terminal_does_not_show_the_token(lab, guarded):
    secret = lab.box.token("show", "admin").encode()
    keyboard, terminal = pty.openpty()
    command = [built("outboard"), "pair", guarded.address]
    files = dict.fromkeys(("stdin", "stdout", "stderr"), terminal)
    with subprocess.Popen(command, env=ENVIRONMENT | lab.laptop.variables, **files) as pair:
        assert os.read(keyboard, 4096).startswith(b"Token for")
        os.write(keyboard, secret + b"\n")
        assert pair.wait(PATIENCE_S) == 0
    os.write(keyboard, b"echoed again\n")
    screen = b""
    while b"echoed again" not in screen:
        screen += os.read(keyboard, 4096)
    assert b"Paired" in screen
    assert secret not in screen
    os.close(keyboard)
    os.close(terminal)


def test_without_a_valid_token_nothing_is_learnt_or_changed(lab, guarded):
    address = guarded.address
    viewing_key = lab.box.token("show", "admin", "--viewing-key")
    for command in (["status", address], ["release", address], ["run", "--device", address]):
        command += ["--", "echo", "ran"] if command[0] == "run" else []
        assert "outboard pair" in lab.laptop.refusal(*command)
        for secret in (WRONG, viewing_key):
            assert "does not know this token" in lab.laptop.refusal(*command, OUTBOARD_TOKEN=secret)
    assert "does not know this token" in lab.laptop.refusal("pair", address, typed=WRONG)
    assert not lab.laptop.config.exists()
    status = lab.box.status(guarded)
    assert (status["state"], status["clients"], status["memory"]["used_bytes"]) == ("idle", [], 0)


def test_a_client_with_a_token_refuses_a_server_without(lab):
    plain = lab.serve()
    assert "does not use TLS" in lab.laptop.refusal("status", plain.address, OUTBOARD_TOKEN=WRONG)
    lab.box.token("add", "ann")
    assert lab.box.status(plain)["state"] == "idle"  # Its own admin token is only tried.
    assert "warning" not in plain.program.log()


def test_an_emptied_list_of_servers_is_no_error(lab, guarded):
    lab.laptop.config.mkdir(parents=True)
    (lab.laptop.config / "servers").write_text("# Nothing here.\n")
    assert "outboard pair" in lab.laptop.refusal("status", guarded.address)
    lab.laptop.outboard("pair", guarded.address, typed=lab.box.token("show", "admin"))
    assert lab.laptop.status(guarded)["state"] == "idle"


def test_a_token_can_come_from_a_file_a_pipe_or_a_variable(lab):
    file = lab.folder / "secret"
    file.write_text(f"{WRONG}\r\n")
    file.chmod(0o600)
    server = lab.serve("--token-file", file)
    assert "outboard pair" in lab.laptop.refusal("status", server.address)
    assert lab.laptop.status(server, OUTBOARD_TOKEN=WRONG)["state"] == "idle"
    inner = [built("outboard"), "status"]  # It finds both the server and the token of the outer.
    for source in (file, "/dev/stdin"):
        options = ["--token-file", source, "--device", server.address]
        assert "idle" in lab.laptop.outboard("run", *options, "--", *inner, typed=WRONG).stdout


def test_each_token_has_its_own_quota_weights_and_view(lab, guarded, unbroken):
    ann, bob, cy = (
        {"OUTBOARD_TOKEN": lab.box.token("add", name, "--quota", quota)}
        for name, quota in (("ann", "64M"), ("bob", "64M"), ("cy", "2M"))
    )
    listed = json.loads(lab.box.token("list", "--json"))["tokens"]
    assert listed[3] == {"name": "cy", "admin": False, "quota_bytes": 2 << 20}
    running = lab.generate(guarded, **ann).advance(1)

    refused = lab.generate(guarded, **cy)
    assert refused.exit_status() == 1
    assert "2.0 MiB" in refused.program.log()
    assert lab.generate(guarded, **bob).finish() == unbroken
    seen = lab.laptop.status(guarded, **bob)
    assert [account["name"] for account in seen["accounts"]] == ["bob"]
    assert seen["cache"]["hits"] == 0
    assert "ann" not in json.dumps(seen["clients"])
    assert "admin" in lab.laptop.refusal("release", guarded.address, **bob)
    assert "admin" in lab.laptop.refusal("acquire", guarded.address, **bob)
    assert "ann" in [client["account"] for client in lab.box.status(guarded)["clients"]]
    assert running.finish() == unbroken


def test_removing_a_token_ends_its_clients(lab, guarded):
    ann = {"OUTBOARD_TOKEN": lab.box.token("add", "ann")}
    generation = lab.generate(guarded, **ann).advance(1)
    lab.box.token("remove", "ann")
    assert "does not know this token" in lab.laptop.refusal("status", guarded.address, **ann)
    lab.await_status(guarded, lambda status: not status["clients"])
    assert generation.exit_status() == 1


def test_tokens_added_at_once_are_all_kept(lab):
    script = 'for name in a b c d e f g h; do "$0" token add $name & done; wait'
    run(["sh", "-c", script, built("outboard")], **lab.box.variables)
    listed = json.loads(lab.box.token("list", "--json"))["tokens"]
    assert sorted(token["name"] for token in listed) == ["a", "admin", *"bcdefgh"]
