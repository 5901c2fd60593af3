"""The reply that the call asks for no longer fits beside its input."""

from collections.abc import Iterator

from histwatch._findings._kind import Evidence, FindingKind
from histwatch._measure.main_call import MainCall

_ASK_FOR_LESS = "Ask for fewer output tokens. They take most of the limit, so compacting cannot help."


class OutputSqueezed(FindingKind[None]):
    code = "output_squeezed"
    title = "There is too little room for the reply"
    raised_when = "The input and the requested output together are over the limit."
    fix = "Compact earlier, or ask for fewer output tokens."
    urgency = 200
    needs = ("limit",)

    def check(self, call: MainCall, memory: None) -> Iterator[Evidence]:
        room = call.room
        if room is None or not room.reserved:
            return
        if call.size.total + room.reserved <= room.limit.window:
            return
        yield Evidence(
            f"{call.size.total:,} input tokens and {room.reserved:,} reserved for output "
            f"are over the limit of {room.limit.window:,}.",
            fix=_ASK_FOR_LESS if room.output_takes_window else None,
        )


KIND = OutputSqueezed()
