"""ShareGPT, LangChain's dumps, one message a line, and folders of them."""

import gzip
import json

import pytest
from langchain_core.load import dumpd
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage, ToolMessage, messages_to_dict

from histwatch._logs import files
from histwatch._report.conversations import has_parts
from support.logs import SYSTEM, answer, conversations, question, sizes, transcript, turns, write

SHAREGPT_NAMES = {"system": "system", "user": "human", "assistant": "gpt"}


def sharegpt(messages):
    return [{"from": SHAREGPT_NAMES[one["role"]], "value": one["content"]} for one in messages]


FORMS = {
    "ShareGPT": lambda messages: [[{"conversations": sharegpt(messages)}]],
    "ShareGPT with its own system prompt": lambda messages: [
        {"system": messages[0]["content"], "conversations": sharegpt(messages[1:]), "tools": ""}
    ],
    "one message a line": lambda messages: messages,
    "with more on each line": lambda messages: [{"time": "10:00", "message": one} for one in messages],
    "under another key": lambda messages: [{"conversation": messages}],
}


@pytest.mark.parametrize("form", FORMS)
def test_the_same_messages_give_the_same_calls_in_any_form(tmp_path, form):
    messages = [SYSTEM, *transcript(3)]
    plain = conversations(write(tmp_path / "plain", [{"messages": messages}]), model="gpt-4o")
    other = conversations(write(tmp_path / "other", FORMS[form](messages)), model="gpt-4o")
    assert turns(other["chat-1"]) == [1, 2, 3]
    assert other["chat-1"].calls == plain["chat-1"].calls


@pytest.mark.parametrize("call", ["function_call", "gpt"])
def test_a_tool_result_in_sharegpt_is_no_turn_and_no_fault(tmp_path, call):
    said = [
        ("human", "When is the boat?"),
        (call, '{"name": "find", "arguments": {"day": 1}}'),
        ("observation", "At noon."),
        ("gpt", "It leaves at noon."),
    ]
    tools = json.dumps([{"name": "find", "description": "Finds a boat", "parameters": {}}])
    log = {"id": "x", "tools": tools, "conversations": [{"from": who, "value": text} for who, text in said]}
    (chat,) = conversations(write(tmp_path / "log", [log, {"conversations": []}])).values()
    assert (turns(chat), chat.findings) == ([1, 1], [])
    assert chat.last.tool_result_tokens > 0 < chat.last.parts.tool_schemas


def test_an_unknown_speaker_in_sharegpt_is_named(tmp_path):
    log = {"conversations": [{"from": "human", "value": "Hi"}, {"from": "narrator", "value": "Later."}]}
    with pytest.raises(ValueError, match='line 1: message 2 needs a "value", and a "from" that is one of'):
        conversations(write(tmp_path / "log", [log]))


@pytest.mark.parametrize("as_list", [False, True])
def test_lines_of_several_conversations_are_parted_by_their_ids(tmp_path, as_list):
    pairs = zip(transcript(2, "a"), transcript(2, "b"), strict=True)
    lines = [{"session_id": chat, **one} for pair in pairs for chat, one in zip("ab", pair, strict=True)]
    found = conversations(write(tmp_path / "log", [lines] if as_list else lines))
    assert {name: turns(chat) for name, chat in found.items()} == {"a": [1, 2], "b": [1, 2]}


def test_without_ids_the_opening_system_prompt_starts_a_chat(tmp_path):
    found = conversations(write(tmp_path / "log", [SYSTEM, *transcript(2), SYSTEM, *transcript(3, "b")]))
    assert {name: turns(chat) for name, chat in found.items()} == {"chat-1": [1, 2], "chat-2": [1, 2, 3]}


def test_a_bad_line_among_messages_is_named(tmp_path):
    with pytest.raises(ValueError, match='line 2: the message has no "content"'):
        conversations(
            write(tmp_path / "log", [question(1), {"role": "assistant", "said": "Hi"}, question(2)])
        )


def test_usage_beside_a_reply_is_that_calls_total(tmp_path):
    usage = {"input_tokens": 5, "cache_read_input_tokens": 95, "output_tokens": 9}
    lines = [question(1), {**answer(1), "model": "claude-sonnet-4-5", "usage": usage}]
    (chat,) = conversations(write(tmp_path / "log", lines)).values()
    assert (sizes(chat), chat.last.cached_tokens, chat.last.model) == ([100], 95, "claude-sonnet-4-5")


def reply(text, input_tokens, **more):
    usage = {"input_tokens": input_tokens, "output_tokens": 9, "total_tokens": input_tokens + 9}
    return AIMessage(text, usage_metadata=usage, response_metadata={"model_name": "gpt-4o"}, **more)


DUMPS = {
    "messages_to_dict": lambda messages: [messages_to_dict(messages)],
    "dumpd": lambda messages: [dumpd(messages)],
    "a state": lambda messages: [{"values": dumpd({"messages": messages})}],
    "model_dump, one a line": lambda messages: [one.model_dump() for one in messages],
    "rows of a table": lambda messages: [
        [{"id": 1, "session_id": "s", "message": one} for one in messages_to_dict(messages)]
    ],
}


@pytest.mark.parametrize("dump", DUMPS)
def test_langchains_messages_have_the_providers_totals(tmp_path, dump):
    messages = [
        SystemMessage("Be brief."),
        HumanMessage("When is the boat?"),
        reply("", 60, tool_calls=[{"id": "c", "name": "find", "args": {"day": 1}}]),
        ToolMessage("At noon.", tool_call_id="c"),
        reply("It leaves at noon.", 90),
        HumanMessage("And back?"),
        reply("At six.", 110),
    ]
    (chat,) = conversations(write(tmp_path / "log", DUMPS[dump](messages))).values()
    assert (sizes(chat), turns(chat), chat.last.model) == ([60, 90, 110], [1, 1, 2], "gpt-4o")
    assert chat.findings == []


def test_an_app_that_saves_more_than_it_sends_gets_the_providers_curve_without_parts(tmp_path):
    messages = []
    for turn in range(8):
        messages += [HumanMessage(f"Question {turn}. " + "word " * 200), reply(f"Answer {turn}.", 220)]
    (chat,) = conversations(write(tmp_path / "log", [messages_to_dict(messages)])).values()
    assert (sizes(chat), chat.shape, chat.findings) == ([220] * 8, "flat", [])
    assert not any(map(has_parts, chat.calls))


def test_a_folder_is_read_to_any_depth_and_other_files_are_named(tmp_path):
    write(tmp_path / "a.jsonl", transcript(2))
    write(tmp_path / ".hidden" / "c.jsonl", transcript(4, "c"))
    packed = write(tmp_path / "old" / "b", transcript(3, "b"))
    packed.write_bytes(gzip.compress(packed.read_bytes()))
    (tmp_path / "notes.txt").write_text("Some notes")
    warnings = []
    assert sorted(len(chat.calls) for chat in conversations(tmp_path, warnings).values()) == [2, 3]
    (warning,) = warnings
    assert "skipped 1 file" in warning
    assert "notes.txt: line 1 is not valid JSON" in warning


def test_a_broken_log_in_a_folder_is_an_error(tmp_path):
    write(tmp_path / "a.jsonl", [{"messages": transcript(1)}, {"messages": "Hi"}])
    with pytest.raises(ValueError, match=r"a\.jsonl: line 2"):
        conversations(tmp_path)


def test_the_limit_on_a_line_applies_after_unpacking(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "MAX_CHARACTERS", 2_000_000)
    (tmp_path / "log").write_bytes(
        gzip.compress(json.dumps([{"role": "user", "content": "a" * 5_000_000}]).encode())
    )
    with pytest.raises(ValueError, match="line 1 is longer than"):
        conversations(tmp_path / "log")


def test_show_prints_a_prompt_from_any_log_with_text(cli, tmp_path):
    log = write(tmp_path / "log", [{"conversations": sharegpt(transcript(3))}])
    status, out, _ = cli("show", log, "--turn", 2)
    assert (status, "Question 2" in out, "Question 3" in out) == (0, True, False)
