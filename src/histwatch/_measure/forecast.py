"""What a trend means for the user: a call's growth and status, and how many more calls fit."""

import math
from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from histwatch._measure.acceleration import Acceleration, acceleration_of
from histwatch._measure.trend import growth_of_turns, usual_steps, weighted_mean
from histwatch._record import Forecast, Growth, Status
from histwatch._state.curve import Teeth, Trend


class Outlook(Struct):
    growth: Growth
    forecast: Forecast | None
    climbs: bool
    acceleration: Acceleration | None


def status_of(*, refused: bool, near_limit: bool, climbs: bool = False) -> Status:
    if refused:
        return "overflow"
    if near_limit:
        return "near_limit"
    return "growing" if climbs else "ok"


def outlook_of(
    trend: Trend,
    *,
    turn: int | None,
    index: int | None,
    room_left: int | None,
    watermark: int | None,
    is_trimmed: bool = False,
    is_known_to_cut: bool = False,
) -> Outlook:
    """`is_trimmed` says that `auto_trim` or the provider will shorten the history when it has to."""
    teeth = trend.teeth if trend.shape == "sawtooth" and trend.teeth and trend.teeth.climb else None
    climbs = trend.climbs or teeth is not None
    if watermark:
        will_be_cut = not trend.ignores_watermark
    else:
        has_cut_before = is_known_to_cut or (trend.cut is not None and trend.cut.is_assumed)
        will_be_cut = is_trimmed or (has_cut_before and teeth is None)

    steps = usual_steps(trend)[: len(trend.steps)]  # only those since the last compaction
    steps_needed = 2 if trend.earlier_steps else 1  # after a compaction, one step may only begin a tool loop
    is_one_call_a_turn = all(trend.began_turn) and len(steps) >= steps_needed
    turns = None if is_one_call_a_turn else growth_of_turns(trend, steps)
    per_turn = _per_turn(trend, turns, turn, index)
    rise = acceleration_of(trend, turns)

    forecast = None
    if room_left is not None and teeth:
        forecast = _forecast_of_peaks(room_left, trend, teeth)
    elif room_left is not None and steps and (climbs or trend.shape == "unknown"):
        evened = steps if turns is None else _evened_in_turns(steps, trend.began_turn)
        forecast = _steady_forecast(room_left, steps, min(_typical(evened), trend.per_call or 0.0), per_turn)
        if forecast and rise:
            forecast = _with_acceleration(forecast, rise, room_left, trend)

    unbounded = climbs and not will_be_cut
    growth = Growth(trend.shape, trend.per_call, per_turn, trend.fastest_part, tuple(trend.curve), unbounded)
    return Outlook(growth, forecast, climbs, rise)


def _per_turn(trend: Trend, turns: Sequence[int] | None, turn: int | None, index: int | None) -> float | None:
    """`turns` is the growth of each turn, or None if every call began one."""
    if trend.shape == "flat":
        return 0.0
    if trend.per_call is None or turns is None:
        return trend.per_call
    if turns:
        return max(weighted_mean(turns), 0.0)
    if turn is None or turn < 2 or not index:
        return None
    return trend.per_call * max(index / turn, 1.0)


# Fitted on published coding-agent runs, so that the range holds the truth about four times in five.
_Z_SCORE = 1.28
_DRIFT = 0.35  # how much growth itself changes over a run, in log units
_EFFECTIVE_STEPS = 19  # more steps than this do not make the average surer
_MIN_VARIATION = 0.6
_MAX_VARIANCE = 2.0

# Where growth follows a rule, the range is this factor each way. It is a choice, and is not fitted.
_RULE_SPREAD = 1.5

_ROUNDING = 5e-7  # so that 9.9999999 calls are 10


def _forecast_of_peaks(room_left: int, trend: Trend, teeth: Teeth) -> Forecast:
    """For a sawtooth whose teeth climb: the calls until a peak is over the limit."""
    room_at_peak = room_left + trend.curve[-1] - teeth.peak
    rise = teeth.peak - teeth.first_peak
    calls = max(room_at_peak * teeth.calls / rise - trend.calls_since_cut, 0.0)
    return Forecast(
        turns_left=int(calls * teeth.turns / teeth.calls) if teeth.turns else None,
        calls_left=int(calls),
        calls_left_low=int(calls / _RULE_SPREAD),
        calls_left_high=math.ceil(calls * _RULE_SPREAD + teeth.calls / teeth.rises),
    )


def _with_acceleration(steady: Forecast, rise: Acceleration, room_left: int, trend: Trend) -> Forecast:
    steps = rise.steps_that_fit(room_left)
    calls_per_turn = len(trend.steps) / max(sum(trend.began_turn), 1)
    calls = steps if rise.unit == "call" else steps * calls_per_turn
    low = min(int(calls / _RULE_SPREAD), steady.calls_left_low)
    if not rise.is_sure:
        return replace(steady, calls_left_low=low)
    calls_left = min(int(calls), steady.calls_left)
    # The range ends where growth stops rising now.
    at_present_rate = max(room_left, 0) / rise.steps[0] * (1 if rise.unit == "call" else calls_per_turn)
    return Forecast(
        turns_left=None
        if steady.turns_left is None
        else min(int(calls_left / calls_per_turn), steady.turns_left),
        calls_left=calls_left,
        calls_left_low=min(low, calls_left),
        calls_left_high=math.ceil(max(at_present_rate, calls * _RULE_SPREAD)),
    )


def _steady_forecast(
    room_left: int, steps: Sequence[int], per_call: float, per_turn: float | None
) -> Forecast | None:
    """`per_turn` is the growth that the user is shown, so the turns left follow from it."""
    if per_call < 1:
        return None
    room = max(room_left, 0)
    calls = room / per_call + _ROUNDING
    turns = None if per_turn is None else int(room / max(per_turn, per_call) + _ROUNDING)
    spread = _spread(steps, calls)
    return Forecast(
        turns_left=turns,
        calls_left=int(calls),
        calls_left_low=int(calls / spread),
        calls_left_high=math.ceil(calls * spread) if room else 0,
    )


def _spread(steps: Sequence[int], calls_left: float) -> float:
    """The factor between the forecast and each end of its range."""
    count = len(steps)
    mean = max(sum(steps) / count, 1.0)
    mean_square = math.hypot(*steps) ** 2 / count
    variation = max(mean_square / mean**2 - 1, _MIN_VARIATION)
    # Both the steps that we saw and the steps to come are only samples.
    sampling = 1 / min(count, _EFFECTIVE_STEPS) + 1 / max(calls_left, 1.0)
    variance = min(variation * sampling, _MAX_VARIANCE) + _DRIFT**2
    return math.exp(_Z_SCORE * math.sqrt(variance))


def _typical(steps: Sequence[float]) -> float:
    """A mean of square roots. It is exact for even growth, and lower for bursts, which seldom last."""
    if min(steps) < 0:
        steps = [max(step, 0) for step in steps]
    return weighted_mean(list(map(math.sqrt, steps))) ** 2


def _evened_in_turns(steps: Sequence[int], began_turn: bytes) -> Sequence[float]:
    """Each step becomes the mean step of its turn, so that a large result in every turn is no burst."""
    if not 1 < sum(began_turn) < len(steps):
        return steps
    evened: list[float] = []
    for age, is_first_of_turn in enumerate(began_turn):
        if is_first_of_turn or age == len(steps) - 1:
            turn = steps[len(evened) : age + 1]
            evened += [sum(turn) / len(turn)] * len(turn)
    return evened
