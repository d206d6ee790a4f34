#!/usr/bin/env bash
# Brings build/venv up to a requirements file, creating it if there is none. What is already there is kept.
#
# usage: scripts/venv.sh REQUIREMENTS
set -euo pipefail
cd "$(dirname "$0")/.."

requirements=$1
python=build/venv/bin/python
stamp=build/venv/$requirements.installed
wanted=$(cat requirements-*.txt | cksum) # they include one another

if [ ! -x $python ] || [ ! -f build/venv/bin/pip ]; then python3 -m venv --clear build/venv; fi
if [ "$(cat "$stamp" 2>/dev/null)" = "$wanted" ]; then exit 0; fi
echo "Installing $requirements into build/venv" >&2
pip=("$python" -m pip install --quiet --no-compile --disable-pip-version-check)
# uv unpacks torch many times faster than pip, but does not read pip's settings, so a mirror named there is left to pip.
if $python -m pip config list | grep -q index-url; then
    "${pip[@]}" --requirement "$requirements"
else
    "${pip[@]}" uv==0.13.15
    UV_HTTP_TIMEOUT=300 build/venv/bin/uv pip install --quiet --no-cache --python $python --requirement "$requirements"
fi
echo "$wanted" >"$stamp"
