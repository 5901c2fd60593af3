"""Every query of the dashboard, against a real Prometheus. It scrapes three workers, and one restarts."""

import contextlib
import json
import os
import time
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import urlencode

import pytest
import yaml

from support.processes import EXAMPLES, eventually, fetch_json, free_port, serving
from support.server import StandIn, count

PANELS = json.loads((EXAMPLES / "observability/grafana/dashboard.json").read_text())["panels"]
WORKER = Path(__file__).parent / "apps/scraped_worker.py"
VARIABLES = {"$job": "shop", "$__rate_interval": "10m", "$__interval": "10m", "$__range": "1h"}
TURNS = 16
ANSWER = "Take the ferry."
INPUT_PRICE, OUTPUT_PRICE = 2.5e-6, 1e-5  # of gpt-4o


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    if "E2E_ALERTS" not in os.environ:
        pytest.skip("needs Prometheus: run `.ci/run alerts`")
    tools = Path(os.environ["E2E_ALERTS"])
    folder = tmp_path_factory.mktemp("service")
    restarting, steady, late, prometheus = (free_port() for _ in range(4))
    targets = [f"127.0.0.1:{port}" for port in (restarting, steady, late)]
    config = {
        "global": {"scrape_interval": "1s"},
        "scrape_configs": [{"job_name": "shop", "static_configs": [{"targets": targets}]}],
    }
    (folder / "prometheus.yml").write_text(yaml.dump(config))

    def query(expression, ahead=0):
        """By the value of the one label that is left, if there is one."""
        arguments = urlencode({"query": expression, "time": time.time() + ahead})
        rows = fetch_json(f"http://127.0.0.1:{prometheus}/api/v1/query?{arguments}")["data"]["result"]
        known = [row for row in rows if row["value"][1] != "NaN"]
        return {next(iter(row["metric"].values()), None): float(row["value"][1]) for row in known}

    def panel(title, target=0, ahead=60):
        """A total grows at each whole step of its query, so look one step ahead."""
        [expression] = [each["targets"][target]["expr"] for each in PANELS if each["title"] == title]
        for name, value in VARIABLES.items():
            expression = expression.replace(name, value)
        return query(expression, ahead)

    def worker(port, overflows, turns):
        command = (tools / "venv/bin/python", WORKER, port, overflows, turns)
        return serving(*command, ready=f"http://127.0.0.1:{port}/metrics", OPENAI_BASE_URL=model.url)

    with contextlib.ExitStack() as running:
        model = running.enter_context(StandIn(reply=lambda _: ANSWER, context=40_000))
        running.enter_context(
            serving(
                tools / "debian/usr/bin/prometheus",
                *("--config.file=prometheus.yml", f"--web.listen-address=127.0.0.1:{prometheus}"),
                "--storage.tsdb.path=prometheus",  # Debian's default keeps the samples of earlier runs
                ready=f"http://127.0.0.1:{prometheus}/-/ready",
                cwd=folder,
            )
        )
        with worker(restarting, overflows=3, turns=0):
            running.enter_context(worker(steady, overflows=0, turns=TURNS))
            eventually(lambda: panel("Overflows", ahead=0) == {None: 3})
        running.enter_context(worker(restarting, overflows=1, turns=TURNS))
        running.enter_context(worker(late, overflows=2, turns=TURNS))
        all_output = {None: 3 * TURNS * count(ANSWER)}
        eventually(lambda: query("sum(histwatch_tokens_output_total)") == all_output)
        yield SimpleNamespace(panel=panel, query=query, billed=model.billed)


@pytest.mark.parametrize("panel", PANELS, ids=lambda panel: panel["title"])
def test_every_query_returns_data(service, panel):
    for target in range(len(panel["targets"])):
        values = service.panel(panel["title"], target).values()
        assert values
        assert min(values) >= 0


def test_overflows_count_from_before_the_first_sample_and_across_a_restart(service):
    assert service.panel("Overflows") == {None: 3 + 1 + 2}


def test_the_cost_is_that_of_all_that_the_model_billed(service):
    cost = sum(service.billed) * INPUT_PRICE + len(service.billed) * count(ANSWER) * OUTPUT_PRICE
    assert service.panel("Cost") == {None: pytest.approx(cost)}


def test_history_is_most_of_the_cost(service):
    assert 0.8 < service.panel("History's share of the cost")[None] < 1
    by_part = service.panel("Cost an hour, by part")
    assert max(by_part, key=by_part.get) == "history"
    assert service.panel("Cached share of the input") == {None: 0}


def test_each_workers_findings_count_once(service):
    raised = service.query("sum by (histwatch_code) (histwatch_findings_total)")
    assert service.panel("New findings") == raised
    assert sum(raised.values()) > 0
