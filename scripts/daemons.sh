#!/usr/bin/env bash
# Puts programs in build/tools whose Debian packages would also start a server on this machine, if they were installed.
#
# usage: scripts/daemons.sh PROGRAM...     (redis-server, promtool)
set -euo pipefail
cd "$(dirname "$0")/.."
exec >&2

unpack_promtool() {
    local work
    work=$(mktemp -d)
    chmod 755 "$work"
    (cd "$work" && apt-get -qq -o APT::Sandbox::User="$(id -un)" download prometheus &&
        dpkg-deb --fsys-tarfile prometheus_*.deb | tar -x ./usr/bin/promtool)
    mv "$work/usr/bin/promtool" build/tools/
    rm -r "$work"
}

mkdir -p build/tools
for program in "$@"; do
    if [ -x "build/tools/$program" ]; then
        continue
    elif command -v "$program" >/dev/null; then
        ln -sf "$(command -v "$program")" build/tools/
    elif [ "$program" = redis-server ]; then
        # Debian's redis-server is a link to this program too, which goes by the name that it is called.
        scripts/packages.sh redis
        ln -sf "$(command -v redis-check-rdb)" build/tools/redis-server
    elif command -v apt-get >/dev/null; then
        unpack_promtool
    elif command -v brew >/dev/null; then
        brew install prometheus && ln -sf "$(command -v promtool)" build/tools/
    else
        echo "Install Prometheus, for its promtool, and try again."
        exit 1
    fi
done
