"""Ids that the app gave to OpenTelemetry. Langfuse and OpenInference are in e2e/test_coexistence.py."""

import contextlib
import contextvars
import gc
import itertools
import weakref

import httpx
import openai
import pytest
from opentelemetry import baggage, context
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.sampling import ALWAYS_OFF, ALWAYS_ON

import histwatch
from histwatch._model import Scope
from histwatch._scope import entered
from support.dialogue import words
from support.transport import chat_reply

SESSION, CONVERSATION = "session.id", "gen_ai.conversation.id"
_reply_ids = itertools.count()


class Chat:
    def __init__(self, question=None):
        self.messages = [{"role": "system", "content": "Be brief."}]
        self.question = question

    def ask(self):
        self.messages.append({"role": "user", "content": self.question or words(30)})
        self.question = None
        answer = {"role": "assistant", "content": words(30)}
        choice = {"index": 0, "finish_reason": "stop", "message": answer}
        reply = chat_reply(id=f"reply-{next(_reply_ids)}", choices=[choice], usage=None)
        transport = httpx.MockTransport(lambda _: httpx.Response(200, json=reply))
        client = openai.OpenAI(api_key="none", http_client=httpx.Client(transport=transport))
        client.chat.completions.create(model="gpt-4o", messages=self.messages)
        self.messages.append(answer)


@pytest.fixture
def seen(watch, monkeypatch):
    monkeypatch.setenv("OTEL_TRACES_SAMPLER", "always_on")  # so we see the calls under an unsampled span
    telemetry = watch()
    return lambda *keys: [tuple(call.get(key) for key in keys) for call in telemetry.calls]


def span(attributes=None, sampler=ALWAYS_ON):
    tracer = TracerProvider(sampler, shutdown_on_exit=False).get_tracer("app")
    return tracer.start_as_current_span("step", attributes=attributes)


@contextlib.contextmanager
def in_baggage(attributes):
    ((key, value),) = attributes.items()
    token = context.attach(baggage.set_baggage(key, value))
    yield
    context.detach(token)


@pytest.mark.parametrize(("key", "source"), [(SESSION, "session"), (CONVERSATION, "context")])
@pytest.mark.parametrize("place", [span, in_baggage, lambda given: span(given, ALWAYS_OFF)])
def test_an_id_names_the_calls_at_any_depth(seen, place, key, source):
    chat = Chat()
    with place({key: "trip"}):
        chat.ask()
        with span(), span(sampler=ALWAYS_OFF), span():
            chat.ask()
    Chat().ask()
    *named, other = seen("conversation.id", "conversation.source", "turn.index")
    assert named == [("trip", source, 1), ("trip", source, 2)]
    assert other[1] == "inferred"


def test_an_id_may_be_set_after_the_inner_span_has_started(seen):
    with span() as request, span(), span():
        request.set_attribute(SESSION, 7)
        Chat().ask()
    assert seen("conversation.id") == [("7",)]


def test_a_task_keeps_the_id_of_a_request_whose_span_has_been_freed(seen):
    with span() as request:
        request.set_attribute(SESSION, "trip")
        with span(), span():
            task = contextvars.copy_context()
    request = weakref.ref(request)
    gc.collect()
    assert request() is None
    task.run(Chat().ask)
    assert seen("conversation.id") == [("trip",)]


def test_the_id_that_says_most_wins(seen):
    with span({SESSION: "outer"}), span({SESSION: "inner"}), span({SESSION: ["no id"]}):
        Chat().ask()
        with in_baggage({CONVERSATION: "chat"}):
            Chat().ask()
            with entered(Scope("thread", "framework")):
                Chat().ask()
            with histwatch.conversation("ours"):
                Chat().ask()
    assert seen("conversation.id") == [("inner",), ("chat",), ("thread",), ("ours",)]


def test_each_chat_of_a_session_has_its_own_curve(seen):
    chats = [Chat(), Chat(), Chat()]
    with span({SESSION: "browser"}):
        for chat in chats * 4:
            chat.ask()
    assert seen("conversation.id", "turn.index") == [
        ("browser", turn) for turn in (1, 2, 3, 4) for _ in chats
    ]
    curves = seen("conversation.curve")
    assert len(set(curves)) == 3
    assert curves == curves[:3] * 4
    assert set(seen("finding.shared_history", "compaction.tokens_before")) == {(None, None)}


@pytest.mark.parametrize("key", [SESSION, CONVERSATION])
def test_a_window_keeps_its_turns_when_the_id_is_missing_or_changes(seen, key):
    chat = Chat()
    for id in (None, None, None, "a", None, "a", "b", "b"):
        del chat.messages[1:-4]
        with span({key: id} if id else None):
            chat.ask()
    assert seen("turn.index") == [(turn,) for turn in range(1, 9)]
    assert seen("conversation.id")[3:] == [("a",), ("a",), ("a",), ("b",), ("b",)]
    assert not any(found for (found,) in seen("finding.shared_history"))


def test_two_sessions_that_open_alike_stay_apart(seen):
    for id in "ab":
        with span({SESSION: id}):
            Chat("Hello").ask()
    assert seen("conversation.id", "turn.index", "call.index") == [("a", 1, 1), ("b", 1, 1)]


def test_it_can_be_switched_off(watch):
    telemetry = watch(disable=["opentelemetry"])
    with span({SESSION: "trip"}):
        Chat().ask()
    assert telemetry.calls[0]["conversation.source"] == "inferred"
