import os

import pytest

from support.lifetimes import START
from support.otlp import Receiver

collect_ignore_glob = [] if hasattr(os, "fork") else ["*"]


@pytest.fixture
def receiver(monkeypatch, tmp_path):
    """Spans leave only when they are flushed. `tmp_path` has `app.py`, which instruments."""
    (tmp_path / "app.py").write_text(START)
    with Receiver() as receiver:
        monkeypatch.setenv("RECEIVER", receiver.url)
        monkeypatch.setenv("OTEL_BSP_SCHEDULE_DELAY", "600000")
        monkeypatch.setenv("TMPDIR", str(tmp_path))
        yield receiver
