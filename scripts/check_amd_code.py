#!/usr/bin/env python3
"""Check the machine code in a HIP module: each target's hot kernels must have the expected wave
width, use the dot and matrix instructions of their family, and keep out of scratch memory."""

import argparse
import re
import shutil
import struct
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

BUNDLE_MAGIC = b"__CLANG_OFFLOAD_BUNDLE__"
HOT_KERNELS = ("matvec", "mma_product", "flash_attention")


@dataclass(frozen=True)
class Family:
    """Every field but the wave's width is a regular expression."""

    targets: str
    wave: int
    int8: str
    matrix: str


DOT4 = r"v_dot4c?_i32_i8"
BYTE_MULTIPLY = r"v_mul_i32_i24_sdwa"
FAMILIES = (
    Family("gfx90[029c]", 64, BYTE_MULTIPLY, r"v_(mad|fma)_mix_f32|v_fma_f32"),
    Family("gfx906", 64, DOT4, r"v_dot2c?_f32_f16"),
    Family("gfx90[8a]|gfx942", 64, DOT4, r"v_mfma_f32_16x16x\w+f16"),
    Family("gfx101[03]", 32, BYTE_MULTIPLY, r"v_fma_mix_f32"),
    Family("gfx101[12]|gfx103.", 32, DOT4, r"v_dot2c?_f32_f16"),
    Family("gfx11[05].|gfx120.", 32, r"v_dot4_i32_iu8", r"v_wmma_f32_16x16x16_f16"),
)


@dataclass(frozen=True)
class Kernel:
    name: str
    wave: int
    registers: int
    scratch_bytes: int
    code: str


def llvm(tool: str, *arguments: str) -> str:
    names = (f"llvm-{tool}-19", f"/opt/rocm/llvm/bin/llvm-{tool}", f"llvm-{tool}")
    program = next(filter(None, map(shutil.which, names)), None)
    if program is None:
        sys.exit(f"llvm-{tool} was not found: run scripts/get_hip.sh")
    return subprocess.run([program, *arguments], capture_output=True, text=True, check=True).stdout


def code_objects(module: bytes) -> Iterator[tuple[str, bytes]]:
    """A module holds a bundle for each source file, with an ELF file for each target."""
    for bundle in re.finditer(BUNDLE_MAGIC, module):
        (count,) = struct.unpack_from("<Q", module, bundle.end())
        at = bundle.end() + 8
        for _ in range(count):
            offset, size, name_size = struct.unpack_from("<3Q", module, at)
            at += 24 + name_size
            if target := re.search(r"gfx\w+", module[at - name_size : at].decode()):
                start = bundle.start() + offset
                yield target[0], module[start : start + size]


def field(entry: str, key: str) -> str:
    return str(re.findall(rf"^ {{0,4}}\.{key}: +(\S+)", entry, re.MULTILINE)[0])


def hot_kernels(elf: bytes) -> Iterator[Kernel]:
    with tempfile.NamedTemporaryFile() as file:
        file.write(elf)
        file.flush()
        for entry in llvm("readelf", "--notes", file.name).split("\n  - "):
            if ".vgpr_count" not in entry:
                continue
            name = field(entry, "name")
            if any(hot in name for hot in HOT_KERNELS):
                yield Kernel(
                    name,
                    int(field(entry, "wavefront_size")),
                    int(field(entry, "vgpr_count")),
                    int(field(entry, "private_segment_fixed_size")),
                    llvm("objdump", f"--disassemble-symbols={name}", file.name),
                )


def check_target(target: str, kernels: list[Kernel]) -> list[str]:
    """Prints a line for each kind of kernel, and returns the faults."""
    family = next((family for family in FAMILIES if re.fullmatch(family.targets, target)), None)
    if family is None:
        return ["no family is known for it"]
    faults = []
    for hot in HOT_KERNELS:
        group = [kernel for kernel in kernels if hot in kernel.name]
        if not group:
            faults.append(f"there is no {hot} kernel")
            continue
        expected = family.int8 if hot == "matvec" else family.matrix
        seen = set()
        for kernel in group:
            found = {match[0] for match in re.finditer(expected, kernel.code)}
            seen |= found
            if not found:
                faults.append(f"{kernel.name} lacks {expected}")
            if kernel.wave != family.wave:
                faults.append(f"{kernel.name} is compiled for waves of {kernel.wave}")
            if kernel.scratch_bytes:
                faults.append(f"{kernel.name} uses {kernel.scratch_bytes} bytes of scratch memory")
        print(
            f"{target:8} {len(group)} x {hot:16} wave {group[0].wave}, "
            f"{max(kernel.registers for kernel in group):3} registers, "
            f"{max(kernel.scratch_bytes for kernel in group)} B scratch: {' '.join(sorted(seen))}"
        )
    return faults


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", type=Path, nargs="+", help="liboutboard-hip.so, or its objects")
    kernels: dict[str, list[Kernel]] = defaultdict(list)
    for file in parser.parse_args().files:
        for target, elf in code_objects(file.read_bytes()):
            kernels[target] += hot_kernels(elf)
    if not kernels:
        sys.exit("no AMD code was found")
    faults = [
        f"{target}: {fault}"
        for target in sorted(kernels)
        for fault in check_target(target, kernels[target])
    ]
    if faults:
        sys.exit("\n".join(faults))


if __name__ == "__main__":
    main()
