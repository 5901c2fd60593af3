"""What a trend means for the user: the growth, the forecast and the status that a call reports."""

from dataclasses import dataclass, field

from histwatch._measure.growth.averages import weighted_mean
from histwatch._measure.growth.forecast import forecast, forecast_of_peaks
from histwatch._measure.growth.trend import Trend, growth_of_turns
from histwatch._record import Forecast, Growth, Status


@dataclass(slots=True)
class Outlook:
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
) -> Outlook:
    """`is_trimmed` says that `auto_trim` or the provider will shorten the history when it has to."""
    calls_per_turn = _calls_per_turn(turn, index)
    teeth_climb = trend.shape == "sawtooth" and trend.teeth is not None and trend.teeth.climb
    climbs = trend.climbs or teeth_climb
    will_be_cut = not trend.ignores_watermark if watermark else is_trimmed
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
