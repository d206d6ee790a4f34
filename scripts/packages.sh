#!/usr/bin/env bash
# Installs the system packages that the given groups need and this machine lacks: with apt, with Homebrew, or else by
# naming them. A need is met by whatever passes its check, however it was installed.
#
# usage: scripts/packages.sh GROUP...     (build, python, lint, test, redis, package, aarch64, simde, bench, mlx)
set -euo pipefail
exec >&2

program() { command -v "$1"; }
library() { pkg-config --exists "$1"; }
header() { echo "#include <$1>" | "${CC:-cc}" -E -; }
compiles() { echo "#include <stdio.h>" | "$1" -x c -E -; }
sanitizes() { echo "int main(void) { return 0; }" | clang -fsanitize=address -x c -o /dev/null -; }
python() { python3 -c 'import ensurepip, sys, venv; sys.exit(sys.version_info < (3, 11))'; }

# need DEBIAN_PACKAGES HOMEBREW_FORMULA CHECK...; a formula of "-" means that macOS has it or does without.
need() {
    local package=$1
    if [ "$(uname)" = Darwin ]; then package=$2; fi
    shift 2
    if [ "$package" != - ] && ! "$@" >/dev/null 2>&1; then missing="$missing $package"; fi
}

check_group() {
    case $1 in
    build)
        need "gcc libc6-dev" - compiles "${CC:-cc}"
        need cmake cmake program cmake
        need ninja-build ninja program ninja
        need pkg-config pkgconf program pkg-config
        need libjansson-dev jansson library jansson
        need libutf8proc-dev utf8proc library libutf8proc
        need libpcre2-dev pcre2 library libpcre2-8
        need libcurl4-openssl-dev - library libcurl
        need libedit-dev - library libedit
        need libssl-dev - library libcrypto
        need zlib1g-dev - library zlib
        need libmicrohttpd-dev libmicrohttpd library libmicrohttpd
        need libhiredis-dev hiredis library hiredis
        if [ -f /etc/debian_version ]; then need ca-certificates - test -s /etc/ssl/certs/ca-certificates.crt; fi
        ;;
    python) need python3-venv python python ;;
    lint)
        need clang-format clang-format program clang-format
        need clang-tidy llvm program clang-tidy
        need shellcheck shellcheck program shellcheck
        ;;
    test)
        need libcmocka-dev cmocka library cmocka
        need graphviz graphviz program dot
        need curl - program curl
        need jq jq program jq
        need "clang libclang-rt-dev" - sanitizes
        check_group redis
        if [ -f /etc/debian_version ]; then check_group package; fi
        need git git program git
        need groff-base - program groff
        need "chromium chromium-driver fonts-wqy-microhei" - program chromedriver
        ;;
    aarch64)
        need "gcc-aarch64-linux-gnu libc6-dev-arm64-cross" - compiles aarch64-linux-gnu-gcc
        need qemu-user - program qemu-aarch64
        ;;
    redis) need redis-tools redis program redis-check-rdb ;;
    package) need "dpkg-dev file" - program dpkg-shlibdeps ;;
    simde) need libsimde-dev simde header simde/simde-common.h ;;
    bench)
        check_group mlx
        check_group redis
        need wrk wrk program wrk
        ;;
    mlx)
        check_group python
        need g++ - program "${CXX:-c++}"
        ;;
    *)
        echo "packages.sh: there is no group named $1"
        exit 2
        ;;
    esac
}

find_missing() {
    missing=
    for group in "$@"; do check_group "$group"; done
}

apt_install() {
    local apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300 -o Dpkg::Use-Pty=0)
    if [ "$(id -u)" != 0 ]; then apt=(sudo "${apt[@]}"); fi
    # One unreachable source fails the update, though the others may hold all that is needed.
    "${apt[@]}" update || echo "apt-get update failed; trying the package lists that this machine has."
    "${apt[@]}" install -y --no-install-recommends "$@" >/dev/null
}

if [ "$(uname)" = Darwin ] && ! xcode-select -p >/dev/null 2>&1; then
    echo "anneal needs Apple's command line tools. Run xcode-select --install, then try again."
    exit 1
fi
find_missing "$@"
if [ -z "$missing" ]; then exit 0; fi

read -ra packages <<<"$missing"
if [ "$(uname)" = Darwin ] && program brew >/dev/null; then
    echo "Installing with Homebrew:$missing"
    brew install "${packages[@]}"
elif program apt-get >/dev/null && { [ "$(id -u)" = 0 ] || program sudo >/dev/null; }; then
    echo "Installing with apt:$missing"
    apt_install "${packages[@]}"
fi

find_missing "$@"
if [ -n "$missing" ]; then
    echo "Install these packages, or your system's equivalents, and try again:$missing"
    case $missing in *python*) echo "python3 must be version 3.11 or later." ;; esac
    exit 1
fi
