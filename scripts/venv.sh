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
# Most of torch and transformers is never imported, so compiling it all ahead would waste a minute.
$python -m pip install --quiet --no-compile --disable-pip-version-check --requirement "$requirements"
echo "$wanted" >"$stamp"
