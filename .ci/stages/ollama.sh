#!/usr/bin/env bash
# A chat with a real model under a real Ollama, which cuts a long history without an error.
set -euo pipefail
cache="${HISTWATCH_CI_CACHE:-$HOME/.cache/histwatch-ci}"

if [ ! -x "$cache/ollama/bin/ollama" ]; then
  rm -rf "$cache/ollama"
  micromamba create --quiet --yes --prefix "$cache/ollama" --channel conda-forge 'ollama=0.24=cpu*'
fi
[ -f "$cache/smollm2.gguf" ] || uv run --quiet --script .ci/fetch_model.py "$cache/smollm2.gguf"

HISTWATCH_TEST_OLLAMA="$cache" uv run pytest tests/e2e/test_ollama.py --durations=5 "$@"
