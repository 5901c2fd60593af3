"""The prompt keeps growing, and the limit is near enough to matter."""

from collections.abc import Iterator

from histwatch._findings._kind import Evidence, FindingKind, counted
from histwatch._findings._owners import with_advice
from histwatch._measure.main_call import MainCall
from histwatch._record import Forecast

_MAX_CALLS_LEFT = 50


class Unbounded(FindingKind[None]):
    code = "unbounded"
    title = "The prompt grows and nothing limits it"
    raised_when = (
        "The input grows, or is higher after each compaction, no watermark is declared, neither `auto_trim` "
        "nor the provider will cut it, and 50 calls or fewer are left. "
        "An app that does compact gets this before its first "
        "compaction, unless it declares a watermark."
    )
    fix = "Trim or summarise the history at a watermark, and declare it with watermark=."
    urgency = 320
    needs = ("limit", "shape")
    ends_when_bounded = True

    def check(self, call: MainCall, memory: None) -> Iterator[Evidence]:
        forecast = call.outlook.forecast
        growth = call.outlook.growth
        room = call.room
        if forecast is None or room is None or forecast.calls_left > _MAX_CALLS_LEFT:
            return
        if call.watermark or not growth.unbounded or room.output_takes_window:
            return
        rate = f"{growth.per_call:,.0f} tokens a call"
        if growth.per_turn:
            rate = f"{growth.per_turn:,.0f} tokens a turn"
        part = f", mostly {growth.part.replace('_', ' ')}" if growth.part else ""
        text = f"The input grows by {rate}{part}, and nothing limits it."
        if growth.shape == "sawtooth":
            text = f"The input is higher after each compaction, and is at {call.size.total:,} tokens."
        if room.left > 0:
            text += f" There is room for {room.left:,} more tokens{_how_long(forecast)}."
        yield Evidence(text, fix=with_advice(self.fix, call))


def _how_long(forecast: Forecast) -> str:
    if forecast.turns_left:
        return f", or about {counted(forecast.turns_left, 'turn')}"
    return f", or about {counted(forecast.calls_left, 'call')}" if forecast.calls_left else ""


KIND = Unbounded()
