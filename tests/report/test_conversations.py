import pytest

from histwatch._record import Block
from histwatch._report import prices
from histwatch._report.conversations import group
from histwatch._report.totals import add_up
from support.calls import compacted, play, window
from support.changed import replace


@pytest.mark.parametrize("workers", [2, 4, 7, 30])
@pytest.mark.parametrize(("keep", "shape"), [(list, "linear"), (window, "flat"), (compacted, "sawtooth")])
def test_many_workers_give_the_curve_that_one_would(keep, shape, workers):
    (alone,) = group(play(turns=22, keep=keep))
    (joined,) = group(reversed(play(turns=22, keep=keep, workers=workers)))
    assert (alone.rejoined, joined.rejoined, alone.shape, joined.shape) == (False, True, shape, shape)
    assert [(call.turn, call.call) for call in joined.calls] == [(n, n) for n in range(1, 23)]
    assert [bool(call.compaction) for call in joined.calls] == [bool(call.compaction) for call in alone.calls]
    assert joined.growth.per_turn == pytest.approx(alone.growth.per_turn)
    assert joined.turns_left == pytest.approx(alone.turns_left, abs=1)


def test_a_worker_that_missed_the_compactions_raises_no_alarm():
    calls = play(turns=22, keep=compacted, workers=30, context_limits={"gpt-4o": 2000})
    assert any(finding.code == "unbounded" for call in calls for finding in call.findings)
    assert group(calls)[0].findings == []


def test_sampled_calls_keep_their_turns_and_slope():
    (sampled,) = group(play(turns=22)[::3])
    assert (sampled.last.turn, sampled.shape, sampled.growth.per_turn) == (22, "linear", pytest.approx(100))


def test_the_worst_conversation_comes_first():
    def limited(name, limit):
        return play(name, context_limits={"gpt-4o": limit})

    calls = [*play("flat", keep=window), *play("far"), *limited("soon", 3000), *limited("full", 1400)]
    assert [c.id for c in group(calls)] == ["full", "soon", "far", "flat"]


def test_totals_have_every_side_call_and_no_refused_one():
    first, second = play(turns=2)
    refused = replace(second, error="BadRequestError", status="overflow", token_source="counted", call=3)
    stray = replace(first, conversation_id="title", kind="side", caller=None, model="home-made")
    totals = add_up(group([first, second, refused, replace(first, kind="side", caller=None), stray]))
    assert (totals.calls, totals.input_tokens, totals.side.input_tokens) == (5, 700, 300)
    assert totals.cost == pytest.approx(sum(prices.of_call(first, n, 0, 50) for n in (150, 250, 150)))
    assert (totals.unpriced_calls, totals.history_share) == (1, first.parts.current / 700)


def test_a_second_run_under_the_same_id_is_no_compaction():
    again = [replace(call, started_ns=call.started_ns + 10**12) for call in play()]
    assert [(c.id, c.shape, c.last.turn) for c in group(play() + again)] == [
        ("chat", "linear", 12),
        ("chat (2)", "linear", 12),
    ]


def test_a_call_with_no_reported_output_has_no_price():
    first, second = play(turns=2)
    totals = add_up(group([first, replace(second, output_tokens=None)]))
    assert (totals.cost, totals.unpriced_calls) == (prices.of_call(first, 150, 0, 50), 1)


def test_messages_of_one_size_are_each_listed_among_the_largest():
    calls = play(turns=5)
    blocks = tuple(Block(1_000, position, "tool", "search") for position in (3, 5, 7))
    (conversation,) = group([*calls[:-1], replace(calls[-1], largest=blocks)])
    assert tuple(message.block for message in conversation.largest) == blocks
