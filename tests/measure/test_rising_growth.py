"""Growth that speeds up, and a sawtooth whose teeth climb."""

from itertools import count

import pytest

from histwatch._report.conversations import group
from histwatch._report.gate import Gate
from support.dialogue import SYSTEM, Chat, Worker, billed, user, words

LIMIT = 40_000


def growing_by(steps):
    """Until the next call would not fit."""
    chat = Chat(Worker(LIMIT))
    chat.say()
    for step in steps:
        if chat.last.input_tokens + step > LIMIT:
            break
        chat.say(round(step) - 28)  # the reply before it and the framing take the rest
    return chat


@pytest.mark.parametrize(
    "steps",
    [
        lambda: (50 * 2**n for n in count()),
        lambda: (100 * 1.5**n for n in count()),
        lambda: (200 * 1.2**n for n in count()),
        lambda: (150 * n for n in count(1)),
        lambda: (60 * 2 ** max(n - 12, 0) for n in count()),
    ],
    ids=["doubles", "by half", "by a fifth", "by a like amount", "doubles after a calm start"],
)
def test_once_growth_is_seen_to_speed_up_the_range_holds_the_truth(steps):
    records = growing_by(steps()).records
    warned = [n for n, call in enumerate(records) if "growth_accelerates" in {f.code for f in call.findings}]
    assert len(records) - warned[0] > 4
    for number in range(warned[0], len(records)):
        forecast = records[number].forecast
        assert forecast.calls_left_low <= len(records) - 1 - number <= forecast.calls_left_high


@pytest.mark.parametrize(
    "steps",
    [
        [900, 2_500, 700, 1_800, 1_200, 100, 160, 270, 450],
        [40, 60, 100, 170],
        [44, 88, 179, 325],
        [900, 1_200, 120, 190, 245, 333, 444, 544],
        [64, 91, 131, 196, 304],
    ],
    ids=["small beside earlier steps", "all small", "too few", "below an earlier step", "few and small"],
)
def test_steps_that_rise_by_chance_are_no_finding(steps):
    chat = growing_by(steps)
    assert "growth_accelerates" not in chat.findings
    assert chat.last.forecast.calls_left > 25


def test_climbing_teeth_are_not_bounded_and_their_peaks_are_forecast():
    summaries = []

    def add_to_summary(history):
        if len(history) < 10:
            return history
        summaries.append(words(500))
        return [user("Summary of the conversation so far:\n" + "\n".join(summaries)), *history[-3:]]

    chat = Chat(Worker(8_000), add_to_summary)
    while billed([SYSTEM, *chat.history]) < 8_000:
        chat.say(60, 60)
    fitting = [record for record in chat.records if record.input_tokens <= 8_000]
    halfway = len(fitting) // 2
    forecast = fitting[halfway].forecast
    assert forecast.calls_left_low <= len(fitting) - 1 - halfway <= forecast.calls_left_high

    (conversation,) = group(fitting[: halfway + 1])
    assert not conversation.bounded
    assert Gate(fail_on="summary_grows").judge([conversation]).failed
    assert Gate(fail_on="unbounded").judge([conversation]).failed
