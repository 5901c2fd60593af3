"""The prompt keeps growing, and the limit is near enough to matter."""

from histwatch._findings._kind import Evidence, FindingKind, Values
from histwatch._findings._wording import with_advice
from histwatch._measure.main_call import MainCall

_ROOM = (
    "< There [is|was] room for {room:,} more tokens"
    "<, or about {turns:,} turn(s)><, or about {calls:,} call(s)>.>"
)


class Unbounded(FindingKind[None]):
    """Raised when the input grows, or is higher after each compaction, no watermark is declared, neither
    `auto_trim` nor the provider will cut it, and 50 calls or fewer are left.

    An app that does compact gets this until it has compacted two conversations.
    """

    code = "unbounded"
    title = "The prompt grows and nothing limits it"
    past_title = "The prompt grew and nothing limited it"
    templates = {
        "grows": (
            "The input [grows|grew] by {growth:,.0f} tokens a {unit}<, mostly {part}>, "
            "and nothing [limits|limited] it." + _ROOM
        ),
        "peaks rise": (
            "The input [is|was] higher after each compaction, and [is|was] at {tokens:,} tokens." + _ROOM
        ),
    }
    fix = "Trim or summarise the history at a watermark, and declare it with watermark=."
    urgency = 320
    needs = ("limit", "shape")
    ends_when_bounded = True
    looks_at = ("few calls left",)
    size_alarm = "not bounded"

    def check(self, call: MainCall, memory: None, found: list[Evidence]) -> None:
        forecast = call.outlook.forecast
        growth = call.outlook.growth
        room = call.room
        if forecast is None or room is None:
            return
        if call.watermark or not growth.unbounded or room.output_takes_window:
            return

        values: Values = {"room": None, "turns": None, "calls": None}
        if room.left > 0:
            values["room"] = room.left
            if forecast.turns_left:
                values["turns"] = forecast.turns_left
            elif forecast.calls_left:
                values["calls"] = forecast.calls_left

        if growth.shape == "sawtooth":
            template = "peaks rise"
            values["tokens"] = call.size.total
        else:
            template = "grows"
            values["growth"] = growth.per_turn or growth.per_call
            values["unit"] = "turn" if growth.per_turn else "call"
            values["part"] = growth.part and growth.part.replace("_", " ")
        found.append(Evidence(template, values, fix=with_advice(self.fix, call)))


KIND = Unbounded()
