#!/usr/bin/env bash
# Writes the packages of a build, the last commit's source, a Homebrew formula for that, and their checksums.
#
# usage: scripts/package.sh BUILD OUT [URL]     URL is the folder where they will be published
set -euo pipefail
cd "$(dirname "$0")/.."

generators=TGZ
if [ -f /etc/debian_version ]; then scripts/packages.sh package && generators="TGZ;DEB"; fi
mkdir -p "$2"
out=$(cd "$2" && pwd)
name=$("$1/anneal" --version | tr ' ' -)
url=${3:-file://$out}
checksum() { if command -v sha256sum >/dev/null; then sha256sum "$@"; else shasum -a 256 "$@"; fi; }

rm -f "$out"/anneal[-_]*.{deb,tar.gz}
cpack --config "$1/CPackConfig.cmake" -G "$generators" -B "$out" >/dev/null
rm -r "$out/_CPack_Packages"
git archive --prefix="$name/" -o "$out/$name.tar.gz" HEAD
formula=$(<packaging/anneal.rb)
formula=${formula/@URL@/"$url/$name.tar.gz"}
echo "${formula/@SHA256@/$(checksum <"$out/$name.tar.gz" | cut -c1-64)}" >"$out/anneal.rb"
cd "$out"
checksum anneal* | tee SHA256SUMS
