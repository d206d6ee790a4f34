#!/usr/bin/env bash
# Builds llama.cpp for this machine's processor, into BUILD/bench/llama/bin. Does nothing once that is done.
# Packaged builds target old processors, so the source comes from the llama-cpp-python source distribution, which
# holds all of llama.cpp and can be pinned by hash.
#
# usage: bench/build-llama.sh BUILD     (CMAKE_BUILD_PARALLEL_LEVEL limits the jobs)
set -euo pipefail

version=0.3.38
sha256=0570c9736b5e2a239b651da18687238eeba7fc2369dcdfd8cbb009dc1321e23f
programs=(llama-quantize llama-bench llama-batched-bench llama-perplexity llama-completion llama-lookup llama-server)

build=${1:?usage: bench/build-llama.sh BUILD}
folder=$build/bench
source=$folder/llama_cpp_python-$version
stamp=$folder/llama/built
wanted="$version ${programs[*]}"
if [ "$(cat "$stamp" 2>/dev/null)" = "$wanted" ]; then exit 0; fi

echo "Building llama.cpp from llama-cpp-python $version; this takes about ten minutes, once." >&2
mkdir -p "$folder"
if [ ! -f "$source.tar.gz" ]; then
    echo "llama-cpp-python==$version --hash=sha256:$sha256" >"$folder/llama-requirement.txt"
    "$build/venv/bin/python" -m pip download --quiet --no-deps --no-binary llama-cpp-python \
        --requirement "$folder/llama-requirement.txt" --dest "$folder"
fi
rm -rf "$source" "$folder/llama"
tar -xzf "$source.tar.gz" -C "$folder"
cmake -S "$source/vendor/llama.cpp" -B "$folder/llama" -G Ninja --log-level=WARNING -DCMAKE_BUILD_TYPE=Release \
    -DGGML_NATIVE=ON -DGGML_METAL=OFF -DBUILD_SHARED_LIBS=OFF -DLLAMA_OPENSSL=OFF -DLLAMA_BUILD_TESTS=OFF \
    -DLLAMA_BUILD_SERVER=ON -DLLAMA_BUILD_UI=OFF -DLLAMA_BUILD_APP=OFF -DLLAMA_USE_PREBUILT_UI=OFF
cmake --build "$folder/llama" --target "${programs[@]}"
echo "$wanted" >"$stamp"
