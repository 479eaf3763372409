"""Generation and upscaling give what the commands give."""

import numpy as np
import outboard as ob
import pytest
from harness import built, run
from tiny_models import write_model


@pytest.fixture(scope="module")
def rwkv_file(tmp_path_factory):
    """A tiny RWKV-7 whose vocabulary is the single bytes."""
    folder = tmp_path_factory.mktemp("rwkv")
    lines = [f"{byte + 1} {bytes([byte])!r} 1\n" for byte in range(256)]
    (folder / "rwkv_vocab_v20230424.txt").write_text("".join(lines))
    return write_model(folder, "rwkv7")


@pytest.fixture(scope="module")
def generator(rwkv_file, device):
    with ob.Generator(rwkv_file, device, weights="f32") as model:
        yield model


@pytest.mark.parametrize("settings", [{}, {"top_k": 40, "presence_penalty": 0.5, "seed": 3}])
def test_generation_matches_the_command(generator, rwkv_file, device, settings):
    command = [built("outboard"), "generate", "--model", rwkv_file, "--weights", "f32"]
    command += ["--device", device.properties.name, "--prompt", "Grüße", "--tokens", 24]
    command += [f"--{name.replace('_', '-')}={value}" for name, value in settings.items()]
    pieces = []
    text = generator.generate("Grüße", tokens=24, on_text=pieces.append, **settings)
    assert "".join(pieces) == text != ""
    assert (text + "\n").replace("\r\n", "\n").replace("\r", "\n") == run(command).stdout


def test_a_reply_stops_and_resumes(generator):
    whole = generator.generate("one two", tokens=24)
    stop = next(each for each in whole[2:] if each.isascii() and each != "\0")
    assert generator.generate("one two", tokens=24, stop=stop) == whole[: whole.index(stop)]
    assert generator.generate("one ", tokens=0) == ""
    assert generator.generate("two", tokens=24, resume=True) == whole


def test_a_failing_listener_and_wrong_settings_leave_the_model_usable(generator):
    before = generator.generate("x", tokens=8)
    with pytest.raises(ZeroDivisionError):
        generator.generate("x", on_text=lambda _: 1 / 0)
    with pytest.raises(ob.ArgumentError, match="within its own reply"):
        generator.generate("x", on_text=generator.generate)
    for wrong in ({"top_p": 2}, {"temperature": np.nan}, {"tokens": -1}, {"stop": ""}):
        with pytest.raises(ob.ArgumentError):
            generator.generate("x", **wrong)
    with pytest.raises(ob.ArgumentError, match="give a prompt"):
        generator.generate("")
    assert generator.generate("x", tokens=8) == before


def test_a_model_that_is_missing_or_closed(rwkv_file, tmp_path):
    with pytest.raises(ob.Error, match="absent"):
        ob.Generator(tmp_path / "absent.gguf", "cpu")
    model = ob.Generator(rwkv_file, "cpu")
    assert model.generate("x", tokens=8, on_text=lambda _: model.close())
    with pytest.raises(ob.ClosedError):
        model.generate("x")
