#!/usr/bin/env bash
# Runs every linter, and fails at the end if any of them did. It needs build/compile_commands.json and build/venv.
set -uo pipefail
cd "$(dirname "$0")/.." || exit

folders=(include src tests bench examples)
failed=

format() { find "${folders[@]}" -name '*.[ch]' -print0 -o -name '*.[ch]pp' -print0 -o -name '*.js' -print0 | xargs -0 clang-format --dry-run --Werror; }

tidy() {
    # The static analyzer takes several times as long as all the other checks, so it is kept for make test-full.
    local checks='-clang-analyzer-*'
    if [ -n "${ANNEAL_TEST_FULL:-}" ]; then checks=; fi
    # One file a process: clang-tidy 14's analyzer carries state from one file into the next.
    find "${folders[@]}" -name '*.c' -print0 |
        xargs -0 -n 1 -P "$(getconf _NPROCESSORS_ONLN)" clang-tidy --quiet -p build --checks="$checks" 2>&1 |
        sed '/^[0-9]* warnings\{0,1\} generated\.$/d'
}

check() { "$@" || failed="$failed
  $*"; }

check format
check build/venv/bin/ruff check --quiet
check build/venv/bin/ruff format --check --quiet
check shellcheck .ci/run scripts/*.sh bench/*.sh packaging/completions/*.bash
check build/venv/bin/python -m mypy --no-error-summary
check tidy

if [ -n "$failed" ]; then
    echo "These linters failed:$failed"
    exit 1
fi
