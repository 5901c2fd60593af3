"""The prompt takes most of the model's limit."""

from histwatch._findings._kind import Evidence, FindingKind, Values
from histwatch._findings._wording import with_advice
from histwatch._measure.main_call import MainCall
from histwatch._measure.room import Room
from histwatch._record import CallRecord

_TAKEN = "{tokens:,} input tokens< and {reserved:,} reserved for output>"
_NEAR = _TAKEN + " [take|took] {used:.0%} of the limit of {limit:,}."
_OVER = _TAKEN + " [are|were] over the limit of {limit:,}, at {used:.0%} of it."
_REFUSED = " The provider refused the call."


class NearLimit(FindingKind[None]):
    """Raised when the input and the reserved output take 81% of the limit, which is just above what `trim`
    allows.

    Above 100%, the finding says that the prompt is over the limit.
    """

    code = "near_limit"
    title = "The prompt is close to the limit"
    past_title = "The prompt was close to the limit"
    templates = {
        "near": _NEAR,
        "over": _OVER,
        "near, refused": _NEAR + _REFUSED,
        "over, refused": _OVER + _REFUSED,
    }
    fix = "Compact now, and set a watermark at 60 to 80% of the limit."
    urgency = 210
    needs = ("limit",)
    looks_at = ("half full",)
    size_alarm = "at the limit"

    def title_at(self, call: CallRecord, stopped: bool = False) -> str:
        if call.status == "overflow" or (call.window_used or 0) > 1:
            return "The prompt was over the limit" if stopped else "The prompt is over the limit"
        return super().title_at(call, stopped)

    def check(self, call: MainCall, memory: None, found: list[Evidence]) -> None:
        room = call.room
        if room is None or not room.is_near_limit or _provider_makes_room(call, room):
            return
        template = "over" if room.used > 1 else "near"
        if call.reply.overflow:
            template += ", refused"
        values: Values = {
            "tokens": call.size.total,
            "reserved": room.reserved if room.taken > call.size.total else None,
            "used": room.used,
            "limit": room.capacity,
        }
        found.append(Evidence(template, values, fix=with_advice(self.fix, call)))


def _provider_makes_room(call: MainCall, room: Room) -> bool:
    request = call.prompt.request
    if not request.provider_may_trim or call.reply.overflow:
        return False
    threshold = request.provider_watermark
    if threshold is None:  # it removes what does not fit
        return True
    return call.size.total <= threshold <= room.limit.input_cap and room.left >= 0


KIND = NearLimit()
