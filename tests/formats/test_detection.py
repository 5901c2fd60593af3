import json
import tempfile
from pathlib import Path

import pytest

from histwatch import _formats
from histwatch._logs import read_calls
from histwatch.history import count_tokens, trim

LONG = "Always check the booking before you answer. " * 100
HI = {"role": "user", "content": "Hi"}
CHAT_CALL = {
    "role": "assistant",
    "tool_calls": [{"id": "c", "function": {"name": "find", "arguments": json.dumps({"q": LONG})}}],
}
CHAT_RESULT = {"role": "tool", "tool_call_id": "c", "content": "None."}
TOOL_USE = {"role": "assistant", "content": [{"type": "tool_use", "id": "c", "name": "f", "input": {}}]}
THINKING = {"role": "assistant", "content": [{"type": "thinking"}, {"type": "text", "text": "Yes."}]}


def logged_size(body):
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder, "log.json")
        log.write_text(json.dumps({"model": "gpt-4o", **body}))
        return read_calls(log, warn=pytest.fail)[-1].input_tokens


@pytest.mark.parametrize(
    ("items", "body", "api"),
    [
        ([HI], {}, "chat"),
        ([HI], {"model": "claude-sonnet-4-5"}, "messages"),
        ([{"role": "system", "content": "Hi"}], {"model": "claude-sonnet-4-5"}, "chat"),
        ([HI], {"model": "claude-sonnet-4-5", "tools": [{"type": "function", "function": {}}]}, "chat"),
        ([HI], {"tools": [{"type": "function", "name": "find"}]}, "responses"),
        ([HI], {"tools": [{"name": "find", "input_schema": {}}]}, "messages"),
        ([HI], {"input": [HI]}, "responses"),
        ([HI], {"system": "Be brief."}, "messages"),
        ([HI, CHAT_CALL], {"system": "Be brief."}, "chat"),
        ([HI, TOOL_USE], {}, "messages"),
        ([HI, THINKING, HI, CHAT_CALL], {}, "chat"),  # Mistral has thinking blocks too.
        ([HI, {"type": "a_newer_call", "id": "x"}], {}, "responses"),
        ([{"id": "msg_1"}, HI], {}, "responses"),
    ],
)
def test_the_strongest_evidence_names_the_format(items, body, api):
    assert _formats.detect(items, body).name == api


@pytest.mark.parametrize(
    "beside",
    [
        {"instructions": LONG, "messages": [HI]},
        {"system": [{"type": "text", "text": LONG}], "messages": [HI]},
        {"system": "Be brief.", "messages": [HI, CHAT_CALL, CHAT_RESULT]},
        {"instructions": LONG, "messages": [HI, {**CHAT_RESULT, "content": "Yes."}]},
    ],
)
def test_the_report_and_the_remedies_give_a_request_one_size(beside):
    answered = [*beside["messages"], {"role": "assistant", "content": "OK"}]
    assert count_tokens(model="gpt-4o", **beside) == logged_size({**beside, "messages": answered}) > 800


UNKNOWN = {
    "parts beside the role": [HI, {"role": "user", "parts": [{"type": "text", "content": LONG}]}],
    "parts of a reply": [HI, {"role": "model", "parts": [{"kind": "text", "content": LONG}]}],
    "blocks with no type": [HI, {"role": "assistant", "content": [{"toolCall": {"input": LONG}}]}],
    "no role": [HI, {"from": "gpt", "value": LONG}],
    "an unknown role": [HI, {"role": "CHATBOT", "message": LONG}],
    "a dumped object": [HI, {"type": "TextMessage", "id": "1", "content": LONG}],
    "two formats": [TOOL_USE, CHAT_CALL],
}


@pytest.mark.parametrize("name", UNKNOWN)
def test_messages_that_would_be_miscounted_are_refused(name):
    for remedy in (count_tokens, trim):
        with pytest.raises(TypeError, match=r"message 2 .* one API that histwatch knows"):
            remedy(UNKNOWN[name], model="gpt-4o")
    with pytest.raises(ValueError, match=r"message 2 .* one API that histwatch knows"):
        logged_size({"messages": UNKNOWN[name]})


@pytest.mark.parametrize(
    ("body", "is_log"),
    [
        ({"messages": None}, True),
        ({"input": [HI]}, True),
        ({"model": "gpt-4o", "input": "Hi"}, True),
        ({"instruction": LONG, "input": "Hi", "output": "Hello."}, False),
    ],
)
def test_only_a_request_is_taken_for_a_chat_log(body, is_log):
    assert _formats.holds_history(body) is is_log


@pytest.mark.parametrize(
    ("path", "api"),
    [
        ("/openai/deployments/x/chat/completions?api-version=1", "chat"),
        ("/responses", "responses"),
        ("/v1/messages?beta=true", "messages"),
        ("/v1/messages/count_tokens", None),
        ("/threads/t/messages", None),
    ],
)
def test_a_format_claims_its_own_paths(path, api):
    assert _formats.for_path(path) is (api and _formats.named(api))


def test_a_text_under_input_is_one_user_message():
    assert _formats.read_history({"input": "Hi"}).items == [HI]
