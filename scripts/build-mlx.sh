#!/usr/bin/env bash
# Installs MLX's Python package, which holds the library and its headers, and builds build/libanneal-mlx.so against it.
set -euo pipefail
cd "$(dirname "$0")/.."

scripts/packages.sh python mlx
scripts/venv.sh requirements-mlx.txt
root=$(build/venv/bin/python -c 'import mlx; print(list(mlx.__path__)[0])')
scripts/build.sh build anneal_mlx -DANNEAL_MLX_ROOT="$root"
