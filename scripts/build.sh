#!/usr/bin/env bash
# Builds one CMake target, configuring the folder first if it is new or options are given. Progress goes to standard
# error, so that `make run` prints only the answer on standard output.
#
# usage: scripts/build.sh FOLDER TARGET [CMAKE_OPTION...]
set -euo pipefail
cd "$(dirname "$0")/.."
exec >&2

folder=$1 target=$2
shift 2
if [ $# -gt 0 ] || [ ! -f "$folder/build.ninja" ]; then
    cmake -S . -B "$folder" -G Ninja "$@" >/dev/null
fi
cmake --build "$folder" --target "$target"
