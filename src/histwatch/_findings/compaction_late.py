"""The app compacts so near the limit that one long turn would be refused."""

from collections.abc import Iterator

from histwatch._findings._kind import Evidence, FindingKind
from histwatch._measure.main_call import MainCall

_LATE_SHARE = 0.9


class CompactionLate(FindingKind[None]):
    code = "compaction_late"
    title = "Compaction starts too late"
    raised_when = "History is cut only above 90% of the limit, or the declared watermark is above that."
    fix = "Lower the watermark to 60 to 80% of the limit, so that one long turn still fits."
    urgency = 330
    needs = ("limit",)
    shown_by = "an event"

    def check(self, call: MainCall, memory: None) -> Iterator[Evidence]:
        if call.room is None or call.before is None:
            return
        if call.prompt.request.provider_may_trim or call.provider_holds_history:
            return  # the provider makes room in time
        limit = call.room.limit.input_cap
        if call.cut and call.cut.tokens_before > _LATE_SHARE * limit:
            peak = call.cut.tokens_before
            yield Evidence(f"History was cut only at {_share_of(peak, limit)}.")
        elif call.watermark and call.watermark > _LATE_SHARE * limit:
            yield Evidence(f"The watermark is {_share_of(call.watermark, limit)}.")


def _share_of(tokens: int, limit: int) -> str:
    return f"{tokens:,} tokens, which is {tokens / limit:.0%} of the limit of {limit:,}"


KIND = CompactionLate()
