#!/usr/bin/env bash
# Installs clang-tidy and prints its path. Version 22 leaves system headers unread, which makes it
# four times as fast as Debian's 19. It goes in .cache/tidy where a conda client is installed.
source "$(dirname "$0")/common.sh"

lock tidy
prefix=$assets/tidy
if [[ ! -f $prefix/.complete ]] && have_conda; then
  conda_install clang-tools=22 "$prefix" clang-22 && touch "$prefix/.complete"
fi
if [[ -f $prefix/.complete ]]; then
  echo "$prefix/bin/clang-tidy"
else
  "$root/scripts/install_packages.sh" tidy >&2
  type -P clang-tidy-19 || type -P clang-tidy || die "clang-tidy was not found"
fi
