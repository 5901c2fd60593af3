"""On an event loop, text that would take too long to count is estimated, and the record says so."""

import asyncio

import openai
import pytest

from histwatch._engine import runtime as _runtime
from histwatch._tokens import vocabulary
from support.transport import Provider, chat_reply

SENTENCES = {"English": "The ferry leaves at nine. ", "Chinese": "渡轮九点开船，请提前到码头。"}


def size_of(telemetry, text):
    provider = Provider(openai)
    provider.reply = chat_reply(usage=None)
    messages = [{"role": "user", "content": f"{number} {text}"} for number in range(20)]
    provider.client().chat.completions.create(model="gpt-4o", messages=messages)
    attributes = telemetry.spans[-1].attributes
    return attributes["histwatch.tokens.source"], attributes["histwatch.tokens.input"]


@pytest.mark.parametrize("language", SENTENCES)
def test_only_a_call_on_an_event_loop_is_estimated_when_its_time_is_up(watch, monkeypatch, language):
    monkeypatch.setattr(_runtime, "_COUNTING_SECONDS", -1)
    telemetry = watch(tokenizer="auto")
    assert vocabulary.wait(60)
    text = SENTENCES[language] * 300

    async def on_the_loop():
        return size_of(telemetry, text)

    source, estimated = asyncio.run(on_the_loop())
    assert source == "estimated"
    source, counted = size_of(telemetry, text + " ")
    assert source == "counted"
    assert estimated == pytest.approx(counted, rel=0.03)
