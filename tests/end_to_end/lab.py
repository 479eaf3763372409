"""Servers, clients and links for tests of a server's life, with folders of their own."""

import fcntl
import itertools
import json
import os
import select
import socket
from contextlib import suppress

from harness import DEVICE, PATIENCE_S, Server, background, built, free_port, run, through
from tiny_models import VOCABULARY

STEPS = 96
ROW_BYTES = 4 * VOCABULARY


class Machine:
    """A user's folders, and the command that puts a program on that user's machine."""

    def __init__(self, folder, prefix=()):
        self.config = folder / "config" / "outboard"
        self.cache = folder / "cache" / "outboard"
        self.prefix = list(prefix)
        self.variables = {
            "XDG_CONFIG_HOME": str(self.config.parent),
            "XDG_CACHE_HOME": str(self.cache.parent),
        }

    def outboard(self, *arguments, **options):
        return run([*self.prefix, built("outboard"), *arguments], **self.variables | options)

    def refusal(self, *arguments, **options):
        """What a command says that fails with status 1."""
        result = self.outboard(*arguments, check=False, **options)
        assert (result.returncode, result.stdout) == (1, ""), result.stderr
        return result.stderr

    def status(self, server, **variables):
        return json.loads(self.outboard("status", server.address, "--json", **variables).stdout)

    def token(self, *arguments):
        return self.outboard("token", *arguments).stdout.strip()


class Generation:
    """llama.cpp writes its logits to a small pipe, so it stays a few tokens ahead of `advance`."""

    def __init__(self, program, pipe):
        self.program = program
        self._pipe = pipe
        self._logits = b""

    def _read(self, most):
        if select.select([self._pipe], [], [], 0.02)[0]:
            with suppress(BlockingIOError):
                self._logits += os.read(self._pipe, most)

    def advance(self, tokens):
        wanted = len(self._logits) + tokens * ROW_BYTES

        def arrived():
            before = None
            while before != len(self._logits) < wanted:
                before = len(self._logits)
                self._read(wanted - before)
            return len(self._logits) == wanted

        self.program.wait_until(arrived)
        return self

    def run_on(self):
        """Lets it go at its own pace."""
        fcntl.fcntl(self._pipe, fcntl.F_SETPIPE_SZ, 2 * STEPS * ROW_BYTES)
        return self

    def exit_status(self):
        return self.run_on().program.process.wait(PATIENCE_S)

    def finish(self):
        assert self.exit_status() == 0, self.program.log()[-3000:]
        self._read(2 * STEPS * ROW_BYTES)
        assert len(self._logits) == STEPS * ROW_BYTES
        return self._logits


class Relay:
    def __init__(self, program, port):
        self._program = program
        self._commands = itertools.count(1)
        self.address = f"127.0.0.1:{port}"

    def command(self, line):
        """Returns the totals."""
        self._program.send(line)
        return self._program.json_line(next(self._commands))


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def stop(server):
    server.program.process.terminate()
    assert server.program.process.wait(PATIENCE_S) == 0, server.program.log()[-3000:]


class Lab:
    """What it starts ends with the test. Servers run on `box`, and clients on `laptop`."""

    def __init__(self, stack, folder, model):
        self.folder = folder
        self.model = model
        self.box = Machine(folder / "box")
        self.laptop = Machine(folder / "laptop")
        self._stack = stack
        self._numbers = itertools.count()

    def _start(self, name, machine, command, variables):
        log = self.folder / f"{name}-{next(self._numbers)}.log"
        program = background([*machine.prefix, *command], log, **machine.variables | variables)
        return self._stack.enter_context(program)

    def serve(self, *options, listen="127.0.0.1:0", under=(), **variables):
        command = [*under, built("outboard"), "serve", "--listen", listen, "--device", DEVICE]
        return Server(self._start("server", self.box, [*command, *options], variables))

    def relay(self, server, round_trip_ms=0, megabits=0):
        port = free_port()
        target = server.address.split(":")[1]
        command = [built("slow_link"), port, target, round_trip_ms, megabits, "--control"]
        program = self._start("link", self.laptop, command, {})
        program.wait_until(lambda: listens(port))
        return Relay(program, port)

    def client(self, server, command, **variables):
        return self._start("client", self.laptop, through(server.address, command), variables)

    def drive(self, server, *options, model=None, **variables):
        command = [built("llama_drive"), model or self.model, "--device", "Outboard0"]
        command += ["--threads", 1, "--prompt", 0, "--repeats", 0, *options]
        return self.client(server, command, **variables)

    def generate(self, server, **variables):
        path = self.folder / f"logits-{next(self._numbers)}"
        os.mkfifo(path)
        pipe = os.open(path, os.O_RDWR | os.O_NONBLOCK)
        self._stack.callback(os.close, pipe)
        fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, 4096)
        options = ["--depth", 16, "--generate", STEPS, "--logits", path]
        return Generation(self.drive(server, *options, **variables), pipe)

    def await_status(self, server, condition):
        def holding():
            status = self.box.status(server)
            return status if condition(status) else None

        return server.program.wait_until(holding)
