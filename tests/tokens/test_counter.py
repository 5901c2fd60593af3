import enum
import gzip
import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
import tiktoken
from hypothesis import given
from hypothesis import strategies as st

from histwatch._formats import chat, responses
from histwatch._model import Media, Message, ToolCall, ToolResult
from histwatch._tokens import schemas, time_limit
from histwatch._tokens.counter import count_request, counter_for
from histwatch._tokens.text import MAX_COUNTED_CHARS

RECORDED = Path(__file__).parents[3] / "shared" / "data" / "usage.jsonl.gz"
HELLO = [{"role": "user", "content": "Hello there"}]


def tokens(text):
    return len(tiktoken.get_encoding("o200k_base").encode_ordinary(text))


def tool(parameters=None, name="find"):
    return {"type": "function", "function": {"name": name, "description": "Find.", "parameters": parameters}}


def request(model="gpt-4o", messages=HELLO, **body):
    return chat.FORMAT.parse_request({"model": model, "messages": messages, **body})


def count(model="gpt-4o", **body):
    return count_request(request(model, **body), counter_for(model, "chat"))


@pytest.mark.parametrize(
    "model",
    ["gpt-4o", "openai/gpt-4.1-mini", "ft:gpt-4o-2024-08-06:acme::x1", "gpt-35-turbo", "o3", "gpt-5.4-mini"],
)
def test_openai_models_are_counted_exactly(model):
    assert counter_for(model, "chat").exact


@pytest.mark.parametrize("model", ["claude-haiku-4-5", "my-deployment", "gpt-oss-20b", "o1x", "gpt-40", ""])
def test_other_models_get_o200k_and_plain_rules(model):
    counter = counter_for(model, "chat")
    assert counter.has_vocabulary and not counter.exact
    assert count(model) == 3 + 4 + 2


def test_each_family_uses_its_own_vocabulary():
    text = "请把我的航班改到下周二上午"
    assert counter_for("gpt-4.1", "chat").text(text) == tokens(text)
    older = len(tiktoken.get_encoding("cl100k_base").encode_ordinary(text))
    assert counter_for("gpt-4-0613", "chat").text(text) == older != tokens(text)


def test_the_estimate_is_never_called_exact():
    counter = counter_for("gpt-4o", "chat", "estimate")
    assert not counter.exact and not counter.has_vocabulary


def test_reasoning_models_have_a_token_less_of_framing():
    assert (count("gpt-4o"), count("o3"), count("gpt-5")) == (9, 8, 8)


def test_instructions_count_as_a_system_message():
    beside = responses.FORMAT.parse_request({"input": "Hi", "instructions": "Be brief."})
    assert count_request(beside, counter_for("gpt-4o", "responses")) == 3 + (4 + 3) + (4 + 1)


def test_a_name_adds_its_tokens():
    assert count(messages=[{**HELLO[0], "name": "example_user"}]) == count() + 3


def test_tools_join_the_system_message_or_make_one():
    counter = counter_for("gpt-4o", "chat")
    sent = request(messages=[{"role": "system", "content": "Be brief."}], tools=[tool()])
    assert counter.schemas(sent, False) == counter.schemas(sent, True) + 4


def test_legacy_functions_count_as_tools():
    assert count(functions=[tool()["function"]]) == count(tools=[tool()]) > count()


def test_a_forced_tool_adds_its_name():
    choice = {"type": "function", "function": {"name": "find"}}
    assert count(tools=[tool()], tool_choice=choice) == count(tools=[tool()], tool_choice="auto") + 8


def test_json_mode_adds_nothing():
    assert count(response_format={"type": "json_object"}) == count()


def test_spaces_in_arguments_are_not_billed():
    spaced, tight = (
        counter_for("gpt-4o", "chat").message(Message("assistant", tool_calls=(ToolCall("1", "add", text),)))
        for text in ('{\n  "a": 1,\n  "b": 2\n}', '{"a":1,"b":2}')
    )
    assert spaced == tight


def test_parallel_calls_are_billed_as_one_wrapped_call():
    counter = counter_for("gpt-4o", "chat")
    calls = Message("assistant", tool_calls=(ToolCall("1", "a", "{}"), ToolCall("2", "b", "{}")))
    results = [Message("tool", tool_results=(ToolResult(id_, "ok"),)) for id_ in "12"]
    uses = [{"recipient_name": f"functions.{name}", "parameters": {}} for name in "ab"]
    assert sum(map(counter.message, [calls, *results])) == tokens(schemas.compact({"tool_uses": uses})) + 26


def test_other_models_have_their_tools_counted_as_json():
    assert count("qwen3", tools=[tool()]) == count("qwen3") + tokens(schemas.compact([tool()]))


def test_unchanged_tools_are_written_once(monkeypatch):
    class Kind(str, enum.Enum):
        OBJECT = "object"

    written, write = [], schemas.declarations
    monkeypatch.setattr(schemas, "declarations", lambda tools: written.append(1) or write(tools))
    for kind in ("object", Kind.OBJECT):
        tools = [tool({"type": kind}, name="written_once")]
        assert count(tools=tools) == count(tools=tools)
    assert len(written) == 2


def test_a_tool_edited_in_place_is_counted_again():
    tools = [tool()]
    before = count(tools=tools)
    tools[0]["function"]["description"] = "Find a cheap flight."
    assert count(tools=tools) == before + 3


def nested():
    schema = {"type": "string"}
    for _ in range(1000):
        schema = {"type": "object", "properties": {"inner": schema}}
    return schema


def circular():
    schema = {"type": "object"}
    schema["properties"] = {"left": schema, "right": schema}
    return schema


def exploding():
    levels = {
        f"L{n}": {"properties": {k: {"$ref": f"#/$defs/L{n + 1}"} for k in "abcdef"}} for n in range(20)
    }
    return {"$defs": levels, "properties": {"top": {"$ref": "#/$defs/L0"}}}


@pytest.mark.parametrize(
    ("make", "least"), [(nested, 5000), (circular, 10), (exploding, 1000), (lambda: {"properties": 7}, 5)]
)
def test_a_schema_past_the_limits_is_estimated_and_said_to_be(make, least):
    counter, sent = counter_for("gpt-4o", "chat"), request(tools=[tool(make())])
    assert least < counter.schemas(sent, False) < 20 * least
    assert counter.guesses_schemas(sent)


def test_only_tools_that_the_app_defines_are_sure():
    counter = counter_for("gpt-4o", "responses")
    assert not counter.guesses_schemas(request(tools=[tool()]))
    assert counter.guesses_schemas(request(tools=[{"type": "web_search"}]))


def test_what_cannot_be_counted_is_said_to_be_a_guess():
    guesses = counter_for("gpt-4o", "chat").guesses_message
    assert not guesses(Message("user", "x" * MAX_COUNTED_CHARS))
    assert guesses(Message("user", "x" * (MAX_COUNTED_CHARS + 1)))
    assert guesses(Message("user", media=(Media("image"),)))
    assert guesses(Message("reasoning", opaque=True))


KEYWORDS = st.sampled_from(
    [
        *("function", "custom", "name", "description", "parameters", "format", "json_schema", "schema"),
        *("type", "properties", "items", "required", "$ref", "anyOf", "enum", "const", "default", "title"),
    ]
)
JSON = st.recursive(
    st.none() | st.integers() | st.floats() | st.sampled_from(["#", "#/properties", "array", "\ud800", ""]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYWORDS, inner, max_size=4),
    max_leaves=12,
)


@given(JSON, st.sampled_from(["gpt-4o", "gpt-5", "other"]))
def test_no_malformed_tool_raises(junk, model):
    for broken in (junk, tool(junk), tool({"properties": {"a": junk}})):
        output = {"type": "json_schema", "json_schema": {"name": "x", "schema": junk}}
        assert count(model, tools=[broken], tool_choice=junk, response_format=output) > count(model)


@pytest.mark.skipif(not RECORDED.exists(), reason="the recorded requests are not part of the repository")
def test_recorded_requests_are_counted_as_openai_billed_them():
    countable = {
        "text",
        "tools",
        "tool_calls",
        "response_format",
        "name",
        "legacy_functions",
        "reasoning_config",
    }
    errors = []
    with gzip.open(RECORDED, "rt", encoding="utf-8") as lines:
        for row in map(json.loads, lines):
            if (
                row["host"].endswith(("api.openai.com", "azure.com"))
                and re.match(r"(gpt-[345]|o\d)(?!.*search)", row["model"] or "")
                and set(row["features"]) <= countable
            ):
                sent = (chat if "chat" in row["api"] else responses).FORMAT.parse_request(row["request"])
                counted = count_request(sent, counter_for(row["model"], sent.api))
                errors.append(abs(counted / row["input_tokens"] - 1))
    assert sum(error <= 0.01 for error in errors) > 0.9 * len(errors)
    assert sorted(errors)[int(0.95 * len(errors))] < 0.05


def test_a_count_made_after_the_time_limit_is_a_guess_and_is_not_remembered():
    counter = counter_for("gpt-4o", "chat")
    message = Message("user", "Which gate?")
    tool = {"type": "function", "function": {"name": "late", "description": "查询登机口。" * 50}}
    request = chat.FORMAT.parse_request({"model": "gpt-4o", "messages": HELLO, "tools": [tool]})
    with time_limit.counting_for(-1):
        counter.text("The ferry leaves at nine. " * 2000)
        assert counter.guesses_message(message)
        assert counter.guesses_schemas(request)
    assert not counter.guesses_message(message)
    assert not counter.guesses_schemas(request)


def test_counters_that_count_differently_have_different_names():
    counters = [
        counter_for("gpt-4o", "chat"),
        counter_for("gpt-4o", "chat", "estimate"),
        counter_for("gpt-4o", "responses"),
        counter_for("gpt-4o-mini", "chat"),  # It pays more for an image.
        counter_for("gpt-5", "chat"),
        counter_for("qwen3", "chat"),  # It is not shown its earlier reasoning.
        counter_for("llama3", "chat"),
    ]
    assert len({counter.name for counter in counters}) == len(counters)
    assert counter_for("gpt-4o", "chat").name == counter_for("gpt-4.1", "chat").name


def test_a_counter_has_the_same_name_in_another_process():
    program = "from histwatch._tokens.counter import *; print(counter_for('gpt-4o', 'chat', 'estimate').name)"
    printed = subprocess.check_output([sys.executable, "-c", program], text=True)
    assert printed.strip() == counter_for("gpt-4o", "chat", "estimate").name
