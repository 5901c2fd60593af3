#!/usr/bin/env bash
# The examples against a real model under llama.cpp, a real Jaeger and a real OTLP receiver.
set -euo pipefail
cache="${HISTWATCH_CI_CACHE:-$HOME/.cache/histwatch-ci}"

if [ ! -x "$cache/backends/bin/llama-server" ] || [ ! -x "$cache/backends/bin/jaeger-all-in-one" ]; then
  rm -rf "$cache/backends"
  micromamba create --quiet --yes --prefix "$cache/backends" --channel conda-forge \
    jaeger-all-in-one=1.31 'llama.cpp=*=cpu*'
fi
[ -f "$cache/smollm2.gguf" ] || uv run --quiet --script .ci/fetch_model.py "$cache/smollm2.gguf"

# This Jaeger predates OTLP, so Phoenix receives that. Its pins conflict with ours.
# Its own client comes with it, so the recipe for Phoenix runs in this environment too.
uv venv --quiet --allow-existing "$cache/phoenix"
uv pip install --quiet --python "$cache/phoenix" --exclude-newer 2026-12-25 \
  arize-phoenix==20.26.1 'opentelemetry-sdk<1.46' 'opentelemetry-instrumentation>=0.60b0' \
  --editable . openai openinference-instrumentation-openai==0.1.81

# The Zipkin exporter and the distro hold OpenTelemetry back, so they stay out of the lock file.
uv venv --quiet --allow-existing "$cache/backends-venv"
uv pip install --quiet --python "$cache/backends-venv" --editable '.[report]' --group test \
  opentelemetry-distro==0.67b1 opentelemetry-exporter-zipkin-json==1.45.1
HISTWATCH_TEST_BACKENDS="$cache" "$cache/backends-venv/bin/pytest" tests/e2e/test_backends.py --durations=5 "$@"
