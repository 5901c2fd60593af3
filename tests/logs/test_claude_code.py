from itertools import count

import pytest

from support.logs import conversations, sizes, turns, write


class Session:
    """Writes lines as Claude Code does. Each names the line before it."""

    ids = count(1)

    def __init__(self, **shared):
        self.lines = []
        self.parent = None
        self.shared = {"sessionId": "s", "isSidechain": False, **shared}

    def add(self, kind, **line):
        number = next(self.ids)
        time = f"2026-03-01T{number // 3600:02}:{number // 60 % 60:02}:{number % 60:02}.000Z"
        own = {"type": kind, "uuid": f"line-{number}", "parentUuid": self.parent, "timestamp": time}
        self.lines.append(self.shared | own | line)
        self.parent = own["uuid"]
        return self.parent

    def user(self, content, **line):
        return self.add("user", message={"role": "user", "content": content}, **line)

    def result(self, call, **line):
        return self.user(
            [{"type": "tool_result", "tool_use_id": call, "content": f"Result of {call}"}], **line
        )

    def reply(self, tokens, *calls, id=None, output=20):
        blocks = [{"type": "tool_use", "id": call, "name": "Read", "input": {"path": call}} for call in calls]
        message = {
            "id": id or f"reply-{next(self.ids)}",
            "role": "assistant",
            "model": "claude-sonnet-4-5",
            "content": blocks or [{"type": "text", "text": f"Done at {tokens} tokens."}],
            "usage": {"input_tokens": 4, "cache_read_input_tokens": tokens - 4, "output_tokens": output},
        }
        return self.add("assistant", message=message)

    def turns(self, *totals):
        for tokens in totals:
            self.user(f"Do the task that takes {tokens} tokens.")
            self.reply(tokens)
        return self


def read(tmp_path, lines):
    return conversations(write(tmp_path / "session.jsonl", lines))


def test_the_lines_of_one_reply_are_one_call_even_with_a_result_between_them(tmp_path):
    session = Session()
    session.user("Read both files.")
    first = session.reply(20_000, "a", id="one", output=1)
    session.result("a", parentUuid=first)
    second = session.reply(20_000, "b", id="one", output=80)
    session.result("b", parentUuid=second)
    session.user("Instructions that a skill added", isMeta=True)
    session.reply(20_300)
    others = [{"type": "file-history-snapshot", "snapshot": {}}, {"type": "a-later-kind"}]
    (chat,) = read(tmp_path, others + session.lines).values()
    assert (sizes(chat), turns(chat), chat.findings) == ([20_000, 20_300], [1, 1], [])
    assert (chat.calls[0].output_tokens, chat.calls[0].cached_tokens) == (80, 19_996)
    assert chat.last.parts.other > 20_000  # the system prompt and the tools are not in the file


@pytest.mark.parametrize("own_file", [False, True])
def test_each_sub_agent_has_a_curve_of_its_own(tmp_path, own_file):
    main = Session().turns(20_000)
    agents = [Session(isSidechain=True, **({"agentId": name} if own_file else {})) for name in "xy"]
    for agent, tokens in zip(agents, (9000, 7000), strict=True):
        agent.turns(tokens, tokens + 100)
    if own_file:
        for agent, name in zip(agents, "xy", strict=True):
            write(tmp_path / "s" / "subagents" / f"agent-{name}.jsonl", agent.lines)
    else:
        main.lines += [line for pair in zip(*(agent.lines for agent in agents), strict=True) for line in pair]
    write(tmp_path / "s.jsonl", main.turns(20_100).lines)
    assert {name: sizes(chat) for name, chat in conversations(tmp_path).items()} == {
        "s": [20_000, 20_100],
        "s/sub-agent-1": [9000, 9100],
        "s/sub-agent-2": [7000, 7100],
    }


def test_a_compaction_is_seen_and_the_turns_go_on(tmp_path):
    session = Session().turns(20_000, 60_000, 150_000)
    session.add("system", subtype="compact_boundary", parentUuid=None, logicalParentUuid=session.parent)
    summary = (
        "This session is being continued from a previous conversation that ran out of context. Summary: "
    )
    session.user(summary + "Three tasks are done.", isCompactSummary=True)
    (chat,) = read(tmp_path, session.turns(22_000, 23_000).lines).values()
    assert turns(chat) == [1, 2, 3, 4, 5]
    assert [call.compaction is not None for call in chat.calls] == [False, False, False, True, False]
    assert chat.calls[3].message_count == 2


def test_going_back_to_an_earlier_reply_leaves_out_what_followed_it(tmp_path):
    session = Session().turns(20_000)
    kept = session.parent
    session.turns(21_000, 22_000).parent = kept
    (chat,) = read(tmp_path, session.turns(20_500).lines).values()
    assert [call.message_count for call in chat.calls] == [1, 3, 5, 3]


def test_lines_that_a_resumed_session_repeats_count_once(tmp_path):
    session = Session().turns(20_000, 20_100)
    write(tmp_path / "1.jsonl", session.lines)
    session.shared["sessionId"] = "resumed"
    write(tmp_path / "2.jsonl", session.turns(20_200).lines)
    found = conversations(tmp_path)
    assert (sizes(found["s"]), sizes(found["resumed"]), turns(found["resumed"])) == (
        [20_000, 20_100],
        [20_200],
        [3],
    )


def test_a_reply_that_claude_code_wrote_itself_is_no_call(tmp_path):
    session = Session().turns(20_000, 20_100)
    session.lines[-1]["message"] |= {"model": "<synthetic>", "usage": {"input_tokens": 0}}
    assert sizes(read(tmp_path, session.lines)["s"]) == [20_000]


def test_the_agent_sdks_stream_is_read_too(tmp_path):
    lines = [
        {"type": line["type"], "message": line["message"], "session_id": "s", "parent_tool_use_id": None}
        for line in Session().turns(20_000, 20_100).lines[1:]
    ]
    start = {"type": "system", "subtype": "init", "session_id": "s"}
    assert sizes(read(tmp_path, [start, *lines, {"type": "result"}])["s"]) == [20_000, 20_100]


def test_a_prompt_that_is_too_long_is_a_refused_call(tmp_path):
    session = Session().turns(150_000, 190_000)
    session.user("Read the last file too.")
    said = {"model": "<synthetic>", "content": [{"type": "text", "text": "Prompt is too long"}]}
    session.add("assistant", message=said, isApiErrorMessage=True)
    chat = read(tmp_path, session.lines)["s"]
    assert (chat.refused, turns(chat), chat.last.model) == (True, [1, 2, 3], "claude-sonnet-4-5")
    assert chat.last.input_tokens == pytest.approx(190_000, abs=100)

    session.add("system", subtype="compact_boundary")
    session.user("A summary of the work.", isCompactSummary=True)
    session.reply(25_000)
    chat = read(tmp_path, session.lines)["s"]
    assert (chat.refused, chat.compactions, chat.last.input_tokens) == (False, 1, 25_000)


@pytest.mark.parametrize("position", [-1, -2])
def test_a_line_of_a_reply_with_an_input_of_zero_does_not_hide_its_total(tmp_path, position):
    session = Session().turns(20_000)
    session.user("Read the file.")
    session.reply(22_000, id="one")
    session.reply(22_000, "a", id="one")
    session.lines[position]["message"]["usage"] = {"input_tokens": 0, "output_tokens": 0}
    assert sizes(read(tmp_path, session.lines)["s"]) == [20_000, 22_000]


@pytest.mark.parametrize("has_summary", [True, False])
def test_a_compaction_in_the_middle_of_a_turn_does_not_start_a_new_conversation(tmp_path, has_summary):
    session = Session().turns(100_000, 150_000)
    session.user("Read the file.")
    session.reply(180_000, "a")
    session.result("a")
    session.add("system", subtype="compact_boundary")
    if has_summary:
        session.user("两项任务已完成 正在读取文件。", isCompactSummary=True)
    session.reply(25_000, "b")
    session.result("b")
    session.reply(25_500)
    (chat,) = read(tmp_path, session.turns(26_000).lines).values()
    assert (turns(chat), chat.compactions) == ([1, 2, 3, 3, 3, 4], 1)
    assert sizes(chat)[3:] == [25_000, 25_500, 26_000]


READ = {"name": "Read", "description": "Reads a file. " * 99, "input_schema": {"type": "object"}}


@pytest.mark.parametrize("schema", [READ, READ["input_schema"]])
def test_snapshots_give_the_system_prompt_and_the_tools_also_of_the_call_before_them(tmp_path, schema):
    session = Session()
    session.add("attachment", attachment={"type": "prompt_snapshot", "systemPrompt": ["Be careful. " * 99]})
    session.turns(2000)
    tool = {"name": "Read", "description": READ["description"], "schema": schema}
    session.add("attachment", attachment={"type": "prompt_snapshot", "tools": [tool]})
    first, second = read(tmp_path, session.turns(2030).lines)["s"].calls
    assert min(first.parts.system, first.parts.tool_schemas) > 250
    assert second.parts.tool_schemas == pytest.approx(first.parts.tool_schemas, rel=0.05)


def printed(*endings):
    """A turn of two calls as `stream-json` prints it. Each ending follows one of them."""
    session = Session()
    session.user("Read the file.")
    session.reply(20_000, "a", output=1)
    session.result("a")
    session.reply(20_100, output=1)
    lines = [{"type": line["type"], "message": line["message"]} for line in session.lines]
    lines = [*lines[:2], endings[0], *lines[2:], endings[1]]
    return [line | {"session_id": "s", "parent_tool_use_id": None} for line in lines if line]


def outputs(tmp_path, lines):
    return [call.output_tokens for call in read(tmp_path, lines)["s"].calls]


def test_in_a_stream_the_calls_of_a_turn_share_the_output_of_its_result(tmp_path):
    result = {"type": "result", "usage": {"input_tokens": 40_100, "output_tokens": 500}}
    first, second = outputs(tmp_path, printed(None, result))
    assert (first + second, 100 < first < second) == (500, True)


def test_in_a_stream_with_partial_messages_each_call_has_its_own_output(tmp_path):
    events = [{"type": "message_delta", "usage": {"output_tokens": count}} for count in (400, 30)]
    assert outputs(tmp_path, printed(*({"type": "stream_event", "event": one} for one in events))) == [
        400,
        30,
    ]


def test_without_a_result_for_just_these_calls_their_text_is_counted(tmp_path):
    result = {"type": "result", "usage": {"input_tokens": 90_000, "output_tokens": 500}}
    assert all(1 < count < 20 for count in outputs(tmp_path, printed(None, result)))
