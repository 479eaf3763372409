#!/usr/bin/env python3
"""Run clang-tidy over a build's C++ files, or over those under the given paths.

Nearly all of clang-tidy's time goes into the library headers, again for every file. So the files of
one target are checked as one translation unit, which is split if their private names collide.
"""

import argparse
import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent


@dataclass(frozen=True)
class Unit:
    target: str
    flags: tuple[str, ...]
    files: list[Path]


def sources_of(compiled: Path) -> list[Path]:
    """In a unity build, CMake compiles a file of its own that includes the sources."""
    if compiled.parent.name != "Unity":
        return [compiled]
    return [Path(name) for name in re.findall(r'#include "(.*)"', compiled.read_text())]


def read_units(build: Path, paths: list[Path]) -> list[Unit]:
    groups: dict[tuple[str, tuple[str, ...]], list[Path]] = defaultdict(list)
    for entry in json.loads((build / "compile_commands.json").read_text()):
        words = shlex.split(entry["command"])
        output = words.index("-o")
        target = words[output + 1].split("CMakeFiles/")[1].split(".dir/")[0]
        for file in map(Path.resolve, sources_of(Path(entry["file"]))):
            chosen = any(file.is_relative_to(path) for path in paths)
            if file.suffix == ".cpp" and chosen and not file.is_relative_to(build.resolve()):
                groups[target, tuple(words[1:output])].append(file)
    return [Unit(target, flags, files) for (target, flags), files in groups.items()]


def check(program: str, unit: Unit, build: Path) -> bool:
    started = time.monotonic()
    with tempfile.NamedTemporaryFile("w", suffix=".cpp") as joined:
        joined.writelines(f'#include "{file}"  // NOLINT\n' for file in unit.files)
        joined.flush()
        source = joined.name if len(unit.files) > 1 else str(unit.files[0])
        command = [program, "--quiet", f"--config-file={ROOT / '.clang-tidy'}", source]
        # Warnings are the compiler's job, and joining files would invent some.
        command += ["--", *unit.flags, "-w"]
        result = subprocess.run(command, cwd=build, capture_output=True, text=True, check=False)
    summary = f"{unit.target}: {len(unit.files)} files, {time.monotonic() - started:.0f} s"
    broken = re.search(r"error: (.*) \[clang-diagnostic-error\]", result.stdout)
    if broken and len(unit.files) > 1:
        print(f"{summary}, split because of: {broken[1]}", flush=True)
        half = len(unit.files) // 2
        first = check(program, replace(unit, files=unit.files[:half]), build)
        return check(program, replace(unit, files=unit.files[half:]), build) and first
    findings = f"\n{result.stdout or result.stderr}" if result.returncode != 0 else ""
    print(summary + findings, flush=True)
    return result.returncode == 0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="a finished build, with the tests")
    parser.add_argument("paths", type=Path, nargs="*", default=[ROOT])
    parser.add_argument("--jobs", type=int, default=len(os.sched_getaffinity(0)))
    args = parser.parse_args()
    units = read_units(args.build, [path.resolve() for path in args.paths])
    if not units:
        sys.exit("the build has no C++ file there")
    print(f"{sum(len(unit.files) for unit in units)} files in {len(units)} units", flush=True)
    program = subprocess.check_output([ROOT / "scripts/get_tidy.sh"], text=True).strip()
    units.sort(key=lambda unit: -len(unit.files))
    with ThreadPoolExecutor(args.jobs) as pool:
        passed = list(pool.map(lambda unit: check(program, unit, args.build), units))
    sys.exit(int(not all(passed)))


if __name__ == "__main__":
    main()
