"""What a trend means for the user: a call's growth and status, and how many more calls fit."""

import math
from collections.abc import Sequence
from operator import mul

from msgspec import Struct, field
from msgspec.structs import replace

from histwatch._measure.acceleration import Acceleration, acceleration_of
from histwatch._measure.trend import growth_of_turns, weighted_mean, without_lone_block
from histwatch._record import Forecast, Growth, Status
from histwatch._state.curve import Teeth, Trend


class Outlook(Struct):
    growth: Growth = field(default_factory=Growth)
    forecast: Forecast | None = None
    climbs: bool = False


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
    calls_per_turn = _calls_per_turn(turn, index)
    teeth_climb = trend.shape == "sawtooth" and trend.teeth is not None and trend.teeth.climb
    climbs = trend.climbs or teeth_climb
    will_be_cut = (
        not trend.ignores_watermark if watermark else is_trimmed or (is_known_to_cut and not teeth_climb)
    )
    growth = Growth(
        shape=trend.shape,
        per_call=trend.per_call,
        per_turn=_per_turn(trend, calls_per_turn),
        part=trend.fastest_part,
        curve=tuple(trend.curve),
        unbounded=climbs and not will_be_cut,
    )
    outlook = Outlook(growth, climbs=climbs)
    may_reach_limit = climbs or trend.shape == "unknown"
    if room_left is None:
        return outlook
    if teeth_climb and trend.teeth:
        outlook.forecast = forecast_of_peaks(room_left, trend, trend.teeth)
    elif may_reach_limit:
        outlook.forecast = forecast(room_left, trend, growth.per_turn)
    return outlook


def _calls_per_turn(turn: int | None, index: int | None) -> float | None:
    if turn is None or turn < 2 or not index:
        return None
    return max(index / turn, 1.0)


def _per_turn(trend: Trend, calls_per_turn: float | None) -> float | None:
    if trend.shape == "flat":
        return 0.0
    if trend.per_call is None:
        return None
    if turns := growth_of_turns(trend):
        return max(weighted_mean(turns), 0.0)
    return trend.per_call * calls_per_turn if calls_per_turn else None


# Fitted on published coding-agent runs, so that the range holds the truth about four times in five.
_Z_SCORE = 1.28
_DRIFT = 0.35  # how much growth itself changes over a run, in log units
_EFFECTIVE_STEPS = 19  # more steps than this do not make the average surer
_MIN_VARIATION = 0.6
_MAX_VARIANCE = 2.0

# Where growth follows a rule, the range is this factor each way. It is a choice, and is not fitted.
_RULE_SPREAD = 1.5


def forecast(room_left: int, trend: Trend, per_turn: float | None) -> Forecast | None:
    """`per_turn` is the growth that the user is shown, so the turns left follow from it."""
    steady = _steady_forecast(room_left, trend, per_turn)
    rise = acceleration_of(trend)
    if steady is None or rise is None:
        return steady
    return _with_acceleration(steady, rise, room_left, trend)


def forecast_of_peaks(room_left: int, trend: Trend, teeth: Teeth) -> Forecast:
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


def _steady_forecast(room_left: int, trend: Trend, per_turn: float | None) -> Forecast | None:
    if not trend.steps:
        return None
    steps = without_lone_block(trend.steps)
    growth = min(_typical(_evened_in_turns(steps, trend.began_turn)), trend.per_call or 0.0)
    if growth < 1:
        return None
    calls = _times_that_fit(growth, room_left)
    spread = _spread(steps, calls)
    return Forecast(
        turns_left=None
        if per_turn is None
        else int(min(_times_that_fit(max(per_turn, 1), room_left), calls)),
        calls_left=int(calls),
        calls_left_low=int(calls / spread),
        calls_left_high=math.ceil(calls * spread),
    )


def _times_that_fit(growth: float, room_left: int) -> float:
    return round(max(room_left, 0) / growth, 6)  # so that 9.9999999 is 10


def _spread(steps: Sequence[int], calls_left: float) -> float:
    """The factor between the forecast and each end of its range."""
    mean = max(sum(steps) / len(steps), 1.0)
    mean_square = sum(map(mul, steps, steps)) / len(steps)
    variation = max(mean_square / mean**2 - 1, _MIN_VARIATION)
    # Both the steps that we saw and the steps to come are only samples.
    sampling = 1 / min(len(steps), _EFFECTIVE_STEPS) + 1 / max(calls_left, 1.0)
    variance = min(variation * sampling, _MAX_VARIANCE) + _DRIFT**2
    return math.exp(_Z_SCORE * math.sqrt(variance))


def _typical(steps: Sequence[float]) -> float:
    """A mean of square roots. It is exact for even growth, and lower for bursts, which seldom last."""
    return weighted_mean([math.sqrt(step) if step > 0 else 0.0 for step in steps]) ** 2


def _evened_in_turns(steps: Sequence[int], began_turn: Sequence[bool]) -> Sequence[float]:
    """Each step becomes the mean step of its turn, so that a large result in every turn is no burst."""
    if not 1 < sum(began_turn) < len(steps):
        return steps
    evened: list[float] = []
    for age, is_first_of_turn in enumerate(began_turn):
        if is_first_of_turn or age == len(steps) - 1:
            turn = steps[len(evened) : age + 1]
            evened += [sum(turn) / len(turn)] * len(turn)
    return evened
