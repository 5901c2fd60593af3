#!/usr/bin/env bash
# Install as users do, outside the checkout: from a built wheel, and from a git URL.
set -euo pipefail
repository="$PWD"
work="$(mktemp -d)"
trap 'rm -rf "$work"' EXIT

uv build --quiet --out-dir "$work/dist"  # the wheel is built from the source archive, which tests that too
cd "$work"
wheel="$(echo dist/*.whl)"

echo "--- the wheel holds each file of the package, with its data and templates"
diff <(git -C "$repository/src" ls-files histwatch | sort) \
  <("$repository/.venv/bin/python" -m zipfile --list "$wheel" | grep -o '^histwatch/[^ ]*' | sort)

for source in "$wheel" "histwatch @ git+file://$repository"; do
  echo "--- $source"
  uv venv --quiet --clear env
  uv pip install --quiet --python env "$source"
  env/bin/histwatch demo --record demo.jsonl > demo.txt
  for word in scripted linear sawtooth step flat; do
    grep -q "$word" demo.txt
  done
  env/bin/histwatch run -- env/bin/python -c \
    'import openai; from histwatch._engine import runtime as _runtime; raise SystemExit(_runtime.active() is None)' 2> run.txt
  env/bin/python -c 'from importlib.resources import files; (files("histwatch") / "py.typed").read_text()'
done

echo "--- a page needs the report extra, and says so"
for command in "demo" "report demo.jsonl"; do
  status=0
  env/bin/histwatch $command --html page.html > /dev/null 2> error.txt || status=$?
  cat error.txt
  [ "$status" -eq 2 ]
  grep -qF '[report]' error.txt
done
uv pip install --quiet --python env --reinstall-package histwatch "${wheel}[report]"
env/bin/histwatch demo --html page.html > /dev/null
grep -q sawtooth page.html
