"""Ids of conversations and of tool calls, which a log may spell oddly, hide or leave out."""

import pytest

from support.logs import answer, conversations, question, transcript, turns, write

TWO_USERS = {
    "a wide space": ["客服\u3000甲", "客服\u3000乙"],
    "a no-break space": ["desk\u00a0one", "desk one"],
    "a space of no width": ["a\u200bb", "a\u200bc"],
    "a line end": ["a\n", "b\n"],
    "long, and alike at the start": ["x" * 300 + "a", "x" * 300 + "b"],
    "numbers from a table": [0.0, 1.0],
    "MongoDB's": [{"$oid": "a"}, {"$oid": "b"}],
}


@pytest.mark.parametrize("kind", TWO_USERS)
def test_ids_that_differ_keep_two_users_apart(tmp_path, kind):
    lines = [{"session_id": id, **message} for message in transcript(3) for id in TWO_USERS[kind]]
    found = conversations(write(tmp_path / "log", lines))
    assert [turns(chat) for chat in found.values()] == [[1, 2, 3]] * 2


@pytest.mark.parametrize("placeholder", ["[Scrubbed due to 'session']", "[REDACTED]", "__REDACTED__", "***"])
def test_a_placeholder_is_no_id_and_another_key_may_have_it(tmp_path, placeholder):
    logs = [{"session_id": placeholder, "thread_id": name, "messages": transcript(1, name)} for name in "ab"]
    assert list(conversations(write(tmp_path / "log", logs))) == ["a", "b"]


def tool_loop(call_ids, result_ids, names=False):
    tools = ("tides", "timetable")
    calls = [
        {"id": id, "function": {"name": name, "arguments": "{}"}}
        for id, name in zip(call_ids, tools, strict=False)
    ]
    results = [
        {"role": "tool", "tool_call_id": id, "name": name if names else None, "content": name * 20 * size}
        for id, name, size in zip(result_ids, tools, (1, 9), strict=False)
    ]
    return [question(1), {"role": "assistant", "content": "", "tool_calls": calls}, *results, answer(1)]


def read(tmp_path, messages):
    (chat,) = conversations(write(tmp_path / "log", [{"model": "gpt-4o", "messages": messages}])).values()
    return chat


@pytest.mark.parametrize("names", [True, False])
@pytest.mark.parametrize("result_ids", [["c1", "c2"], [None, None]])
@pytest.mark.parametrize("call_ids", [["c1", "c2"], [None, None]])
def test_calls_and_results_whose_ids_were_left_out_are_paired(tmp_path, call_ids, result_ids, names):
    chat = read(tmp_path, tool_loop(call_ids, result_ids, names))
    assert (turns(chat), chat.findings, chat.last.largest[0].tool) == ([1, 1], [], "timetable")


def test_a_log_that_leaves_out_the_calls_too_has_no_broken_pair(tmp_path):
    assert read(tmp_path, tool_loop([], [None, None])).findings == []


@pytest.mark.parametrize(("call_ids", "result_ids"), [([None, None], ["c1"]), (["c1"], ["c2"]), ([], ["c1"])])
def test_a_pair_that_is_really_broken_is_still_found(tmp_path, call_ids, result_ids):
    chat = read(tmp_path, tool_loop(call_ids, result_ids))
    assert [finding.code for finding in chat.findings] == ["broken_tool_pair"]
