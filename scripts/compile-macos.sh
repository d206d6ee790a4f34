#!/usr/bin/env bash
# Checks every C source for arm64 macOS, against the system headers that zig carries. Nothing is linked or run.
set -euo pipefail
cd "$(dirname "$0")/.."

out=build/macos
zig=$(build/venv/bin/python -c 'import ziglang; print(ziglang.__path__[0])')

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
borrow libpcre2-8 pcre2.h
borrow libcurl curl
borrow libedit histedit.h editline
borrow libmicrohttpd microhttpd.h
borrow hiredis .
borrow zlib zlib.h zconf.h
borrow cmocka cmocka.h

flags=(-target arm64-apple-macos13 -std=gnu11 -fsyntax-only -Werror -Iinclude -Isrc -Itests -nostdlibinc
    -isystem "$out/include" -isystem "$zig/lib/libc/include/any-macos-any")
while read -r flag; do flags+=("$flag"); done <cmake/flags.txt

sources() { find src tests bench examples -name '*.c' ! -name 'drive_fail*' ! -path 'tests/double/*'; }
sources | xargs -P "$(getconf _NPROCESSORS_ONLN)" -n 20 clang "${flags[@]}"
echo "$(sources | wc -l) sources compile for arm64 macOS"
