import asyncio
import copy
import gzip
import importlib.util
import json

import openai
import pydantic
import pytest
from hypothesis import HealthCheck, given, settings

import histwatch
from histwatch._formats import chat
from support import transport
from support.bodies import damaged
from support.transport import MESSAGES, chat_chunk, chat_reply

ASK = {"model": "gpt-4o", "messages": MESSAGES}
SAID = "Gate 4 is past the bakery."
OVERFLOW = {"error": {"message": "This model's maximum context length is 8192 tokens."}}
needs_responses = pytest.mark.skipif(
    not importlib.util.find_spec("openai.resources.responses"), reason="openai is too old"
)


class Gate(pydantic.BaseModel):
    number: int


def helpers(client):
    return (
        client.chat.completions if hasattr(client.chat.completions, "parse") else client.beta.chat.completions
    )


def entered(manager, use):
    with manager as opened:
        return use(opened)


WAYS = {
    "create": lambda c: c.chat.completions.create(**ASK),
    "stream": lambda c: list(c.chat.completions.create(**ASK, stream=True)),
    "stream helper": lambda c: entered(helpers(c).stream(**ASK), lambda s: [event.type for event in s]),
    "generator": lambda c: c.chat.completions.create(model="gpt-4o", messages=iter(MESSAGES)),
    "extra body": lambda c: c.chat.completions.create(model="gpt-4o", messages=[], extra_body=ASK),
    "raw": lambda c: c.chat.completions.with_raw_response.create(**ASK).parse(),
    "raw stream": lambda c: list(c.chat.completions.with_raw_response.create(**ASK, stream=True).parse()),
    "unread body": lambda c: entered(
        c.chat.completions.with_streaming_response.create(**ASK), lambda r: r.json()
    ),
    "lines": lambda c: entered(
        c.chat.completions.with_streaming_response.create(**ASK, stream=True), lambda r: list(r.iter_lines())
    ),
    "responses": lambda c: c.responses.create(model="gpt-4o", input=MESSAGES),
    "responses stream": lambda c: list(c.responses.create(model="gpt-4o", input=MESSAGES, stream=True)),
    "responses helper": lambda c: entered(
        c.responses.stream(model="gpt-4o", input=MESSAGES), lambda s: s.get_final_response().output_text
    ),
}


@pytest.mark.parametrize("way", [pytest.param(w, marks=[needs_responses] * ("responses" in w)) for w in WAYS])
def test_a_call_is_unchanged_and_makes_one_span_with_its_usage(way, provider, watch):
    client = provider.client()
    plain = WAYS[way](client)
    telemetry = watch(tokenizer="estimate")
    assert WAYS[way](client) == plain
    assert provider.bodies[0] == provider.bodies[1]
    assert provider.closed == 2
    (call,) = telemetry.calls
    assert (call["message.count"], call["tokens.input"], call["tokens.output"]) == (2, 41, 7)


def test_async_calls_are_seen(provider, calls):
    async def ask():
        completions = provider.client("AsyncOpenAI").chat.completions
        await completions.create(**ASK)
        stream = await completions.create(**ASK, stream=True)
        assert type(stream) is openai.AsyncStream
        assert len([chunk async for chunk in stream]) == 5
        async with completions.with_streaming_response.create(**ASK, stream=True) as response:
            assert len([chunk async for chunk in await response.parse()]) == 5

    asyncio.run(ask())
    assert [(call.said, call.reply.input_tokens) for call in calls] == [(SAID, 41)] * 3


def test_a_body_is_not_read_before_the_app_reads_it_even_when_compressed(provider, calls):
    provider.reply, provider.headers = (
        gzip.compress(json.dumps(chat_reply()).encode()),
        {"content-encoding": "gzip"},
    )
    with provider.client().chat.completions.with_streaming_response.create(**ASK) as response:
        assert (provider.pieces_sent, calls) == (0, [])
        response.parse()
    assert (calls.only.said, calls.only.reply.input_tokens) == (SAID, 41)


def test_a_streamed_reply_reads_as_it_will_when_sent_back(provider, calls):
    call = {"index": 0, "id": "c1", "type": "function", "function": {"name": "find", "arguments": "{"}}
    provider.events = [
        *transport.chat_events()[:2],
        chat_chunk({"role": "assistant", "content": "Another choice."}, index=1),
        chat_chunk({"content": "", "tool_calls": [call]}),
        chat_chunk({"tool_calls": [{"index": 0, "function": {"arguments": "}"}}]}, "tool_calls"),
    ]
    with helpers(provider.client()).stream(**ASK) as stream:
        message = stream.get_final_completion().choices[0].message
    assert calls.only.reply.messages == (chat.FORMAT.parse_item(message.model_dump()),)
    assert message.tool_calls[0].function.arguments == "{}"


def test_a_parsed_reply_has_its_schema(provider, calls):
    provider.reply = chat_reply()
    provider.reply["choices"][0]["message"]["content"] = '{"number": 4}'
    parsed = helpers(provider.client()).parse(**ASK, response_format=Gate).choices[0].message.parsed
    assert parsed == Gate(number=4)
    assert calls.only.record.parts.tool_schemas > 0


@needs_responses
def test_a_reply_too_long_to_parse_keeps_its_usage(provider, calls):
    provider.reply = chat_reply()
    provider.reply["choices"][0]["finish_reason"] = "length"
    with pytest.raises(openai.LengthFinishReasonError):
        helpers(provider.client()).parse(**ASK, response_format=Gate)
    assert (calls.only.reply.error, calls.only.reply.input_tokens) == ("LengthFinishReasonError", 41)


def test_retries_are_one_call(provider, calls):
    provider.refusals = [(429, {}), (500, {})]
    provider.client(max_retries=2).chat.completions.create(**ASK)
    assert (len(provider.bodies), calls.only.reply.error) == (3, None)


@pytest.mark.parametrize(
    ("status", "kind", "limit"), [(400, "BadRequestError", 8192), (429, "RateLimitError", None)]
)
def test_a_refusal_reaches_the_app_and_is_recorded(status, kind, limit, provider, calls):
    provider.refusals = [(status, OVERFLOW)]
    with pytest.raises(getattr(openai, kind), match="8192"):
        provider.client().chat.completions.create(**ASK)
    reply = calls.only.reply
    assert (reply.error, reply.overflow, reply.limit) == (kind, limit is not None, limit)


def test_other_endpoints_are_left_alone(provider, calls):
    client = provider.client()
    client.moderations.create(input="Hi")
    client.get("/chat/completions", cast_to=object)
    assert (len(provider.bodies), calls) == (2, [])


@pytest.mark.parametrize(
    ("options", "name", "server"),
    [
        ({"base_url": "http://localhost:8080/v1"}, "openai", ("localhost", 8080)),
        ({"base_url": "https://api.groq.com/openai/v1"}, "groq", ("api.groq.com", 443)),
        (
            {"kind": "AzureOpenAI", "azure_endpoint": "https://gateway.invalid", "api_version": "1"},
            "azure.ai.openai",
            ("gateway.invalid", 443),
        ),
    ],
)
def test_the_provider_comes_from_the_client_and_its_host(options, name, server, provider, calls):
    provider.client(**options).chat.completions.create(**ASK)
    assert (calls.only.request.provider, calls.only.request.server) == (name, server)


@pytest.mark.parametrize("where", ["messages", "extra_body"])
def test_auto_trim_sends_a_trimmed_copy_and_records_what_was_sent(where, provider, watch):
    telemetry = watch(auto_trim=True, context_limits={"gpt-4o": 1000}, tokenizer="estimate")
    turns = [{"role": ("user", "assistant")[n % 2], "content": f"word{n} " * 50} for n in range(41)]
    arguments = (
        {"messages": turns} if where == "messages" else {"messages": [], "extra_body": {"messages": turns}}
    )
    before = copy.deepcopy(arguments)
    provider.client().chat.completions.create(model="gpt-4o", **arguments)
    sent = provider.bodies[0]["messages"]
    assert arguments == before
    assert len(sent) < len(turns) and sent == turns[-len(sent) :]
    (call,) = telemetry.calls
    assert call["message.count"] == len(sent)
    assert any("trim" in key and value > 1000 for key, value in call.items())


def test_a_failure_in_auto_trim_leaves_the_call_whole_and_watched(provider, watch, monkeypatch, swallowed):
    telemetry = watch(auto_trim=True, tokenizer="estimate")
    monkeypatch.setattr("histwatch._capture.auto_trim._items_that_fit", lambda *_: 1 / 0)
    provider.client().chat.completions.create(**ASK)
    assert (provider.bodies[0]["messages"], len(telemetry.calls)) == (MESSAGES, 1)
    assert swallowed.pop()[0] == "trimming a request"


@pytest.mark.parametrize("broken", ["Chat.parse_request", "Chat.parse_reply", "Events.feed", "Events.reply"])
def test_a_failure_of_ours_never_reaches_the_app(broken, provider, calls, monkeypatch, swallowed):
    monkeypatch.setattr(f"histwatch._formats.chat.{broken}", lambda *_: 1 / 0)
    client = provider.client()
    assert WAYS["create"](client).choices[0].message.content == SAID
    assert len(WAYS["stream"](client)) == 5
    assert {kind for _, kind, _ in swallowed} == {"ZeroDivisionError"}
    swallowed.clear()


@pytest.mark.filterwarnings("ignore:Pydantic serializer")
@pytest.mark.parametrize("stream", [False, True])
def test_no_damaged_request_or_reply_raises_into_the_app(stream, provider, calls):
    completions = provider.client().chat.completions
    request = {**ASK, "max_tokens": 9, "tools": [{"type": "function", "function": {"name": "f"}}]}

    @settings(suppress_health_check=list(HealthCheck))
    @given(damaged(request), damaged(transport.chat_events() if stream else chat_reply()))
    def check(body, reply):
        provider.reply = provider.events = reply
        calls.clear()
        result = completions.create(**ASK, stream=stream, extra_body=body)
        if stream:
            try:
                list(result)
            except openai.APIError:  # the damage made an error event
                assert calls.only.reply.error
        assert calls.only.record.parts.total == calls.only.record.input_tokens

    check()


@pytest.mark.parametrize("disable", [[], ["httpx", "httpx2"]])
def test_a_queued_call_is_read_as_it_was_although_the_app_changes_everything(disable, provider, watch):
    telemetry = watch(background=True, tokenizer="estimate", disable=disable)
    messages = [{"role": "user", "content": "Which gate?"}]
    completion = provider.client().chat.completions.create(
        model="gpt-4o", messages=[], extra_body={"messages": messages}
    )
    messages[0]["role"] = "system"
    messages.append({"role": "user", "content": "And when?"})
    completion.usage.prompt_tokens = 1
    histwatch.flush()
    (call,) = telemetry.calls
    assert (call["message.count"], call["turn.index"], call["tokens.input"]) == (1, 1, 41)


def test_a_client_that_gets_another_base_url_has_its_new_server(provider, calls):
    client = provider.client()
    for host in ("first.invalid", "second.invalid"):
        client.base_url = f"http://{host}/v1"
        client.chat.completions.create(model="gpt-4o", messages=[{"role": "user", "content": "Which gate?"}])
    assert [call.request.server for call in calls] == [("first.invalid", 80), ("second.invalid", 80)]
