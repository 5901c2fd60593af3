"""A prompt with no question left in it."""

import pytest

from support.dialogue import SYSTEM, Chat, Worker, assistant, system, user, words

SUMMARY = f"Summary of the conversation so far: {words(30)}."


def codes_of(messages, greets=False):
    worker = Worker()
    chat = Chat(worker, id="a")
    if greets:
        chat.history = [assistant()]
        worker.send([SYSTEM], chat.history[0], id="a")
    chat.talk(5)
    return {finding.code for finding in worker.send(messages(chat.history), assistant(), id="a").findings}


@pytest.mark.parametrize(
    "messages",
    [
        lambda _: [SYSTEM],
        lambda _: [SYSTEM, system(SUMMARY)],
        lambda _: [SYSTEM, user(SUMMARY)],
        lambda history: [SYSTEM, system(SUMMARY), *history[-2:]],
    ],
)
def test_a_cut_that_leaves_no_question_is_found(messages):
    assert codes_of(messages) == {"task_lost"}


@pytest.mark.parametrize(
    "messages",
    [
        lambda _: [SYSTEM, system(SUMMARY), user()],
        lambda _: [SYSTEM, user(f"{SUMMARY}\n\nBook the delivery for Monday.")],
        lambda _: [
            SYSTEM,
            system(SUMMARY),
            system("Now ask the customer for a day and a place for the delivery."),
        ],
    ],
)
def test_a_question_or_a_new_stage_after_a_summary_is_no_loss(messages):
    assert codes_of(messages) == set()


def test_an_agent_that_speaks_first_may_start_again():
    assert codes_of(lambda _: [SYSTEM], greets=True) == set()
