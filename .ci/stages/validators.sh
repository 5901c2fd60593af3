#!/usr/bin/env bash
# The remedies' requests against Mistral's validator, and the chat templates of Qwen, Mistral and Gemma.
set -euo pipefail
environment="${HISTWATCH_CI_CACHE:-$HOME/.cache/histwatch-ci}/validators"

uv venv --quiet --allow-existing --python .venv/bin/python "$environment"
uv pip install --quiet --python "$environment" --exclude-newer 2026-12-25 \
  --editable . pytest hypothesis jinja2 langchain-core mistral-common==1.13.1
# Only its template files are read, so its dependencies, such as torch, are left out.
uv pip install --quiet --python "$environment" --no-deps trl==1.20.0

TIKTOKEN_CACHE_DIR=$(echo .venv/lib/python*/site-packages/llama_index/core/_static/tiktoken_cache) \
  "$environment/bin/pytest" tests/history/test_real_validators.py "$@"

# The default test run tries one conversation in each format.
HISTWATCH_TEST_SEEDS=10 .venv/bin/pytest tests/history/test_never_refused.py "$@"
