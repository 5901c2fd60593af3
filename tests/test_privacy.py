"""The only text that leaves the process is conversation ids and the names of models and tools."""

import contextlib
import logging

import openai
import pytest
from opentelemetry import baggage, context

import histwatch
from histwatch._cli import main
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
        "spans": "".join(span.to_json() for span in telemetry.spans),
        "metrics": telemetry.reader.get_metrics_data().to_json(),
        "log": "".join(
            record.getMessage() for record in caplog.records if record.name.startswith("histwatch")
        ),
        "recording": recording.read_text(),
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
