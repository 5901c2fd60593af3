#!/usr/bin/env bash
# The docs site. A broken link or anchor, or anything that is loaded from another host, fails the build.
set -euo pipefail

uv run --locked --isolated --only-group docs mkdocs build
