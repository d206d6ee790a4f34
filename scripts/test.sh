#!/usr/bin/env bash
# Everything that CI checks, as stages; docs/testing.md describes them. A failed stage does not stop the others.
#
# The stages run in two lanes. Builds and test suites take the front one. The rest run behind at low priority, filling
# the processor time that the tests leave without holding up their threads.
#
# usage: scripts/test.sh [STAGE...]
# shellcheck disable=SC2317  # stages are called by name
set -uo pipefail
cd "$(dirname "$0")/.." || exit

front_stages=(release asan tsan)
back_stages=(lint macos aarch64 simde)
logs=build/logs
# Homebrew keeps clang-tidy off the path.
if [ "$(uname)" = Darwin ]; then PATH=$PATH:$(brew --prefix 2>/dev/null)/opt/llvm/bin; fi
# A sanitizer's report must not pass for the program's own exit status of 1.
export ASAN_OPTIONS=exitcode=86:allocator_may_return_null=1
export UBSAN_OPTIONS=exitcode=86:print_stacktrace=1
export TSAN_OPTIONS=exitcode=86:allocator_may_return_null=1:halt_on_error=1

# ---- Stages ----

compile() {
    scripts/build.sh "$@" -DANNEAL_WERROR=ON 2>&1 | sed '/^\[[0-9]*\/[0-9]*\] /d; /^ninja: no work/d'
}

# suites FOLDER PYTEST_MARKS [CTEST_OPTION...]
suites() {
    local folder=$1 marks=$2 status=0
    shift 2
    (cd "$folder" && ctest -j 2 --output-on-failure --no-tests=error --timeout 600 "$@") |
        sed '/^ *Start  *[0-9]*:/d; /^$/d' || status=1
    # Each worker takes whole files, so that a module's fixtures are made once.
    await_python && ANNEAL_BUILD=$PWD/$folder build/venv/bin/python -m pytest -n 2 --dist loadfile -m "$marks" ||
        status=1
    return $status
}

# The back lane installs the Python packages while the front one compiles.
await_python() {
    while [ ! -f $logs/python.status ]; do sleep 1; done
    [ "$(cat $logs/python.status)" = passed ]
}

stage_python() {
    case " ${stages[*]} " in
    *" release "* | *" asan "* | *" tsan "* | *" macos "*) scripts/venv.sh requirements-test.txt ;;
    *" lint "*) scripts/venv.sh requirements-lint.txt ;;
    esac
}

stage_lint() { scripts/lint.sh; }
stage_macos() { scripts/compile-macos.sh; }

stage_release() {
    local marks=
    # The tests that the asan stage runs would only run again.
    if chosen asan && [ -z "${ANNEAL_TEST_FULL:-}" ]; then marks=heavy; fi
    compile build all && await_python && scripts/build-mlx.sh 2>&1 && suites build "$marks"
}

# Instrumenting the AVX-512 kernels takes minutes, and they are the same source as the others.
sanitized() { compile "$1" all -DANNEAL_AVX512="${ANNEAL_TEST_FULL:-OFF}" -DANNEAL_SANITIZE="$2" "${@:3}"; }
stage_asan() { sanitized build/asan address,undefined -DCMAKE_C_COMPILER=clang && suites build/asan "not heavy"; }
# Not by clang, which links the sanitizer in, where the test double would take its calls of dlsym.
stage_tsan() { sanitized build/tsan thread && suites build/tsan "threads and not heavy" -R '_(pool|cpu|program)$'; }

stage_aarch64() {
    local level=-O1
    if [ -n "${ANNEAL_TEST_FULL:-}" ]; then level=-O3; fi
    compile build/aarch64 all -DANNEAL_KERNELS_ONLY=ON -DCMAKE_SYSTEM_NAME=Linux -DCMAKE_BUILD_TYPE=None -DCMAKE_C_FLAGS=$level \
        -DCMAKE_C_COMPILER=aarch64-linux-gnu-gcc -DCMAKE_EXE_LINKER_FLAGS=-static &&
        qemu-aarch64 -cpu max build/aarch64/tests/kernels/test_kernels
}

stage_simde() {
    # -Wno-psabi: SIMDe passes 64-byte vectors by value, which only matters across a library's boundary.
    # clang compiles it in under half of gcc's time.
    compile build/simde all -DANNEAL_KERNELS_ONLY=ON -DCMAKE_BUILD_TYPE=None -DCMAKE_C_COMPILER=clang \
        -DCMAKE_C_FLAGS="-O1 -DAN_SIMDE -mavx2 -mfma -mf16c -Wno-psabi" && build/simde/tests/kernels/test_kernels
}

# Prints why a full run leaves the stage out on this machine, if it does.
reason_to_skip() {
    case $1,$(uname),$(uname -m) in
    macos,Darwin,*) echo "the other stages build for macOS" ;;
    aarch64,*,arm64 | aarch64,*,aarch64) echo "the other stages run on Arm" ;;
    aarch64,Darwin,*) echo "qemu-user needs Linux" ;;
    simde,Linux,x86_64) if grep -qw avx512_bf16 /proc/cpuinfo; then echo "AVX-512 BF16 runs natively"; fi ;;
    simde,*) echo "it needs x86-64 Linux" ;;
    esac
}

# ---- Running them ----

run() {
    local began=$SECONDS status=passed
    "stage_$1" >"$logs/$1.log" 2>&1 </dev/null || status=FAILED
    printf '%-9s %-7s %4d s\n' "$1" $status $((SECONDS - began)) | tee -a $logs/summary |
        sed 's/^/== /' | cat - "$logs/$1.log"
    echo $status >"$logs/$1.new" && mv "$logs/$1.new" "$logs/$1.status"
}

chosen() { [[ " ${stages[*]} " == *" $1 "* ]]; }
lane() { for stage in "$@"; do if chosen "$stage"; then run "$stage"; fi; done; }

# The back lane is this script again, under nice.
if [ "${1:-}" = --behind ]; then
    shift
    stages=("$@")
    lane "${back_stages[@]}"
    exit
fi

stages=("$@")
for stage in "$@"; do
    if [[ " ${front_stages[*]} ${back_stages[*]} " != *" $stage "* ]]; then
        echo "There is no stage named $stage. The stages are: ${front_stages[*]} ${back_stages[*]}" >&2
        exit 2
    fi
done
rm -rf $logs
mkdir -p $logs
if [ $# = 0 ]; then
    for stage in "${front_stages[@]}" "${back_stages[@]}"; do
        reason=$(reason_to_skip "$stage")
        if [ -z "$reason" ]; then
            stages+=("$stage")
        else
            printf '%-9s skipped: %s\n' "$stage" "$reason" >>$logs/summary
        fi
    done
fi

groups=(build python test mlx)
for group in lint aarch64 simde; do if chosen $group; then groups+=("$group"); fi; done
# Not captured like a stage, because sudo may ask for a password.
scripts/packages.sh "${groups[@]}" && scripts/daemons.sh redis-server promtool || exit
cmake -S . -B build -G Ninja -DANNEAL_WERROR=ON >/dev/null || exit
printf '%-9s %-7s %4d s\n' packages passed $SECONDS >>$logs/summary

echo "Running ${stages[*]}. Each stage prints when it ends; $logs has its output so far."
set -m # gives the back lane a process group, so that an interrupt can end all of it
{
    run python
    nice -n 19 scripts/test.sh --behind "${stages[@]}"
} &
set +m
trap 'kill -- -$! 2>/dev/null; exit 130' INT TERM
lane "${front_stages[@]}"
wait

echo
cat $logs/summary
printf '%-17s %4d s\n' "in all" $SECONDS
for stage in python "${stages[@]}"; do [ "$(cat "$logs/$stage.status")" = passed ] || exit 1; done
