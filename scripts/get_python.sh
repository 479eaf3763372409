#!/usr/bin/env bash
# Makes .cache/venv, the Python environment of the converter, the tests and the linters.
source "$(dirname "$0")/common.sh"
lock venv

wanted=$root/scripts/requirements.txt
installed=$assets/venv/requirements.txt
cmp -s "$wanted" "$installed" && exit

say "Installing into $assets/venv: $(grep -o '^[a-z_]*' "$wanted" | xargs)"
python3 -m venv "$assets/venv"
"$python" -m pip install --quiet --requirement "$wanted"
cp "$wanted" "$installed"
