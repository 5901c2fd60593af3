"""However a stream ends, its call finishes once, with what had arrived."""

import asyncio
import gc
import logging
import weakref

import openai
import pytest

import histwatch
from histwatch._engine import runtime as _runtime
from support import transport
from support.transport import HANG, MESSAGES, chat_events

ASK = {"model": "gpt-4o", "messages": MESSAGES, "stream": True}


@pytest.mark.parametrize(
    "close", [lambda s: s.close(), lambda s: s.response.close(), lambda s: s.__exit__(*[None] * 3)]
)
def test_a_stream_closed_early_has_what_the_app_saw(close, provider, calls):
    stream = provider.client().chat.completions.create(**ASK)
    next(stream), next(stream)
    assert calls == []
    close(stream)
    assert (calls.only.said, calls.only.reply.error, provider.closed) == ("Gate 4 is past ", None, 1)


def test_an_async_stream_closed_early_has_what_the_app_saw(provider, calls):
    async def ask():
        async with await provider.client("AsyncOpenAI").chat.completions.create(**ASK) as stream:
            await anext(stream)
        assert calls.only.said == "Gate 4 "

    asyncio.run(ask())


def test_a_stream_left_at_its_last_event_is_finished_then(provider, calls):
    stream = provider.client().chat.completions.create(**ASK)
    next(chunk for chunk in stream if chunk.usage)
    assert calls.only.reply.input_tokens == 41


@pytest.mark.parametrize("chunks", [0, 1])
def test_a_dropped_stream_is_finished_by_the_collector(chunks, provider, calls):
    stream = provider.client().chat.completions.create(**ASK)
    for _ in range(chunks):
        next(stream)
    del stream
    gc.collect()
    assert calls.only.said == "Gate 4 " * chunks


def test_a_stream_collected_in_the_middle_of_analysis_is_recorded_after_it(provider, calls, monkeypatch):
    completions, analyzer = provider.client().chat.completions, _runtime.current().analyzer
    held, analyse = [completions.create(**ASK)], analyzer.analyse_all

    def collecting(*args):
        held.clear()
        gc.collect()
        return analyse(*args)

    monkeypatch.setattr(analyzer, "analyse_all", collecting)
    completions.create(**ASK | {"stream": False})
    assert [call.request.stream for call in calls] == [False, True]


@pytest.mark.parametrize("raw", [False, True])
def test_an_overflow_in_mid_stream_reaches_the_app_and_is_recorded(raw, provider, calls):
    provider.events = [chat_events()[0], {"error": {"message": "No.", "code": "context_length_exceeded"}}]
    completions = provider.client().chat.completions
    with pytest.raises(openai.APIError, match=r"No\."):
        list(completions.with_raw_response.create(**ASK).parse() if raw else completions.create(**ASK))
    gc.collect()  # old clients leave the response open
    assert (calls.only.said, calls.only.reply.overflow) == ("Gate 4 ", True)


def test_a_lost_connection_is_recorded_as_the_app_sees_it(provider, calls):
    provider.events = [chat_events()[0], provider.httpx.ReadError("lost")]
    with pytest.raises((provider.httpx.ReadError, openai.APIConnectionError)) as raised:
        list(provider.client().chat.completions.create(**ASK))
    assert (calls.only.said, calls.only.reply.error) == ("Gate 4 ", raised.typename)


def test_what_the_app_changes_during_a_stream_is_not_recorded(provider, calls):
    history = list(MESSAGES)
    for chunk in provider.client().chat.completions.create(**ASK, extra_body={"messages": history}):
        history.append({"role": "assistant", "content": "..."})
        for choice in chunk.choices:
            choice.delta.content = "changed"
    assert (calls.only.record.message_count, calls.only.said) == (2, "Gate 4 is past the bakery.")


def test_a_stream_outlives_uninstrument(provider, calls):
    stream = provider.client().chat.completions.create(**ASK)
    histwatch.uninstrument()
    assert (len(list(stream)), calls) == (5, [])


def test_a_stream_of_an_unknown_make_is_passed_through_with_one_warning(provider, calls, monkeypatch, caplog):
    monkeypatch.setattr(openai.Stream, "__init__", lambda self, **_: None)
    client = provider.client()
    with caplog.at_level(logging.WARNING, "histwatch"):
        streams = [client.chat.completions.create(**ASK) for _ in range(2)]
    assert [type(stream) for stream in streams] == [openai.Stream] * 2
    assert (len(calls), caplog.text.count("cannot read a Stream")) == (2, 1)


def test_a_thousand_tasks_with_cancellations_each_finish_once(provider, calls):
    provider.events, provider.reply = [chat_events()[0], HANG], HANG
    completions = provider.client("AsyncOpenAI").chat.completions

    async def ask(n):
        with histwatch.conversation(n):
            stream = await completions.create(**ASK | {"stream": n % 3 > 0})
        async with stream:
            async for _ in stream:
                if n % 3 == 2:
                    break

    async def crowd():
        tasks = [asyncio.create_task(ask(n)) for n in range(1000)]
        while provider.hanging + sum(task.done() for task in tasks) < len(tasks):
            await asyncio.sleep(0.01)
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    asyncio.run(crowd())
    endings = [("", "CancelledError"), ("Gate 4 ", "CancelledError"), ("Gate 4 ", None)]
    found = sorted((int(call.record.conversation_id), (call.said, call.reply.error)) for call in calls)
    assert found == [(n, endings[n % 3]) for n in range(1000)]


class Prompt(str):
    """Unlike a plain string, it can be weakly referenced."""


@pytest.mark.parametrize("ending", ["read", "closed", "dropped", "failed", "raw"])
def test_nothing_keeps_a_prompt_a_stream_or_a_client_alive(ending, provider, watch):
    telemetry = watch(tokenizer="estimate")

    def ask():
        prompt, client = Prompt("Where is gate 4?"), provider.client()
        arguments = ASK | {"messages": [{"role": "user", "content": prompt}]}
        if ending == "raw":
            stream = client.chat.completions.with_raw_response.create(**arguments).parse()
        else:
            stream = client.chat.completions.create(**arguments)
        next(stream)
        if ending == "read":
            list(stream)
        elif ending == "closed":
            stream.close()
        elif ending == "failed":
            with pytest.raises(openai.APIError):
                next(stream)
        return [weakref.ref(held) for held in (prompt, client, stream, stream.response)]

    if ending == "failed":
        provider.events = [transport.chat_events()[0], {"error": {"message": "No."}}]
    references = ask()
    gc.collect()
    gc.collect()  # what the finaliser held
    assert [reference() for reference in references] == [None] * 4
    assert len(telemetry.calls) == 1


async def leave_at_the_finish_reason(client):
    async for chunk in await client.chat.completions.create(**ASK):
        if chunk.choices[0].finish_reason:
            break


@pytest.fixture
def no_collector():
    gc.disable()
    yield
    gc.enable()


def test_a_stream_left_at_its_finish_reason_comes_before_the_next_call(provider, calls, no_collector):
    async def chat():
        client = provider.client("AsyncOpenAI")
        await leave_at_the_finish_reason(client)
        await asyncio.sleep(0.01)
        await client.chat.completions.create(model="next", messages=MESSAGES)
        assert [call.record.model for call in calls] == ["gpt-4o", "next"]

    asyncio.run(chat())


def test_the_last_stream_left_at_its_finish_reason_is_recorded_soon(
    provider, calls, no_collector, monkeypatch
):
    monkeypatch.setattr("histwatch._capture.call.LEFT_SECONDS", 0.001)

    async def chat():
        await leave_at_the_finish_reason(provider.client("AsyncOpenAI"))
        while not calls:
            await asyncio.sleep(0.002)

    asyncio.run(asyncio.wait_for(chat(), 10))
    assert calls.only.said == "Gate 4 is past the bakery."


def test_an_app_that_works_at_the_finish_reason_and_reads_on_keeps_its_usage(provider, calls, monkeypatch):
    monkeypatch.setattr("histwatch._capture.call.LEFT_SECONDS", 0.001)

    async def chat():
        completions = provider.client("AsyncOpenAI").chat.completions
        async for chunk in await completions.create(**ASK):
            if chunk.choices and chunk.choices[0].finish_reason:
                await completions.create(model="tool", messages=MESSAGES)
                await asyncio.sleep(0.01)
                histwatch.flush()

    asyncio.run(chat())
    assert [(call.record.model, call.reply.input_tokens) for call in calls] == [("tool", 41), ("gpt-4o", 41)]


def test_a_stream_that_is_open_when_the_process_ends_is_recorded(provider, calls):
    stream = provider.client().chat.completions.create(**ASK)
    next(stream)
    histwatch.flush()
    assert calls == []
    _runtime.current().finish_open_calls()
    assert calls.only.said == "Gate 4 " and calls.only.record.first_token_ms > 0
    assert len(list(stream)) == 4 and len(calls) == 1
