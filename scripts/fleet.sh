#!/usr/bin/env bash
# Runs Redis, a front and two workers on loopback, until it is interrupted or one of them ends. Redis keeps its data in
# build/fleet, and listens on the port after the front's.
#
# usage: scripts/fleet.sh PORT [MODEL...]
set -euo pipefail
cd "$(dirname "$0")/.."

port=$1
shift
data=${ANNEAL_FLEET_DIR:-build/fleet} anneal=${ANNEAL_BUILD:-build}/anneal
threads=$((($(getconf _NPROCESSORS_ONLN) + 1) / 2))
scripts/daemons.sh redis-server
mkdir -p "$data"
for model in "$@"; do [ -d "$model" ] || "$anneal" pull -- "$model" >/dev/null; done

# Redis ends last, so that the workers can hand their jobs back.
members=() redis=
# shellcheck disable=SC2317  # the trap calls it
stop() {
    trap - EXIT
    if [ ${#members[@]} -gt 0 ]; then kill "${members[@]}" 2>/dev/null || true; wait "${members[@]}" || true; fi
    kill "$redis" 2>/dev/null || true
    wait
}
trap stop EXIT
trap 'exit 0' INT TERM
set -m # keeps the terminal's interrupt from reaching them all at once

# With a password, a Redis that already has this port is never taken for ours.
password=$(od -An -N16 -tx1 /dev/urandom | tr -d ' \n')
echo "requirepass $password" | build/tools/redis-server - --bind 127.0.0.1 --port $((port + 1)) --dir "$data" \
    --appendonly yes --save '' --loglevel warning >&2 &
redis=$!
export ANNEAL_REDIS=redis://:$password@127.0.0.1:$((port + 1))
for _ in 1 2; do
    "$anneal" worker --threads $threads -- "$@" &
    members+=($!)
done
"$anneal" serve --port "$port" &
members+=($!)

while kill -0 "$redis" && for member in "${members[@]}"; do kill -0 "$member" || exit 1; done; do sleep 0.5; done 2>/dev/null
exit 1
