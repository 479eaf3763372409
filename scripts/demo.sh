#!/usr/bin/env bash
# Starts a server, and has an unmodified llama.cpp answer a question through it.
#
#   demo.sh [QUESTION]
source "$(dirname "$0")/common.sh"

question=${1:-"What does a GPU do? Answer in one sentence."}
outboard=$build/bin/outboard
model=$assets/models/chat-f16.gguf

loads_plugin() {
  [[ $("$outboard" run --device cpu -- "$1" --list-devices 2>&1) == *Outboard0:* ]]
}

llama=llama-completion
if ! have $llama || ! loads_plugin $llama; then
  ! have $llama || say "The llama.cpp on PATH cannot load the plugin, so another is used"
  "$root/scripts/get_llama.sh" $llama
  llama=$assets/llama/bin/$llama
fi
"$root/scripts/get_python.sh"
"$root/scripts/get_models.sh" chat-f16

logs=$(mktemp -d)
say "outboard serve"
"$outboard" serve --listen 127.0.0.1:0 --no-cache >"$logs/server" 2>&1 &
server=$!
trap 'kill $server 2>/dev/null || true; wait; rm -rf "$logs"' EXIT
address=
for _ in {1..600}; do
  sleep 0.1
  address=$(sed -En 's/.*serving .* on (127\.0\.0\.1:[0-9]+).*/\1/p' "$logs/server")
  [[ -z $address ]] && kill -0 $server 2>/dev/null || break
done
cat "$logs/server" >&2
[[ -n $address ]] || die "the server did not start"

say "outboard run --device $address -- llama-completion -m ${model#"$root/"} -p \"$question\""
echo
if ! "$outboard" run --device "$address" -- "$llama" -m "$model" -p "$question" -n 96 -c 1024 \
  --temp 0 --single-turn --no-display-prompt </dev/null 2>"$logs/llama"; then
  tail -n 20 "$logs/llama" >&2
  die "llama.cpp failed"
fi
speed=$(sed -En '/prompt eval/d; s/.* eval time.* ([0-9.]+) tokens per second.*/\1/p' "$logs/llama")
[[ -n $speed ]] || die "llama.cpp reported no speed"
say "Generated through Outboard at $speed tokens a second"
