"""`outboard generate` and `outboard bench swap`, on this machine's device and through a server."""

import json
import struct

import numpy as np
import pytest
from harness import DEVICE, SHARED_DATA, built, on_llama_cpu, run
from model_parts import VOCABULARY
from tiny_models import logit_error, write_model

DATA = SHARED_DATA / "rwkv" / "data"
SPARSE = ["--chunk-size", 4, "--chunks", 2]
SHRINK = [*SPARSE, "--kv-limit", 40, "--kv-keep", 24, "--kv-window", 6]
DRAWS = ["--top-k", 40, "--presence-penalty", 0.5, "--seed", 3]
needs_data = pytest.mark.skipif(not DATA.exists(), reason=f"{DATA} is missing")


@pytest.fixture(params=["local", "remote"])
def device(request):
    return DEVICE if request.param == "local" else request.getfixturevalue("server").address


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """A tiny RWKV-7, with a vocabulary beside it of the single bytes and a blank line."""
    folder = tmp_path_factory.mktemp("rwkv")
    tokens = [bytes([byte]) for byte in range(256)] + [b"\n\n"]
    lines = [f"{index} {token!r} {len(token)}\n" for index, token in enumerate(tokens, 1)]
    (folder / "rwkv_vocab_v20230424.txt").write_text("".join(lines))
    return write_model(folder, "rwkv7")


def generate(model, *options, device=DEVICE, weights="f32", **settings):
    command = [built("outboard"), "generate", "--model", model, "--weights", weights]
    return run([*command, "--device", device, *options], **settings)


def listed(ids):
    return ",".join(str(number) for number in ids)


def logits_of(model, ids, folder, *options, **settings):
    dump = ["--token-ids", listed(ids), "--tokens", 0, "--dump-logits", folder / "logits"]
    assert generate(model, *dump, *options, **settings).stdout == ""
    return np.fromfile(folder / "logits", np.float32).reshape(len(ids), -1)


def split_safetensors(path):
    raw = path.read_bytes()
    start = 8 + struct.unpack_from("<Q", raw)[0]
    header = json.loads(raw[8:start])
    header.pop("__metadata__", None)
    return {
        name: (entry, raw[start:][slice(*entry["data_offsets"])]) for name, entry in header.items()
    }


def without_attention(source, path):
    header, data = {}, b""
    for name, (entry, values) in split_safetensors(source).items():
        if name.startswith("rwkv."):
            offsets = [len(data), len(data) + len(values)]
            header[name.removeprefix("rwkv.")] = entry | {"data_offsets": offsets}
            data += values
    text = json.dumps(header).encode()
    path.write_bytes(struct.pack("<Q", len(text)) + text + data)
    return path


@needs_data
def test_shareddata_logits_of_rwkv_cpp(device, tmp_path):
    ours = logits_of(DATA / "tiny-rwkv-7v0-834K.safetensors", b'"in', tmp_path, device=device)
    expected = np.fromfile(DATA / "expected-logits-7v0-834K.bin", np.float32)
    assert np.abs(ours[-1] - expected).max() < 5e-6


@needs_data
@pytest.mark.parametrize(
    ("name", "options"),
    [("rwkv7", []), ("dense", []), ("sparse", [*SPARSE, "--kv-limit", 0]), ("shrink", SHRINK)],
)
def test_shareddata_logits_of_rwkv_x(device, tmp_path, name, options):
    tensors = split_safetensors(DATA / "random-rwkvx-logits.safetensors")
    ids = np.frombuffer(tensors["tokens"][1], np.int32)
    expected = np.frombuffer(tensors[name][1], np.float32).reshape(len(ids), -1)
    path = DATA / "random-rwkvx.safetensors"
    if name == "rwkv7":
        path = without_attention(path, tmp_path / "plain.safetensors")
    ours = logits_of(path, ids, tmp_path, *options, device=device)
    assert np.abs(ours - expected).max() < 1e-4


def test_logits_are_those_of_llama_cpp(model, tmp_path):
    sizes = ["--prompt", 37, "--generate", 0, "--repeats", 0]
    job = [
        built("llama_drive"),
        model,
        "--threads",
        1,
        *sizes,
        "--prompt-logits",
        tmp_path / "peer",
    ]
    run(on_llama_cpu(job))
    ids = [(position * 7919 + 13) % VOCABULARY for position in range(37)]  # As llama_drive's.
    ours = logits_of(model, ids, tmp_path)[-1]
    assert logit_error(ours, np.fromfile(tmp_path / "peer", np.float32)) < 1e-4


def test_a_saved_state_continues_the_text(model, device, tmp_path):
    def ids(*options):
        result = generate(model, "--vocab", "none", *DRAWS, *options, device=device, weights="q8_0")
        assert "tok/s" in result.stderr
        return result.stdout.strip().split(",")

    state = tmp_path / "state"
    whole = ids("--token-ids", "1, 2,3", "--tokens", 30)
    first = ids("--token-ids", "1,2,3", "--tokens", 12, "--save-state", state)
    assert len(whole) == 30
    assert first + ids("--load-state", state, "--tokens", 18) == whole


def test_text_is_the_tokens_bytes_up_to_a_stop(model, tmp_path):
    options = [*DRAWS, "--tokens", 60]
    (tmp_path / "one").write_text("Hi")
    reply = json.loads(generate(model, "--prompts", tmp_path / "one", *options).stdout)
    pieces = [b"", *(bytes([byte]) for byte in range(256)), b"\n\n"]
    text = b"".join(pieces[token] for token in reply["tokens"]).decode(errors="replace")
    assert reply["text"] == text
    stop = next(letter for letter in text[5:] if letter.isascii() and letter.isalpha())
    stopped = generate(model, "--prompt", "Hi", *options, "--stop", "unsaid", "--stop", stop)
    assert stopped.stdout == text[: text.index(stop)].replace("\r", "\n") + "\n"


def test_prompts_in_a_file_match_each_alone(model, device, tmp_path):
    prompts = [f"{'word ' * count}\n{count}" for count in range(8)]
    lines = [prompt.replace("\n", "\\n") + "\r\n\r\n" for prompt in prompts]
    (tmp_path / "all").write_bytes("".join(lines).encode("utf-8-sig"))

    def replies(*options):
        result = generate(model, "--prompts", tmp_path / "all", *DRAWS, *options, device=device)
        return [json.loads(line) for line in result.stdout.split("\n")[:-1]]

    together = replies("--tokens", 12)
    assert [reply["prompt"] for reply in together] == prompts
    assert len({reply["text"] for reply in together}) == len(prompts)
    assert together == replies("--tokens", 12, "--batch", 1)


def test_a_chat_remembers_until_it_is_reset(model, tmp_path):
    def chat(typed, *options):
        return generate(model, "--chat", "--tokens", 10, *DRAWS, *options, typed=typed).stdout

    first = chat("Hi\n/quit\nunread\n", "--save-state", tmp_path / "state")
    second = chat("Hi\n", "--load-state", tmp_path / "state")
    assert first != second
    assert chat("Hi\n\nHi\r\n/reset\nHi") == first + second + first


def test_a_chat_saves_its_preamble_and_a_reset(model, tmp_path):
    def saved(typed):
        options = ["--chat", "--prompt", "Be brief.", "--tokens", 2]
        generate(model, *options, "--save-state", tmp_path / "state", typed=typed)
        return (tmp_path / "state").read_bytes()

    assert saved("") == saved("Hi\n/reset\n") != saved("Hi\n")


def test_logits_replace_only_logits(model, tmp_path):
    def dump(name, *options):
        options = ["--token-ids", "1,2", "--tokens", 0, "--kv-limit", 100, *options]
        return generate(model, *options, "--dump-logits", tmp_path / name, check=False)

    assert "would overwrite" in dump("state", "--save-state", tmp_path / "state").stderr
    assert dump("logits", "--save-state", tmp_path / "state").returncode == 0
    assert dump("logits").returncode == 0
    for path in (tmp_path / "state", model.with_name("rwkv_vocab_v20230424.txt")):
        before = path.read_bytes()
        assert "would overwrite" in dump(path).stderr
        assert path.read_bytes() == before


def test_generation_outlasts_swaps(model, device):
    command = [built("outboard"), "bench", "swap", "--model", model, "--device", device, "--json"]
    unbroken, *others = json.loads(run([*command, "--tokens", 10]).stdout)["runs"]
    assert len(unbroken["tokens"]) == 20
    assert [other["swaps"] for other in others] == [1, 10, 0]
    assert all(other["tokens"] == unbroken["tokens"] for other in others)
    assert others[1]["release_s"] > 0


@pytest.mark.parametrize(
    ("options", "status", "words"),
    [
        ([], 2, "nothing to continue"),
        (["--prompt", "a", "--token-ids", "1"], 2, "just one of"),
        (["--token-ids", "1,x"], 2, "a token id is a whole number"),
        (["--prompt", "a", "--top-p", "nan"], 2, "--top-p is a number from 0 to 1"),
        (["--prompt", "a", "--kv-limit", 100, "--kv-keep", 101], 2, "at most --kv-limit (100)"),
        (["--token-ids", VOCABULARY], 1, f"has token {VOCABULARY}"),
        (["--token-ids", 1, "--stop", "a"], 1, "need a vocabulary"),
        (["--prompt", "a", "--save-state", "MODEL"], 1, "not a saved state"),
        (["--prompt", "a", "--load-state", "MODEL"], 1, "not a file that --save-state wrote"),
        (["--prompt", "a", "--dump-logits", "MODEL"], 1, "would overwrite"),
        (["--prompts", "MODEL"], 1, "not plain text"),
    ],
)
def test_a_wrong_call_names_its_cause(model, options, status, words):
    options = [model if option == "MODEL" else option for option in options]
    result = generate(model, *options, check=False)
    assert (result.returncode, result.stdout) == (status, "")
    assert words in result.stderr
