"""examples/service and examples/observability, against the real tools that `.ci/run alerts` installs."""

import contextlib
import json
import os
import signal
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import urlencode, urlsplit

import pytest
import yaml

from support.collector import Collector
from support.otlp import values
from support.processes import EXAMPLES, eventually, fetch_json, free_port, run, serving

STACK = EXAMPLES / "observability"
DASHBOARD = STACK / "grafana/dashboard.json"
SERVICE = EXAMPLES / "service"
TURNS = 16
MAIN_CALLS = 'histwatch_tokens_input_count{histwatch_call_kind="main"}'


@pytest.fixture(scope="module")
def tools():
    if "E2E_ALERTS" not in os.environ:
        pytest.skip("needs Prometheus, Alertmanager, Compose and Grafana's schema: run `.ci/run alerts`")
    return Path(os.environ["E2E_ALERTS"])


def load(name):
    return yaml.safe_load((STACK / name).read_text())


@contextlib.contextmanager
def webhook():
    """Its URL, and the alerts that it has been sent."""
    alerts = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            alerts.extend(json.loads(self.rfile.read(int(self.headers["Content-Length"])))["alerts"])
            self.send_response(200)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", alerts
        finally:
            server.shutdown()


@pytest.fixture(scope="module")
def stack(tools, tmp_path_factory):
    """The example's four workers, a Prometheus with the shipped rules, and an Alertmanager with a webhook."""
    folder, programs = tmp_path_factory.mktemp("stack"), tools / "debian/usr/bin"
    with contextlib.ExitStack() as running:

        def start(*command, ready, **variables):
            """`PORT` in the command stands for a free port. Returns the address."""
            port = str(free_port())
            command = [part.replace("PORT", port) if isinstance(part, str) else part for part in command]
            address = f"127.0.0.1:{port}"
            running.enter_context(
                serving(*command, ready=f"http://{address}{ready}", cwd=folder, **variables)
            )
            return address

        collector = running.enter_context(Collector(kept_seconds=150))
        model = start(sys.executable, SERVICE / "model.py", "PORT", ready="/")
        service = start(
            *(sys.executable, "-m", "gunicorn", "app:serve", "--workers=4", "--bind=127.0.0.1:PORT"),
            *("--pythonpath", SERVICE, "--timeout=300"),
            ready="/",
            OPENAI_BASE_URL=f"http://{model}/v1",
            OTEL_SERVICE_NAME="trips",
            OTEL_RESOURCE_ATTRIBUTES="service.instance.id=pid",  # histwatch adds each worker's own
            OTEL_METRIC_EXPORT_INTERVAL=2_000,
            RELEASE=41,
            HISTWATCH_ENDPOINT=collector.url,
            TMPDIR=folder,
        )
        hook, delivered = running.enter_context(webhook())
        routes = {
            "route": {"receiver": "hook", "group_by": ["..."], "group_wait": "0s"},
            "receivers": [{"name": "hook", "webhook_configs": [{"url": hook}]}],
        }
        (folder / "alertmanager.yml").write_text(yaml.dump(routes))
        alertmanager = start(
            programs / "prometheus-alertmanager",
            *("--config.file=alertmanager.yml", "--storage.path=alertmanager"),
            *("--web.listen-address=127.0.0.1:PORT", "--cluster.listen-address="),
            ready="/-/ready",
        )
        config = {
            "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
            "rule_files": [str(STACK / "alerts.yml")],
            "alerting": {"alertmanagers": [{"static_configs": [{"targets": [alertmanager]}]}]},
            "scrape_configs": [
                load("prometheus.yml")["scrape_configs"][0]
                | {"static_configs": [{"targets": [collector.scraped_at]}]}
            ],
        }
        (folder / "prometheus.yml").write_text(yaml.dump(config))
        prometheus = start(
            programs / "prometheus",
            *("--config.file=prometheus.yml", "--storage.tsdb.path=prometheus"),
            "--web.listen-address=127.0.0.1:PORT",
            ready="/-/ready",
        )

        def query(expression):
            answer = fetch_json(f"http://{prometheus}/api/v1/query?{urlencode({'query': expression})}")
            return [row for row in answer["data"]["result"] if row["value"][1] != "NaN"]

        def total(metric):
            return sum(float(row["value"][1]) for row in query(metric))

        def chat(*policies):
            run(
                sys.executable, SERVICE / "chats.py", *policies, f"--turns={TURNS}", f"--url=http://{service}"
            )

        yield SimpleNamespace(query=query, total=total, chat=chat, delivered=delivered, spans=collector.spans)


def test_on_four_workers_the_slope_alert_fires_only_for_a_runaway_chat(stack):
    def expect(chats):
        eventually(lambda: stack.total(MAIN_CALLS) == chats * TURNS)
        eventually(lambda: stack.total("histwatch_live_conversations") == chats)

    def reporter():
        [row] = stack.query("sum by (instance) (histwatch_live_conversations) > 0")
        return int(row["metric"]["instance"].removeprefix("pid-"))

    # Until the app has been seen to cut its history, its first turns look like those of a runaway chat.
    stack.chat("window", "summary", "summary")
    expect(chats=3)
    eventually(lambda: not stack.query("ALERTS"), seconds=20)
    quiet_since = time.time()

    # New chats climb as steeply, and no alert is even pending.
    stack.chat("window", "summary")
    expect(chats=5)
    assert not stack.query(f"count_over_time(ALERTS[{int(time.time() - quiet_since)}s])")
    assert not stack.delivered

    stack.chat("runaway")
    expect(chats=6)
    [pending] = eventually(lambda: stack.query("ALERTS_FOR_STATE"))

    # The worker that reports the gauges is replaced, and the alert's minute does not begin again.
    replaced = reporter()
    os.kill(replaced, signal.SIGTERM)
    eventually(lambda: not stack.total(f'histwatch_live_conversations{{instance="pid-{replaced}"}}'))
    expect(chats=6)
    assert reporter() != replaced
    [alert] = eventually(lambda: list(stack.delivered), seconds=120)
    assert (alert["labels"]["alertname"], alert["labels"]["job"]) == ("HistwatchSteepSlope", "trips")
    assert [row["value"][1] for row in stack.query("ALERTS_FOR_STATE")] == [pending["value"][1]]
    assert stack.total("max_over_time(sum(histwatch_live_conversations)[10m:1s])") == 6

    assert len(stack.query("count by (instance) (histwatch_tokens_input_count)")) > 1
    calls = [values(span.attributes) for _, span in stack.spans]
    turns = sorted(call["histwatch.turn.index"] for call in calls if call["histwatch.call.kind"] == "main")
    assert turns == sorted(6 * [*range(1, TURNS + 1)])
    billed = sum(call["histwatch.tokens.input"] for call in calls)
    assert stack.total('histwatch_tokens_sent_total{histwatch_label_release="41"}') == billed
    assert stack.total("histwatch_compactions_total") == sum(
        "histwatch.compaction.tokens_before" in call for call in calls
    )
    assert stack.total("histwatch_errors_total") == 0


def test_every_rule_has_a_firing_and_a_quiet_case_that_pass(tools):
    cases = [case for test in load("alerts_test.yml")["tests"] for case in test["alert_rule_test"]]
    rules = [rule["alert"] for rule in load("alerts.yml")["groups"][0]["rules"]]
    assert {(case["alertname"], bool(case["exp_alerts"])) for case in cases} == {
        (rule, fires) for rule in rules for fires in (True, False)
    }
    run(tools / "debian/usr/bin/promtool", "test", "rules", STACK / "alerts_test.yml")
    run(tools / "debian/usr/bin/promtool", "check", "config", STACK / "prometheus.yml")


def test_the_dashboard_fits_grafanas_schema(tools):
    def type_check(dashboard, status):
        source = tools / "npm/dashboard.ts"
        source.write_text(
            "import type { Dashboard } from '@grafana/schema';\n"
            # JSON cannot name an enum's member, so any string that is one's value will do.
            "type Json<T> = T extends string ? `${T}`\n"
            "  : T extends object ? { [K in keyof T]: Json<T[K]> } : T;\n"
            f"export const dashboard: Json<Dashboard> = {dashboard};\n"
        )
        options = ("--noEmit", "--strict", "--skipLibCheck", "--moduleResolution", "node")
        return run(tools / "npm/node_modules/.bin/tsc", *options, source, cwd=tools / "npm", status=status)

    type_check(DASHBOARD.read_text(), status=0)
    assert "gridPoss" in type_check(DASHBOARD.read_text().replace("gridPos", "gridPoss"), status=2).stdout


def test_compose_publishes_only_on_loopback_and_mounts_files_that_exist(tools):
    parsed = run(tools / "conda/bin/docker-compose", "-f", STACK / "compose.yml", "config", "--format=json")
    services = json.loads(parsed.stdout)["services"].values()
    assert {port["host_ip"] for service in services for port in service["ports"]} == {"127.0.0.1"}
    assert all(
        Path(mount["source"]).is_file() for service in services for mount in service.get("volumes", ())
    )


def test_the_parts_of_the_stack_name_each_other():
    services, collector = load("compose.yml")["services"], load("collector.yml")
    for pipeline in collector["service"]["pipelines"].values():
        assert all(set(names) <= set(collector[role]) for role, names in pipeline.items())
    [scraped] = load("prometheus.yml")["scrape_configs"][0]["static_configs"][0]["targets"]
    assert scraped == collector["exporters"]["prometheus"]["endpoint"].replace("0.0.0.0", "collector")
    assert urlsplit(collector["exporters"]["otlp_http/jaeger"]["endpoint"]).hostname in services
    for source in load("grafana/datasources.yml")["datasources"]:
        url = urlsplit(source["url"])
        assert services[url.hostname]["ports"][0].endswith(f":{url.port}")
    folder = load("grafana/dashboards.yml")["providers"][0]["options"]["path"]
    assert any(f":{folder}/" in mount for mount in services["grafana"]["volumes"])
