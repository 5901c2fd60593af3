"""A run cut into turns, with its curve and its figures over the turns that another run has too.

A late turn costs more than an early one, so a plain average would favour the run with the shorter
conversations. Here turn 5 is set against turn 5, and each turn's number has the same weight in both runs.
"""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from operator import attrgetter
from statistics import median
from typing import Literal

from histwatch._measure.replay import replay
from histwatch._record import PART_NAMES, CallRecord, Shape
from histwatch._report import prices
from histwatch._report.conversations import Conversation, Conversations, has_parts
from histwatch._report.description import Timer, first_token_ms, whole_call_ms
from histwatch._report.totals import Totals, add_up

Unit = Literal["turn", "call"]
SIDE_CALLS = "side_calls"  # stands beside the parts, so that together they add up to the input

Weights = Mapping[int, int]  # by the turn's number


@dataclass(slots=True)
class Turn:
    main_calls: list[CallRecord] = field(default_factory=list)  # at least one
    agent_calls: list[CallRecord] = field(default_factory=list)  # of agents that have their own history
    side_calls: list[CallRecord] = field(default_factory=list)
    peak_so_far: int = 0  # the conversation's largest prompt, up to the end of this turn

    @property
    def calls(self) -> list[CallRecord]:
        return self.main_calls + self.agent_calls + self.side_calls

    @property
    def prompt_size(self) -> int:
        return max(call.prompt_size for call in self.main_calls)

    @property
    def may_be_several(self) -> bool:
        """Another agent went on for more turns of its own. They may be the user's turns, or its tasks."""
        end = self.main_calls[-1].started_ns
        turns = {(call.curve, call.turn) for call in self.agent_calls if call.started_ns > end}
        return len(turns) > len({curve for curve, _ in turns})


@dataclass(frozen=True)
class Run:
    name: str  # for the reader: the source, and the labels that chose its calls
    conversations: Conversations

    @cached_property
    def totals(self) -> Totals:
        return add_up(self.conversations)

    @cached_property
    def calls(self) -> list[CallRecord]:
        return self.conversations.all_calls

    @cached_property
    def turns(self) -> dict[int, list[Turn]]:
        """For each turn's number, in order: that turn of every conversation that has it."""
        turns: defaultdict[int, list[Turn]] = defaultdict(list)
        for conversation in self.conversations:
            for number, turn in _turns_of(conversation):
                turns[number].append(turn)
        return dict(sorted(turns.items()))

    @property
    def turn_count(self) -> int:
        return sum(map(len, self.turns.values()))

    @property
    def largest_prompt(self) -> int:
        return max(curve.peak_tokens for conversation in self.conversations for curve in conversation.curves)


def _turns_of(conversation: Conversation) -> Iterator[tuple[int, Turn]]:
    """A turn whose calls all failed is left out. It cost nothing, but that is not a saving."""
    main = [call for call in conversation.calls if prices.is_billed(call)]
    if not main:
        return
    turns: defaultdict[int | None, Turn] = defaultdict(Turn)
    peak = 0
    for call in main:
        peak = max(peak, call.prompt_size)
        turns[call.turn].main_calls.append(call)
        turns[call.turn].peak_so_far = peak
    for agent in conversation.agents:
        for call in filter(prices.is_billed, agent.calls):
            turns[_nearest(call, main).turn].agent_calls.append(call)
    for curve in conversation.curves:
        for call in filter(prices.is_billed, curve.side_calls):
            turns[_nearest(call, main).turn].side_calls.append(call)
    for number, turn in turns.items():
        if number is not None:
            yield number, turn


def _nearest(call: CallRecord, main: Sequence[CallRecord]) -> CallRecord:
    """The main call that is nearest in time. A summariser runs before a turn's call, and a judge after it."""
    index = bisect_left(main, call.started_ns, key=attrgetter("started_ns"))
    if index == 0:
        return main[0]
    if index == len(main):
        return main[-1]
    earlier = main[index - 1]
    later = main[index]
    pause_before = call.started_ns - (earlier.started_ns + earlier.duration_ns)
    pause_after = later.started_ns - (call.started_ns + call.duration_ns)
    return earlier if pause_before < pause_after else later


@dataclass(frozen=True)
class Point:
    number: int  # of the turn or the call
    tokens: int  # the average
    smallest: int
    largest: int
    conversations: int


def curve_of(run: Run, unit: Unit) -> list[Point]:
    """At a turn that has several calls, it shows the largest."""
    sizes: defaultdict[int, list[int]] = defaultdict(list)
    for turn_number, turns in run.turns.items():
        for turn in turns:
            if unit == "turn":
                sizes[turn_number].append(turn.prompt_size)
            else:
                for call_number, call in enumerate(turn.main_calls, 1):
                    sizes[call_number].append(call.prompt_size)
    return [
        Point(number, round(sum(tokens) / len(tokens)), min(tokens), max(tokens), len(tokens))
        for number, tokens in sizes.items()
    ]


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
        latency_ms=_median_time(sample, whole_call_ms),
        first_token_ms=_median_time(sample, first_token_ms),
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


def _median_time(sample: _Sample, time_of: Timer) -> float | None:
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
