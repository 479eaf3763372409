"""What `outboard upscale` makes of each kind of picture. Pillow says what the files hold."""

import io
import struct

import numpy as np
import pytest
from PIL import Image, ImageCms, ImageOps
from upscaling import (
    BLUR,
    chunk,
    cmyk_profile,
    distance,
    linear_grey_profile,
    noise,
    opened,
    photo,
    png,
    repeated,
    samples_of_16_bits,
    saved,
    upscale,
    write_upscaler,
)

SRGB = ImageCms.createProfile("sRGB")
RGB_PROFILE = ImageCms.ImageCmsProfile(SRGB).tobytes()
LOSSLESS = {"lossless": True, "exact": True}


@pytest.fixture
def convert(tmp_path):
    """Upscales a file's bytes, and returns the output's path and the notes."""

    def call(contents, extension="png", *options, **model):
        (tmp_path / "input").write_bytes(contents)
        output = tmp_path / f"output.{extension}"
        upscaler = write_upscaler(tmp_path / "model.safetensors", **model)
        report = upscale(upscaler, tmp_path / "input", output, "--force", *options)
        notes = report["pictures"][0]["notes"]
        assert all(note in report["log"] for note in notes)
        return output, " ".join(notes)

    return call


def in_srgb(image):
    profile = io.BytesIO(image.info["icc_profile"])
    how = {"renderingIntent": 1, "flags": ImageCms.Flags.BLACKPOINTCOMPENSATION}
    return ImageCms.profileToProfile(image, profile, SRGB, outputMode="RGB", **how)


KINDS = {
    "rgb": (saved(photo(), "png"), "RGB"),
    "grey": (saved(photo(mode="L"), "png"), "L"),
    "one bit": (saved(photo().convert("1"), "png"), "L"),
    "palette": (saved(photo().quantize(200), "png"), "RGB"),
    "palette of 2 bits": (saved(photo().quantize(4), "png", bits=2), "RGB"),
    "interlaced": (png(noise(11, 9, 3), interlaced=True), "RGB"),
    "jpeg": (saved(photo(), "jpeg"), "RGB"),
    "grey jpeg": (saved(photo(mode="L"), "jpeg"), "L"),
    "progressive jpeg": (saved(photo(), "jpeg", progressive=True, subsampling=0), "RGB"),
    "jpeg with a trailer": (saved(photo(), "jpeg") + b"a motion photo's video", "RGB"),
    "webp": (saved(photo(), "webp"), "RGB"),
    "lossless webp": (saved(photo(), "webp", **LOSSLESS), "RGB"),
}


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_is_recognised_and_read(convert, kind):
    contents, mode = KINDS[kind]
    output, notes = convert(contents)
    assert distance(opened(output), repeated(Image.open(io.BytesIO(contents)).convert(mode))) == 0
    assert notes == ""


@pytest.mark.parametrize("scale", [2, 3, 4])
def test_any_size_is_multiplied_exactly(tmp_path, scale):
    sizes = [(1, 1), (1, 9), (9, 1), (2, 3), (8, 8), (17, 31)]
    for size in sizes:
        photo(*size).save(tmp_path / f"{size}.png")
    upscale(write_upscaler(tmp_path / ".model", scale=scale), tmp_path, tmp_path / "out")
    for size in sizes:
        assert distance(opened(tmp_path / f"out/{size}.png"), repeated(photo(*size), scale)) == 0


@pytest.mark.parametrize(
    ("extension", "quality", "kind", "error"),
    [
        ("JPG", 100, "JPEG", 4),
        ("jpeg", 95, "JPEG", 8),
        ("webp", 95, "WEBP", 12),
        ("webp", 100, "WEBP", 0),
    ],
)
def test_the_name_chooses_the_format(convert, extension, quality, kind, error):
    smooth = photo(2, 2).resize((150, 130), Image.Resampling.BILINEAR)
    output, notes = convert(saved(smooth, "png"), extension, "--quality", quality)
    assert (opened(output).format, notes) == (kind, "")
    assert distance(opened(output), repeated(smooth)) <= error


@pytest.mark.parametrize(
    ("source", "options", "coding"),
    [
        (LOSSLESS, [], b"VP8L"),
        (LOSSLESS | {"exif": b"II*\0"}, [], b"VP8L"),
        (LOSSLESS, ["--quality", 95], b"VP8 "),
        ({"quality": 100}, [], b"VP8 "),
    ],
)
def test_a_lossless_webp_stays_so_unless_a_quality_is_given(convert, source, options, coding):
    output, _ = convert(saved(photo(), "webp", **source), "webp", *options)
    assert output.read_bytes()[12:16] == coding


@pytest.mark.parametrize("kind", ["png", "jpeg", "webp"])
def test_pictures_are_turned_upright(tmp_path, kind):
    for orientation in range(10):
        exif = Image.Exif()
        exif.endian = "<>"[orientation % 2]
        exif.update({0x10F: "Maker", 0x112: orientation})
        photo().save(tmp_path / f"{orientation}.{kind}", exif=exif)
    upscale(write_upscaler(tmp_path / ".model"), tmp_path, tmp_path / "out", "--format", "png")
    for orientation in range(10):
        expected = ImageOps.exif_transpose(opened(tmp_path / f"{orientation}.{kind}"))
        result = opened(tmp_path / f"out/{orientation}.png")
        assert distance(result, repeated(expected)) == 0, orientation
        assert 0x112 not in result.getexif()


@pytest.mark.parametrize("channels", [1, 3, 4])
def test_16_bits_are_kept(convert, channels):
    pixels = noise(7, 9, channels, dtype=np.uint16)
    pixels[..., 3:] = 0x1234
    output, notes = convert(png(pixels))
    result = np.asarray(opened(output))[..., None] if channels == 1 else samples_of_16_bits(output)
    assert (distance(result, repeated(pixels)), notes) == (0, "")


def test_16_bits_are_rounded_with_a_note(convert):
    pixels = noise(7, 9, 3, dtype=np.uint16)
    output, notes = convert(png(pixels), "webp", "--quality", 100)
    assert distance(opened(output), np.rint(repeated(pixels) / 257)) == 0
    assert "WebP holds 8 bits" in notes


def translucent(mode):
    image = photo(mode=mode)
    image.putalpha(image.getchannel("A").point(lambda alpha: 64 + alpha // 2))
    return image


@pytest.mark.parametrize(
    ("contents", "extension", "mode"),
    [
        (saved(translucent("RGBA"), "png"), "png", "RGBA"),
        (saved(translucent("LA"), "png"), "png", "LA"),
        (saved(translucent("LA"), "png"), "webp", "RGBA"),
        (saved(translucent("RGBA").quantize(50), "png"), "png", "RGBA"),
        (saved(translucent("RGBA"), "webp", **LOSSLESS), "webp", "RGBA"),
        (saved(translucent("RGBA"), "webp"), "png", "RGBA"),
    ],
    ids=["rgba", "grey", "grey to webp", "palette", "webp", "lossy webp"],
)
def test_alpha_is_enlarged_bicubically(convert, contents, extension, mode):
    output, notes = convert(contents, extension, "--quality", 100, scale=3)
    original, result = Image.open(io.BytesIO(contents)).convert(mode), opened(output)
    assert (result.mode, notes) == (mode, "")
    assert distance(np.asarray(result)[..., :-1], repeated(original, 3)[..., :-1]) == 0
    alpha = original.getchannel("A").resize(result.size, Image.Resampling.BICUBIC)
    assert distance(result.getchannel("A"), alpha) <= 1


@pytest.mark.parametrize("hidden", [(0, 0, 0), (0, 255, 0)])
@pytest.mark.parametrize("by_key", [False, True])
def test_hidden_colours_leave_no_fringe(convert, hidden, by_key):
    sprite = Image.new("RGBA", (24, 20), (*hidden, 0))
    sprite.paste((250, 120, 30, 255), (6, 5, 17, 14))
    keyed = saved(sprite.convert("RGB"), "png", transparency=hidden)
    result = np.asarray(opened(convert(keyed if by_key else saved(sprite, "png"), taps=BLUR)[0]))
    visible = result[result[..., 3] > 0]
    assert len(visible) > 22 * 18
    assert np.all(visible[:, :3] == (250, 120, 30))
    assert np.all(result[12:26, 14:32, 3] == 255)


def test_a_wholly_transparent_picture_stays_so(convert):
    output, _ = convert(saved(Image.new("RGBA", (3, 2)), "png"))
    assert distance(opened(output), np.zeros((4, 6, 4))) == 0


@pytest.mark.parametrize(("alpha", "expected"), [(102, (233, 153, 193)), (255, (200, 0, 100))])
def test_transparency_goes_on_white_in_a_jpeg(convert, alpha, expected):
    output, notes = convert(saved(Image.new("RGBA", (8, 8), (200, 0, 100, alpha)), "png"), "jpg")
    assert distance(opened(output), np.full((16, 16, 3), expected)) <= 2
    assert ("JPEG holds no transparency" in notes) == (alpha < 255)


@pytest.mark.parametrize(("source", "target"), [("png", "jpg"), ("jpeg", "webp"), ("webp", "png")])
def test_the_colour_profile_is_kept(convert, source, target):
    # Long enough to take two of a JPEG's markers.
    profile = RGB_PROFILE + noise(70_000).tobytes()
    profile = struct.pack(">I", len(profile)) + profile[4:]
    output, notes = convert(saved(photo(), source, icc_profile=profile), target)
    assert (opened(output).info["icc_profile"], notes) == (profile, "")


@pytest.mark.parametrize("extension", ["png", "jpg"])
def test_grey_keeps_its_profile(convert, extension):
    output, _ = convert(saved(photo(mode="L"), "png", icc_profile=linear_grey_profile()), extension)
    assert (opened(output).mode, opened(output).info["icc_profile"]) == ("L", linear_grey_profile())


def test_grey_that_becomes_rgb_looks_the_same(convert):
    grey = Image.new("LA", (3, 2), (55, 99))
    contents = saved(grey, "png", icc_profile=linear_grey_profile())
    output, notes = convert(contents, "webp", "--quality", 100)
    # 21.6% of the light is 128 in sRGB.
    assert distance(opened(output), np.full((4, 6, 4), (128, 128, 128, 99))) == 0
    assert "icc_profile" not in opened(output).info
    assert "converted by its profile" in notes


def test_grey_under_an_rgb_profile_becomes_rgb(convert):
    output, _ = convert(saved(photo(mode="L"), "jpeg", icc_profile=RGB_PROFILE))
    assert (opened(output).mode, opened(output).info["icc_profile"]) == ("RGB", RGB_PROFILE)


@pytest.mark.parametrize("profile", [cmyk_profile(), None], ids=["profile", "none"])
def test_cmyk_becomes_rgb(convert, profile):
    contents = saved(photo(mode="CMYK"), "jpeg", icc_profile=profile)
    output, notes = convert(contents)
    inks = Image.open(io.BytesIO(contents))
    assert (
        distance(opened(output), repeated(in_srgb(inks) if profile else inks.convert("RGB"))) <= 1
    )
    assert "icc_profile" not in opened(output).info
    assert ("converted by its profile" if profile else "approximate") in notes


@pytest.mark.parametrize("kind", ["png", "jpeg", "webp"])
@pytest.mark.parametrize("profile", [b"nonsense" * 40, cmyk_profile()], ids=["broken", "cmyk"])
def test_an_unusable_profile_is_left_out_with_a_note(convert, kind, profile):
    output, notes = convert(saved(photo(), kind, icc_profile=profile))
    assert "icc_profile" not in opened(output).info
    assert "left out" in notes


@pytest.mark.parametrize(("gamma", "shown"), [(100_000, 128), (45_455, 55)])
def test_the_gamma_of_a_png_is_kept(convert, gamma, shown):
    pixels = np.full((2, 2, 3), 55, np.uint8)
    result = opened(convert(png(pixels, chunks=chunk(b"gAMA", struct.pack(">I", gamma))))[0])
    assert distance(result, repeated(pixels)) == 0
    assert np.all(np.asarray(in_srgb(result) if "icc_profile" in result.info else result) == shown)
