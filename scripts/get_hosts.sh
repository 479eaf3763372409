#!/usr/bin/env bash
# Installs more programs that load the plugin into .cache, from conda-forge. The tests use every
# llama-BUILD that they find there. Without a conda client nothing is installed, and they skip.
#
#   get_hosts.sh [whisper] [llama-BUILD]...      (default: whisper llama-6999)
source "$(dirname "$0")/common.sh"
lock hosts

(($#)) || set -- whisper llama-6999
for name; do
  case $name in
    whisper) package='whisper.cpp=1.8.3=h*_0' ;; # Later builds pull in SDL.
    llama-[0-9]*) package="llama.cpp=${name#llama-}=cpu*" ;;
    *) die "no program is called $name" ;;
  esac
  [[ ! -e $assets/$name ]] || continue
  have_conda || { say "No conda client is installed, so the tests of $name will skip"; continue; }
  conda_install "$package" "$assets/$name-conda"
  ln -sfnT "$name-conda" "$assets/$name" # Last, so that an interrupted run leaves nothing finished.
done
