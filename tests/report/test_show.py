import gzip
import json

import openai
import pytest
from hypothesis import given
from hypothesis import strategies as st

import histwatch
from histwatch._prompt.listing import ListedMessage
from histwatch._report.prompts import changes, placed
from support.dialogue import assistant, system, tool_call, tool_result, user
from support.transport import Provider, chat_reply

SYSTEM = system("You sell ferry tickets.")
TOOLS = [{"type": "function", "function": {"name": "look_up", "description": "Finds a sailing."}}]


@pytest.fixture
def kept(tmp_path, watch):
    """`kept(first, second, ...)` sends each prompt through the real client, and gives the prompts file."""
    path = tmp_path / "prompts.db"
    watch(prompts=path)
    provider = Provider(openai)

    def send(*prompts, conversation="chat", **options):
        for messages, following in zip(prompts, [*prompts[1:], []], strict=True):
            replies = [message for message in following if message["role"] == "assistant"] or [assistant()]
            choice = {"index": 0, "message": replies[-1], "finish_reason": "stop"}
            provider.reply = chat_reply(choices=[choice], usage=None)
            with histwatch.conversation(conversation):
                provider.client().chat.completions.create(model="gpt-4o", messages=messages, **options)
        return path

    return send


def growing(turns):
    history, prompts = [SYSTEM], []
    for turn in range(1, turns + 1):
        history.append(user(f"Question {turn}?"))
        prompts.append(list(history))
        history.append(assistant(f"Answer {turn}."))
    return prompts


def test_a_turn_is_shown_with_roles_parts_and_tokens(kept, cli):
    status, out, _ = cli("show", kept(*growing(3), tools=TOOLS), "--turn", 2)
    assert status == 0
    assert out.startswith("Conversation chat, turn 2 (call 2): ")
    assert "Tools and output format | part tool schemas" in out
    assert "look_up: Finds a sailing." in out
    assert "Message 1 | role system | part system | 9 tokens\n    You sell ferry tickets." in out
    assert "Message 2 | role user | part history" in out
    assert "Message 4 | role user | part current" in out
    assert "Question 3" not in out


def test_marked_text_has_its_own_part(kept, cli):
    profile = histwatch.mark("The customer lives on the north island and has a dog.", "memory")
    out = cli("show", kept([system(f"You sell ferry tickets.\n{profile}"), user()]))[1]
    assert "| part system 9 + memory 12 |" in out


def test_the_diff_of_a_compaction_is_what_the_model_no_longer_sees(kept, cli):
    prompts = growing(4)
    prompts[-1] = [
        SYSTEM,
        system("Summary of the conversation so far: they want a ticket."),
        *prompts[-1][5:],
    ]
    out = cli("show", kept(*prompts), "--diff")[1]
    removed = [line.removeprefix("  - ") for line in out.splitlines() if line.startswith("  - ")]
    assert removed == ["Question 1?", "Answer 1.", "Question 2?", "Answer 2."]
    assert "3 added" in out
    assert "Question 3?" not in out


def test_a_block_that_moves_and_a_masked_result_are_not_removals(kept, cli):
    note, call = user("Here are the open files: timetable.txt"), tool_call()
    result = tool_result(call)
    start = [SYSTEM, user(), call]
    middle = [assistant(), user(), assistant()]
    before = [*start, result, note, *middle[:2]]
    after = [*start, {**result, "content": "[removed]"}, *middle, note, user()]
    out = cli("show", kept(before, after), "--diff")[1]
    assert "Moved: Message 8" in out
    assert "Masked: Message 4" in out
    assert "Removed" not in out


def test_only_the_changed_lines_of_a_system_prompt_are_shown(kept, cli):
    prompts = growing(2)
    for minute, prompt in enumerate(prompts):
        prompt[0] = system(f"你卖船票。\n现在是 9:0{minute}")
    out = cli("show", kept(*prompts), "--diff")[1]
    assert "  - 现在是 9:00\n  + 现在是 9:01" in out
    assert "你卖船票" not in out


def test_a_window_over_similar_messages_is_not_read_as_edits(kept, cli):
    prompts = growing(3)
    out = cli("show", kept(prompts[1], [SYSTEM, *prompts[2][3:]]), "--diff")[1]
    assert "2 added" in out
    assert "2 removed" in out


def test_one_call_of_a_turn_is_compared_with_the_call_before(kept, cli):
    first, second = tool_call("look_up"), tool_call("book")
    prompt = [SYSTEM, user(), first, tool_result(first), second, tool_result(second)]
    out = cli("show", kept(prompt[:2], prompt[:4], prompt), "--call", 2, "--diff")[1]
    assert "look_up(" in out
    assert "book(" not in out


def test_each_agent_has_its_own_prompts_from_its_first_call(cli, watch, tmp_path):
    calls = tmp_path / "calls.jsonl"
    watch(record=calls, prompts=tmp_path / "prompts.db")
    provider = Provider(openai)
    histories = {name: [system(f"{name.title()} is your job.")] for name in ("planning", "research")}
    for turn in range(1, 5):
        for name, history in histories.items():
            history.append(user(f"Task {turn} for {name}."))
            answer = assistant(f"The {name} for task {turn} is done, and here is what came of it.")
            choice = {"index": 0, "message": answer, "finish_reason": "stop"}
            provider.reply = chat_reply(choices=[choice], usage=None)
            options = {"tools": TOOLS} if name == "research" else {}
            with histwatch.conversation("team"), histwatch.labels(agent=name):
                provider.client().chat.completions.create(model="gpt-4o", messages=history, **options)
            history.append(answer)
    path = tmp_path / "prompts.db"
    assert "Task 1 for planning." in cli("show", path, "--turn", 1)[1]
    assert "Task 1 for research." in cli("show", path, "--turn", 1, "--agent", "research")[1]
    assert "removed" not in cli("show", path, "--turn", 2, "--diff")[1]
    (team,) = json.loads(cli("report", calls, "--json")[1])["conversations"]
    assert [curve["rejoined"] for curve in (team, *team["agents"])] == [False, False]


def test_an_id_that_starts_again_has_the_name_that_a_report_gives_it(kept, cli):
    kept(*growing(3))
    path = kept([SYSTEM, user("Is there a boat today?")])
    assert cli("show", path)[1].startswith("Conversation chat (2), turn 1")
    _, out, err = cli("show", path, "--conversation", "chat")
    assert ("Question 3?" in out, "--conversation: chat (2)" in err) == (True, True)


def test_text_stays_text(kept, cli):
    out = cli("show", kept([user("\x1b]0;title\x07[red]x[/red]\r\nMessage 9 | 你\u3000好 :smile:\u202e")]))[1]
    assert "    \\x1b]0;title\\x07[red]x[/red]\n    Message 9 | 你\u3000好 :smile:\\u202e" in out


def test_the_latest_conversation_is_shown_and_the_others_are_named(kept, cli):
    kept([user("First.")], conversation="north-1")
    path = kept([user("Second.")], conversation="south-1")
    _, out, err = cli("show", path)
    assert "Second." in out
    assert "north-1" in err
    assert "First." in cli("show", path, "--conversation", "nor")[1]


def test_a_chat_log_is_shown_too(tmp_path, cli):
    path = tmp_path / "log.json"
    path.write_text(json.dumps({"model": "gpt-4o", "messages": [*growing(3)[-1], assistant()]}))
    out = cli("show", path, "--turn", 2, "--diff")[1]
    assert "  + Question 2?" in out
    assert "Question 1?" not in out


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--turn", 9], "no turn 9 of this conversation; the first is 1 and the last is 2"),
        (["--conversation", "other"], "no conversation has the id 'other'; the file has chat"),
        (["--agent", "router"], "no agent 'router'"),
    ],
)
def test_a_wrong_choice_gets_one_line(kept, cli, options, cause):
    status, _, err = cli("show", kept(*growing(2)), *options)
    assert (status, err.count("\n")) == (2, 1)
    assert cause in err


def test_a_file_with_no_text_gets_one_line(kept, cli, fixtures, tmp_path):
    cut = tmp_path / "cut.db"
    cut.write_bytes(kept(*growing(2)).read_bytes()[:5000])
    packed = tmp_path / "prompts.gz"
    packed.write_bytes(gzip.compress((tmp_path / "prompts.db").read_bytes()))
    causes = {
        packed: "unpack it first",
        fixtures / "recording_v1_chats.jsonl": "holds no prompt text",
        tmp_path / "missing": "No such file",
        cut: "cannot be used as a prompts file",
    }
    for path, cause in causes.items():
        status, _, err = cli("show", path)
        assert (status, err.count("\n")) == (2, 1)
        assert cause in err


MESSAGES = st.builds(
    ListedMessage,
    role=st.sampled_from(["user", "assistant"]),
    text=st.text("ab", max_size=3),
    parts=st.just({"history": 1}),
    is_estimate=st.just(False),
)


@given(st.lists(MESSAGES, max_size=12), st.lists(MESSAGES, max_size=12))
def test_every_message_is_in_exactly_one_change(before, after):
    before, after = placed(before), placed(after)
    found = changes(before, after)
    assert [change.entry for change in found if change.kind != "removed"] == after
    earlier = [change.before or change.entry for change in found if change.kind != "added"]
    assert sorted(earlier, key=lambda entry: entry.position) == before
