#!/usr/bin/env bash
# Installs a HIP toolchain that needs no AMD card, and prints the folder of its device libraries,
# for HIP_DEVICE_LIB_PATH. Debian's reach gfx90a and RDNA 2; conda-forge's, put in .cache/rocm where
# a conda client is installed, reach every family. A ROCm from AMD is used as it is.
source "$(dirname "$0")/common.sh"

libraries=amdgcn/bitcode
if [[ -d ${ROCM_PATH:-/opt/rocm}/$libraries ]]; then
  echo "${ROCM_PATH:-/opt/rocm}/$libraries"
  exit
fi

"$root/scripts/install_packages.sh" hip >&2
lock rocm
prefix=$assets/rocm
for client in micromamba mamba conda; do
  [[ ! -d $prefix ]] && have $client || continue
  say "Installing ROCm's device libraries from conda-forge into $prefix"
  rm -rf "$prefix.part"
  quietly $client create --yes --no-deps --prefix "$prefix.part" --override-channels \
    --channel conda-forge rocm-device-libs=6.4.3 && mv "$prefix.part" "$prefix"
done
for folder in "$prefix/lib/$libraries" /usr/lib/*/$libraries; do
  [[ -d $folder ]] && echo "$folder" && exit
done
die "ROCm's device libraries were not found"
