"""Tests of real frameworks. Each file starts with `pytest.importorskip`; CI installs them all."""

import os

import pytest

from support.scenario import Scenario

REQUIRED = os.environ.get("HISTWATCH_TEST_REQUIRE") == "1"

# Several frameworks read these when they are imported.
os.environ.update(
    ANONYMIZED_TELEMETRY="false",
    CREWAI_DISABLE_TELEMETRY="true",
    CREWAI_DISABLE_VERSION_CHECK="true",
    CREWAI_TRACING_ENABLED="false",
    DO_NOT_TRACK="1",
    HF_HUB_OFFLINE="1",
    MEM0_TELEMETRY="false",
)


def _fail_if_skipped(report):
    if REQUIRED and report.skipped and not hasattr(report, "wasxfail"):
        report.outcome, report.longrepr = "failed", f"HISTWATCH_TEST_REQUIRE is set. {report.longrepr[2]}"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _fail_if_skipped((yield))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return _fail_if_skipped((yield))


@pytest.fixture
def scenario(watch, monkeypatch):
    """histwatch is on, and openai's variables point to the stand-in model."""
    scenario = Scenario(watch())
    with scenario.server:
        monkeypatch.setenv("OPENAI_API_KEY", "stand-in")
        monkeypatch.setenv("OPENAI_BASE_URL", scenario.server.url)
        monkeypatch.setenv("OPENAI_API_BASE", scenario.server.url)
        yield scenario
