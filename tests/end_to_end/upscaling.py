"""Upscalers whose results are known exactly, and the picture files that Pillow cannot write."""

import io
import itertools
import json
import struct
import zlib

import numpy as np
from harness import DEVICE, built, run
from PIL import Image
from safetensors.numpy import save_file

WIDTH = 8
BLOCK = "layers.0.residual_group.blocks.0"
REPEAT = np.array([[0, 0, 0], [0, 1, 0], [0, 0, 0]])
BLUR = np.full((3, 3), 1 / 9)


def write_upscaler(path, taps=REPEAT, scale=2, gain=1.0):
    """A SwinIR whose blocks do nothing, so that it filters with `taps` and repeats each pixel."""
    shapes = {
        "conv_first": (WIDTH, 3, 3, 3),
        "patch_embed.norm": (WIDTH,),
        f"{BLOCK}.norm1": (WIDTH,),
        f"{BLOCK}.attn.qkv": (3 * WIDTH, WIDTH),
        f"{BLOCK}.attn.proj": (WIDTH, WIDTH),
        f"{BLOCK}.norm2": (WIDTH,),
        f"{BLOCK}.mlp.fc1": (2 * WIDTH, WIDTH),
        f"{BLOCK}.mlp.fc2": (WIDTH, 2 * WIDTH),
        "layers.0.conv": (WIDTH, WIDTH, 3, 3),
        "norm": (WIDTH,),
        "conv_after_body": (WIDTH, WIDTH, 3, 3),
        "upsample.0": (3 * scale**2, WIDTH, 3, 3),
    }
    tensors = {f"{BLOCK}.attn.relative_position_bias_table": np.zeros((225, 1), np.float32)}
    for name, shape in shapes.items():
        tensors[f"{name}.weight"] = np.zeros(shape, np.float32)
        tensors[f"{name}.bias"] = np.zeros(shape[0], np.float32)
    for colour in range(3):
        tensors["conv_first.weight"][colour, colour] = REPEAT * gain
        outputs = slice(colour * scale**2, (colour + 1) * scale**2)
        tensors["upsample.0.weight"][outputs, colour] = taps * gain
    save_file(tensors, path)
    return path


def command(model, *arguments, device=DEVICE, precision="f32"):
    options = ["--model", model, "--device", device, "--precision", precision]
    return [str(word) for word in (built("outboard"), "upscale", *options, *arguments)]


def upscale(model, *arguments, status=0, **settings):
    """Returns the report, which also has what was logged."""
    result = run(command(model, *arguments, "--json", **settings), check=False)
    assert result.returncode == status, result.stderr
    return json.loads(result.stdout) | {"log": result.stderr}


def noise(*shape, dtype=np.uint8):
    return np.random.default_rng(shape).integers(0, np.iinfo(dtype).max + 1, shape, dtype)


def photo(width=13, height=10, mode="RGB"):
    return Image.frombytes(mode, (width, height), noise(height, width, len(mode)).tobytes())


def repeated(pixels, scale=2):
    return np.asarray(pixels).repeat(scale, 0).repeat(scale, 1)


def opened(path):
    return Image.open(io.BytesIO(path.read_bytes()))


def saved(image, kind, **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def distance(left, right):
    left, right = np.asarray(left), np.asarray(right)
    assert left.shape == right.shape
    return np.abs(left.astype(int) - right).max()


def chunk(name, body):
    return struct.pack(">I", len(body)) + name + body + struct.pack(">I", zlib.crc32(name + body))


def png(pixels, size=None, chunks=b"", interlaced=False):
    """From [height, width, channels] of 8 or 16 bits. The header claims `size`."""
    height, width, channels = pixels.shape
    kind = (0, 4, 2, 6)[channels - 1]
    header = (*(size or (width, height)), 8 * pixels.itemsize, kind, 0, 0, interlaced)
    adam7 = zip("0040201", "0402010", "8884422", "8844221", strict=True)
    passes = [map(int, digits) for digits in adam7] if interlaced else [(0, 0, 1, 1)]
    rows = [row for y, x, down, across in passes for row in pixels[y::down, x::across] if row.size]
    body = b"".join(b"\0" + row.astype(row.dtype.newbyteorder(">")).tobytes() for row in rows)
    start = b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", struct.pack(">IIBBBBB", *header))
    return start + chunks + chunk(b"IDAT", zlib.compress(body)) + chunk(b"IEND", b"")


def samples_of_16_bits(path):
    """Of RGB, Pillow keeps one byte of each sample, and can be told which."""
    high, low = opened(path), opened(path)
    low.tile = [tile._replace(args=tile.args.replace(";16B", ";16L")) for tile in low.tile]
    return np.asarray(high).astype(np.uint16) << 8 | np.asarray(low)


def icc_profile(kinds, tags):
    white = struct.pack(">3i", 63190, 65536, 54061)
    tags = tags | {b"wtpt": b"XYZ " + bytes(4) + white}
    table, body = struct.pack(">I", len(tags)), b""
    for name, value in tags.items():
        table += name + struct.pack(">II", 132 + 12 * len(tags) + len(body), len(value))
        body += value + bytes(-len(value) % 4)
    start = struct.pack(">III", 128 + len(table) + len(body), 0, 0x02100000) + kinds
    return (start + bytes(12) + b"acsp" + bytes(28) + white).ljust(128, b"\0") + table + body


def linear_grey_profile():
    curve = b"curv" + struct.pack(">IIH", 0, 1, 256)
    # libpng passes over a profile that packs into very few bytes.
    text = b"text" + bytes(4) + noise(100).tobytes().hex().encode() + b"\0"
    return icc_profile(b"mntrGRAYXYZ ", {b"kTRC": curve, b"cprt": text})


def cmyk_profile():
    corners = [
        (255 - 70 * c - 70 * m - 15 * y - 90 * k, 128 - 30 * c + 50 * m, 128 - 40 * c + 60 * y)
        for c, m, y, k in itertools.product((0, 1), repeat=4)
    ]
    identity = struct.pack(">9i", *(65536 * np.eye(3, dtype=int)).flat)
    line = bytes(range(256))
    table = b"mft1" + bytes((0, 0, 0, 0, 4, 3, 2, 0)) + identity
    table += line * 4 + bytes(itertools.chain(*corners)) + line * 3
    return icc_profile(b"prtrCMYKLab ", {b"A2B0": table, b"A2B1": table})
