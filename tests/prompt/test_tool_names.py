"""A model can make up a tool's name, and write the user's text into it."""

from histwatch._findings import in_words
from histwatch._record.codec import to_line
from support.dialogue import SYSTEM, TOOLS, Worker, assistant, tool_call, tool_result, user

MADE_UP = 'look_up(customer="jane@corp.example")'


def after_a_call_of(name, worker, **second_call):
    call = tool_call(name)
    first = worker.send([SYSTEM, question := user()], call, tools=TOOLS, id="a")
    messages = [SYSTEM, question, call, tool_result(call, 3_000)]
    return first, worker.send(messages, assistant(), id="a", **second_call)


def test_a_name_that_nobody_offered_is_not_shown():
    first, second = after_a_call_of(MADE_UP, Worker(), tools=TOOLS)
    assert (first.tools.called, list(second.tools.results)) == ({"(unknown)": 1}, ["(unknown)"])
    assert b"jane" not in to_line(in_words(first)) + to_line(in_words(second))


def test_a_name_that_was_offered_earlier_in_the_conversation_is_shown():
    _, second = after_a_call_of("look_up", Worker())
    assert (list(second.tools.results), second.largest[0].tool) == (["look_up"], "look_up")


def test_a_report_on_a_log_keeps_every_name():
    worker = Worker(reads_a_log=True)
    assert after_a_call_of(MADE_UP, worker)[0].tools.called == {MADE_UP: 1}
