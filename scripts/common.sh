# Sourced by the other scripts: where things live, and how a half-made asset is kept out of sight.
set -euo pipefail

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
assets=$(realpath -m "${OUTBOARD_ASSETS:-$root/.cache}")
build=$(realpath -m "${OUTBOARD_BUILD:-$root/build}")
python=$assets/venv/bin/python

say() { echo "==> $*" >&2; }
die() { echo "error: $*" >&2; exit 1; }
have() { command -v "$1" >/dev/null; }

# Holds the lock NAME until the script ends, so two runs never make the same asset at once.
lock() {
  mkdir -p "$assets"
  exec 9>"$assets/.$1.lock"
  flock 9
}

# Runs a command and shows its output only if it fails.
quietly() {
  local output
  output=$("$@" 2>&1) || { echo "$output" | tail -n 40 >&2; return 1; }
}
