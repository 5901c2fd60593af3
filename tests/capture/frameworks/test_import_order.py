"""The other tests import a framework and then instrument. These start from a fresh process."""

import sys
from importlib.util import find_spec

import pytest

from support.processes import HISTWATCH, run

pytestmark = pytest.mark.skipif(
    not (find_spec("agents") or find_spec("crewai")), reason="needs the frameworks: run `.ci/run frameworks`"
)

PROGRAM = """
import importlib, importlib.metadata, sys
import histwatch
from histwatch._capture import integrations, patching

histwatch.instrument(tokenizer="estimate")
for integration in integrations():
    if not any(importlib.metadata.distributions(name=integration.distribution)):
        continue
    for patch in integration.patches:
        if not patch.optional:
            importlib.import_module(patch.module)
            print(patching.is_applied(patch), patch.module, patch.target)
"""


def test_every_installed_framework_is_patched_when_it_is_imported_later():
    done = run(sys.executable, "-c", PROGRAM)
    assert "True openai" in done.stdout
    assert [line for line in done.stdout.splitlines() if not line.startswith("True")] == []
    assert "histwatch " not in done.stderr  # with the space, since a framework's warning may name our folder


def test_doctor_finds_every_installed_framework_patched():
    done = run(*HISTWATCH, "doctor")
    assert done.stdout.count(": patched") >= 3
    assert "not patched" not in done.stdout
    assert not done.stderr
