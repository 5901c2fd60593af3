"""A run's figures over the turns that both runs have.

A late turn costs more than an early one, so a plain average would favour the run with the shorter
conversations. Here turn 5 is set against turn 5, and each turn's number has the same weight in both runs.
"""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import median

from histwatch._measure.growth import replay
from histwatch._record import PART_NAMES, CallRecord, Shape
from histwatch._report import prices
from histwatch._report.compare.turns import Run, Turn
from histwatch._report.conversations import Conversation
from histwatch._report.parts import has_parts

SIDE_CALLS = "side_calls"  # stands beside the parts, so that together they add up to the input

Weights = Mapping[int, int]  # by the turn's number
_Sample = Sequence[tuple[Turn, float]]  # each turn with its share; the shares add up to 1


@dataclass(frozen=True)
class Figures:
    """Tokens, calls and cost are those of an average turn, side calls included."""

    input_tokens: float
    cached_tokens: float
    output_tokens: float | None  # None unless every call reports it
    calls: float
    cost: float | None  # US dollars; None unless every call has a price
    parts: Mapping[str, float] | None  # None unless every call's parts are known
    peak_tokens: float  # the largest prompt of an average conversation
    slope: float | None  # the median of the conversations' growth, in tokens a turn
    shape: Shape  # the most common
    latency_ms: float | None  # of the median main call
    first_token_ms: float | None


def weights_of(before: Run, after: Run) -> dict[int, int]:
    """A turn's number weighs as many conversations as have it in the run that has fewer."""
    return {
        number: min(len(turns), len(after.turns[number]))
        for number, turns in before.turns.items()
        if number in after.turns
    }


def figures_of(run: Run, weights: Weights) -> Figures:
    """`weights` must not be empty."""
    total = sum(weights.values())
    sample = [
        (turn, weight / total / len(run.turns[number]))
        for number, weight in weights.items()
        for turn in run.turns[number]
    ]
    # Side calls that belong to no conversation were paid for too. Every turn takes an equal share of them.
    strays = [
        (call, 1 / run.turn_count) for call in run.conversations.stray_side_calls if prices.is_billed(call)
    ]
    calls = [(call, share) for turn, share in sample for call in turn.calls] + strays
    usages = [(prices.usage_of(call), share) for call, share in calls]
    input_tokens = sum(usage.input * share for usage, share in usages)
    last_turn = max(weights)
    conversations = [cut for whole in run.conversations if (cut := _up_to(last_turn, whole))]
    slopes = [each.growth.per_turn for each in conversations if each.growth.per_turn is not None]
    return Figures(
        input_tokens=input_tokens,
        cached_tokens=sum(usage.cached * share for usage, share in usages),
        output_tokens=_sum_if_known([(usage.output, share) for usage, share in usages]),
        calls=sum(share for _, share in calls),
        cost=_sum_if_known([(prices.as_recorded(call), share) for call, share in calls]),
        parts=_parts(sample, strays),
        peak_tokens=_peak(run, weights),
        slope=median(slopes) if slopes else None,
        shape=_most_common_shape(conversations),
        latency_ms=_median_time(sample, lambda call: call.duration_ns / 1e6 or None),
        first_token_ms=_median_time(sample, lambda call: call.first_token_ms),
    )


def _sum_if_known(values: Sequence[tuple[float | None, float]]) -> float | None:
    return prices.sum_if_known([None if value is None else value * share for value, share in values])


def _parts(sample: _Sample, strays: Sequence[tuple[CallRecord, float]]) -> dict[str, float] | None:
    parts = dict.fromkeys(PART_NAMES, 0.0)
    for turn, share in sample:
        for call in turn.main_calls + turn.agent_calls:
            if call.input_tokens and not has_parts(call):
                return None
            for name, tokens in call.parts.by_name().items():
                parts[name] += tokens * share
            # The provider's further passes, as for a hosted search.
            parts["other"] += (prices.usage_of(call).input - call.input_tokens) * share
    side_calls = [(call, share) for turn, share in sample for call in turn.side_calls]
    parts[SIDE_CALLS] = sum(prices.usage_of(call).input * share for call, share in (*side_calls, *strays))
    return parts


def _peak(run: Run, weights: Weights) -> float:
    """The largest of all prompts would favour the run with fewer conversations, so this is an average."""
    tokens = 0.0
    conversations = 0
    for number, weight in weights.items():
        ending_here = max(weight - weights.get(number + 1, 0), 0)
        turns = run.turns[number]
        tokens += ending_here * sum(turn.peak_so_far for turn in turns) / len(turns)
        conversations += ending_here
    return tokens / conversations


def _up_to(last_turn: int, conversation: Conversation) -> Conversation | None:
    """The conversation as it was at the end of that turn."""
    calls = [call for call in conversation.calls if call.turn is not None and call.turn <= last_turn]
    if not calls:
        return None
    if conversation.rejoined and len(calls) < len(conversation.calls):
        calls = replay(calls)  # only the last call of a rejoined conversation has the right growth
    return replace(conversation, calls=calls)


def _most_common_shape(conversations: Sequence[Conversation]) -> Shape:
    shapes = Counter(each.shape for each in conversations if each.shape != "unknown")
    return shapes.most_common(1)[0][0] if shapes else "unknown"


def _median_time(sample: _Sample, time_of: Callable[[CallRecord], float | None]) -> float | None:
    """A median, because one slow call, often the first, would tilt an average."""
    times = sorted(
        (time, share)
        for turn, share in sample
        for call in turn.main_calls
        if not call.error and (time := time_of(call)) is not None
    )
    # The shares are rounded, so without the margin an exact half could fall on either side.
    left = sum(share for _, share in times) / 2 * (1 - 1e-9)
    for time, share in times:
        left -= share
        if left <= 0:
            return time
    return None
