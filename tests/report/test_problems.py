"""What a finding tells: its place, its waste, its fix, its order, and whether it has stopped."""

import pytest

from histwatch._formats import chat
from histwatch._model import Reply, Scope
from histwatch._record import Finding
from histwatch._report.conversations import group
from support.calls import play
from support.changed import replace
from support.dialogue import MODEL, TOOLS, Chat, Worker, billed, user


def with_findings(*findings, model="gpt-4o", cached=0):
    calls = [replace(call, findings=findings, cached_tokens=cached) for call in play(model=model)[-3:]]
    return group(calls)[0].findings


def wasting(code, tokens):
    return Finding(code, "It is so.", "Fix it.", wasted_tokens=tokens)


def test_waste_adds_up_over_the_calls_that_resend_a_large_result():
    talked = Chat(Worker(), tools=TOOLS).talk(4)
    talked.use_tool(size=3_000)
    (finding,) = talked.talk(3).last.findings
    assert (finding.code, finding.position, finding.tool) == ("large_block", 12, "look_up")
    assert finding.wasted_so_far == 3 * finding.wasted_tokens == pytest.approx(9_000, rel=0.01)
    (problem,) = group(talked.records)[0].findings
    assert (problem.first_turn, problem.last_turn, problem.wasted_tokens) == (5, 8, finding.wasted_so_far)


def test_harm_to_users_comes_before_any_waste():
    problems = with_findings(
        wasting("large_block", 900), wasting("task_lost", None), wasting("shared_history", 1)
    )
    assert [problem.code for problem in problems] == ["shared_history", "task_lost", "large_block"]


def test_waste_is_ordered_by_money_or_else_by_tokens():
    """A token that misses the cache costs only the difference between the two prices."""
    findings = (wasting("cache_busting", 600), wasting("large_block", 400))
    priced = with_findings(*findings)
    assert [problem.code for problem in priced] == ["large_block", "cache_busting"]
    assert priced[0].cost == pytest.approx(3 * 400 * 2.5e-6)
    unpriced = with_findings(*findings, model="house-model")
    assert [(each.code, each.cost) for each in unpriced] == [("cache_busting", None), ("large_block", None)]


def test_a_call_over_the_limit_is_over_and_once_it_fits_again_that_is_told_in_the_past():
    talked = Chat(
        Worker(limit=1_000), lambda history: history[-2:] if len(history) > 5 else history, id="chat"
    )
    talked.talk(2)
    talked.say(1_000)
    (problem,) = group(talked.records)[0].findings[:1]
    assert problem.title == "The prompt is over the limit"
    assert "are over the limit of 1,000" in problem.evidence

    (problem,) = group(talked.talk(2).records)[0].findings[:1]
    assert problem.title == "The prompt was over the limit"
    assert problem.evidence.endswith("It happened at turn 3, and has stopped.")


@pytest.mark.parametrize(
    ("owner", "advice"),
    [
        ("langgraph", "wrap_model_call middleware; docs/fixing.md"),
        ("openai-agents", "call_model_input_filter"),
        ("pydantic-ai", "ProcessHistory"),
        ("pipecat", "FrameProcessor"),
        ("livekit", "ChatContext.truncate"),
        ("another", "In another, try instrument(auto_trim=True)."),
    ],
)
def test_the_fix_names_the_setting_of_the_framework_that_owns_the_history(owner, advice):
    messages = [user(900)]
    request = chat.FORMAT.parse_request({"model": MODEL, "messages": messages})
    record = Worker(limit=1_000).analyzer.analyse(
        request, Reply(input_tokens=billed(messages)), Scope(owner=owner)
    )
    assert advice in record.findings[0].fix


def test_a_record_has_the_tokens_of_each_tool_and_shows_which_is_never_called():
    unused = {"type": "function", "function": {"name": "refund", "description": "Pay back an order. " * 20}}
    talked = Chat(Worker(), tools=[*TOOLS, unused])
    talked.use_tool(size=100, rounds=2)
    tools = talked.last.tools
    assert tools.schemas["refund"] > 3 * tools.schemas["look_up"] > 0
    assert tools.results == {"look_up": pytest.approx(200, rel=0.1)}
    assert [record.tools.called for record in talked.records] == [{"look_up": 1}, {"look_up": 1}, None]


def test_each_large_message_has_its_own_turn_and_waste():
    talked = Chat(Worker()).talk(4)
    talked.use_tool(size=3_000)
    talked.talk(30).use_tool(size=9_000)
    late, early = sorted(group(talked.talk(1).records)[0].findings, key=lambda each: -each.first_turn)
    assert (early.first_turn, late.first_turn) == (5, 36)
    assert (early.wasted_tokens, late.wasted_tokens) == pytest.approx((33 * 3_000, 9_000), rel=0.01)
