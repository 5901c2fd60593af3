"""The shape and slope of a curve. The shape is read from what was added and removed, as totals are noisy.

`advance` takes a Move for each main call. In every sequence of steps here, the newest is first.
"""

from array import array
from collections.abc import Sequence
from operator import mul

from msgspec import Struct
from msgspec.structs import replace

from histwatch._record import Parts
from histwatch._state.curve import POINTS_FOR_A_TURN, Cut, Size, Teeth, Trend


class Increment(Struct):
    """The growth from one call to the next."""

    tokens: int
    began_turn: bool


class Move(Struct):
    size: Size
    steps: Sequence[Increment] = ()  # none for a retry; several if other workers served calls in between
    cut: Cut | None = None  # then there is one step, which is the net growth
    began_turn: bool = False
    messages: int = 0  # in the prompt; 0 if the provider holds them
    system_growth: int = 0
    watermark: int | None = None


def lasting_growth(before: Size, now: Size, replaced_tokens: int = 0) -> int:
    """The growth between two calls, without what the next turn will replace.

    `replaced_tokens` is a change in counted tokens that the caller knows to be a replacement too.
    """
    passing = now.passing - before.passing + replaced_tokens
    same_tools = before.counted.tool_schemas == now.counted.tool_schemas
    if before.comparable and now.comparable and same_tools:
        return now.total - before.total - round(now.ratio * passing)
    return round(now.ratio * (now.counted.total - before.counted.total - passing))


STEPS_KEPT = 32
LARGE_TIMES_MEDIAN = 8  # a step this many times the median is one large block

_WEIGHTS = [0.95**age for age in range(STEPS_KEPT)]  # fitted on published coding-agent runs
_WEIGHT_SUMS = [sum(_WEIGHTS[:count]) for count in range(STEPS_KEPT + 1)]


def weighted_mean(steps: Sequence[float]) -> float:
    """Recent steps weigh more."""
    weighted: float = sum(map(mul, steps, _WEIGHTS))
    return weighted / _WEIGHT_SUMS[len(steps)]


def without_lone_block(steps: Sequence[int]) -> Sequence[int]:
    """One large block says nothing of the next call, so it counts only as much as the second largest step."""
    if len(steps) < 3 or 2 * max(steps) < sum(steps):
        return steps
    *_, second, largest = ordered = sorted(steps)
    median = ordered[len(ordered) // 2]
    if largest <= LARGE_TIMES_MEDIAN * max(median, 0):
        return steps
    return [min(step, second) for step in steps]


_CURVE_KEPT = 16

# The shape is "step" if one step is at least this large.
_STEP_TOKENS = 500
_STEP_SHARE_OF_GROWTH = 0.4

# A cut of less than this share of the history is a sliding window's.
_WINDOW_SHARE = 0.25
_REGULAR_WINDOW_SHARE = 0.5  # where a cut comes on every turn
_CALLS_IN_A_TOOTH = 3  # one long tool loop can fill the history up to the next summary

# What bounded a curve has stopped when one of these is reached.
_OUTGROWN_TIMES = 1.5  # the size at which it last cut
_IDLE_TURNS = 4  # with no cut by a sliding window
_IDLE_CALLS = 8  # the same, inside a tool loop
_WINDOW_RISES = 4  # cuts at which a sliding window was longer than before, with no fall between them
_SYSTEM_RISES = 7  # calls in a row on which the system prompt beside a sliding window grew


def advance(before: Trend, move: Move) -> Trend:
    """The trend after one more main call. `before` is not changed."""
    if move.cut is None:
        trend = _grown(before, move)
    elif not _is_window_cut(move.cut, before, move.began_turn):
        trend = Trend("sawtooth", before.per_call, before.fastest_part, start=move.size.counted, cut=move.cut)
        trend.teeth = _with_tooth(
            before.teeth,
            peak=move.cut.tokens_before,
            floor=move.size.total,
            calls=before.calls_since_cut + 1,
            turns=before.turns_since_cut + move.began_turn,
        )
    elif before.sliding:
        trend = _slid_again(before, move, move.cut)
    else:
        trend = Trend("flat", per_call=0.0, start=move.size.counted, cut=move.cut, sliding=True)
        trend.window_length = _window_length(move.cut)

    trend.curve = array("q", [*before.curve[1 - _CURVE_KEPT :], move.size.total])
    trend.points_over_watermark = _points_over_watermark(before, trend, move)
    return trend


def _is_window_cut(cut: Cut, trend: Trend, began_turn: bool) -> bool:
    """A sliding window cuts little and often. A compaction cuts much and seldom.

    Turns differ in size, so one cut alone does not change the shape that earlier cuts have shown.
    """
    turns = trend.turns_since_cut + began_turn
    if cut.summarised:  # a summary that is renewed on every turn keeps the size level
        is_level = trend.sliding or trend.calls_since_cut < _CALLS_IN_A_TOOTH
        return trend.cut is not None and began_turn and turns == 1 and is_level
    is_small = cut.steady or cut.share < _WINDOW_SHARE
    if trend.cut is None:
        return is_small
    if trend.sliding:
        return is_small or turns < _IDLE_TURNS
    is_regular = trend.calls_since_cut < 2 or turns == 1
    if is_regular:
        return is_small or cut.share < _REGULAR_WINDOW_SHARE
    return is_small and turns < _IDLE_TURNS


def _window_length(cut: Cut) -> int:
    """In messages, or in tokens where the messages cannot be seen."""
    return cut.messages_before or cut.tokens_before


def _slid_again(before: Trend, move: Move, cut: Cut) -> Trend:
    """A window that removes less than is added keeps its first cut, so that it is seen to be outgrown."""
    leaks = sum(before.steps[:_CURVE_KEPT]) > 0 and before.turns_since_cut < _IDLE_TURNS
    slid = replace(before)
    slid.cut = before.cut if leaks else cut
    slid.calls_since_cut = 0
    slid.turns_since_cut = 0
    slid.window_length = _window_length(cut)
    if slid.window_length < before.window_length:
        slid.window_rises = 0
    elif slid.window_length > before.window_length:
        slid.window_rises += 1
    trend = _grown(slid, move)
    trend.calls_since_cut = 0
    trend.turns_since_cut = 0
    return trend


def _grown(before: Trend, move: Move) -> Trend:
    trend = replace(before)
    if not move.steps:
        return trend
    for step in move.steps:
        _add_step(trend, step, move.system_growth)

    if _window_holds(trend, move):
        trend.shape = "flat"
        trend.per_call = 0.0
        trend.fastest_part = None
        return trend

    trend.per_call = max(weighted_mean(without_lone_block(trend.steps)), 0.0)
    trend.fastest_part = _fastest_part(trend.start, move.size.counted) if trend.per_call >= 1 else None
    if not trend.sliding and _cut_still_bounds(trend.cut, move):
        trend.shape = "sawtooth"
    elif len(trend.steps) > 1:
        trend.shape = "step" if _has_one_large_step(trend) else "linear"
    return trend


def _add_step(trend: Trend, step: Increment, system_growth: int) -> None:
    trend.steps = (step.tokens, *trend.steps[: STEPS_KEPT - 1])
    trend.began_turn = (step.began_turn, *trend.began_turn[: STEPS_KEPT - 1])
    trend.total_growth += step.tokens
    trend.largest_step = max(trend.largest_step, step.tokens)
    trend.calls_since_cut += 1
    trend.turns_since_cut += step.began_turn
    if system_growth > 0:
        trend.system_rises += 1
    elif step.began_turn:
        trend.system_rises = 0


def _window_holds(trend: Trend, move: Move) -> bool:
    if not trend.sliding or trend.cut is None:
        return False
    has_stopped = trend.turns_since_cut >= _IDLE_TURNS and move.size.total > trend.cut.tokens_before
    if has_stopped or trend.system_rises >= _SYSTEM_RISES:
        return False
    # A window of whole turns swells while a long turn is in it, and then shrinks again.
    may_shrink = trend.window_rises < _WINDOW_RISES and trend.calls_since_cut < _IDLE_CALLS
    return may_shrink or _cut_still_bounds(trend.cut, move)


def _cut_still_bounds(cut: Cut | None, move: Move) -> bool:
    """Apps cut by tokens or by messages, so the prompt must pass both before we say that they stopped."""
    if cut is None:
        return False
    if move.size.total <= _OUTGROWN_TIMES * cut.tokens_before:
        return True
    return move.messages < _OUTGROWN_TIMES * cut.messages_before


def _has_one_large_step(trend: Trend) -> bool:
    if trend.largest_step < max(_STEP_TOKENS, _STEP_SHARE_OF_GROWTH * trend.total_growth):
        return False
    *_, second, largest = ordered = sorted(trend.steps)
    if second >= _STEP_TOKENS and largest < 2 * second:
        return False  # large steps are usual here
    median = ordered[(len(ordered) - 1) // 2]
    return trend.largest_step >= LARGE_TIMES_MEDIAN * median


def _fastest_part(start: Parts, now: Parts) -> str:
    growth = {
        "system": now.system - start.system,
        "history": now.history + now.current - start.history - start.current,  # current becomes history
        "state": now.state - start.state,
        "memory": now.memory - start.memory,
        "retrieval": now.retrieval - start.retrieval,
        "tool_schemas": now.tool_schemas - start.tool_schemas,
    }
    return max(growth, key=growth.__getitem__)


def _points_over_watermark(before: Trend, trend: Trend, move: Move) -> int:
    if not move.watermark or move.size.total <= move.watermark or not before.curve:
        return 0
    if move.cut and trend.shape in ("sawtooth", "flat"):
        return 0
    return before.points_over_watermark + (POINTS_FOR_A_TURN if move.began_turn else 1)


def growth_of_turns(trend: Trend) -> list[int]:
    """The growth from each turn's first call to the next turn's first call, newest first."""
    steps = without_lone_block(trend.steps)
    if all(trend.began_turn):
        return list(steps)

    sums = [0]
    for step, began_turn in zip(steps, trend.began_turn, strict=True):
        if began_turn:
            sums.append(0)
        sums[-1] += step
    unfinished, *turns = sums
    if len(steps) == STEPS_KEPT or trend.cut:
        del turns[-1:]  # its start is forgotten, or came before a compaction

    # The unfinished turn counts once it is larger than the last, unless this app shrinks finished turns.
    if turns and unfinished > turns[0] and min(steps) >= 0:
        return [unfinished, *turns]
    return turns


def _with_tooth(teeth: Teeth | None, *, peak: int, floor: int, calls: int, turns: int) -> Teeth:
    """`calls` and `turns` have passed since the last compaction."""
    if teeth is None or floor <= teeth.floor:
        return Teeth(first_peak=peak, first_floor=floor, peak=peak, floor=floor)
    return Teeth(
        first_peak=teeth.first_peak,
        first_floor=teeth.first_floor,
        peak=peak,
        floor=floor,
        rises=teeth.rises + 1,
        calls=teeth.calls + calls,
        turns=teeth.turns + turns,
    )
