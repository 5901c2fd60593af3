#!/usr/bin/env bash
# histwatch beside the official OpenTelemetry instrumentor, Traceloop, OpenInference, Langfuse and Logfire.
set -euo pipefail
work="$(mktemp -d)"
trap 'rm -rf "$work"' EXIT

uv venv --quiet --python .venv/bin/python "$work/peers"
# The date holds still what the pinned packages depend on. Move it when a pin moves.
uv pip install --quiet --compile-bytecode --python "$work/peers" --exclude-newer 2026-12-30 --editable . \
  langchain-openai==1.8.11 langfuse==5.4.0 logfire==6.2.0 openai==3.76.1 pytest \
  openinference-instrumentation-openai==0.1.81 \
  opentelemetry-instrumentation-genai-openai==1.3b0 \
  opentelemetry-instrumentation-openai==0.62.4
E2E_PEERS_PYTHON="$work/peers/bin/python" .venv/bin/pytest -q tests/e2e/test_coexistence.py
