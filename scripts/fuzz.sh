#!/usr/bin/env bash
# Runs libFuzzer on each target, under AddressSanitizer and UBSan. What it learns stays in build/fuzz/corpus, and an
# input that fails is written to tests/fuzz/findings, which the tests replay.
#
# usage: scripts/fuzz.sh SECONDS [TARGET...]
set -euo pipefail
cd "$(dirname "$0")/.."

seconds=$1 out=$PWD/build/fuzz
shift
scripts/packages.sh build python test
scripts/venv.sh requirements-test.txt
scripts/build.sh build/fuzz fuzzer -DCMAKE_C_COMPILER=clang -DANNEAL_SANITIZE=address,undefined -DANNEAL_FUZZ=ON \
    -DANNEAL_AVX512=OFF
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
PYTHONPATH=tests:tests/mil build/venv/bin/python tests/fuzz/seeds.py "$work"
if [ $# = 0 ]; then set -- "$work"/inputs/*; fi

status=0
for target in "${@##*/}"; do
    mkdir -p "$out/corpus/$target"
    ANNEAL_FUZZ_TARGET=$target ANNEAL_FUZZ_FIXTURES=$work TMPDIR=$work ASAN_OPTIONS=allocator_may_return_null=1 \
        UBSAN_OPTIONS=print_stacktrace=1 "$out/fuzzer" -max_total_time="$seconds" -timeout=30 -rss_limit_mb=4096 \
        -max_len=16384 -report_slow_units=30 -artifact_prefix="tests/fuzz/findings/$target-" "$out/corpus/$target" \
        "$work/inputs/$target" >"$out/$target.log" 2>&1 || status=1
    echo "$target: $(grep -E '^(Done|SUMMARY)' "$out/$target.log")"
done
exit $status
