import json
import socket

import pytest

from histwatch._cli import demo_chats, main
from histwatch._engine import runtime as _runtime
from histwatch._report.conversations import group


@pytest.fixture(autouse=True)
def offline(monkeypatch):
    attempts = []
    monkeypatch.setattr(socket.socket, "connect", lambda _, address: attempts.append(address))
    monkeypatch.setattr(socket, "getaddrinfo", lambda host, *_, **__: attempts.append(host))
    monkeypatch.setenv("OTEL_SERVICE_NAME", "test")  # so that the demo's own does not outlive the test
    yield
    assert not attempts


def test_each_way_of_keeping_history_shows_its_shape_with_state_and_memory():
    conversations = {c.id.rpartition("-")[0]: c for c in group(demo_chats.play(record=None))}
    assert {name: c.shape for name, c in conversations.items()} == {
        "keeps-everything": "linear",
        "pastes-a-document": "step",
        "sliding-window": "flat",
        "summarises": "sawtooth",
    }
    for conversation in conversations.values():
        assert conversation.last.turn == 20
        assert all(call.parts.state and call.parts.memory for call in conversation.calls)
    codes = {name: {f.code for f in c.findings} for name, c in conversations.items()}
    assert "unbounded" in codes["keeps-everything"]
    assert "large_block" in codes["pastes-a-document"]
    assert "dropped_facts" in codes["sliding-window"]
    assert codes["summarises"] == set()
    assert conversations["summarises"].side_calls
    assert _runtime.active() is None


def test_it_says_that_it_is_scripted_and_writes_a_recording_and_a_page(tmp_path, capsys, caplog):
    recording, page = tmp_path / "demo.jsonl", tmp_path / "demo.html"
    assert main(["demo", "--record", str(recording), "--html", str(page)]) == 0
    out = capsys.readouterr().out
    assert out.startswith("This is a scripted demo")
    assert not caplog.records
    for shape in ("linear", "step", "flat", "sawtooth"):
        assert f"{shape}:" in out
    assert "pastes-a-document" in page.read_text("utf-8")
    lines = recording.read_text().splitlines()
    assert len(lines) > 80
    assert all(json.loads(line)["histwatch"] == 1 for line in lines)
