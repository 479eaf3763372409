"""Generation and upscaling give what the commands give."""

import numpy as np
import outboard as ob
import pytest
from harness import built, run
from PIL import Image
from tiny_models import write_model
from upscaling import write_upscaler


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


@pytest.fixture(scope="module")
def swin_file(tmp_path_factory):
    return write_upscaler(tmp_path_factory.mktemp("swin") / "model.safetensors")


@pytest.mark.parametrize("channels", [3, 4])
def test_upscaling_matches_the_command(swin_file, device, tmp_path, channels):
    pixels = np.random.default_rng(0).integers(0, 256, (9, 13, channels), np.uint8)[::-1]
    pixels[..., 3:] = 200  # The two interpolate alpha in different ways.
    Image.fromarray(pixels).save(tmp_path / "in.png")
    options = ["--model", swin_file, "--device", device.properties.name, "--precision", "f32"]
    run([built("outboard"), "upscale", tmp_path / "in.png", tmp_path / "out.png", *options])
    with ob.Upscaler(swin_file, device, exact=True) as upscaler:
        result = upscaler.upscale(pixels)
        deep = upscaler.upscale(pixels.astype(np.uint16) * 257)
    assert result.shape == (9 * upscaler.scale, 13 * upscaler.scale, channels)
    np.testing.assert_array_equal(result, Image.open(tmp_path / "out.png"))
    np.testing.assert_allclose(deep / 257, result, atol=0.51)


def test_what_is_no_picture_is_refused(swin_file):
    with ob.Upscaler(swin_file, "cpu") as upscaler:
        for shape, dtype in [
            ((4, 4), "u1"),
            ((4, 4, 2), "u1"),
            ((4, 4, 3), "f4"),
            ((0, 4, 3), "u1"),
        ]:
            with pytest.raises(ob.ArgumentError):
                upscaler.upscale(np.zeros(shape, dtype))
    with pytest.raises(ob.ClosedError):
        upscaler.upscale(np.zeros((4, 4, 3), np.uint8))
