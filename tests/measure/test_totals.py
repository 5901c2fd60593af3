"""While the totals keep rising, nothing says that the conversation is bounded or has long to go."""

import random
from itertools import pairwise

import pytest

from histwatch._measure.forecast import outlook_of
from histwatch._measure.trend import Increment, Move, advance
from histwatch._record import Parts
from histwatch._report.conversations import group
from histwatch._report.description import outlook_of as described
from histwatch._report.gate import Gate
from histwatch._state.curve import Cut, Size, Trend
from simulator.app import App
from simulator.product import records_of
from support.dialogue import SYSTEM, Chat, Worker, assistant, summarising, user, window

WAYS = ["none", "history_saved_again", "open_files_move", "answered_twice", "replies_stored_empty"]
TURNS = 5  # the last ones, by which the growth is judged


def turn_openings(app, conversation):
    """The total of the first call of each true turn."""
    truths = {call.started_ns: call.truth for call in app.calls}
    return list(
        {truths[call.started_ns].turn: call.prompt_size for call in conversation.calls[::-1]}.values()
    )[::-1]


@pytest.mark.parametrize("seed", range(30))
def test_a_simulated_chat_whose_totals_rise_gets_no_comfort(seed):
    fixed = {"policy": "keep_all", "ids": "explicit", "users": "alone", "agents": "one", "documents": "none"}
    app = App(seed, fault=WAYS[seed % len(WAYS)], **fixed)
    app.fault.limit = 1_000_000
    (conversation,) = group(records_of(app))
    totals = turn_openings(app, conversation)
    assert all(earlier < later for earlier, later in pairwise(totals))

    assert described(conversation).headline not in ("bounded", "not growing")
    at_present_rate = conversation.last.room_left * TURNS / (totals[-1] - totals[-1 - TURNS])
    assert conversation.turns_left <= 2 * at_present_rate
    assert Gate(require_compaction=True).judge([conversation]).failed


def misread(rng, way, rise, total):
    """A move that says something false of a call whose total rose."""
    size = Size(total, "reported", Parts(history=total), Parts(history=total), comparable=True)
    move = Move(size, [Increment(rise, True)], began_turn=True, messages=10)
    if way == "retry":
        move.steps = []
    elif way == "replaced":
        move.steps = [Increment(rng.randint(0, 5), True)]
    elif way != "right":
        move.cut = Cut(total - rise, share=0.9 if way == "deep cut" else 0.1, messages_before=10)
    return move


@pytest.mark.parametrize("seed", range(200))
def test_rising_totals_outweigh_any_reading_of_the_messages(seed):
    rng = random.Random(seed)
    ways = rng.sample(["retry", "replaced", "small cut", "deep cut", "right"], rng.randint(1, 3))
    total = rng.choice([200, 5_000])
    trend = advance(Trend(), misread(rng, "retry", 0, total))
    for turn in range(2, 30):
        rise = rng.randint(60, 140)
        total += rise
        trend = advance(trend, misread(rng, rng.choice(ways), rise, total))
        outlook = outlook_of(trend, turn=turn, index=turn, room_left=100_000, watermark=None)
        assert not trend.is_held
        if turn > 8:
            assert outlook.growth.unbounded
            assert outlook.forecast.turns_left < 2_500


@pytest.mark.parametrize("workers", [1, 3])
@pytest.mark.parametrize("role", ["system", "user", "assistant"])
@pytest.mark.parametrize("place", [0, 1])
def test_a_second_call_with_notes_of_any_size_leaves_the_growth_a_turn(workers, role, place):
    rng = random.Random(place)
    pool, history, records = [Worker(limit=100_000) for _ in range(workers)], [SYSTEM], []
    for _ in range(10):
        question, answer = user(), assistant()
        with_notes = [question]
        with_notes.insert(place, user(rng.choice([60, 400, 900])) | {"role": role})
        for messages, reply in (([question], assistant()), (with_notes, answer)):
            records.append(rng.choice(pool).send([*history, *messages], reply, id="a", at=len(records) + 1))
        history += [question, answer]
    (conversation,) = group(records)
    assert not conversation.bounded
    assert conversation.growth.per_turn == pytest.approx(48, rel=0.1 if workers == 1 else 0.3)


def test_a_window_whose_messages_keep_getting_longer_is_not_bounded():
    chat = Chat(Worker(limit=100_000), window(5)).talk(8)
    assert chat.last.growth.shape == "flat"
    for size in range(25, 70, 5):
        chat.talk(1, size)
    assert (chat.last.growth.shape, chat.last.growth.unbounded) == ("linear", True)


def test_a_summary_in_the_first_prompt_is_no_bound():
    chat = Chat(Worker(limit=100_000))
    chat.history = [user("Summary of the conversation so far: " + user(300)["content"]), user(), assistant()]
    assert not group(chat.talk(4).records)[0].bounded


@pytest.mark.parametrize("limit", [None, 5_000])
def test_a_learnt_watermark_passes_no_gate_and_bounds_nothing(limit):
    worker = Worker(limit=limit)
    for _ in range(2):
        Chat(worker, summarising(14)).talk(10)
    (rising,) = group(Chat(worker).talk(6).records)
    assert not rising.growth.unbounded
    assert (rising.bounded, rising.grows_without_known_limit) == (False, limit is None)
    assert not Gate(require_compaction=True, max_slope=10, min_turns_left=500).judge([rising]).held


@pytest.mark.parametrize("role", ["user", "assistant"])
@pytest.mark.parametrize(("shortened", "shape"), [(2, "linear"), (7, "sawtooth")])
def test_old_messages_that_are_shortened_in_place_are_a_compaction(role, shortened, shape):
    chat = Chat(Worker()).talk(8, size=100)
    for message in [message for message in chat.history if message["role"] == role][:shortened]:
        message["content"] = message["content"][:40]
    record = chat.say()
    assert (record.compaction.messages_dropped, record.growth.shape, record.turn) == (0, shape, 9)


def test_a_block_before_the_history_may_shrink_with_no_compaction():
    chat = Chat(Worker(), head=lambda turn: [SYSTEM, user(300 if turn % 2 else 100)]).talk(6)
    assert not any(record.compaction for record in chat.records)
