#!/usr/bin/env bash
# Compiles every C source for arm64 macOS with `zig cc`, which carries Apple's system headers. Nothing is linked or run.
set -euo pipefail
cd "$(dirname "$0")/.."

out=build/macos
zig=$(build/venv/bin/python -c 'import ziglang; print(ziglang.__path__[0])')/zig
export ZIG_GLOBAL_CACHE_DIR=$PWD/$out/cache ZIG_LOCAL_CACHE_DIR=$PWD/$out/cache

# The libraries' headers are portable, but they share their folders with this machine's libc, so they are copied out.
rm -rf $out/include
mkdir -p $out/include
borrow() {
    local from
    from=$(pkg-config --variable=includedir "$1")
    shift
    for name in "$@"; do cp -RL "${from:-/usr/include}/$name" $out/include/; done
}
borrow jansson jansson.h jansson_config.h
borrow libutf8proc utf8proc.h
borrow libcurl curl
borrow libedit histedit.h editline
borrow libmicrohttpd microhttpd.h
borrow hiredis .
borrow zlib zlib.h zconf.h
borrow cmocka cmocka.h

flags=(-target aarch64-macos -std=gnu11 -O1 -g0 -Werror -Iinclude -Isrc -Itests -isystem "$out/include")
while read -r flag; do flags+=("$flag"); done <cmake/flags.txt

sources() { find src tests bench examples -name '*.c' ! -name 'drive_fail*' ! -path 'tests/double/*'; }
sources | sed "s|/[^/]*$||; s|^|$out/|" | sort -u | xargs mkdir -p
sources | xargs -P "$(getconf _NPROCESSORS_ONLN)" -I {} "$zig" cc "${flags[@]}" -c {} -o "$out/{}.o"
echo "$(sources | wc -l) sources compile for arm64 macOS"
