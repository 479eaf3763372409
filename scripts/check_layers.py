#!/usr/bin/env python3
"""Check that each folder under src/ includes only from itself and the layers beneath it."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

LAYERS = [
    "base", "tensor", "graph", "plan", "device", "runtime", "check", "wire", "client", "cluster",
    "server", "formats", "models", "ggml_plugin", "api", "cli",
]  # fmt: skip
INCLUDE = re.compile(r'\s*#\s*include\s*["<]([^">]+)[">]')


def fault(layer: str, included: str) -> str | None:
    parts = included.split("/")
    if ".." in parts:
        return "name it from src/"
    if re.fullmatch(r"(ggml(-.*)?|gguf|llama)\.h", included):
        return "ggml is a host, never a part"
    if parts[0] in LAYERS[LAYERS.index(layer) + 1 :]:
        return f"{layer} may not use {parts[0]}"
    return None


def faults(source: Path) -> Iterator[str]:
    files = sorted(f for f in source.rglob("*") if f.suffix in (".h", ".cpp", ".cu", ".cuh"))
    if not files:
        yield f"{source} holds no source"
    for file in files:
        layer = file.relative_to(source).parts[0]
        if layer not in LAYERS:
            yield f"{file}: {layer} is not listed in {Path(__file__).name}"
            continue
        for number, line in enumerate(file.read_text().splitlines(), 1):
            if (match := INCLUDE.match(line)) and (reason := fault(layer, match[1])):
                yield f"{file}:{number}: {match[1]}: {reason}"


if __name__ == "__main__":
    folder = Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).resolve().parent.parent / "src"
    sys.exit("\n".join(faults(folder)) or None)
