"""The reply that the call asks for no longer fits beside its input."""

from histwatch._findings._kind import Evidence, FindingKind, Values
from histwatch._measure.main_call import MainCall

_ASK_FOR_LESS = "Ask for fewer output tokens. They take most of the limit, so compacting cannot help."


class OutputSqueezed(FindingKind[None]):
    """Raised when the input and the requested output together are over the limit."""

    code = "output_squeezed"
    title = "There is too little room for the reply"
    past_title = "There was too little room for the reply"
    templates = {
        "over": (
            "{tokens:,} input tokens and {reserved:,} reserved for output "
            "[are|were] over the limit of {limit:,}."
        ),
    }
    fix = "Compact earlier, or ask for fewer output tokens."
    urgency = 200
    needs = ("limit",)
    looks_at = ("half full",)

    def check(self, call: MainCall, memory: None, found: list[Evidence]) -> None:
        room = call.room
        if room is None or not room.reserved:
            return
        if call.size.total + room.reserved <= room.limit.window:
            return
        values: Values = {"tokens": call.size.total, "reserved": room.reserved, "limit": room.limit.window}
        found.append(Evidence("over", values, fix=_ASK_FOR_LESS if room.output_takes_window else None))


KIND = OutputSqueezed()
