#!/usr/bin/env bash
# Real servers and job queues, with a real Redis that the tests start on loopback.
set -euo pipefail
cache="${HISTWATCH_CI_CACHE:-$HOME/.cache/histwatch-ci}"

# Debian's redis-tools holds the server's program under another name. Its redis-server would add a service.
if ! command -v redis-server >/dev/null; then
  if ! command -v redis-check-rdb >/dev/null; then
    apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq -o Acquire::Retries=3 -o DPkg::Lock::Timeout=120)
    [ "$(id -u)" -eq 0 ] || apt=(sudo "${apt[@]}")
    "${apt[@]}" update
    "${apt[@]}" install --yes --no-install-recommends redis-tools >/dev/null
  fi
  mkdir -p "$cache/redis"
  ln -sf "$(command -v redis-check-rdb)" "$cache/redis/redis-server"
  export PATH="$cache/redis:$PATH"
fi

uv venv --quiet --allow-existing --python .venv/bin/python "$cache/workers"
uv pip install --quiet --exact --python "$cache/workers" --editable . pytest hypothesis \
  --requirement tests/capture/servers/requirements.txt

export TIKTOKEN_CACHE_DIR="$(echo "$PWD"/.venv/lib/*/site-packages/llama_index/core/_static/tiktoken_cache)"
"$cache/workers/bin/pytest" -q -p no:cacheprovider --durations 5 \
  tests/capture/servers tests/engine/stores tests/history/test_workers.py
