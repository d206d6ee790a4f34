#!/usr/bin/env bash
# Writes build/libanneal-static.a: libanneal with jansson, utf8proc and PCRE2 inside, so that an app links nothing else.
set -euo pipefail
cd "$(dirname "$0")/.."

parts=$(mktemp -d)
trap 'rm -rf "$parts"' EXIT
bundle=$PWD/build/libanneal-static.a
count=0
for archive in "$PWD/build/libanneal.a" "$(pkg-config --variable=libdir jansson)/libjansson.a" \
    "$(pkg-config --variable=libdir libutf8proc)/libutf8proc.a" \
    "$(pkg-config --variable=libdir libpcre2-8)/libpcre2-8.a"; do
    [ -f "$archive" ] || { echo "$archive is missing" >&2; exit 1; }
    count=$((count + 1))
    cp "$archive" "$parts/$count.a"
done
rm -f "$bundle"
if [ "$(uname)" = Darwin ]; then
    libtool -static -o "$bundle" "$parts"/*.a
else
    (
        cd "$parts"
        { echo 'create bundle'; printf 'addlib %s\n' [0-9].a; printf 'save\nend\n'; } | ar -M
        mv bundle "$bundle"
    )
fi
echo "$bundle"
