"""llama.cpp's own server, as a way to get logits from an unmodified program with any options."""

import json
import urllib.request
from contextlib import contextmanager

import numpy as np
from harness import PATIENCE_S, asset, background, free_port, on_llama_cpu, through
from model_parts import VOCABULARY

PICTURE = "<__media__>"  # Stands for one in a prompt.


def tokens(count, start=0):
    return [3 + (7 * position) % 256 for position in range(start, start + count)]


class LlamaServer:
    def __init__(self, program, port):
        self.program = program
        self._port = port

    def post(self, path, **body):
        request = urllib.request.Request(
            f"http://127.0.0.1:{self._port}/{path}",
            json.dumps(body).encode(),
            {"Content-Type": "application/json"},
        )
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with opener.open(request, timeout=PATIENCE_S) as response:
            return json.load(response)

    def dictate(self, prompt, text, **options):
        """Has a tiny model answer with `text`, so that both sides of a test see the same tokens."""
        forced = {"grammar": f'root ::= "{text}"', "n_predict": len(text)}
        answer = self.post("completion", prompt=prompt, **forced, **options)
        assert answer["content"] == text
        return answer

    def logits(self, prompt, text="heron", **options):
        return logits_of(self.dictate(prompt, text, n_probs=VOCABULARY, **options))


def logits_of(answer):
    """A row for each token. Probabilities tell logits but for a constant, so rows are centred."""
    steps = (step["top_logprobs"] for step in answer["completion_probabilities"])
    rows = np.array([[p["logprob"] for p in sorted(s, key=lambda p: p["id"])] for s in steps])
    assert rows.shape == (len(answer["content"]), VOCABULARY)
    return rows - rows.mean(axis=1, keepdims=True)


@contextmanager
def llama_server(device, model, *options, log_folder, build="llama"):
    """`device` is as `outboard run` takes it, or None for llama.cpp's CPU."""
    port = free_port()
    command = ["env", f"LLAMA_MEDIA_MARKER={PICTURE}", asset(f"{build}/bin/llama-server")]
    command += ["-m", model, "-t", 1, "-c", 256, "-np", 1, "-v", "--no-warmup", "--cache-ram", 0]
    command += ["--host", "127.0.0.1", "--port", port, *options]
    command = through(device, command) if device else on_llama_cpu(command)
    with background(command, log_folder / f"llama-server-{port}.log") as program:
        program.wait_for(r"all slots are idle")
        yield LlamaServer(program, port)


def logits_on_both(server, folder, model, prompt, *options, text="heron", build="llama"):
    """Logits through `server` and on llama.cpp's CPU, and the first run's log."""
    where = {"log_folder": folder, "build": build}
    with (
        server.running_graphs(len(text)),
        llama_server(server.address, model, *options, **where) as ours,
    ):
        logits = ours.logits(prompt, text)
    with llama_server(None, model, *options, "--no-mmproj-offload", **where) as theirs:
        return logits, theirs.logits(prompt, text), ours.program.log()
