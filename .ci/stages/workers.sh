#!/usr/bin/env bash
# Real servers and job queues, with a real Redis that the tests start on loopback.
set -euo pipefail
cache="${HISTWATCH_CI_CACHE:-$HOME/.cache/histwatch-ci}"

source .ci/redis.sh

uv venv --quiet --allow-existing --python .venv/bin/python "$cache/workers"
uv pip install --quiet --exact --python "$cache/workers" --editable . pytest hypothesis \
  --requirement tests/capture/servers/requirements.txt

export TIKTOKEN_CACHE_DIR="$(echo "$PWD"/.venv/lib/*/site-packages/llama_index/core/_static/tiktoken_cache)"
"$cache/workers/bin/pytest" -q -p no:cacheprovider --durations 5 \
  tests/capture/servers tests/engine/stores tests/engine/test_family.py tests/history/test_workers.py \
  tests/cli/test_doctor.py::test_a_real_redis_must_take_the_password_and_a_write
