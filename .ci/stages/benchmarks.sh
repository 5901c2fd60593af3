#!/usr/bin/env bash
# Each benchmark and fuzzer at its smallest size, with no cached vocabulary. It shows that they run, and no more.
set -euo pipefail
work="$(mktemp -d)"
trap 'rm -rf "$work"' EXIT

source .ci/redis.sh

unset TIKTOKEN_CACHE_DIR
export DATA_GYM_CACHE_DIR="$work/downloads"  # where tiktoken then keeps what it downloads

python=(uv run --quiet python)
with_peers=(uv run --quiet --with-requirements benchmarks/requirements.txt python)
with_atheris=(uv run --quiet --with atheris python)
failed=()

# These exit with 1 when a figure misses its target. At this size, and on a busy machine, that means nothing.
has_target='benchmarks/(faults|simulator|sockets|stores|transports)\.py'

try() {
  local status=0 started=$SECONDS
  echo "$*" >> "$work/tried"
  timeout 600 "$@" > "$work/output" 2>&1 || status=$?
  if [[ $status -eq 1 && "$*" =~ $has_target ]]; then
    status=0
  fi
  if [ "$status" -ne 0 ] || grep -qE 'Traceback|histwatch failed|TIKTOKEN_CACHE_DIR' "$work/output"; then
    tail -n 40 "$work/output"
    failed+=("$*")
  fi
  echo "$((SECONDS - started)) s: $*"
}

try "${python[@]}" benchmarks/faults.py --apps 1 clock_on_top
try "${python[@]}" benchmarks/kept_facts.py --chats 1 --turns 30 --budget 800 --no-tools
try "${python[@]}" benchmarks/logs.py --scale 0.05
try "${python[@]}" benchmarks/memory.py --conversations 4
try "${python[@]}" benchmarks/pause.py --rounds 1 -k image
try "${python[@]}" benchmarks/report.py 2000
try "${python[@]}" benchmarks/simulator.py --apps 2
try "${python[@]}" benchmarks/simulator.py --apps 2 --shared
try "${python[@]}" benchmarks/sockets.py --rounds 1
try "${python[@]}" benchmarks/transports.py --rounds 1
try "${python[@]}" benchmarks/what_if.py tests/fixtures/chats.jsonl 200
try "${with_peers[@]}" benchmarks/background.py --rounds 1
try "${with_peers[@]}" benchmarks/overhead.py --rounds 1 -k sliding
try "${with_peers[@]}" benchmarks/stores.py --rounds 1 --longest 10
try "${with_atheris[@]}" fuzz/formats.py -runs=200 -seed=1 -artifact_prefix="$work/"
try "${with_atheris[@]}" fuzz/readers.py -runs=20 -seed=1 -artifact_prefix="$work/"

for script in $(grep -l '^if __name__' benchmarks/*.py fuzz/*.py); do
  grep -qF "$script" "$work/tried" || failed+=("$script has no line in this stage")
done
[ ! -e "$DATA_GYM_CACHE_DIR" ] || failed+=("a vocabulary was downloaded")

if [ ${#failed[@]} -gt 0 ]; then
  printf 'Failed: %s\n' "${failed[@]}" >&2
  exit 1
fi
