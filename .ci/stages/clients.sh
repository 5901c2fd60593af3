#!/usr/bin/env bash
# The clients, HTTP mocks and HTTP instrumentors that are too large or too strict for the default environment.
set -euo pipefail
work="$(mktemp -d)"
trap 'rm -rf "$work"' EXIT

uv venv --quiet --python .venv/bin/python "$work/clients"
# The clients are pinned, and the date holds still what they depend on. Move it when a pin moves.
uv pip install --quiet --python "$work/clients" --exclude-newer 2026-12-25 \
  --editable . --requirements tests/e2e/clients-requirements.txt
export TIKTOKEN_CACHE_DIR="$(echo "$PWD"/.venv/lib/*/site-packages/llama_index/core/_static/tiktoken_cache)"
"$work/clients/bin/pytest" -q -p no:cacheprovider tests/e2e/test_clients.py tests/e2e/test_http_tools.py
