#!/usr/bin/env bash
# Runs every formatter and linter, even after one has failed. Needs a build with the tests.
source "$(dirname "$0")/common.sh"
cd "$root"

failed=()
check() {
  say "$1"
  "${@:2}" || failed+=("$1")
}

mapfile -t sources < <(git ls-files --cached --others --exclude-standard '*.h' '*.cpp' '*.cu' '*.cuh')
check clang-format clang-format-19 --dry-run --Werror "${sources[@]}"
check "ruff format" "$python" -m ruff format --check
check "ruff check" "$python" -m ruff check
check mypy "$python" -m mypy
check clang-tidy "$python" scripts/tidy.py "$build"
((${#failed[@]} == 0)) || die "these found faults: ${failed[*]}"
