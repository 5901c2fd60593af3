"""Which messages stay together, and which a provider would refuse. Each test is for one rule."""

import pytest

from histwatch._model import Message, ToolCall, ToolResult
from histwatch._prompt.tool_pairs import pair_calls
from histwatch.history import trim
from histwatch.history._notes import SUMMARY
from histwatch.history._sizing import measure, ready_counter, to_request
from histwatch.history._steps import all_steps
from support.histories import CHAT, FORMATS, MODEL

RESPONSES = FORMATS["responses"]
ANTHROPIC = FORMATS["anthropic"]
USER = Message("user", "Go")
UNREADABLE = Message("assistant", opaque=True)
THINKING = {"type": "thinking", "thinking": "Let me see.", "signature": "c2ln"}


def call(*ids):
    return Message("assistant", tool_calls=tuple(ToolCall(id_, "find", "{}") for id_ in ids))


def result(id_):
    return Message("tool", tool_results=(ToolResult(id_, "found"),))


def steps_of(items, pinned=()):
    request = to_request(items, MODEL, None, {})
    return all_steps(measure(request, ready_counter(request)), [i in pinned for i in range(len(items))])


def groups_of(items, pinned=()):
    return [list(step.positions) for step in steps_of(items, pinned)]


def test_a_result_answers_the_newer_of_two_calls_with_one_id():
    pairs = pair_calls([call("a"), call("a"), result("a")])
    assert pairs.last_result == {1: 2}
    assert pairs.unpaired == {0}


def test_parallel_calls_may_share_an_id():
    pairs = pair_calls([call("a", "a"), result("a"), result("a")])
    assert pairs.last_result == {0: 2}
    assert not pairs.unpaired


def test_a_second_result_after_another_message_has_no_call():
    assert pair_calls([call("a"), result("a"), USER, result("a")]).unpaired == {3}


@pytest.mark.parametrize(
    ("before", "unpaired"),
    [
        ([UNREADABLE], set()),
        ([UNREADABLE, USER], {2}),
        ([Message("assistant", "Done.", opaque=True)], {1}),
        ([Message("reasoning", opaque=True)], {1}),
        ([Message("assistant")], {1}),
    ],
    ids=["unreadable", "not the last", "has text", "reasoning", "empty"],
)
def test_only_an_unreadable_reply_just_before_a_result_may_be_its_call(before, unpaired):
    assert pair_calls([*before, result("a")]).unpaired == unpaired


def test_a_message_between_a_call_and_its_result_is_in_their_step():
    calling, answer = CHAT.tools({"a": "found"})
    assert groups_of([calling, *CHAT.user("Hurry"), answer]) == [[0, 1, 2]]


def test_two_replies_in_a_row_are_one_only_where_a_reply_is_several_items():
    assert groups_of(CHAT.reply("One", "a") + CHAT.reply("Two", "b")) == [[0], [1]]
    assert groups_of(RESPONSES.reply("One", "a")[1:] + RESPONSES.reply("Two", "b")[1:]) == [[0, 1]]


def test_unreadable_thinking_belongs_to_the_reply_after_it():
    thinking = {"role": "assistant", "content": [{"type": "redacted_thinking", "data": "c2ln"}]}
    assert groups_of([thinking, *ANTHROPIC.reply("Done.", "a")]) == [[0, 1]]


def test_a_parallel_call_belongs_to_the_reply_of_an_unanswered_one():
    reasoning, lost, answered, _, answer = RESPONSES.tools({"lost": "", "answered": "found"})
    assert groups_of([reasoning, lost, answered, answer]) == [[0, 1, 2, 3]]


def test_old_reasoning_with_nothing_after_it_is_not_sent():
    items = CHAT.user("Go") + RESPONSES.reply("Cut off", "a")[:1] + CHAT.user("Hello?")
    assert trim(items, model=MODEL) == [items[0], items[2]]


def test_a_pinned_call_is_sent_even_with_no_result():
    items = CHAT.user("Go") + CHAT.tools({"lost": ""})[:1] + CHAT.user("Hello?")
    assert trim(items, model=MODEL, pin=lambda item: item is items[1]) == items


def test_a_pinned_reply_keeps_its_question_and_a_system_message_does_not():
    items = CHAT.user("Go") + CHAT.system("Be brief.") + CHAT.reply("Done.", "a")
    assert [step.stays for step in steps_of(items)] == [False, True, False]
    assert [step.stays for step in steps_of(items, pinned={2})] == [True, True, True]


def test_only_the_first_thinking_of_a_tool_loop_holds_its_turn():
    items = ANTHROPIC.user("Go") + ANTHROPIC.tools({"a": "found"}) + ANTHROPIC.tools({"b": "found"})
    for reply in (items[1], items[3]):
        reply["content"].insert(0, THINKING)
    assert [step.holds_turn for step in steps_of(items)] == [True, True, False]


def test_a_reply_whose_calls_can_be_read_hides_no_other_call():
    reply = Message("assistant", tool_calls=call("a").tool_calls, opaque=True)
    assert pair_calls([reply, result("a"), result("b")]).unpaired == {2}


def test_an_unanswered_call_with_thinking_is_not_part_of_the_next_reply():
    items = ANTHROPIC.tools({"lost": ""})[:1] + ANTHROPIC.tools({"next": "found"})
    items[0]["content"].insert(0, THINKING)
    assert groups_of(items) == [[0], [1, 2]]


def test_a_summary_in_a_user_message_opens_no_turn():
    items = ANTHROPIC.user(SUMMARY.wrap("Short.")) + ANTHROPIC.user("Go")
    assert [step.opens_turn for step in steps_of(items)] == [False, True]
