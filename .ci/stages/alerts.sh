#!/usr/bin/env bash
# examples/service and examples/observability against a real Prometheus and Alertmanager, Grafana's schema and Compose's parser.
set -euo pipefail
tools="${HISTWATCH_CI_CACHE:-$HOME/.cache/histwatch-ci}/alerts"
mkdir -p "$tools"

# Unpacked, since installing would start them as services on every interface. promtool comes with prometheus.
if [ ! -x "$tools/debian/usr/bin/prometheus-alertmanager" ]; then
  rm -rf "$tools/apt" && mkdir -p "$tools/apt/lists/partial"
  apt=(apt-get -qq -o "Dir::State::Lists=$tools/apt/lists" -o "Dir::Cache=$tools/apt" -o Acquire::Retries=3)
  "${apt[@]}" update
  (cd "$tools/apt" && "${apt[@]}" download prometheus prometheus-alertmanager)
  for package in "$tools"/apt/*.deb; do
    dpkg-deb --extract "$package" "$tools/debian"
  done
  rm -rf "$tools/apt"
fi

templates=/usr/share/prometheus/alertmanager  # the only place where Debian's Alertmanager looks
if [ ! -f "$templates/default.tmpl" ]; then
  $([ "$(id -u)" -eq 0 ] || echo sudo) install -D -m 644 -t "$templates" "$tools/debian$templates"/*.tmpl
fi

if [ ! -x "$tools/conda/bin/node" ]; then
  rm -rf "$tools/conda"
  micromamba create --quiet --yes --prefix "$tools/conda" --channel conda-forge docker-compose=5 nodejs=22
fi
export PATH="$tools/debian/usr/bin:$tools/conda/bin:$PATH"
[ -x "$tools/npm/node_modules/.bin/tsc" ] ||
  npm install --silent --ignore-scripts --no-audit --prefix "$tools/npm" @grafana/schema@13.2.3 typescript@5.9

# The Prometheus exporter pins OpenTelemetry, so the apps get an environment of their own.
uv venv --quiet --allow-existing --python .venv/bin/python "$tools/venv"
uv pip install --quiet --python "$tools/venv" --editable . genai-prices 'opentelemetry-exporter-prometheus>=0.60b0'

E2E_ALERTS="$tools" .venv/bin/pytest tests/e2e/test_alerts.py tests/e2e/test_dashboard.py --durations=3
