import random
from collections import Counter

import pytest

from histwatch._report.large_messages import large_messages_of
from support.dialogue import Chat, Worker, summarising, window

POLICIES = {
    "a short window": window(3),
    "a window": window(5),
    "a long window": window(11),
    "a cut": lambda history: history[-3:] if len(history) > 10 else history,
    "a summary": summarising(10),
    "a window behind the first turn": lambda history: history[:2] + history[2:][-5:],
}


def followed(policy, sizes):
    """The report's messages, and how many calls really carried the question of each turn."""
    chat = Chat(Worker(), policy, id="chat")
    turn_of = {}
    carried = Counter()
    for turn, size in enumerate(sizes, 1):
        question = f"Question {100 + turn}:" + " word" * size
        turn_of[question] = turn
        chat.say(question)
        carried.update(turn_of[each["content"]] for each in chat.history if each["content"] in turn_of)
    return [each for each in large_messages_of(chat.records) if each.block.tokens > 300], carried


@pytest.mark.parametrize("policy", POLICIES)
@pytest.mark.parametrize("spread", [0, 1, 200])
def test_no_message_is_given_more_calls_than_carried_it(policy, spread):
    rng = random.Random(1)
    messages, carried = followed(POLICIES[policy], [400 + rng.randint(0, spread) for _ in range(24)])
    assert len(messages) > 3
    for message in messages:
        assert message.calls <= (carried[message.turn] if message.turn else max(carried.values()))


def test_messages_of_one_size_are_told_apart_in_a_window():
    messages, carried = followed(window(5), [400] * 12)
    assert {message.turn: message.calls for message in messages} == carried


def test_a_message_that_the_window_spares_is_followed_to_the_end():
    messages, _ = followed(POLICIES["a window behind the first turn"], [2_000] + [400] * 11)
    assert (messages[0].turn, messages[0].calls) == (1, 12)
