#!/usr/bin/env bash
# The commands and edits of docs/tutorial.md, against the real LangGraph.
set -euo pipefail

E2E_TUTORIAL=1 .venv/bin/pytest tests/e2e/test_tutorial.py
