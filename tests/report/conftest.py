import json
from pathlib import Path

import pytest

from histwatch._cli import main


@pytest.fixture
def fixtures():
    return Path(__file__).parents[1] / "fixtures"


@pytest.fixture
def cli(capsys, monkeypatch):
    """`cli("report", path)` gives the exit status, the output and the errors."""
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
