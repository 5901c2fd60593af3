"""Which requests continue a conversation that has no id, and which do not."""

import pytest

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
    "case",
    [
        short_next_call,
        window,
        first_question_changed,
        first_reply_changed,
        summary_by_the_user,
        summary_by_the_assistant,
        documents_removed,
        one_question_rewritten,
        tool_work_removed,
        long_reply,
        middle_removed,
        first_question_changed_in_a_tool_loop,
        reply_rewritten_in_second_turn,
        reply_rewritten_after_long_question,
        retry,
        retry_with_new_system_prompt,
        edit,
        own_words_for_a_json_reply,
        placeholder_for_each_reply,
    ],
)
def test_a_request_joins_its_conversation_after_the_apps_own_edit(case):
    assert is_joined(case)


def test_a_short_reply_to_another_question_joins_nothing():
    reply = assistant("Sure, one moment.")
    assert not is_joined(lambda: ([[user(200), reply]], [user(4), reply, user()]))


def test_a_few_shared_messages_after_a_difference_join_nothing_without_the_last_reply():
    start, shared = [user(), assistant()], [user("yes"), assistant()]
    calls = [start, [*start, *shared], [*start, *shared, user(), assistant()]]
    assert not is_joined(lambda: (calls, [user(), assistant(), *shared, user()]))
