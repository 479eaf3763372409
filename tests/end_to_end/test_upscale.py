"""`outboard upscale`: its files and folders, bad input, scores and raw video."""

import os
import pty
import resource
import struct
import subprocess

import numpy as np
import pytest
from harness import DEVICE, ENVIRONMENT, PATIENCE_S, SHARED_DATA, background, built, run
from numpy.lib.stride_tricks import sliding_window_view
from PIL import Image
from upscaling import (
    command,
    distance,
    noise,
    opened,
    photo,
    png,
    repeated,
    saved,
    upscale,
    write_upscaler,
)

DATA = SHARED_DATA / "upscale" / "data"


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return write_upscaler(tmp_path_factory.mktemp("upscaler") / "model.safetensors")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """The working folder, with photo.png in it."""
    folder = tmp_path / "work"
    folder.mkdir()
    monkeypatch.chdir(folder)
    photo().save("photo.png")
    return folder


def names(folder):
    return sorted(path.name for path in folder.iterdir())


def errors(report):
    return {failure["input"].split("/")[-1]: failure["error"] for failure in report["failures"]}


def claiming(size):
    jpeg = saved(photo(), "jpeg")
    at = jpeg.index(b"\xff\xc0") + 5
    return jpeg[:at] + struct.pack(">HH", *size) + jpeg[at + 4 :]


def flipped(contents, at):
    return contents[:at] + bytes([contents[at] ^ 0xFF]) + contents[at + 1 :]


def animation(kind):
    return saved(photo(), kind, save_all=True, append_images=[photo().rotate(180)])


BAD = {
    "huge png": (png(noise(2, 2, 3), size=(100_000, 100_000)), "claims 100000 x 100000 pixels"),
    "large png": (png(noise(2, 2, 3), size=(16_000, 16_000)), "cut off"),
    "too large to double": (claiming((16_385, 16_384)), "claims 16384 x 16385 pixels"),
    "huge jpeg": (claiming((65_000, 65_000)), "claims 65000 x 65000 pixels"),
    "large jpeg": (claiming((16_000, 16_000)), "premature end of data"),
    "too long": (png(noise(1, 65_537, 1)), "each side must be 1 to 65536"),
    "altered png": (flipped(saved(photo(), "png"), 100), "the PNG is damaged"),
    "animated png": (animation("png"), "it is an animation"),
    "animated webp": (animation("webp"), "it is an animation"),
    "gif": (saved(photo(), "gif"), "its format is GIF"),
    "tiff": (saved(photo(), "tiff"), "its format is TIFF"),
    "bmp": (saved(photo(), "bmp"), "its format is BMP"),
    "empty": (b"", "the file is empty"),
    "page": (b"<html>Not found</html>", "not a PNG, JPEG or WebP"),
}


@pytest.mark.parametrize("kind", BAD)
def test_a_bad_picture_is_refused_before_the_model_is_loaded(folder, kind):
    contents, phrase = BAD[kind]
    (folder / "photo.png").write_bytes(contents)
    result = run(command("./no-model", "photo.png", "out.png"), check=False)
    assert (result.returncode, result.stdout) == (1, "")
    assert result.stderr.startswith("outboard: photo.png: ")
    assert phrase in result.stderr
    assert names(folder) == ["photo.png"]


@pytest.mark.parametrize(
    ("kind", "options"),
    [("png", {}), ("jpeg", {}), ("jpeg", {"progressive": True}), ("webp", {"exif": b"Exif\0\0MM"})],
)
def test_a_picture_that_is_cut_off_anywhere_is_refused(folder, model, kind, options):
    contents = saved(photo(), kind, **options)
    lengths = [*range(12, len(contents), 11), len(contents) - 1]
    for length in lengths:
        (folder / f"{length}.{kind}").write_bytes(contents[:length])
    report = upscale(model, ".", "out", status=1)
    assert errors(report) == {f"{length}.{kind}": "the file is cut off" for length in lengths}
    assert names(folder / "out") == ["photo.png"]


def test_a_model_that_overflows_leaves_no_file(folder, tmp_path):
    model = write_upscaler(tmp_path / "model.safetensors", gain=1e30)
    assert "overflow" in errors(upscale(model, "photo.png", "out.png", status=1))["photo.png"]
    assert names(folder) == ["photo.png"]


def test_a_result_too_large_for_its_format_is_refused(folder, model):
    photo(8192, 1).save("photo.png")
    error = errors(upscale(model, "photo.png", "out.webp", status=1))["photo.png"]
    assert "16384 x 2 pixels, and WebP holds at most 16383" in error
    assert names(folder) == ["photo.png"]


def test_a_file_is_replaced_only_by_force(folder, model):
    output = folder / "out.png"
    output.write_text("old")
    output.chmod(0o600)
    assert "give --force" in upscale(model, "photo.png", output, status=1)["log"]
    assert output.read_text() == "old"
    upscale(model, "photo.png", output, "--force", precision="fast")
    assert distance(opened(output), repeated(photo())) == 0
    assert output.stat().st_mode & 0o777 == 0o600
    assert names(folder) == ["out.png", "photo.png"]


@pytest.mark.parametrize("output", ["photo.png", ".", "link.png"])
def test_an_original_is_never_replaced(folder, model, output):
    (folder / "link.png").symlink_to("photo.png")
    assert "is an original" in upscale(model, "photo.png", output, "--force", status=1)["log"]
    assert distance(opened(folder / "photo.png"), photo()) == 0


def test_a_write_that_fails_leaves_the_old_file(folder, model):
    (folder / "out.png").write_text("old")
    result = subprocess.run(
        command(model, "photo.png", "out.png", "--force"),
        env=ENVIRONMENT,
        capture_output=True,
        restore_signals=False,  # SIGXFSZ stays ignored, so this is like a full disk.
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100)),
        timeout=PATIENCE_S,
    )
    assert result.returncode == 1
    assert b"out.png: File too large" in result.stderr
    assert (folder / "out.png").read_text() == "old"
    assert names(folder) == ["out.png", "photo.png"]


@pytest.mark.parametrize("remote", [False, True])
def test_a_folder_goes_on_after_a_bad_file(folder, model, request, remote):
    pictures = {f"{index:02}.png": photo(5 + index % 3, 4 + index) for index in range(12)}
    for name, picture in pictures.items():
        picture.save(name)
    (folder / "05 bad.jpg").write_bytes(saved(photo(), "jpeg")[:-40])
    (folder / "bare.1").write_bytes(saved(photo(), "webp"))
    (folder / "notes.txt").write_text("no picture")
    (folder / "._00.png").write_text("macOS's")
    (folder / "inner").mkdir()
    device = request.getfixturevalue("server").address if remote else DEVICE
    report = upscale(model, ".", "../new/out", status=1, device=device)
    assert errors(report) == {"05 bad.jpg": "the file is cut off"}
    assert report["skipped"] == ["./inner", "./notes.txt"]
    assert names(folder / "../new/out") == [*pictures, "bare.1.webp", "photo.png"]
    for name, picture in pictures.items():
        assert distance(opened(folder / "../new/out" / name), repeated(picture)) == 0
    first = {"input": "./00.png", "output": "../new/out/00.png", "width": 10, "height": 8}
    assert (report["scale"], report["pictures"][0]) == (2, first | {"notes": []})


def test_a_lost_server_stops_a_folder(folder, model, server, tmp_path):
    photo(200, 200).save("photo.png")
    for index in range(500):
        (folder / f"{index:03}.png").symlink_to("photo.png")
    with background(command(model, ".", "out", device=server.address), tmp_path / "log") as program:
        program.wait_until((folder / "out/000.png").exists)
        server.program.process.terminate()
        assert program.process.wait(PATIENCE_S) == 1
    assert 1 <= program.log().count(".png: lost the server") <= 2
    for path in (folder / "out").iterdir():
        assert distance(opened(path), repeated(photo(200, 200))) == 0


def test_names_that_would_collide_are_refused(folder, model):
    photo().save("photo.jpg")
    photo().save("other.jpg")
    report = upscale(model, ".", "out", "--format", "webp", "--force", status=1)
    assert sorted(errors(report)) == ["photo.jpg", "photo.png"]
    assert "./photo.png would both become out/photo.webp" in errors(report)["photo.jpg"]
    assert names(folder / "out") == ["other.webp"]


def test_the_memory_limit_makes_tiles(folder, model):
    photo(300, 280).save("photo.png")
    upscale(model, "photo.png", "out.png", "--tile-memory", "12M")
    assert distance(opened(folder / "out.png"), repeated(photo(300, 280))) == 0
    report = upscale(model, "photo.png", "less.png", "--tile-memory", "1K", status=1)
    assert "the smallest tile needs" in errors(report)["photo.png"]


def test_a_terminal_gets_a_progress_bar(model):
    screen, terminal = pty.openpty()
    subprocess.run(command(model, ".", "out"), env=ENVIRONMENT, stderr=terminal, check=True)
    os.close(terminal)
    shown = b""
    while b"wrote" not in shown:
        shown += os.read(screen, 4096)
    os.close(screen)
    assert b"100% 1 of 1" in shown


@pytest.mark.parametrize(
    ("arguments", "phrase"),
    [
        ("photo.png", "give an input and an output"),
        ("photo.png out.gif", "names no format"),
        ("photo.png out.png --format jpeg", "contradicts"),
        ("photo.png out/ --format gif", "--format is png, jpeg or webp"),
        ("photo.png out.jpg --quality 0", "--quality"),
        ("photo.png out.png --precision f64", "--precision is fast or f32"),
        ("photo.png out.png --tile-memory much", "8G"),
        (". out.png", "the output is one too"),
        (". out --reference photo.png", "--reference is one too"),
        ("- -", "give --raw"),
        ("--raw 640", "such as 1280x720"),
        ("--raw 4X4 --quality 90", "does not go with"),
        ("photo.png out.png --pixel-format rgba", "is for --raw"),
        ("--raw 0x4", "the width of --raw"),
        ("--raw 4x4 --pixel-format yuv420p", "--pixel-format is rgb24"),
        ("--raw 4x4 photo.png out.png", "reads stdin"),
    ],
)
def test_a_wrong_call_exits_with_2(folder, arguments, phrase):
    result = run(
        [built("outboard"), "upscale", *arguments.split()], check=False, HF_HUB_OFFLINE="1"
    )
    assert (result.returncode, result.stdout) == (2, "")
    assert phrase in result.stderr
    assert names(folder) == ["photo.png"]


def scores(result, original, scale):
    height, width, _ = result.shape
    a, b = (
        16 + pixels[scale : height - scale, scale : width - scale] @ [65.481, 128.553, 24.966] / 255
        for pixels in (result, original)
    )
    line = np.exp(-(np.arange(-5, 6) ** 2) / 4.5)
    window = np.outer(line, line) / line.sum() ** 2
    ma, mb, aa, bb, ab = (
        (sliding_window_view(term, (11, 11)) * window).sum((2, 3))
        for term in (a, b, a * a, b * b, a * b)
    )
    ssim = (2 * ma * mb + 6.5025) * (2 * (ab - ma * mb) + 58.5225)
    ssim /= (ma**2 + mb**2 + 6.5025) * (aa - ma**2 + bb - mb**2 + 58.5225)
    return 10 * np.log10(255**2 / np.mean((a - b) ** 2)), ssim.mean()


def test_scores_follow_the_papers(folder, model):
    (folder / "originals").mkdir()
    expected = []
    for name, size in {"other": (41, 30), "photo": (26, 37)}.items():
        original = photo(9, 9).resize(size, Image.Resampling.BICUBIC)
        original.save(f"originals/{name}.webp", lossless=True)
        small = np.asarray(original)[1::2, 1::2]
        Image.fromarray(small).save(f"{name}.png")
        expected.append(scores(repeated(small), np.asarray(original), 2))
    report = upscale(model, ".", "out", "--reference", "originals")
    found = [(entry["psnr"], entry["ssim"]) for entry in (*report["pictures"], report)]
    assert np.allclose(found, [*expected, np.mean(expected, 0)], rtol=1e-9)

    words = run(command(model, "photo.png", "1.png", "--reference", "originals/photo.webp")).stdout
    assert words == "PSNR {:.3f} dB  SSIM {:.4f}  photo.png\n".format(*expected[1])
    report = upscale(model, "photo.png", "2.png", "--reference", "other.png", status=1)
    assert "the reference has 20 x 15 pixels, and the result 26 x 36" in report["log"]
    assert not (folder / "2.png").exists()


@pytest.mark.slow
@pytest.mark.skipif(not DATA.exists(), reason=f"{DATA} is missing")
def test_a_trained_model_reaches_its_score_on_shared_data():
    pictures = [DATA / "set5/x2/butterfly.png", "out.png", "--reference", DATA / "set5/hr"]
    report = upscale(DATA / "ngswin/ngswin-x2.safetensors", *pictures)
    assert report["psnr"] == pytest.approx(35.501, abs=0.002)
    assert report["ssim"] == pytest.approx(0.9789, abs=0.0001)


def start_video(model, *options, **settings):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    words = command(model, "--raw", "9x7", *options, **settings)
    return subprocess.Popen(words, env=ENVIRONMENT, **pipes)


@pytest.mark.parametrize(
    ("name", "channels", "dtype", "remote"),
    [
        ("rgb24", 3, np.uint8, False),
        ("rgb24", 3, np.uint8, True),
        ("rgba", 4, np.uint8, False),
        ("bgra", 4, np.uint8, False),
        ("rgb48le", 3, np.uint16, False),
        ("rgba64le", 4, np.uint16, False),
    ],
)
def test_raw_frames_come_out_in_order(model, request, name, channels, dtype, remote):
    frames = noise(8, 7, 9, channels, dtype=dtype)
    frames[..., 3:] = 77
    device = request.getfixturevalue("server").address if remote else DEVICE
    process = start_video(model, "--pixel-format", name, device=device)
    output, log = process.communicate(frames.tobytes(), PATIENCE_S)
    assert process.returncode == 0, log
    assert output == b"".join(repeated(frame).tobytes() for frame in frames)


def test_a_live_source_gets_each_frame_back_before_it_sends_the_next(model):
    with start_video(model) as process:
        for frame in noise(3, 7, 9, 3):
            process.stdin.write(frame.tobytes())
            process.stdin.flush()
            assert process.stdout.read(4 * frame.size) == repeated(frame).tobytes()
    assert process.returncode == 0


def test_video_that_ends_within_a_frame_fails_after_the_whole_ones(model):
    frame = noise(7, 9, 3)
    process = start_video(model)
    output, log = process.communicate(frame.tobytes() + bytes(100), PATIENCE_S)
    assert (process.returncode, output) == (1, repeated(frame).tobytes())
    assert b"ends 100 bytes into frame 2, which takes 189" in log


def test_video_fails_when_its_reader_has_gone(model):
    with start_video(model) as process:
        process.stdout.close()
        process.stdin.write(noise(7, 9, 3).tobytes())
        process.stdin.close()
        assert b"cannot write the output: Broken pipe" in process.stderr.read()
    assert process.returncode == 1
