import asyncio

import pytest

import histwatch
from support.transport import MESSAGES, Provider, messages_events, messages_reply

anthropic = pytest.importorskip("anthropic")

ASK = {"model": "claude-test", "max_tokens": 50, "system": "Be brief.", "messages": MESSAGES[1:]}
SAID = "Gate 4 is past the bakery."


@pytest.fixture
def provider():
    return Provider(anthropic)


def through_helper(messages):
    with messages.stream(**ASK) as stream:
        return list(stream.text_stream), stream.get_final_message().usage


def through_lines(messages):
    with messages.with_streaming_response.create(**ASK, stream=True) as response:
        return list(response.iter_lines())


WAYS = {
    "create": lambda c: c.messages.create(**ASK),
    "beta": lambda c: c.beta.messages.create(**ASK),
    "generator": lambda c: c.messages.create(**ASK | {"messages": (m for m in MESSAGES[1:])}),
    "extra body": lambda c: c.messages.create(
        **ASK | {"messages": []}, extra_body={"messages": MESSAGES[1:]}
    ),
    "stream": lambda c: list(c.messages.create(**ASK, stream=True)),
    "stream helper": lambda c: through_helper(c.messages),
    "raw": lambda c: c.messages.with_raw_response.create(**ASK).parse(),
    "raw stream": lambda c: list(c.messages.with_raw_response.create(**ASK, stream=True).parse()),
    "lines": lambda c: through_lines(c.messages),
}


@pytest.mark.parametrize("way", WAYS)
def test_a_call_is_unchanged_and_its_cached_tokens_are_input(way, provider, request):
    client = provider.client()
    plain = WAYS[way](client)
    calls = request.getfixturevalue("calls")
    assert WAYS[way](client) == plain
    assert provider.bodies[0] == provider.bodies[1]
    assert provider.closed == 2
    record = calls.only.record
    sent = calls.only.request
    assert (record.input_tokens, record.cached_tokens, record.output_tokens) == (41, 32, 7)
    assert (sent.provider, sent.instructions, sent.items) == ("anthropic", "Be brief.", MESSAGES[1:])
    assert calls.only.said == SAID


def test_async_calls_are_seen(provider, calls):
    async def ask():
        messages = provider.client("AsyncAnthropic").messages
        await messages.create(**ASK)
        async with messages.stream(**ASK) as stream:
            await stream.until_done()
        async with messages.stream(**ASK) as stream:
            await anext(stream.text_stream)
        assert [call.said for call in calls] == [SAID, SAID, "Gate 4 "]

    asyncio.run(ask())


def test_the_clients_own_span_is_the_same_with_us_as_without(provider, watch):
    from support.telemetry import Telemetry

    if not hasattr(provider.client(), "_tracer"):
        pytest.skip("this anthropic makes no spans")
    theirs = Telemetry()
    client = provider.client(open_telemetry={"tracer_provider": theirs.tracer_provider})
    through_helper(client.messages)
    ours = watch(tokenizer="estimate")
    through_helper(client.messages)
    without, with_us = (
        {key: value for key, value in span.attributes.items() if "time" not in key}
        for span in theirs.exporter.get_finished_spans()
    )
    assert without == with_us and with_us["gen_ai.usage.output_tokens"] == 7
    assert len(ours.calls) == 1


def test_a_cloud_client_is_seen_with_its_model_and_provider(provider, calls):
    provider.reply = messages_reply()
    http = provider.client()._client
    client = anthropic.AnthropicVertex(
        region="us-east5", project_id="p", access_token="none", http_client=http
    )
    client.messages.create(**ASK)
    record = calls.only.record
    assert (record.provider, record.model, record.input_tokens) == ("gcp.vertex_ai", "claude-test", 41)


def test_retries_are_one_call(provider, calls):
    provider.refusals = [(529, {}), (500, {})]
    provider.client(max_retries=2).messages.create(**ASK)
    assert (len(provider.bodies), calls.only.reply.error) == (3, None)


def test_a_refusal_teaches_the_limit(provider, calls):
    provider.refusals = [(400, {"error": {"message": "prompt is too long: 9 tokens > 8000 maximum"}})]
    with pytest.raises(anthropic.BadRequestError):
        provider.client().messages.create(**ASK)
    assert (calls.only.record.status, calls.only.record.window_limit) == ("overflow", 8000)


def test_an_error_in_mid_stream_keeps_the_input_and_the_partial_reply(provider, calls):
    provider.events = [*messages_events()[:3], {"type": "error", "error": {"type": "overloaded_error"}}]
    with pytest.raises(anthropic.APIStatusError) as raised:
        list(provider.client().messages.create(**ASK, stream=True))
    reply = calls.only.reply
    assert (calls.only.said, reply.input_tokens, reply.error) == ("Gate 4 ", 41, raised.typename)


def test_counting_tokens_is_no_model_call(provider, calls):
    provider.client().beta.messages.count_tokens(model="claude-test", messages=MESSAGES[1:])
    assert (len(provider.bodies), calls) == (1, [])


def test_auto_trim_shortens_the_request(provider, watch):
    telemetry = watch(auto_trim=True, context_limits={"claude-test": 1000}, tokenizer="estimate")
    turns = [{"role": ("user", "assistant")[n % 2], "content": f"word{n} " * 50} for n in range(41)]
    provider.client().messages.create(**ASK | {"messages": turns})
    sent = provider.bodies[0]["messages"]
    assert len(sent) < len(turns) == 41 and sent == turns[-len(sent) :]
    assert (provider.bodies[0]["system"], len(telemetry.calls)) == ("Be brief.", 1)


def client_with(provider, **options):
    try:
        return provider.client(**options)
    except TypeError:
        pytest.skip("this anthropic has no such option")


@pytest.mark.parametrize("way", ["create", "stream", "stream helper"])
def test_what_a_middleware_sends_is_what_is_recorded(way, provider, calls):
    added = {"role": "user", "content": "The guest is at gate 2."}

    def add_a_note(request, call_next):
        request.options.json_data = {**request.options.json_data, "messages": [added, *MESSAGES[1:]]}
        return call_next(request)

    provider.refusals = [(529, {})]
    WAYS[way](client_with(provider, middleware=[add_a_note], max_retries=1))
    histwatch.flush()
    assert (calls.only.request.items[0], calls.only.said) == (added, SAID)


def test_a_middleware_that_answers_by_itself_makes_no_call(provider, calls):
    client_with(provider, middleware=[lambda request, call_next: messages_reply()]).messages.create(**ASK)
    assert calls == []


def test_the_clients_conversation_id_is_used_unless_the_app_names_another(provider, calls):
    client = client_with(provider, open_telemetry={"conversation_id": "order-4711"})
    client.messages.create(**ASK)
    with histwatch.conversation("trip-7"):
        client.messages.create(**ASK)
    assert [call.record.conversation_id for call in calls] == ["order-4711", "trip-7"]


@pytest.mark.parametrize("shares_provider", [True, False])
@pytest.mark.parametrize("stream", [False, True])
def test_with_genai_spans_a_backend_gets_the_usage_once(shares_provider, stream, provider, watch):
    ours = watch(tokenizer="estimate", genai_spans=True)
    theirs = ours if shares_provider else type(ours)()
    client = client_with(provider, open_telemetry={"tracer_provider": theirs.tracer_provider})
    list(client.messages.create(**ASK, stream=stream))
    usage = [span.attributes.get("gen_ai.usage.output_tokens") for span in ours.exporter.get_finished_spans()]
    assert list(filter(None, usage)) == [7] and len(ours.calls) == 1


@pytest.mark.parametrize("background", [False, True])
def test_a_model_that_the_client_moves_into_the_url_is_still_named(background, watch):
    telemetry = watch(background=background, tokenizer="estimate")
    provider = Provider(anthropic)
    client = anthropic.AnthropicVertex(
        region="us-east5",
        project_id="ferries",
        access_token="none",
        base_url="http://model.invalid/v1",
        http_client=provider.client()._client,
    )
    provider.reply = messages_reply()
    client.messages.create(model="claude-test", max_tokens=9, messages=[{"role": "user", "content": "Hi"}])
    histwatch.flush()
    assert "model" not in provider.bodies[0]
    assert [(call["gen_ai.request.model"], call["tokens.input"]) for call in telemetry.calls] == [
        ("claude-test", 41)
    ]
