#!/usr/bin/env bash
# Each framework's real package against the stand-in model. CrewAI needs an older openai, so it lives apart.
set -euo pipefail
cache="${HISTWATCH_CI_CACHE:-$HOME/.cache/histwatch-ci}"
requirements=tests/capture/frameworks/requirements

# The frameworks are pinned, and the date holds still what they depend on. Move it when a pin moves.
install() {
  local environment="$cache/frameworks-$1"
  shift
  uv venv --quiet --allow-existing --python .venv/bin/python "$environment"
  uv pip install --quiet --exact --python "$environment" --exclude-newer 2026-12-25 \
    --editable . pytest hypothesis "${@/#/--requirement=}"
}

# Importing the frameworks is most of the work, and three processes do it. They share their compiled files.
unset PYTHONDONTWRITEBYTECODE
export PYTHONPYCACHEPREFIX="$cache/frameworks-bytecode"

install main "$requirements"/main-*.txt

# CrewAI's environment has no LlamaIndex, whose wheel gives the tests their vocabularies.
TIKTOKEN_CACHE_DIR=$(echo "$cache"/frameworks-main/lib/python*/site-packages/llama_index/core/_static/tiktoken_cache)
export TIKTOKEN_CACHE_DIR

check() {
  local environment="$cache/frameworks-$1"
  shift
  "$environment/bin/pytest" -p no:cacheprovider --disable-warnings --durations 5 "$@"
}

# Two halves run at once. The second one's output is shown after the first one's.
second_half() {
  local status=0
  install crewai "$requirements/crewai.txt"
  check crewai tests/capture/frameworks/test_{crewai,import_order}.py || status=1
  check main tests/capture/frameworks/test_import_order.py || status=1
  return "$status"
}
output=$(mktemp)
trap 'rm -f "$output"' EXIT
second_half >"$output" 2>&1 &

status=0
check main tests/capture/frameworks --ignore=tests/capture/frameworks/test_{crewai,import_order}.py || status=1
wait $! || status=1
cat "$output"
exit "$status"
