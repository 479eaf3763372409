#!/usr/bin/env bash
# Builds the client for another processor in build-PROCESSOR, and runs its tests under QEMU.
# That system's libraries are unpacked into .cache, so the machine's own stay as they are.
#
#   check_cross.sh aarch64|ppc64le
source "$(dirname "$0")/common.sh"
cd "$root"

processor=${1:-}
case $processor in
  aarch64) debian=arm64 triple=aarch64-linux-gnu ;;
  ppc64le) debian=ppc64el triple=powerpc64le-linux-gnu ;;
  *) die "name a processor: aarch64 or ppc64le" ;;
esac
scripts/install_packages.sh build "$processor"

lock "$processor"
sysroot=$assets/sysroot-$processor
if [[ ! -d $sysroot ]]; then
  say "Unpacking the libraries for $debian into $sysroot"
  state=$sysroot.part/apt
  rm -rf "$sysroot.part"
  mkdir -p "$state"/{lists,archives}/partial
  touch "$state/status"
  apt=(apt-get --yes -oAPT::Architecture=$debian -oAPT::Architectures=$debian
    -oDir::State="$state" -oDir::State::status="$state/status" -oDir::Cache="$state")
  quietly "${apt[@]}" update
  quietly "${apt[@]}" install --download-only --no-install-recommends libc6-dev libstdc++6 \
    $(scripts/install_packages.sh --list build test | grep -E '^(lib|nlohmann).*-dev$')
  for package in "$state"/archives/*.deb; do dpkg --extract "$package" "$sysroot.part"; done
  rm -r "$state"
  find "$sysroot.part" -lname '/*' | while read -r link; do
    ln -sfn "$sysroot$(readlink "$link")" "$link"
  done
  mv "$sysroot.part" "$sysroot"
fi

suites=(base tensor graph plan runtime wire client cli)
cmake --preset client -B "build-$processor" --toolchain cmake/Cross.cmake \
  -DOUTBOARD_TRIPLE=$triple -DCMAKE_SYSROOT="$sysroot" \
  -DCMAKE_CROSSCOMPILING_EMULATOR="qemu-$processor;-L;$sysroot" \
  -DOUTBOARD_TESTS=ON -DOUTBOARD_PYTHON=OFF -DOUTBOARD_WERROR=ON -DCMAKE_UNITY_BUILD=ON
cmake --build "build-$processor" --target outboard ggml-outboard outboard_library \
  $(printf 'tests/%s/all ' "${suites[@]}")
export OUTBOARD_ASSETS=$sysroot # It has no ggml, so the tests that load one skip.
for suite in "${suites[@]}"; do
  ctest --test-dir "build-$processor/tests/$suite" --parallel "$(nproc)" --output-on-failure \
    --no-tests=error --exclude-regex '^[^.]*Slow'
done
qemu-"$processor" -L "$sysroot" "build-$processor/bin/outboard" devices
