#!/usr/bin/env bash
# The GitHub workflow, against actionlint.
set -euo pipefail
tools="${HISTWATCH_CI_CACHE:-$HOME/.cache/histwatch-ci}/actionlint"

if [ ! -x "$tools/bin/actionlint" ]; then
  rm -rf "$tools"
  micromamba create --quiet --yes --prefix "$tools" --channel conda-forge actionlint shellcheck
fi
PATH="$tools/bin:$PATH" actionlint
