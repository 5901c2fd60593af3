#!/usr/bin/env bash
# The quick tests at both ends of what we declare: Python 3.10 with the oldest dependencies, 3.13 with the newest.
set -euo pipefail
cache="${HISTWATCH_CI_CACHE:-$HOME/.cache/histwatch-ci}"
work="$(mktemp -d)"
trap 'rm -rf "$work"' EXIT

find_python() {
  local found
  for found in "${PYENV_ROOT:-$HOME/.pyenv}"/versions/"$1".*/bin/python "$cache/python$1/bin/python"; do
    [ -x "$found" ] && echo "$found" && return
  done
  uv python find --system --no-project "$1" 2> /dev/null && return
  micromamba create --quiet --yes --prefix "$cache/python$1" --channel conda-forge "python=$1" >&2
  echo "$cache/python$1/bin/python"
}

# Tests that need a package which an environment lacks are left out. The slow ones have stages of their own.
unset HISTWATCH_TEST_REQUIRE
quick=(-q -p no:cacheprovider --ignore tests/e2e --ignore tests/capture/frameworks tests)
export TIKTOKEN_CACHE_DIR="$(echo "$PWD"/.venv/lib/*/site-packages/llama_index/core/_static/tiktoken_cache)"

oldest() {
  echo "--- Python 3.10, oldest dependencies"
  source .ci/redis.sh
  uv venv --quiet --python "$python_oldest" "$work/oldest"
  uv pip compile --quiet --python "$work/oldest" --resolution lowest-direct --all-extras pyproject.toml \
    --constraints <(echo 'httpx<0.28') --output-file "$work/oldest.txt"  # openai before 1.55 fails on a later httpx
  grep -E '^(openai|opentelemetry-sdk|rich|tiktoken|wrapt|plotly|jinja2|genai-prices|msgspec|xxhash|redis)==' "$work/oldest.txt"
  uv pip install --quiet --python "$work/oldest" --requirements "$work/oldest.txt" --editable . \
    aiohttp anthropic boto3 gevent hypothesis langchain-core ollama pillow pytest pyyaml websockets
  PYTHONPATH=tests "$work/oldest/bin/pytest" -p support.absent_packages "${quick[@]}"
}

newest() {
  echo "--- Python 3.13, newest dependencies"
  uv venv --quiet --python "$python_newest" "$work/newest"
  uv pip install --quiet --python "$work/newest" --upgrade --editable '.[report]' --group test
  "$work/newest/bin/pytest" "${quick[@]}"
}

python_oldest="$(find_python 3.10)"
python_newest="$(find_python 3.13)"

# The two run side by side, which halves the stage's time.
oldest > "$work/oldest.log" 2>&1 &
oldest_job=$!
newest > "$work/newest.log" 2>&1 &
newest_job=$!
status=0
wait "$oldest_job" || status=1
wait "$newest_job" || status=1
cat "$work/oldest.log" "$work/newest.log"
exit "$status"
