import json
import os
import sys
from pathlib import Path

import pytest
from hypothesis import settings

from histwatch import _guard
from support.vocabulary import use_bundled_vocabularies

for name in list(os.environ):
    ours = name.startswith(("HISTWATCH_TEST_", "HISTWATCH_CI_"))
    if name.startswith(("OTEL_", "HISTWATCH_", "OPENAI_", "ANTHROPIC_")) and not ours:
        del os.environ[name]
os.environ["LANGSMITH_TRACING"] = "false"
os.environ.pop(
    "PYTHONDONTWRITEBYTECODE", None
)  # or each program that a test starts compiles its imports again
use_bundled_vocabularies()

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")

REQUIRED = os.environ.get("HISTWATCH_TEST_REQUIRE") == "1"


@pytest.hookimpl(wrapper=True)
def pytest_cmdline_main(config):
    """The whole suite runs on every core. A run that names its files, or has `-n`, is left as it is."""
    whole_suite = config.args_source is pytest.Config.ArgsSource.TESTPATHS
    is_worker = hasattr(config, "workerinput")
    if whole_suite and not is_worker and config.getoption("numprocesses", "no xdist") is None:
        config.option.numprocesses = "auto"
        config.option.maxprocesses = 8  # each worker imports every client, and loads a vocabulary
    return (yield)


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


@pytest.fixture(autouse=True)
def swallowed(monkeypatch):
    """Fail a test in which the guard swallows a failure. A test that expects one clears the list."""
    seen = []
    say_once = _guard.say_once

    def spy(key, message, *args):
        if message.startswith("histwatch failed"):
            seen.append(args)
        say_once(key, message, *args)

    _guard.reset()
    monkeypatch.setattr(_guard, "say_once", spy)
    yield seen
    assert not seen


@pytest.fixture
def watch():
    """`watch(**settings)` instruments this process for the test, and returns its Telemetry."""
    import histwatch
    from support.telemetry import Telemetry

    def start(**settings):
        telemetry = Telemetry()
        histwatch.instrument(
            tracer_provider=telemetry.tracer_provider, meter_provider=telemetry.meter_provider, **settings
        )
        return telemetry

    yield start
    histwatch.uninstrument()


@pytest.fixture(autouse=True)
def _same_words_whatever_ran_before():
    if dialogue := sys.modules.get("support.dialogue"):
        dialogue.rng.seed(0)


@pytest.fixture
def fixtures():
    return Path(__file__).parent / "fixtures"


@pytest.fixture
def cli(capsys, monkeypatch):
    """`cli("report", path)` gives the exit status, the output and the errors."""
    from histwatch._cli import main

    monkeypatch.setenv("COLUMNS", "80")

    def run(*arguments):
        return main([str(argument) for argument in arguments]), *capsys.readouterr()

    return run


@pytest.fixture
def report(cli):
    """The JSON of a report that must succeed."""

    def run(*arguments):
        status, out, err = cli("report", *arguments, "--json")
        assert status == 0, err
        return json.loads(out)

    return run
