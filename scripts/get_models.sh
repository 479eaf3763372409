#!/usr/bin/env bash
# Makes small real models in .cache/models. Needs get_python.sh and get_llama.sh to have run.
#
#   get_models.sh [chat-f16] [chat-q4_k_m] [embed-f16] [whisper-tiny] [gpt2-f16]
#
# The default is all but the last.
source "$(dirname "$0")/common.sh"
lock models
mkdir -p "$assets/models"

convert() {
  say "Downloading $1 and converting it to GGUF"
  "$python" "$root/scripts/convert_model.py" "$@"
}

make_model() {
  local file=$assets/models/$1.gguf
  [[ $1 != whisper-* ]] || file=${file%.gguf}.bin
  [[ -f $file ]] && return
  case $1 in
    chat-f16)
      convert HuggingFaceTB/SmolLM2-135M-Instruct "$file" || convert openai-community/gpt2 "$file"
      ;;
    chat-q4_k_m)
      make_model chat-f16
      say "Quantising the chat model"
      quietly "$assets/llama/bin/llama-quantize" "$assets/models/chat-f16.gguf" "$file.part" Q4_K_M
      mv "$file.part" "$file"
      ;;
    embed-f16) convert sentence-transformers/all-MiniLM-L6-v2 "$file" ;;
    gpt2-f16) convert openai-community/gpt2 "$file" ;;
    whisper-tiny)
      say "Downloading openai/$1 and converting it for whisper.cpp"
      "$python" "$root/scripts/convert_whisper.py" "openai/$1" "$file"
      ;;
    *) die "no model is called $1" ;;
  esac
}

(($#)) || set -- chat-f16 chat-q4_k_m embed-f16 whisper-tiny
for name; do make_model "$name"; done
