import gzip
import json
import random
from pathlib import Path

import pytest

from histwatch._findings import evidence_of
from histwatch._formats import messages as anthropic
from histwatch._formats import responses
from histwatch._model import Reply
from support.dialogue import (
    SYSTEM,
    TOOLS,
    Chat,
    Worker,
    assistant,
    billed,
    summarising,
    system,
    tool_call,
    tool_result,
    user,
    window,
    words,
)

LIMIT = 10_000
RULES = words(1_300)
STAGES = [words(600) for _ in range(3)]
AIRLINE = Path(__file__).parents[3] / "shared" / "data" / "airline.jsonl.gz"


def chat(*args, watermark=None, **options):
    return Chat(Worker(LIMIT, watermark=watermark), *args, **options)


def inserting(message):
    return lambda history: [*history[:-1], message(), history[-1]]


def with_large_result(*policy, turns_before=4):
    talked = chat(*policy, tools=TOOLS).talk(turns_before)
    talked.use_tool(size=3_000)
    return talked


def giving_a_code(policy, text="The order is ZK48PQ, for lee@example.org."):
    talked = chat(policy)
    talked.say(text)
    return talked.talk(8)


def in_a_tool_loop(**options):
    talked = chat(**options)
    talked.use_tool(size=200, rounds=16)
    return talked


def storing_results_twice():
    talked = chat(lambda history: [*history, history[-1]] if history[-1]["role"] == "tool" else history)
    talked.use_tool(size=60, rounds=3)
    return talked


FAULTS = [
    ("unbounded", lambda: chat().talk(6, size=150)),
    ("unbounded", in_a_tool_loop),
    ("near_limit", lambda: chat(usage=lambda m: billed(m) + 8_100).talk(2)),
    ("output_squeezed", lambda: chat(max_tokens=9_900).talk(3)),
    ("silent_truncation", lambda: chat(usage=lambda m: min(billed(m), 500)).talk(8, size=100)),
    ("silent_truncation", lambda: chat(usage=lambda m: min(billed(m), 3_000)).talk(22, size=100)),
    ("large_block", with_large_result),
    ("repeated_content", lambda: chat(inserting(lambda: system("用户没有回应，请问是否还在。"))).talk(4)),
    ("repeated_content", lambda: chat(inserting(lambda: system(f"Current state:\n{words(9)}"))).talk(4)),
    ("repeated_content", lambda: chat(inserting(lambda: user(RULES[:90]))).talk(5)),
    ("repeated_content", lambda: chat(head=lambda turn: [SYSTEM] * turn).talk(5)),
    (
        "repeated_content",
        lambda: chat(head=lambda t: [system(SYSTEM["content"] + " Ask if they are still there." * t)]).talk(
            5
        ),
    ),
    ("duplicated_history", lambda: chat(lambda h: h[:-1] + h).talk(4)),
    (
        "duplicated_history",
        lambda: chat(lambda h: [*h[:-1], user("\n".join(m["content"] for m in h))]).talk(4),
    ),
    ("duplicated_history", lambda: chat(lambda h: [*h, h[-1]]).talk(4)),
    ("duplicated_history", lambda: chat(lambda h: h[:2] + h if len(h) == 21 else h).talk(12)),
    ("duplicated_history", lambda: chat(lambda h: h[:1] + h if len(h) == 21 else h).talk(12)),
    ("duplicated_history", storing_results_twice),
    ("large_block", lambda: with_large_result(window(7))),
    ("large_block", lambda: with_large_result(turns_before=0)),
    ("compaction_missing", lambda: chat(watermark=300).talk(12)),
    ("compaction_missing", lambda: in_a_tool_loop(watermark=1_000)),
    ("compaction_late", lambda: chat(summarising(20)).talk(12, size=490)),
    ("compaction_late", lambda: chat(watermark=12_000).talk(2)),
    ("compaction_thrash", lambda: chat(summarising(4)).talk(9)),
    ("cache_busting", lambda: chat(head=lambda turn: [system(f"Time: 9:{turn:02}\n{RULES}")]).talk(5)),
    ("cache_busting", lambda: chat(window(9)).talk(10, size=200)),
    ("system_swapped", lambda: chat(head=lambda turn: [system(STAGES[turn // 2])]).talk(5)),
    ("broken_tool_pair", lambda: chat(inserting(lambda: tool_result(tool_call()))).talk(1)),
    ("broken_tool_pair", lambda: chat(inserting(tool_call)).talk(1)),
    ("dropped_facts", lambda: giving_a_code(window(5))),
    ("dropped_facts", lambda: giving_a_code(summarising(8), "我的订单号是88213907，请查一下。")),
]

HEALTHY = {
    "a short chat": lambda: chat().talk(8),
    "a compaction at its watermark": lambda: chat(summarising(20), watermark=450).talk(40),
    "a small window": lambda: chat(window(7)).talk(20),
    "a summary that keeps the code": lambda: giving_a_code(
        summarising(8, label="Summary of the conversation so far: ZK48PQ, lee@example.org. ")
    ),
    "a date that leaves a window": lambda: giving_a_code(window(5), "Deliver on 2027-03-14 at 10am, 25kg."),
    "a clock at the end of the prompt": lambda: chat(
        head=lambda t: [system(f"{RULES}\nTime: 9:{t:02}")]
    ).talk(8),
    "version numbers that leave a window": lambda: giving_a_code(window(5), "I use python3.12 and gpt-4o."),
    "code with the same first line": lambda: chat(
        lambda h: [*h[:-1], user(f"from sklearn.model_selection import train_test_split\n{words(60)}")]
    ).talk(6),
    "a clock in a one-paragraph prompt": lambda: chat(
        head=lambda t: [system(f"{STAGES[0]} at 9:{t:02}")]
    ).talk(6),
    "documents under a short instruction": lambda: chat(
        head=lambda _: [system(f"{SYSTEM['content']}\n\n{words(520)}")]
    ).talk(5),
    "more and more documents that replace each other": lambda: chat(
        head=lambda t: [system(SYSTEM["content"] + "".join(f"\nDocument:\n{words(20)}" for _ in range(t)))]
    ).talk(8),
    "one handoff": lambda: chat(head=lambda turn: [system(STAGES[turn > 3])]).talk(8),
    "a denser vocabulary": lambda: chat(usage=lambda m: round(0.7 * billed(m))).talk(12, size=50),
    "an instruction that lasts one call": lambda: chat(
        lambda h: [*[m for m in h if m["role"] != "system"], system("Ask if they are still there.")]
    ).talk(8),
}


@pytest.mark.parametrize(("code", "play"), FAULTS, ids=[code for code, _ in FAULTS])
def test_a_fault_raises_its_finding_with_evidence_and_no_prompt_text(code, play):
    raised = [f for record in play().records for f in record.findings if f.code == code]
    assert [finding.first for finding in raised] == [True] + [False] * (len(raised) - 1)
    assert any(character.isdigit() for character in evidence_of(raised[0]))
    assert not any(text in evidence_of(raised[0]) for text in ("garden", "ZK48PQ", "maple", "还在"))


@pytest.mark.parametrize("name", HEALTHY)
def test_a_healthy_app_raises_nothing(name):
    assert HEALTHY[name]().findings == set()


def test_a_large_block_is_named_by_position_and_tool():
    (finding,) = [f for f in with_large_result().last.findings if f.code == "large_block"]
    assert evidence_of(finding).startswith("Message 12 (tool, look_up) has 3,0")


def test_a_watermark_quiets_the_alert_only_while_it_is_respected():
    records = chat(watermark=300).talk(12).records
    assert [records[4].growth.unbounded, records[-1].growth.unbounded] == [False, True]


def test_duplicated_history_does_not_inflate_the_turn():
    assert chat(lambda history: history[:-1] + history).talk(5).turns == [1, 2, 3, 4, 5]


@pytest.mark.parametrize("whole", [True, False])
def test_tool_pairs_are_checked_in_the_responses_and_anthropic_formats(whole):
    items = [
        {"type": "function_call", "call_id": "c1", "name": "f", "arguments": "{}"},
        {"type": "function_call_output", "call_id": "c1", "output": "done"},
    ]
    blocks = [
        {"role": "assistant", "content": [{"type": "tool_use", "id": "c1", "name": "f", "input": {}}]},
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "c1", "content": "done"}]},
    ]
    for request in (
        responses.FORMAT.parse_request({"model": "m", "input": [user(), *items[not whole :]]}),
        anthropic.FORMAT.parse_request({"model": "m", "messages": [user(), *blocks[not whole :]]}),
    ):
        record = Worker().analyzer.analyse(request, Reply())
        assert [finding.code for finding in record.findings] == ["broken_tool_pair"] * (not whole)


def test_a_cache_breakpoint_that_moves_is_no_edit():
    def with_breakpoint(message):
        block = {"type": "text", "text": message["content"], "cache_control": {"type": "ephemeral"}}
        return {**message, "content": [block]}

    worker, history = Worker(), []
    for _ in range(7):
        history.append(user())
        sent = [with_breakpoint(m) if m in history[-3::2] else m for m in history]
        history.append(assistant(1_100))
        request = anthropic.FORMAT.parse_request({"model": "m", "messages": sent})
        assert (
            worker.analyzer.analyse(request, Reply((anthropic.FORMAT.parse_item(history[-1]),))).findings
            == ()
        )


def test_a_user_who_repeats_a_short_answer_raises_nothing():
    talked, rng = chat(), random.Random(0)
    for _ in range(12):
        talked.say("yes", rng.choice([assistant("Done."), assistant()]))
    assert talked.findings == set()


@pytest.mark.skipif(
    not AIRLINE.exists(), reason="the tau-bench airline conversations are not beside the checkout"
)
def test_real_healthy_conversations_seldom_raise_a_fault():
    with gzip.open(AIRLINE, "rt") as lines:
        runs = [json.loads(line)["messages"] for line in lines]
    worker, faults = (
        Worker(),
        {"repeated_content", "duplicated_history", "silent_truncation", "broken_tool_pair"},
    )
    raised = [
        finding.code
        for run in runs
        for i, message in enumerate(run)
        if message["role"] == "assistant"
        for finding in worker.send(run[:i], message).findings
        if finding.first and finding.code in faults
    ]
    assert all(raised.count(code) < 0.02 * len(runs) for code in faults), raised


def test_a_second_message_of_calls_parts_the_first_call_from_its_result():
    first, second = tool_call(), tool_call()
    messages = [user(), first, second, tool_result(first), tool_result(second)]
    assert Worker().send(messages, assistant()).findings == ()
    (finding,) = Worker().send(messages, reply=Reply(error="BadRequestError"), tools=TOOLS).findings
    assert evidence_of(finding) == "Message 3 stands between a tool call (look_up) and its result."


@pytest.mark.parametrize(("reported", "expected"), [(1, set()), (512, {"silent_truncation"})])
def test_a_placeholder_for_usage_is_no_truncation(reported, expected):
    assert Chat(Worker(), usage=lambda _: reported).talk(12, 60).findings == expected
