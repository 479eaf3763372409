"""The outboard program, called as a user calls it."""

import json
import os
import re
import shutil
import signal
import socket
import struct
import subprocess
import sys
from pathlib import Path

import pytest

BUILD = Path(os.environ.get("OUTBOARD_BUILD", Path(__file__).parents[2] / "build"))
OUTBOARD = BUILD / "bin" / "outboard"
ANY_PORT = ("--listen", "127.0.0.1:0")
PRINT_ENVIRONMENT = (sys.executable, "-c", "import json, os; print(json.dumps(dict(os.environ)))")
OURS = ("OUTBOARD_", "LLAMA_ARG_", "GGML_")


def environment(variables):
    return {
        name: value for name, value in os.environ.items() if not name.startswith(OURS)
    } | variables


def call(*arguments, program=OUTBOARD, **variables):
    return subprocess.run(
        [program, *arguments],
        env=environment(variables),
        capture_output=True,
        text=True,
        timeout=60,
    )


class Server:
    def __init__(self, arguments, variables):
        self.process = subprocess.Popen(
            [OUTBOARD, "serve", *arguments],
            env=environment(variables),
            stderr=subprocess.PIPE,
            text=True,
        )
        self.log = ""
        self.address = None

    def wait_until_ready(self):
        for line in self.process.stderr:
            self.log += line
            if ready := re.search(r"serving \S+ \(.*\) on (\S+)$", line):
                self.address = ready[1]
                return
        pytest.fail(f"the server did not start: {self.log}")

    def stop(self, number=signal.SIGTERM):
        self.process.send_signal(number)
        self.log += self.process.communicate(timeout=60)[1]
        return self.process.returncode


@pytest.fixture
def serve():
    servers = []

    def start(*arguments, **variables):
        servers.append(Server(arguments, variables))
        servers[-1].wait_until_ready()
        return servers[-1]

    yield start
    for server in servers:
        if server.process.returncode is None:
            server.stop(signal.SIGKILL)


@pytest.fixture
def closed_address():
    """A port that is ours, and where nothing listens."""
    with socket.socket() as holder:
        holder.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{holder.getsockname()[1]}"


@pytest.fixture
def installed(tmp_path):
    """The program in a prefix of its own. `run` looks for the plugin, but does not load it."""
    for folder in ("bin", "lib"):
        (tmp_path / folder).mkdir()
    (tmp_path / "lib" / "libggml-outboard.so").touch()
    return Path(shutil.copy(OUTBOARD, tmp_path / "bin"))


def test_version():
    result = call("--version")
    assert result.returncode == 0
    assert re.fullmatch(r"outboard \d+\.\d+\.\d+\n", result.stdout)


@pytest.mark.parametrize(
    "command", ["", "serve", "pair", "run", "status", "release", "token", "devices", "bench"]
)
def test_help_has_an_example_and_a_variable_for_each_option(command):
    result = call(*command.split(), "--help")
    assert result.returncode == 0
    assert "Example:\n  outboard " in result.stdout
    for option in set(re.findall(r"^  --(\w+)", result.stdout, re.MULTILINE)) - {"version"}:
        assert re.search(rf"Env:OUTBOARD_(SERVE_|ACQUIRE_)?{option.upper()}", result.stdout)


@pytest.mark.parametrize(
    ("arguments", "phrase"),
    [
        ((), "Usage"),
        (("dance",), "dance"),
        (("devices", "--colour"), "--colour"),
        (("devices", "--", "x"), "nothing after --"),
        (("devices", "--device", "127.0.0.1:http"), "port"),
        (("run",), "after --"),
        (("run", "true"), "true"),
        (("run", "--logits", "top:0", "--", "true"), "top:K"),
        (("bench", "--model-size", "big"), "8G"),
        (("bench", "--vocabulary", "0"), "number of tokens"),
        (("bench", "--device", "cpu,cpu"), "one device"),
        (("run", "--device", "cpu,", "--", "true"), "empty name"),
        (("serve", *ANY_PORT, "--memory", "lots"), "8G"),
        (("serve", *ANY_PORT, "--device", "cpu", "--memory", "9999T"), "more than cpu"),
        (("serve", *ANY_PORT, "--device", "gpu:x"), "gpu:N"),
        (("serve", *ANY_PORT, "--idle-release", "soon"), "--idle-release is a number of seconds"),
        (("serve", *ANY_PORT, "--keep-absent", "-1"), "--keep-absent is a number of seconds"),
        (("serve", *ANY_PORT, "--step-timeout", "0"), "more than 0"),
        (("serve", *ANY_PORT, "--max-clients", "0"), "--max-clients"),
        (("serve", *ANY_PORT, "--device", "cpu", "--cache-dir", "/dev/null/x"), "/dev/null/x"),
        (("serve", *ANY_PORT, "--token", "ob-0123456789abcdefghjk"), "--token"),
        (("pair",), "name the server"),
        (("pair", "--forget", "127.0.0.1:1"), "no token is saved"),
        (("acquire", "--device", "gpu-box"), "outboard acquire gpu-box"),
        (("token",), "add, list, show or remove"),
        (("token", "add"), "takes a name"),
        (("token", "add", "../ann"), "a token's name"),
        (("token", "remove", "nobody"), "no token of that name"),
    ],
)
def test_a_wrong_call_exits_with_2(arguments, phrase):
    result = call(*arguments)
    assert (result.returncode, result.stdout) == (2, "")
    assert phrase in result.stderr


def test_serve_refuses_a_missing_gpu():
    result = call("serve", *ANY_PORT, "--device", "gpu:99")
    assert result.returncode == 1
    assert re.search(r"cannot use gpu:99: \w", result.stderr)


def test_serve_refuses_a_remote_device(closed_address):
    result = call("serve", *ANY_PORT, OUTBOARD_DEVICE=closed_address)
    assert result.returncode == 2
    assert closed_address in result.stderr
    assert "OUTBOARD_DEVICE" in result.stderr


def test_serve_says_why_auto_chose_the_cpu(serve):
    server = serve(*ANY_PORT, CUDA_VISIBLE_DEVICES="", HIP_VISIBLE_DEVICES="-1")
    assert re.search(r"auto chose the CPU: \w", server.log)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_serve_stops_cleanly_with_a_peer_connected(serve, number):
    server = serve(*ANY_PORT, "--device", "cpu")
    with socket.create_connection(server.address.split(":"), timeout=60):
        assert server.stop(number) == 0


def test_a_version_2_client_is_welcomed_and_its_leaving_is_logged(serve):
    server = serve(*ANY_PORT, "--device", "cpu")
    # A Hello with no fields: the root offset, two vtables, the Message table and the Hello table.
    hello = struct.pack("<I4H2HiIB3xi", 16, 8, 12, 8, 4, 4, 4, 12, 8, 1, 16)
    greeting = b"OUTBOARD" + struct.pack("<IIIQQ", 2, len(hello), 0, 0, 0) + hello
    with socket.create_connection(server.address.split(":"), timeout=60) as client:
        client.sendall(greeting)
        client.shutdown(socket.SHUT_WR)
        with client.makefile("rb") as replies:
            reply = replies.read()
    assert reply.startswith(b"OUTBOARD\2\0\0\0")
    server.stop()
    counts = f"0 graphs run, 0 prepared, {len(greeting)} B received, {len(reply)} B sent"
    assert f"client 1 left: {counts}\n" in server.log


def test_devices_lists_local_and_remote_ones(serve):
    server = serve(OUTBOARD_LISTEN="127.0.0.1:0", OUTBOARD_DEVICE="cpu", OUTBOARD_MEMORY="64MiB")
    report = json.loads(call("devices", "--device", server.address, "--json").stdout)
    devices = {device["name"]: device for device in report["devices"]}
    assert not devices["cpu"]["remote"]
    assert devices[server.address]["remote"]
    assert devices[server.address]["limit_bytes"] == 64 << 20
    table = call("devices", OUTBOARD_DEVICE=server.address)
    assert table.returncode == 0
    assert re.search(rf"^{server.address} +cpu .* of 64.0 MiB free$", table.stdout, re.MULTILINE)
    server.stop()
    assert "client" not in server.log


def test_devices_reports_the_rest_when_a_server_is_missing(closed_address):
    result = call("devices", "--device", closed_address, OUTBOARD_JSON="1")
    assert result.returncode == 1
    assert closed_address in result.stderr
    report = json.loads(result.stdout)
    assert [failure["name"] for failure in report["failures"]] == [closed_address]
    assert report["devices"][-1]["name"] == "cpu"


def test_devices_checks_the_kernels():
    result = subprocess.run(
        [OUTBOARD, "devices", "--check", "--device", "cpu", "--json"],
        env=environment({}),
        capture_output=True,
        timeout=300,
        check=True,
    )
    (check,) = json.loads(result.stdout)["checks"]
    assert check["device"].startswith("cpu (")
    assert check["passed"] > 1000
    assert (check["failures"], check["not_run"]) == ([], 0)
    assert 0 < check["worst_margin"] < 1


def test_devices_checks_no_server(closed_address):
    result = call("devices", "--check", "--device", closed_address)
    assert result.returncode == 2
    assert f"run it where {closed_address} is" in result.stderr


def test_bench_measures_a_server_and_forecasts_from_that(serve):
    server = serve(*ANY_PORT, "--device", "cpu", "--memory", "400M")
    result = call("bench", "--device", server.address, "--model-size", "1G", "--json")
    report = json.loads(result.stdout)
    assert report["model"] == {"bytes": 1 << 30, "vocabulary": 128256, "fits": False}
    assert all(figure > 0 for figure in report["link"].values())
    assert 0 < report["device"]["streamed_bytes"] < 400 << 20
    expected = report["expected"]
    device_alone = report["device"]["weight_bytes_per_s"] / (1 << 30)
    assert 0 < expected["generate_tok_s"] < expected["generate_top_256_tok_s"] < device_alone
    words = call("bench", "--device", server.address, "--model-size", "1G").stdout
    assert re.search(r"does not fit.*Generation: about [\d.]+ tok/s, limited by", words, re.DOTALL)


def test_bench_fails_without_a_server_or_room_on_it(serve, closed_address):
    small = serve(*ANY_PORT, "--device", "cpu", "--memory", "8M")
    for address in (closed_address, small.address):
        result = call("bench", "--device", address)
        assert (result.returncode, result.stdout) == (1, "")
        assert address in result.stderr.splitlines()[-1]


def test_run_sets_the_variables(serve, installed):
    server = serve(*ANY_PORT, "--device", "cpu")
    devices = f"{server.address}, cpu"
    result = call("run", "--device", devices, "--", *PRINT_ENVIRONMENT, program=installed)
    seen = json.loads(result.stdout)
    assert Path(seen["GGML_BACKEND_PATH"]).samefile(
        installed.parents[1] / "lib/libggml-outboard.so"
    )
    assert seen["OUTBOARD_DEVICE"] == f"{server.address},cpu"
    assert seen["LLAMA_ARG_DEVICE"] == "Outboard0,Outboard1"
    assert seen["OUTBOARD_EXIT_ON_FAILURE"] == "1"


def test_run_passes_the_logits_mode_on(installed):
    def mode(*options, **variables):
        result = call("run", *options, "--", *PRINT_ENVIRONMENT, program=installed, **variables)
        return json.loads(result.stdout)["OUTBOARD_LOGITS"]

    assert mode() == "exact"
    assert mode(OUTBOARD_LOGITS="f16") == "f16"
    assert mode("--logits", "top:256", OUTBOARD_LOGITS="f16") == "top:256"


def test_run_keeps_the_users_choice_of_llama_devices(installed):
    result = call("run", "--", *PRINT_ENVIRONMENT, program=installed, LLAMA_ARG_DEVICE="none")
    seen = json.loads(result.stdout)
    assert (seen["LLAMA_ARG_DEVICE"], seen["OUTBOARD_DEVICE"]) == ("none", "auto")


def test_run_passes_arguments_and_status_through(installed):
    words = ["--help", "--device", "[a,b]", "{}", "", "--", "two words"]
    script = 'printf "%s\\n" "$@"; exit 7'
    result = call("run", "--", "sh", "-c", script, "sh", *words, program=installed)
    assert (result.returncode, result.stdout.splitlines()) == (7, words)


def test_run_starts_nothing_if_a_device_is_missing(installed, closed_address):
    for missing in (closed_address, "gpu:99"):
        result = call("run", "--device", f"cpu,{missing}", "--", "echo", "ran", program=installed)
        assert (result.returncode, result.stdout) == (1, "")
        assert missing in result.stderr


def test_run_names_a_missing_command_or_plugin(installed):
    result = call("run", "--", "no-such-command", program=installed)
    assert result.returncode == 1
    assert "cannot run no-such-command" in result.stderr
    (installed.parents[1] / "lib" / "libggml-outboard.so").unlink()
    result = call("run", "--", "true", program=installed)
    assert result.returncode == 1
    assert "libggml-outboard.so" in result.stderr
