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

conda_client() { type -P micromamba || type -P mamba || type -P conda; }
have_conda() { conda_client >/dev/null; }

# conda_install PACKAGE PREFIX [PACKAGE...] installs them, and what they need, in a fresh PREFIX.
conda_install() {
  say "Installing $1 from conda-forge into $2"
  rm -rf "$2"
  quietly "$(conda_client)" create --yes --prefix "$2" --override-channels --channel conda-forge \
    "$1" "${@:3}"
}
