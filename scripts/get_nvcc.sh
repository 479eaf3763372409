#!/usr/bin/env bash
# Prints the path of a CUDA compiler: the machine's, else NVIDIA's from PyPI, put in .cache/cuda.
source "$(dirname "$0")/common.sh"

PATH=$PATH:/usr/local/cuda/bin command -v nvcc && exit
lock cuda
toolkit=$assets/cuda/nvidia/cu13
if [[ ! -e $toolkit/lib64 ]]; then
  "$root/scripts/get_python.sh"
  say "Installing NVIDIA's CUDA compiler and libraries into $assets/cuda"
  "$python" -m pip install --quiet --upgrade --target "$assets/cuda" \
    'cuda-toolkit[nvcc,nvvm,crt,cudart,cccl,cublas]==13.0.*' >&2
  # Wheels hold no links, and the linker and nvcc look for these names.
  for library in "$toolkit"/lib/*.so.*; do ln -sf "${library##*/}" "${library%.so.*}.so"; done
  ln -s lib "$toolkit/lib64"
fi
echo "$toolkit/bin/nvcc"
