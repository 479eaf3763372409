"""Real servers and real llama.cpp programs, as a user would start them."""

import json
import os
import re
import socket
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("OUTBOARD_BUILD", ROOT / "build")).resolve()
ASSETS = Path(os.environ.get("OUTBOARD_ASSETS", ROOT / ".cache")).resolve()
SHARED_DATA = Path(os.environ.get("OUTBOARD_SHARED_DATA", ROOT.parent / "shared"))
DEVICE = os.environ.get("OUTBOARD_TEST_DEVICE", "cpu")
PATIENCE_S = 180  # Only a hang takes this long.

# No setting of the caller's may choose a device, bring a token or silence a log.
ENVIRONMENT = {
    name: value
    for name, value in os.environ.items()
    if not name.startswith(("LLAMA_", "GGML_", "OUTBOARD_")) or name.startswith("OUTBOARD_GPU_")
} | {"DRIVE_VERBOSE": "1"}


def built(name):
    path = BUILD / "bin" / name
    if not path.exists():
        pytest.fail(f"{path} is missing: run `make test`", pytrace=False)
    return path


def asset(name):
    if not (ASSETS / name).exists():
        pytest.skip(f"{ASSETS / name} is missing: `make test` gets it")
    return ASSETS / name


def model(name):
    return asset(f"models/{name}.gguf")


def llama(program, model_path, *options):
    # One thread: the server needs the cores, and llama.cpp's idle threads spin.
    return [asset(f"llama/bin/llama-{program}"), "-m", model_path, "-t", 1, *options]


def through(device, command):
    return [built("outboard"), "run", "--device", device, "--", *command]


def on_llama_cpu(command):
    return [*command, "--device", "none"]


def run(command, check=True, typed="", **variables):
    result = subprocess.run(
        [str(word) for word in command],
        env={**ENVIRONMENT, **variables},
        input=typed,
        capture_output=True,
        text=True,
        errors="replace",
        timeout=PATIENCE_S,
    )
    assert not check or result.returncode == 0, result.stderr[-3000:]
    return result


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def graph_splits(log):
    """The most pieces that llama.cpp cut a graph into. Its programs say so only with -v."""
    return max(int(count) for count in re.findall(r"graph.* splits = (\d+)", log))


def refusals(log):
    """The operations that the plugin left to the client."""
    return re.findall(r"warning: (\w+ of \w+) is left to this machine's CPU", log)


class Background:
    """A running program, with its stdout and stderr in a file."""

    def __init__(self, process, log_path):
        self.process = process
        self._log_path = log_path

    def log(self):
        return self._log_path.read_text(errors="replace")

    def wait_until(self, condition):
        deadline = time.monotonic() + PATIENCE_S
        while True:
            alive = self.process.poll() is None
            if outcome := condition():
                return outcome
            assert alive, f"it ended early:\n{self.log()[-3000:]}"
            assert time.monotonic() < deadline, f"it hangs:\n{self.log()[-3000:]}"
            time.sleep(0.02)

    def wait_for(self, pattern, count=1):
        """The match number `count` in the log."""
        return self.wait_until(lambda: re.findall(pattern, self.log())[count - 1 :])[0]

    def json_line(self, number):
        return json.loads(self.wait_for(r"(?m)^(\{.*\})\n", number))

    def send(self, line):
        self.process.stdin.write(f"{line}\n".encode())
        self.process.stdin.flush()


@contextmanager
def background(command, log_path, **variables):
    with (
        log_path.open("ab") as log,
        subprocess.Popen(
            [str(word) for word in command],
            env={**ENVIRONMENT, **variables},
            stdin=subprocess.PIPE,
            stdout=log,
            stderr=log,
        ) as process,
    ):
        try:
            yield Background(process, log_path)
        finally:
            process.kill()


class Server:
    def __init__(self, program):
        self.program = program
        self.address = program.wait_for(r"serving .* on (\S+:\d+)\n").replace(
            "0.0.0.0", "127.0.0.1"
        )

    def graphs_run(self):
        """By all clients so far, once they have left or, if they were killed, are absent."""

        def counts():
            log = self.program.log()
            joined = log.count(" joined ")
            ended = [int(count) for count in re.findall(r"left: (\d+) graphs run", log)]
            if len(ended) < joined:
                status = json.loads(
                    run([BUILD / "bin/outboard", "status", self.address, "--json"]).stdout
                )
                ended += [each["graphs_run"] for each in status["clients"] if not each["present"]]
            return ended if len(ended) == joined else None

        return sum(self.program.wait_until(counts))

    @contextmanager
    def running_graphs(self, least):
        """llama.cpp falls back to its CPU without a word, so every test asks the server."""
        before = self.graphs_run() if " joined " in self.program.log() else 0
        yield
        assert self.graphs_run() - before >= least

    def run(self, command, graphs):
        with self.running_graphs(graphs):
            return run(through(self.address, command))
