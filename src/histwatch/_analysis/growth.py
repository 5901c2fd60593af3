"""The curve's shape and slope. Shape is read from what was added and dropped: totals wobble."""

from collections.abc import Sequence
from operator import mul, sub
from typing import NamedTuple

from histwatch._model import Parts, Shape

_STEPS_KEPT = 32
_CURVE_KEPT = 16
_WEIGHTS = [0.95**age for age in range(_STEPS_KEPT)]  # fitted on published coding-agent runs
_WEIGHT_SUMS = [sum(_WEIGHTS[:count]) for count in range(_STEPS_KEPT + 1)]
_STEP_TIMES_MEDIAN = 8
_STEP_SHARE = 0.4  # of all growth
_STEP_TOKENS = 500  # a smaller addition is no big block, however terse the chat
_OUTGROWN = 1.5  # times the size at which a drop last came: whatever dropped it has stopped
_GROWING_PARTS = ("system", "history", "state", "memory", "retrieval", "tool_schemas")


class Size(NamedTuple):
    """One call's input, in the terms that the next is compared with."""

    total: int
    reported: bool
    counted: Parts  # before calibration
    passing: int  # counted tokens that are replaced rather than kept: schemas and this turn's documents
    unexplained: int  # the last reported total, less our calibrated count of it
    output: int  # what the reply adds to history that the provider holds
    reasoning: int  # replayed reasoning, which the provider discards at some later turn


class Drop(NamedTuple):
    """History that has just left the prompt."""

    messages: int | None  # None where the provider dropped it out of sight
    share: float
    steady: bool  # about as much left as came in
    summarised: bool
    tokens_before: int
    messages_before: int


class Trend(NamedTuple):
    shape: Shape = "unknown"
    per_call: float | None = None
    part: str | None = None
    curve: tuple[int, ...] = ()
    steps: tuple[int, ...] = ()  # growth per call since the last drop, newest first
    turn_starts: int = 0  # a bit for each step, set where it began a turn; the newest is lowest
    grown: int = 0
    biggest: int = 0
    base: Parts = Parts()  # counted parts where these steps began
    last_drop: Drop | None = None
    calls_since_drop: int = 0
    turns_since_drop: int = 0

    def visible_shape(self) -> Shape:
        """A window bounds nothing if the system prompt beside it climbs on every call."""
        if self.shape == "flat" and sum([step > 0 for step in self.steps[:8]]) >= 7:
            return "linear"
        return self.shape

    def calls_per_turn(self) -> float | None:
        turns = self.turn_starts.bit_count()
        return len(self.steps) / turns if turns else None


def grow(
    trend: Trend, size: Size, new_steps: Sequence[tuple[int, bool]], head_growth: int, messages: int
) -> Trend:
    """After a call that dropped nothing. Each new step is its tokens, and whether it began a turn."""
    shape, per_call, part, curve, steps, starts, grown, biggest, base, drop, calls, turns = trend
    if drop and size.total > _OUTGROWN * drop.tokens_before and messages >= _OUTGROWN * drop.messages_before:
        shape, drop = "linear", None
    for tokens, began_turn in new_steps:
        # A window's dialogue comes and goes; only its head can still grow.
        step = head_growth if shape == "flat" else tokens
        steps, starts = (step, *steps[: _STEPS_KEPT - 1]), (starts << 1 | began_turn) % (1 << _STEPS_KEPT)
        grown, biggest = grown + step, max(biggest, step)
        calls, turns = calls + 1, turns + began_turn
    if new_steps:
        ordered = sorted(steps)
        median = ordered[(len(ordered) - 1) // 2]
        stepped = biggest >= max(_STEP_TIMES_MEDIAN * median, _STEP_SHARE * grown, _STEP_TOKENS)
        per_call = max(weighted_mean(without_lone_block(steps)), 0.0)
        part = _fastest_part(size.counted, base, shape == "flat") if per_call >= 1 else None
        if shape not in ("sawtooth", "flat") and len(steps) > 1:
            shape = "step" if stepped and not _recurs(ordered) else "linear"
    curve = (*curve[1 - _CURVE_KEPT :], size.total)
    return Trend(shape, per_call, part, curve, steps, starts, grown, biggest, base, drop, calls, turns)


def shrink(trend: Trend, size: Size, drop: Drop, new_turns: int, head_growth: int) -> Trend:
    """After a call that dropped history."""
    shape = _shape_of(drop, trend, new_turns)
    if shape == trend.shape == "flat":
        trend = grow(trend._replace(last_drop=None), size, [(0, new_turns > 0)], head_growth, 0)
        return trend._replace(last_drop=drop, calls_since_drop=0, turns_since_drop=0)
    per_call, part = (0.0, None) if shape == "flat" else (trend.per_call, trend.part)
    curve = (*trend.curve[1 - _CURVE_KEPT :], size.total)
    return Trend(shape, per_call, part, curve, base=size.counted, last_drop=drop)


def _shape_of(drop: Drop, trend: Trend, new_turns: int) -> Shape:
    if drop.summarised:
        return "sawtooth"
    regular = trend.last_drop is not None and (
        trend.calls_since_drop < 2 or trend.turns_since_drop + new_turns == 1
    )
    if drop.steady or (regular and (trend.shape == "flat" or drop.share < 0.5)):
        return "flat"
    return "sawtooth" if drop.share >= 0.25 else "flat"


def weighted_mean(newest_first: Sequence[float]) -> float:
    mean: float = sum(map(mul, newest_first, _WEIGHTS)) / _WEIGHT_SUMS[len(newest_first)]
    return mean


def without_lone_block(steps: Sequence[int]) -> Sequence[int]:
    """One big block says nothing of the next call, so it counts as the second biggest step does."""
    if len(steps) < 3 or 2 * max(steps) < sum(steps):
        return steps
    ordered = sorted(steps)
    if ordered[-1] <= _STEP_TIMES_MEDIAN * max(ordered[len(ordered) // 2], 0):
        return steps
    return [min(step, ordered[-2]) for step in steps]


def _recurs(ordered: Sequence[int]) -> bool:
    return 0 < ordered[-1] < 2 * ordered[-2] and ordered[-2] >= _STEP_TOKENS


def _fastest_part(now: Parts, base: Parts, windowed: bool) -> str:
    growth = list(map(sub, now, base))
    growth[1] = 0 if windowed else growth[1] + growth[6]  # this turn's input is the next one's history
    return _GROWING_PARTS[growth.index(max(growth[:6]))]
