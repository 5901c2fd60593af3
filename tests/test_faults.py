"""Whatever goes wrong, the app is unharmed and later numbers are right."""

import os
import pkgutil
import signal
import sys
from concurrent.futures import ThreadPoolExecutor

import openai
import pytest

from histwatch._capture.call import Call
from histwatch._engine import runtime as _runtime
from histwatch._formats import chat
from histwatch._model import Message, Reply
from support.dialogue import SYSTEM, assistant, user, words
from support.transport import Provider, chat_reply

STAGES = [
    "_formats.chat:Chat.parse_request",
    "_formats.chat:Chat.parse_reply",
    "_capture.http_calls:_body",
    "_scope:current",
    "_prompt.observation:counter_for",
    "_follow.linking:find",
    "_prompt.sections:Splitter.split",
    "_tokens.counter:Counter.message",
    "_measure.size:counted_parts",
    "_measure.growth:follow",
    "_findings:check_all",
    "_engine.stores.memory:MemoryStore.save",
    "_sinks.spans:to_attributes",
    "_sinks.metrics:MetricSink.emit",
    "_sinks.recording:RecordingSink.emit",
]


class App:
    def __init__(self):
        self.provider, self.messages = Provider(openai), [SYSTEM]
        self.create = self.provider.client().chat.completions.create

    def say(self, text=20, **options):
        self.messages.append(user(text))
        answer = assistant()
        self.provider.reply = chat_reply(choices=[{"index": 0, "message": answer}], usage=None)
        completion = self.create(model="gpt-4o", messages=self.messages, **options)
        assert completion.choices[0].message.content == answer["content"]
        assert self.provider.bodies.pop()["messages"] == self.messages
        self.messages.append(answer)


@pytest.mark.parametrize("stage", STAGES)
def test_a_failing_stage_is_logged_once_and_the_next_call_is_right(
    stage, watch, monkeypatch, swallowed, caplog, tmp_path
):
    def fail(*args, **kwargs):
        raise RuntimeError("injected")

    telemetry, app = watch(record=tmp_path / "calls.jsonl"), App()
    app.say()
    owner, _, name = f"histwatch.{stage}".replace(":", ".").rpartition(".")
    with monkeypatch.context() as patch:
        patch.setattr(pkgutil.resolve_name(owner), name, fail)
        app.say()
        app.say()
    app.say()
    first, *_, last = telemetry.calls
    assert (last["turn.index"], last["conversation.id"]) == (4, first["conversation.id"])
    assert last["growth.per_turn"] == pytest.approx(48, abs=3)
    # A call that openai's wrapper cannot begin is tried again in the HTTP library below it.
    assert len(swallowed) == (4 if stage == "_scope:current" else 2)
    assert sum("histwatch failed" in message for message in caplog.messages) == 1
    swallowed.clear()


def test_32_threads_each_keep_their_conversation(watch):
    def converse(_):
        app = App()
        for text in ("Hi", 20, 20, 20):
            app.say(text)

    telemetry, interval = watch(), sys.getswitchinterval()
    converse(0)  # pydantic builds its classes on first use, and not safely
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(32) as pool:
            list(pool.map(converse, range(32)))
    finally:
        sys.setswitchinterval(interval)
    turns = {}
    for call in telemetry.calls:
        turns.setdefault(call["conversation.id"], []).append(call["turn.index"])
    assert list(turns.values()) == [[1, 2, 3, 4]] * 33


@pytest.mark.parametrize("role", ["system", "user", "assistant"])
@pytest.mark.parametrize("unit", [" ", "a", "\n", "<a>", "x: 1\n", "字"])
def test_two_megabytes_of_one_thing_are_estimated(unit, role, watch):
    telemetry, text = watch(), unit * (2_000_000 // len(unit))
    for message in (text, text + "!"):
        body = {"model": "gpt-4o", "messages": [{"role": role, "content": message}, user()]}
        Call(chat.FORMAT.parse_request(body)).finish(Reply((Message("assistant", words(20)),)))
    assert [call["tokens.source"] for call in telemetry.calls] == ["estimated"] * 2
    assert telemetry.calls[0]["tokens.input"] > 10_000


def test_a_50_megabyte_message_is_estimated(watch):
    telemetry = watch()
    App().say("ten chars " * 5_000_000)
    assert telemetry.calls[0]["tokens.input"] == pytest.approx(10_000_000, rel=0.05)


def test_a_message_that_holds_itself_raises_what_it_raises_unwatched(watch):
    telemetry, loop = watch(), {"role": "user"}
    loop["content"] = loop["name"] = [loop, loop]
    with pytest.raises(ValueError, match="Circular reference"):
        App().create(model="gpt-4o", messages=[], extra_body={"messages": [loop]})
    assert telemetry.calls[0]["error.type"] == "ValueError"


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_child_forked_while_another_thread_analyses_can_make_calls(watch):
    telemetry, app = watch(), App()
    app.say()
    with ThreadPoolExecutor(1) as other:
        lock = _runtime.current()._lock
        other.submit(lock.acquire).result()
        if (child := os.fork()) == 0:
            try:
                signal.alarm(30)
                app.say()
                os._exit(telemetry.calls[-1]["turn.index"])
            finally:
                os._exit(99)
        other.submit(lock.release).result()
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 2
