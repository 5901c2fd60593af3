"""Tests of real frameworks. Each file starts with `pytest.importorskip`; CI installs them all."""

import os

import pytest

from support.scenario import Scenario

# Several frameworks read these when they are imported.
os.environ.update(
    AGNO_TELEMETRY="false",
    AWS_EC2_METADATA_DISABLED="true",
    ANONYMIZED_TELEMETRY="false",
    CREWAI_DISABLE_TELEMETRY="true",
    CREWAI_DISABLE_VERSION_CHECK="true",
    CREWAI_TRACING_ENABLED="false",
    DO_NOT_TRACK="1",
    HF_HUB_OFFLINE="1",
    MEM0_TELEMETRY="false",
)


@pytest.fixture
def scenario(watch, monkeypatch):
    """histwatch is on, and openai's variables point to the stand-in model."""
    scenario = Scenario(watch())
    with scenario.server:
        monkeypatch.setenv("OPENAI_API_KEY", "stand-in")
        monkeypatch.setenv("OPENAI_BASE_URL", scenario.server.url)
        monkeypatch.setenv("OPENAI_API_BASE", scenario.server.url)
        yield scenario
