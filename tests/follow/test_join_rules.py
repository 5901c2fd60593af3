"""Each join rule has a case that is joined with the rule, and split without it."""

import pytest

from histwatch._follow import join_rules, quote_rules
from histwatch._follow.join_rules import RULES, Situation
from histwatch._model import Reply
from support.dialogue import SYSTEM, Worker, assistant, system, tool_call, tool_result, user

OTHER_SYSTEM = system("You advise customers of a garden centre.\nIt is Sunday.")
FAILED = None
UNSEEN = {}


def short_next_call():
    return [[user("Hi"), assistant("Hello")]], [OTHER_SYSTEM, user("Hi"), assistant("Hello"), user()]


def window():
    history = [user(), assistant(), user(), assistant(12)]
    return [history], [*history[2:], user()]


def first_question_changed():
    shared = [assistant(3), user(3), assistant(3), user(3), assistant(9)]
    return [[user(3), *shared]], [user(3), *shared, user()]


def first_reply_changed():
    shared = [user(3), assistant(3), user(3), assistant(9)]
    return [[user(), assistant(), *shared]], [user(), assistant(), *shared, user()]


def summary_by_the_user():
    reply = assistant(12)
    return [[user(), assistant(), user(6), reply]], [user(), reply, user()]


def summary_by_the_assistant():
    shared = [user(), assistant(12)]
    return [[user(), assistant(), *shared]], [assistant(), *shared, user()]


def documents_removed():
    reply = assistant(12)
    return [[user(200), reply]], [user(4), reply, user()]


def one_question_rewritten():
    start, reply = [user(), assistant()], assistant(12)
    return [[*start, user(4), reply]], [*start, user(4), reply, user()]


def tool_work_removed():
    start, call, reply = [user(), assistant(), user()], tool_call(), assistant(12)
    return [[*start, call, tool_result(call, 3), reply]], [*start, reply, user()]


def long_reply():
    reply = assistant(50)
    return [[user(4), reply]], [user(4), reply, user()]


def middle_removed():
    start, end = [user(), assistant()], [user(), assistant(12)]
    return [[*start, user(), assistant(), *end]], [*start, *end, user()]


def first_question_changed_in_a_tool_loop():
    call = tool_call()
    return [[user(4), call]], [user(4), call, tool_result(call)]


def reply_rewritten_in_second_turn():
    start = [user("Hi"), assistant()]
    return [start, [*start, user("yes"), assistant()]], [*start, user("yes"), assistant(), user()]


def reply_rewritten_after_long_question():
    question = user(20)
    return [[question, UNSEEN]], [question, assistant(), user()]


def retry():
    return [[user("Hi"), FAILED]], [user("Hi")]


def retry_with_new_system_prompt():
    start = [user("Hi"), assistant()]
    return [start, [*start, user("yes"), FAILED]], [OTHER_SYSTEM, *start, user("yes")]


def edit():
    start = [user(), assistant()]
    return [start, [*start, user(), assistant()]], [*start, user()]


def own_words_for_a_json_reply():
    question = user()
    return [[question, assistant('{"intent": "buy"}')]], [question, assistant(), user()]


def placeholder_for_each_reply():
    history = [user(), assistant("[audio]"), user()]
    return [[*history, assistant()]], [*history, assistant("[audio]"), user()]


CASES = {
    (Situation.OTHER_REPLY, join_rules.reply_was_data): own_words_for_a_json_reply,
    (Situation.OTHER_REPLY, join_rules.shares_several_turns): placeholder_for_each_reply,
    (Situation.HAS_REPLY, join_rules.is_next_call): short_next_call,
    (Situation.HAS_REPLY, join_rules.shares_enough_text): window,
    (Situation.OTHER_PAST, join_rules.shares_many_messages): first_question_changed,
    (Situation.OTHER_PAST, join_rules.summary_replaced_the_start): summary_by_the_user,
    (Situation.OTHER_PAST, join_rules.question_lost_its_documents): documents_removed,
    (Situation.OTHER_PAST, join_rules.one_message_was_rewritten): one_question_rewritten,
    (Situation.OTHER_PAST, join_rules.tool_work_was_removed): tool_work_removed,
    (Situation.OTHER_PAST, join_rules.shares_long_reply): long_reply,
    (Situation.OTHER_PAST, join_rules.shares_a_tool_call): first_question_changed_in_a_tool_loop,
    (Situation.OTHER_EARLIER_REPLY, join_rules.shares_many_messages): first_reply_changed,
    (Situation.OTHER_EARLIER_REPLY, join_rules.summary_replaced_the_start): summary_by_the_assistant,
    (Situation.OTHER_EARLIER_REPLY, join_rules.middle_was_removed): middle_removed,
    (Situation.OTHER_REPLY, join_rules.shares_earlier_reply): reply_rewritten_in_second_turn,
    (Situation.OTHER_REPLY, join_rules.shares_long_question): reply_rewritten_after_long_question,
    (Situation.RETRY, join_rules.repeats_the_failed_call): retry,
    (Situation.RETRY, join_rules.shares_earlier_reply): retry_with_new_system_prompt,
    (Situation.GOES_BACK, join_rules.shares_more_than_a_greeting): edit,
}


@pytest.fixture(autouse=True)
def without_quote_rules(monkeypatch):
    monkeypatch.setattr(quote_rules, "QUOTE_RULES", ())


def is_joined(case):
    """A case gives earlier calls, each a prompt and then its reply, and the prompt that should join them."""
    calls, prompt = case()
    worker = Worker()
    for *messages, answer in calls:
        failure = Reply(error="RateLimitError") if answer is FAILED else None
        last = worker.send([SYSTEM, *messages], answer, reply=failure)
    if prompt[0]["role"] != "system":
        prompt = [SYSTEM, *prompt]
    return worker.send(prompt, assistant()).conversation_id == last.conversation_id


@pytest.mark.parametrize(
    ("situation", "rule"), [(situation, rule) for situation, rules in RULES.items() for rule in rules]
)
def test_a_rule_joins_a_case_that_no_other_rule_joins(situation, rule, monkeypatch):
    case = CASES[situation, rule]
    assert is_joined(case)
    monkeypatch.setitem(RULES, situation, tuple(other for other in RULES[situation] if other is not rule))
    assert not is_joined(case)


def test_a_short_reply_to_another_question_joins_nothing():
    reply = assistant("Sure, one moment.")
    assert not is_joined(lambda: ([[user(200), reply]], [user(4), reply, user()]))


def test_a_few_shared_messages_after_a_difference_join_nothing_without_the_last_reply():
    start, shared = [user(), assistant()], [user(), assistant()]
    calls = [start, [*start, *shared], [*start, *shared, user(), assistant()]]
    assert not is_joined(lambda: (calls, [user(), assistant(), *shared, user()]))
