"""The prompt takes most of the model's limit."""

from collections.abc import Iterator

from histwatch._findings._kind import Evidence, FindingKind
from histwatch._findings._owners import with_advice
from histwatch._measure.main_call import MainCall
from histwatch._measure.size.room import Room
from histwatch._record import CallRecord


class NearLimit(FindingKind[None]):
    code = "near_limit"
    title = "The prompt is close to the limit"
    raised_when = (
        "The input and the reserved output take 81% of the limit, which is just above what `trim` allows. "
        "Above 100%, the finding says that the prompt is over the limit."
    )
    fix = "Compact now, and set a watermark at 60 to 80% of the limit."
    urgency = 210
    needs = ("limit",)

    def title_at(self, call: CallRecord) -> str:
        is_over = call.status == "overflow" or (call.window_used or 0) > 1
        return "The prompt is over the limit" if is_over else self.title

    def check(self, call: MainCall, memory: None) -> Iterator[Evidence]:
        room = call.room
        if room is None or not room.is_near_limit:
            return
        if _provider_makes_room(call, room):
            return
        taken = f"{call.size.total:,} input tokens"
        if room.taken > call.size.total:
            taken += f" and {room.reserved:,} reserved for output"
        if room.used > 1:
            text = f"{taken} are over the limit of {room.capacity:,}, at {room.used:.0%} of it."
        else:
            text = f"{taken} take {room.used:.0%} of the limit of {room.capacity:,}."
        if call.reply.overflow:
            text += " The provider refused the call."
        yield Evidence(text, fix=with_advice(self.fix, call))


def _provider_makes_room(call: MainCall, room: Room) -> bool:
    request = call.prompt.request
    if not request.provider_may_trim or call.reply.overflow:
        return False
    threshold = request.provider_watermark
    if threshold is None:  # it removes what does not fit
        return True
    return call.size.total <= threshold <= room.limit.input_cap and room.left >= 0


KIND = NearLimit()
