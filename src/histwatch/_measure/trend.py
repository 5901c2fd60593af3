"""The shape and slope of a curve. The shape is read from what was added and removed, as totals are noisy.

Where the totals plainly say otherwise, they win: see `totals.py`.
`advance` takes a Move for each main call. In every sequence of steps here, the newest is first.
"""

from array import array
from collections.abc import Sequence
from operator import mul

from msgspec import Struct
from msgspec.structs import replace

from histwatch._measure import totals
from histwatch._record import Parts
from histwatch._state.curve import CURVE_KEPT, POINTS_FOR_A_TURN, Cut, Size, Teeth, Trend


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
    pending: int = 0  # as in Trend
    follows_a_gap: bool = False  # the total also holds the growth of calls for which there is no step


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


def _without_lone_block(steps: Sequence[int]) -> Sequence[int]:
    """One large block says nothing of the next call, so it counts only as much as the second largest step."""
    if len(steps) < 3 or 2 * max(steps) < sum(steps):
        return steps
    *_, second, largest = ordered = sorted(steps)
    median = ordered[len(ordered) // 2]
    if largest <= LARGE_TIMES_MEDIAN * max(median, 0):
        return steps
    return [min(step, second) for step in steps]


_STEPS_FOR_A_SLOPE = 8  # fewer can be a part of one turn, whose calls differ much in size


def usual_steps(trend: Trend) -> Sequence[int]:
    """The steps that give the slope. Soon after a compaction, they go on with those from before it."""
    steps = trend.steps
    if trend.earlier_steps:
        steps = (*steps, *trend.earlier_steps)[:_STEPS_FOR_A_SLOPE]
    return _without_lone_block(steps)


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
    total = move.size.total
    if move.cut is None or totals.rise_through_cut(before, total, move.steps[0].tokens, move.began_turn):
        trend = _grown(before, move)
    elif not _is_window_cut(move.cut, before, move.began_turn):
        trend = Trend("sawtooth", before.per_call, before.fastest_part, start=move.size.counted, cut=move.cut)
        if not before.sliding and min(before.steps, default=0) >= 0:  # steps that fall are no plain growth
            trend.earlier_steps = tuple(usual_steps(before)[: _STEPS_FOR_A_SLOPE - 1])
        trend.teeth = _with_tooth(
            before.teeth,
            peak=move.cut.tokens_before,
            floor=total,
            calls=before.calls_since_cut + 1,
            turns=before.turns_since_cut + move.began_turn,
        )
    elif before.sliding:
        trend = _slid_again(before, move, move.cut)
    else:
        trend = Trend("flat", per_call=0.0, start=move.size.counted, cut=move.cut, sliding=True)
        trend.window_length = _window_length(move.cut)

    trend.curve = before.curve[1 - CURVE_KEPT :] + array("q", [total])  # `append` would reserve more room
    trend.turn_starts = (before.turn_starts << 1 | move.began_turn) % (1 << CURVE_KEPT)
    trend.pending = move.pending
    if before.curve:
        _follow_totals(before, trend, move)
    trend.points_over_watermark = _points_over_watermark(before, trend, move) if move.watermark else 0
    return trend


def _follow_totals(before: Trend, trend: Trend, move: Move) -> None:
    """Correct the trend, if its totals keep rising faster than it says."""
    if trend.shape == "flat":
        if totals.outgrow_window(trend, move.size.parts.history):
            trend.cut = None
            trend.sliding = False
            trend.outgrew_window = True
            _set_slope(trend, move)
        return

    left_out = 0
    if not move.follows_a_gap:
        left_out = move.size.total - before.curve[-1]
        for step in move.steps:
            left_out -= step.tokens
    if left_out or before.left_out:
        trend.left_out = totals.with_left_out(before.left_out, left_out)
    if move.follows_a_gap or len(move.steps) > 1:
        trend.calls_since_gap = 0
    elif before.calls_since_gap < CURVE_KEPT:
        trend.calls_since_gap = before.calls_since_gap + 1

    is_in_doubt = trend.left_out or trend.calls_since_gap < CURVE_KEPT or min(trend.steps or (0,)) < 0
    if is_in_doubt and (steps := totals.overruling_steps(trend)):
        trend.steps = tuple(steps)
        trend.earlier_steps = ()
        trend.began_turn = bytes([trend.turn_starts >> age & 1 for age in range(len(steps))])
        trend.total_growth = sum(steps)
        trend.largest_step = max(steps)
        _set_slope(trend, move)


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
    leaks = sum(before.steps[:CURVE_KEPT]) > 0 and before.turns_since_cut < _IDLE_TURNS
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

    if trend.sliding and _window_holds(trend, move):
        trend.shape = "flat"
        trend.per_call = 0.0
        trend.fastest_part = None
    else:
        _set_slope(trend, move)
    return trend


def _set_slope(trend: Trend, move: Move) -> None:
    """Of a curve that no sliding window holds. It sets the shape too."""
    trend.per_call = max(weighted_mean(usual_steps(trend)), 0.0)
    trend.fastest_part = _fastest_part(trend.start, move.size.counted) if trend.per_call >= 1 else None
    cut = trend.cut
    if cut and cut.is_assumed and not _cut_still_bounds(cut, move):
        trend.cut = None
    if cut and not cut.is_assumed and not trend.sliding and _cut_still_bounds(cut, move):
        trend.shape = "sawtooth"
    elif len(trend.steps) > 1:
        trend.shape = "step" if _has_one_large_step(trend) else "linear"


def _add_step(trend: Trend, step: Increment, system_growth: int) -> None:
    trend.steps = (step.tokens, *trend.steps)[:STEPS_KEPT]
    trend.began_turn = bytes([step.began_turn]) + trend.began_turn[: STEPS_KEPT - 1]
    if trend.earlier_steps and _new_steps_are_enough(trend):
        trend.earlier_steps = ()
    trend.total_growth += step.tokens
    if step.tokens > trend.largest_step:
        trend.largest_step = step.tokens
    trend.calls_since_cut += 1
    trend.turns_since_cut += step.began_turn
    if system_growth > 0:
        trend.system_rises += 1
    elif step.began_turn:
        trend.system_rises = 0


def _new_steps_are_enough(trend: Trend) -> bool:
    """Two are enough if they are far below every step before the compaction: growth has changed."""
    has_slowed = len(trend.steps) > 1 and 2 * max(trend.steps) <= min(trend.earlier_steps)
    return has_slowed or len(trend.steps) >= _STEPS_FOR_A_SLOPE


def _window_holds(trend: Trend, move: Move) -> bool:
    if trend.cut is None:
        return False
    has_stopped = trend.turns_since_cut >= _IDLE_TURNS and move.size.total > trend.cut.tokens_before
    if has_stopped or trend.system_rises >= _SYSTEM_RISES:
        return False
    # A window of whole turns swells while a long turn is in it, and then shrinks again.
    may_shrink = trend.window_rises < _WINDOW_RISES and trend.calls_since_cut < _IDLE_CALLS
    return may_shrink or _cut_still_bounds(trend.cut, move)


def _cut_still_bounds(cut: Cut, move: Move) -> bool:
    """Apps cut by tokens or by messages, so the prompt must pass both before we say that they stopped."""
    if move.size.total <= _OUTGROWN_TIMES * cut.tokens_before:
        return True
    return move.messages < _OUTGROWN_TIMES * cut.messages_before


def _has_one_large_step(trend: Trend) -> bool:
    if trend.largest_step < _STEP_TOKENS or trend.largest_step < _STEP_SHARE_OF_GROWTH * trend.total_growth:
        return False
    *_, second, largest = ordered = sorted(trend.steps)
    if second >= _STEP_TOKENS and largest < 2 * second:
        return False  # large steps are usual here
    median = ordered[(len(ordered) - 1) // 2]
    return trend.largest_step >= LARGE_TIMES_MEDIAN * median


def _fastest_part(start: Parts, now: Parts) -> str:
    history = now.history + now.current - start.history - start.current  # current becomes history
    if (
        history > now.system - start.system
        and history >= now.state + now.memory + now.retrieval + now.tool_schemas
    ):
        return "history"  # no other part can have grown as much
    growth = {
        "system": now.system - start.system,
        "history": history,
        "state": now.state - start.state,
        "memory": now.memory - start.memory,
        "retrieval": now.retrieval - start.retrieval,
        "tool_schemas": now.tool_schemas - start.tool_schemas,
    }
    return max(growth, key=growth.__getitem__)


def _points_over_watermark(before: Trend, trend: Trend, move: Move) -> int:
    if not move.watermark or move.size.total <= move.watermark or not before.curve:
        return 0
    if move.cut and trend.is_held:
        return 0
    return before.points_over_watermark + (POINTS_FOR_A_TURN if move.began_turn else 1)


def growth_of_turns(trend: Trend, steps: Sequence[int]) -> list[int]:
    """The growth from each turn's first call to the next turn's. `steps` are without a lone block."""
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
