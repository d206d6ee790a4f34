#!/usr/bin/env bash
# Writes build/libanneal-static.a: libanneal with jansson and utf8proc inside, so that an app links nothing else.
set -euo pipefail
cd "$(dirname "$0")/.."

parts=$(mktemp -d)
trap 'rm -rf "$parts"' EXIT
bundle=$PWD/build/libanneal-static.a
count=0
for archive in "$PWD/build/libanneal.a" "$(pkg-config --variable=libdir jansson)/libjansson.a" \
    "$(pkg-config --variable=libdir libutf8proc)/libutf8proc.a"; do
    [ -f "$archive" ] || { echo "$archive is missing" >&2; exit 1; }
    cp "$archive" "$parts/$((count += 1)).a"
done
rm -f "$bundle"
if [ "$(uname)" = Darwin ]; then
    libtool -static -o "$bundle" "$parts"/*.a
else
    (cd "$parts" && printf 'create all.a\naddlib 1.a\naddlib 2.a\naddlib 3.a\nsave\nend\n' | ar -M && mv all.a "$bundle")
fi
echo "$bundle"
