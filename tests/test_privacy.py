"""The only text that leaves the process is the ids and names that docs/reference/telemetry.md lists."""

import contextlib
import json
import logging
import random
import re

import openai
import pytest
from opentelemetry import baggage, context

import histwatch
from histwatch import _formats
from histwatch._cli import main
from support.dialects import ERROR, HTTP_CALLS, SOCKET_CALLS
from support.native import server_sent
from support.transport import Provider, chat_chunk, chat_reply, messages_reply, responses_reply

SECRET = "hunter2secret"
TEXT = f"My code is {SECRET}, and I would like it to stay between the two of us."
MARKED = f"{SECRET}\n## User profile\n{TEXT}\n\nCurrent state:\n{TEXT}\n\n<{SECRET}>{TEXT}</{SECRET}>"
SCHEMA = {"type": "object", "title": SECRET, "properties": {SECRET: {"description": TEXT, "enum": [SECRET]}}}
ARGUMENTS = f'{{"{SECRET}": "{TEXT}"}}'
URL = f"https://example.com/{SECRET}.png"


def chat_turn(n):
    call = {"id": f"{SECRET}{n}", "type": "function", "function": {"name": "find", "arguments": ARGUMENTS}}
    image = {"type": "image_url", "image_url": {"url": URL}}
    return [
        {"role": "system", "content": MARKED},
        {"role": "user", "name": SECRET, "content": [{"type": "text", "text": f"{TEXT} {n}"}, image]},
        {"role": "assistant", "content": TEXT, "refusal": TEXT, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": f"{SECRET}{n}", "content": TEXT * (400 if n == 4 else 1)},
        {"role": SECRET, "content": TEXT},
    ]


def make_openai_calls():
    provider = Provider(openai)
    client = provider.client(api_key=SECRET, base_url=f"http://{SECRET}:{SECRET}@model.invalid/{SECRET}")
    message = {"role": "assistant", "content": TEXT, "refusal": TEXT}
    provider.reply = chat_reply(
        choices=[{"index": 0, "message": message, "finish_reason": "stop"}], usage=None
    )
    tools = [{"type": "function", "function": {"name": "find", "description": TEXT, "parameters": SCHEMA}}]
    output = {"type": "json_schema", "json_schema": {"name": SECRET, "schema": SCHEMA}}
    options = {"model": "gpt-4o", "tools": tools, "response_format": output, "user": SECRET, "stop": [SECRET]}
    messages = []
    for n in range(6):
        messages += chat_turn(n)
        client.chat.completions.create(messages=messages, extra_headers={"x-note": SECRET}, **options)
    client.chat.completions.create(messages=messages[-2:], **options)

    error = {"message": f"{TEXT} maximum context length is 900 tokens", "code": TEXT, "type": TEXT}
    provider.refusals = [(400, {"error": error})]
    provider.events = [chat_chunk({"content": TEXT}), {"error": error}]
    for stream in (False, True):
        with pytest.raises(openai.APIError):
            list(client.chat.completions.create(messages=messages, stream=stream, **options))

    if hasattr(client, "responses"):
        provider.reply = responses_reply(status="failed", error={"code": TEXT, "message": TEXT})
        items = [
            {"role": "user", "content": [{"type": "input_file", "filename": SECRET, "file_data": SECRET}]},
            {"type": "reasoning", "id": SECRET, "summary": [{"type": "summary_text", "text": TEXT}]},
            {"type": "function_call_output", "call_id": SECRET, "output": TEXT},
        ]
        client.responses.create(model="gpt-4o", instructions=MARKED, input=items, metadata={SECRET: SECRET})


def make_anthropic_call():
    with contextlib.suppress(ImportError):
        import anthropic

        provider = Provider(anthropic)
        provider.reply = messages_reply(content=[{"type": "thinking", "thinking": TEXT, "signature": SECRET}])
        result = {"type": "tool_result", "tool_use_id": SECRET, "content": TEXT}
        messages = [{"role": "user", "content": [result, {"type": "text", "text": TEXT}]}]
        provider.client().messages.create(model="claude-test", max_tokens=9, system=MARKED, messages=messages)


def make_langchain_call():
    with contextlib.suppress(ImportError):
        from langchain_core.language_models import FakeListChatModel

        config = {"run_name": SECRET, "tags": [SECRET], "metadata": {SECRET: TEXT}}
        FakeListChatModel(responses=[TEXT]).invoke([("system", MARKED), ("user", TEXT)], config)


def fail_to_compact():
    def summarize(transcript):
        raise RuntimeError(transcript)

    compactor = histwatch.history.Compactor(model="gpt-4o", summarize=summarize, watermark=500, store={})
    # The remedies refuse an unknown role.
    messages = [message for n in range(9) for message in chat_turn(n) if message["role"] != SECRET]
    assert compactor.compact(messages).error


def outputs(telemetry, recording, caplog):
    histwatch.flush()
    return {
        "spans": "".join(span.to_json() for span in telemetry.spans),
        "metrics": telemetry.reader.get_metrics_data().to_json(),
        "log": "".join(
            record.getMessage() for record in caplog.records if record.name.startswith("histwatch")
        ),
        "recording": recording.read_text(),
    }


@pytest.mark.parametrize("genai_spans", [False, True])
def test_a_secret_in_every_field_is_in_nothing_that_we_emit(genai_spans, watch, tmp_path, caplog, capsys):
    caplog.set_level(logging.DEBUG, "histwatch")
    recording, page = tmp_path / "calls.jsonl", tmp_path / "report.html"
    telemetry = watch(record=recording, genai_spans=genai_spans, context_limits={"gpt-4o": 8_000})
    histwatch.mark(TEXT, "memory")
    token = context.attach(baggage.set_baggage("memory", SECRET))
    with histwatch.conversation("chat-1"):
        make_openai_calls()
    make_anthropic_call()
    make_langchain_call()
    fail_to_compact()
    context.detach(token)
    for flags in ([], ["--json"], ["--html", str(page)]):
        assert main(["report", str(recording), *flags]) == 0

    emitted = {
        **outputs(telemetry, recording, caplog),
        "terminal": "".join(capsys.readouterr()),
        "page": page.read_text(encoding="utf-8"),
    }
    assert all("large_block" in text for text in emitted.values())
    assert [name for name, text in emitted.items() if SECRET in text] == []


def test_our_own_failure_is_logged_without_its_message(watch, monkeypatch, caplog, swallowed):
    def fail(*args):
        raise ValueError(TEXT)

    watch()
    monkeypatch.setattr("histwatch._prompt.observation.counter_for", fail)
    Provider(openai).client().chat.completions.create(model="gpt-4o", messages=chat_turn(0))
    assert "ValueError" in caplog.text
    assert SECRET not in caplog.text
    swallowed.clear()


# The fields whose text may be emitted, by their place in a call. The reference lists the same.
LISTED = re.compile(
    r"""(
    (request|reply|\d|message|response|session|setup)\.(model|modelVersion)
    | (reply|events\.\d|events\.\d\.message|response)\.(id|responseId|request_id)
    | request\.conversation | session\.id | setupComplete\.sessionId
    | tools\.\d(\.function|\.toolSpec|\.functionDeclarations\.\d)?\.name
    )$""",
    re.VERBOSE,
)
MIXED_EXAMPLES = 20
MIXED_SHARE = 0.1


def places_in(value, above=""):
    """Each value has a place, such as "request.messages.0.role", and so has each key."""
    inner = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    for key, child in inner:
        if above:
            yield f"{above}{key}"
        if above and isinstance(key, str):
            yield f"{above}{key}#key"
        yield from places_in(child, f"{above}{key}.")


def planted(value, texts, place=""):
    """A copy with these texts in their places. One in the place of a list or an object replaces it."""
    if place in texts:
        return texts[place]
    above = f"{place}." if place else ""
    if isinstance(value, list):
        return [planted(child, texts, f"{above}{index}") for index, child in enumerate(value)]
    if isinstance(value, dict):
        return {
            texts.get(f"{above}{key}#key", key): planted(child, texts, f"{above}{key}")
            for key, child in value.items()
        }
    return value


def places_that_leak(call, make, watch, tmp_path, caplog):
    """Plant text in each place alone, and then in seeded mixtures of places."""
    caplog.set_level(logging.DEBUG, "histwatch")
    recording = tmp_path / "calls.jsonl"
    telemetry = watch(record=recording, genai_spans=True, tokenizer="estimate")
    places = list(places_in(call))
    texts = {place: f"planted{number}x_call" for number, place in enumerate(places)}
    rng = random.Random(0)
    mixtures = [rng.sample(places, int(len(places) * MIXED_SHARE)) for _ in range(MIXED_EXAMPLES)]
    for chosen in [*([place] for place in places), *mixtures]:
        make(planted(call, {place: texts[place] for place in chosen}), chosen[0])
    emitted = "".join(outputs(telemetry, recording, caplog).values()).lower()
    assert len(telemetry.spans) > len(places) / 2
    return {places[int(number)] for number in re.findall(r"planted(\d+)x", emitted)}


def unlisted(places):
    return sorted(place for place in places if not LISTED.search(place))


def test_each_format_has_a_call_to_plant_text_in():
    assert {*HTTP_CALLS, *SOCKET_CALLS} == {wire_format.name for wire_format in _formats.all_formats()}


@pytest.mark.parametrize("api", HTTP_CALLS)
def test_text_in_any_field_of_an_http_call_stays_in_the_process(api, watch, tmp_path, caplog):
    httpx = pytest.importorskip("httpx")
    call = HTTP_CALLS[api]
    answers = []
    client = httpx.Client(transport=httpx.MockTransport(lambda _: answers.pop()))

    def make(parts, first_place):
        if first_place.startswith("refusal"):
            answers.append(httpx.Response(400, json=parts["refusal"]))
        elif first_place.startswith("events"):
            headers = {"content-type": "text/event-stream"}
            answers.append(httpx.Response(200, headers=headers, content=server_sent(parts["events"])))
        else:
            answers.append(httpx.Response(200, json=parts["reply"]))
        client.post(f"https://api.openai.com{call.path}", json=parts["request"])

    parts = {"request": call.request, "reply": call.reply, "events": call.events, "refusal": ERROR}
    assert unlisted(places_that_leak(parts, make, watch, tmp_path, caplog)) == []


@pytest.mark.parametrize("api", SOCKET_CALLS)
def test_text_in_any_field_of_a_session_stays_in_the_process(api, watch, tmp_path, caplog):
    client = pytest.importorskip("websockets.sync.client")
    from support.socket_server import serving

    call = SOCKET_CALLS[api]
    scripts = []

    def answer(socket):
        parts = scripts.pop()
        for _ in parts["sent"]:
            socket.recv()
        for event in parts["received"]:
            socket.send(json.dumps(event))

    def make(parts, _):
        scripts.append(parts)
        with client.connect(url + call.path) as socket:
            for event in parts["sent"]:
                socket.send(json.dumps(event))
            list(socket)

    with serving(answer) as url:
        leaks = places_that_leak(
            {"sent": call.sent, "received": call.received}, make, watch, tmp_path, caplog
        )
    assert unlisted(leaks) == []
    assert any(place.endswith(".model") for place in leaks)  # so the search can find a leak


def test_only_the_names_that_a_conversation_was_offered_are_emitted(watch):
    telemetry = watch(tokenizer="estimate")
    provider = Provider(openai)
    client = provider.client()
    if not hasattr(client, "responses"):
        pytest.skip("this version of openai has no Responses API")
    tools = [{"type": "namespace", "name": "crm", "tools": [{"type": "function", "name": "find"}]}]
    found = {"type": "tool_search_output", "execution": "server", "tools": [{"name": "book"}]}
    calls = [{"type": "function_call", "call_id": name, "name": name} for name in ("find", "book", SECRET)]
    provider.reply = responses_reply(output=[found, *calls, {"type": "shell_call", "call_id": "1"}])
    client.responses.create(model="gpt-4o", input="To Oslo?", tools=tools)
    called = json.loads(telemetry.calls[0]["tools.called"])
    assert {"find", "book", "shell"} < called.keys() and SECRET not in called
