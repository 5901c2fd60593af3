"""Analysis on another thread gives what the inline analysis gives, and the app never waits for it."""

import enum
import logging
import threading

import openai
import pytest
from opentelemetry import trace

import histwatch
from histwatch import _formats, _guard
from histwatch._capture.call import Call
from histwatch._engine import background as _background
from histwatch._engine import runtime as _runtime
from histwatch._model import Scope
from histwatch._sinks.recording import to_json
from simulator.scoring import judge
from support.changed import replace
from support.dialogue import SYSTEM, assistant, user
from support.otlp import Receiver
from support.processes import eventually
from support.transport import Provider, chat_reply


class App:
    def __init__(self):
        self.provider, self.messages = Provider(openai), [SYSTEM]
        self.create = self.provider.client().chat.completions.create

    def say(self, size=20, **options):
        self.messages.append(user(size))
        answer = assistant()
        self.provider.reply = chat_reply(choices=[{"index": 0, "message": answer}], usage=None)
        self.create(model="gpt-4o", messages=self.messages, **options)
        self.messages.append(answer)


@pytest.fixture
def sleeping_worker(monkeypatch):
    """Nothing is analysed until the test flushes."""
    monkeypatch.setattr(_background.Background, "_work", lambda _: None)


def test_the_worker_records_a_call_with_no_flush(watch):
    telemetry = watch(background=True)
    App().say()
    assert eventually(lambda: telemetry.spans)


def test_a_span_keeps_its_parent_and_its_times(watch, sleeping_worker):
    telemetry = watch(background=True)
    with telemetry.tracer_provider.get_tracer("app").start_as_current_span("request") as parent:
        App().say()
    assert [span.name for span in telemetry.spans] == []
    assert histwatch.flush()
    (span,) = telemetry.spans
    assert span.parent.span_id == parent.get_span_context().span_id
    assert parent.start_time <= span.start_time < span.end_time <= parent.end_time


class Level(enum.Enum):
    LOW = "low"


@pytest.mark.parametrize("extra", ["low", Level.LOW], ids=["plain data", "other objects"])
def test_what_the_app_changes_after_a_call_does_not_reach_its_record(watch, sleeping_worker, extra):
    def record_of(background):
        telemetry = watch(background=background)
        part = {"type": "text", "text": "Where is gate 4?", "level": extra}
        function = {"name": "find", "description": "Find a gate."}
        body = {
            "model": "gpt-4o",
            "messages": [user([part])],
            "tools": [{"type": "function", "function": function}],
        }
        chat = _formats.named("chat")
        Call(chat.parse_request(body), Scope("a", "explicit")).finish(
            chat.parse_reply(chat_reply(usage=None))
        )
        part["text"] *= 50
        function["description"] *= 50
        histwatch.uninstrument()
        return telemetry.calls

    assert record_of(background=True) == record_of(background=False) != []


@pytest.mark.parametrize("seed", range(3))
def test_a_simulated_app_gets_the_same_records_as_inline(watch, seed):
    calls = judge(seed).app.calls

    def records(background):
        watch(background=background)
        runtime, found, ids = _runtime.current(), [], {}
        runtime.load_quietly()
        runtime.sinks = [type("Sink", (), {"emit": lambda _, record, *__: found.append(record)})()]
        for call in calls:
            wire = _formats.named(call.wire)
            scope = Scope(call.conversation_id, "explicit" if call.conversation_id else "inferred")
            Call(wire.parse_request(call.request), scope).finish(wire.parse_reply(call.response))
        histwatch.uninstrument()
        numbered = [replace(r, conversation_id=ids.setdefault(r.conversation_id, len(ids))) for r in found]
        return [to_json(replace(record, started_ns=0, duration_ns=0, site=None)) for record in numbered]

    inline = records(background=False)
    assert len(inline) == len(calls)
    assert records(background=True) == inline


def test_a_full_queue_loses_calls_says_so_once_and_later_calls_are_right(
    watch, sleeping_worker, monkeypatch, caplog
):
    monkeypatch.setattr(_background, "MAX_QUEUED_BYTES", 6_000)
    telemetry, app = watch(background=True), App()
    for _ in range(5):
        app.say()
    histwatch.flush()
    app.say()
    histwatch.flush()
    assert [call["turn.index"] for call in telemetry.calls] == [1, 2, 6]
    assert len({call["conversation.id"] for call in telemetry.calls}) == 1
    assert _guard.failures.total() == 3
    assert [record.levelno for record in caplog.records if "faster" in record.message] == [logging.WARNING]


def test_calls_that_there_is_no_time_for_at_the_end_are_said_to_be_lost(
    watch, sleeping_worker, monkeypatch, caplog
):
    telemetry, app = watch(background=True), App()
    app.say()
    app.say()
    monkeypatch.setattr(_runtime, "FLUSH_SECONDS", 0)
    histwatch.uninstrument()
    assert telemetry.calls == []
    assert "no time to analyse the last 2 calls" in caplog.text


def test_flush_takes_an_infinite_timeout(watch, sleeping_worker):
    telemetry = watch(background=True)
    App().say()
    assert histwatch.flush(float("inf"))
    assert len(telemetry.calls) == 1


def test_the_app_does_not_wait_while_the_worker_is_stuck(watch):
    telemetry, app = watch(background=True), App()
    entered, release = threading.Event(), threading.Event()
    stuck = type("Sink", (), {"emit": lambda *_: entered.set() or release.wait(60)})()
    _runtime.current().load_quietly()
    _runtime.current().sinks = [stuck, *_runtime.current().sinks]
    app.say()
    assert entered.wait(60)
    app.say()
    assert not histwatch.flush(timeout=0.05)
    release.set()
    assert histwatch.flush()
    assert [call["turn.index"] for call in telemetry.calls] == [1, 2]


def test_it_is_the_default_only_when_our_exporter_is_the_sole_output(watch, sleeping_worker, tmp_path):
    def waits(**settings):
        histwatch.instrument(**settings)
        App().say()
        waiting = bool(_runtime.current()._background._queue)
        histwatch.uninstrument()
        return waiting

    with Receiver() as receiver:
        assert waits(endpoint=receiver.url)
        assert not waits(endpoint=receiver.url, background=False)
        assert not waits(endpoint=receiver.url, record=tmp_path / "calls.jsonl")
        assert not waits(endpoint=receiver.url, tracer_provider=trace.NoOpTracerProvider())
    assert len(receiver.spans) == 3


def test_flush_sends_spans_and_metrics_and_keeps_the_conversation(watch):
    with Receiver() as receiver:
        histwatch.instrument(endpoint=receiver.url)
        app = App()
        app.say()
        assert histwatch.flush()
        assert (len(receiver.spans), bool(receiver.metrics)) == (1, True)
        app.say()
        histwatch.uninstrument()
    ids = {
        a.value.string_value
        for _, s in receiver.spans
        for a in s.attributes
        if a.key.endswith("conversation.id")
    }
    assert (len(receiver.spans), len(ids)) == (2, 1)
