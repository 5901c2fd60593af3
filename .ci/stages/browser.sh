#!/usr/bin/env bash
# The report's page in Debian's Chromium.
set -euo pipefail
tools="${HISTWATCH_CI_CACHE:-$HOME/.cache/histwatch-ci}/browser"

if ! command -v chromium >/dev/null; then
  apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq -o Acquire::Retries=3 -o DPkg::Lock::Timeout=120)
  [ "$(id -u)" -eq 0 ] || apt=(sudo "${apt[@]}")
  "${apt[@]}" update
  "${apt[@]}" install --yes --no-install-recommends chromium fonts-liberation >/dev/null
fi

# Only playwright and what it needs, beside the project's environment and not in it.
uv export --quiet --frozen --only-group browser --no-emit-project |
  uv pip install --quiet --python .venv/bin/python --target "$tools" --requirements -

E2E_CHROMIUM=chromium PYTHONPATH="$tools" .venv/bin/pytest tests/e2e/test_*page.py
