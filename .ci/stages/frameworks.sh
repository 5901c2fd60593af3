#!/usr/bin/env bash
# Each framework's real package against the stand-in model. CrewAI needs an older openai, so it lives apart.
set -euo pipefail
cache="${HISTWATCH_CI_CACHE:-$HOME/.cache/histwatch-ci}"
requirements=tests/frameworks/requirements

# The frameworks are pinned, and the date holds still what they depend on. Move it when a pin moves.
install() {
  local environment="$cache/frameworks-$1"
  shift
  uv venv --quiet --allow-existing --python .venv/bin/python "$environment"
  uv pip install --quiet --exact --python "$environment" --exclude-newer 2026-12-25 \
    --editable . pytest hypothesis "${@/#/--requirement=}"
}
install main "$requirements"/main-*.txt
install crewai "$requirements/crewai.txt"

# CrewAI's environment has no LlamaIndex, whose wheel gives the tests their vocabularies.
TIKTOKEN_CACHE_DIR=$(echo "$cache"/frameworks-main/lib/python*/site-packages/llama_index/core/_static/tiktoken_cache)
export TIKTOKEN_CACHE_DIR

status=0
"$cache/frameworks-main/bin/pytest" tests/frameworks --ignore tests/frameworks/test_crewai.py || status=1
"$cache/frameworks-crewai/bin/pytest" tests/frameworks/test_{crewai,import_order}.py || status=1
exit "$status"
