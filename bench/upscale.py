#!/usr/bin/env python3
"""Time one frame of each upscaler, from 8-bit pixels on the device to 8-bit pixels on the device.

Swin2SR gets random weights in the real shapes. With --torch, transformers runs the same files, the
network alone. Each figure is a median.
"""

import argparse
import importlib
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

SIZES = ("lightweight", "classical")
TORCH_FRAMES = 5
Size = tuple[int, int]


def time_outboard(options: argparse.Namespace, model: Path, size: Size) -> dict[str, float]:
    command = [options.program, model, *map(str, size), *(["f32"] if options.f32 else [])]
    environment = {**os.environ, "OUTBOARD_DEVICE": options.device}
    result = subprocess.run(command, env=environment, stdout=subprocess.PIPE, check=True)
    figures: dict[str, float] = json.loads(result.stdout)
    return figures


def time_torch(folder: Path, size: Size, *, compiled: bool) -> float:
    """Milliseconds under bfloat16 autocast if compiled, and otherwise in float32."""
    torch = importlib.import_module("torch")
    transformers = importlib.import_module("transformers")
    network = transformers.Swin2SRForImageSuperResolution.from_pretrained(folder).cuda().eval()
    if compiled:
        network = torch.compile(network)
    picture = torch.rand(1, 3, size[1], size[0], device="cuda")
    milliseconds = []
    with torch.inference_mode(), torch.autocast("cuda", torch.bfloat16, enabled=compiled):
        for _ in range(TORCH_FRAMES):
            start = time.perf_counter()
            network(picture)
            torch.cuda.synchronize()
            milliseconds.append(1000 * (time.perf_counter() - start))
    return statistics.median(milliseconds)


def report(options: argparse.Namespace, name: str, model: Path, size: Size) -> float:
    figures = time_outboard(options, model, size)
    median = figures["median_ms"]
    print(
        f"{name}, {size[0]} x {size[1]}: {median:.2f} ms, {1000 / median:.0f} frames a second "
        f"(slowest {figures['slowest_ms']:.2f} ms; {figures['first_frame_ms']:.0f} ms from opening "
        "the model to its first frame)",
        flush=True,
    )
    return median


def measure(options: argparse.Namespace, scratch: Path) -> None:
    size = (640, 480)
    for name in options.swin2sr:
        folder = scratch / name
        writer = Path(__file__).with_name("synth_swin.py")
        subprocess.run([sys.executable, writer, name, folder], check=True)
        ours = report(options, f"Swin2SR {name}", folder, size)
        for mode in options.torch:
            theirs = time_torch(folder, size, compiled=mode == "compiled")
            print(f"  PyTorch, {mode}: {theirs:.1f} ms, {theirs / ours:.1f} times as long")
    if options.ngswin:
        report(options, "NGswin", options.ngswin, (960, 540))


def main() -> int:
    build = Path(os.environ.get("OUTBOARD_BUILD", Path(__file__).parents[1] / "build"))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", type=Path, default=build / "bin" / "upscale_bench")
    parser.add_argument("--device", default="gpu", help="a device of this machine")
    parser.add_argument("--swin2sr", nargs="*", choices=SIZES, default=SIZES)
    parser.add_argument("--ngswin", type=Path, help="NGswin's weights, to time it too")
    parser.add_argument("--f32", action="store_true", help="as with --precision f32")
    parser.add_argument("--torch", nargs="+", choices=("eager", "compiled"), default=[])
    options = parser.parse_args()
    try:
        with tempfile.TemporaryDirectory() as scratch:
            measure(options, Path(scratch))
    except (ImportError, OSError, subprocess.CalledProcessError) as error:
        print(f"upscale: {error}", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
