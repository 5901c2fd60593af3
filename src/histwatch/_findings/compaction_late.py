"""The app compacts so near the limit that one long turn would be refused."""

from histwatch._findings._kind import Evidence, FindingKind
from histwatch._measure.main_call import MainCall

_LATE_SHARE = 0.9
_SHARE = "{tokens:,} tokens, which [is|was] {share:.0%} of the limit of {limit:,}."


class CompactionLate(FindingKind[None]):
    """Raised when history is cut only above 90% of the limit, or the declared watermark is above that."""

    code = "compaction_late"
    title = "Compaction starts too late"
    templates = {
        "cut": "History was cut only at " + _SHARE,
        "watermark": "The watermark [is|was] " + _SHARE,
    }
    fix = "Lower the watermark to 60 to 80% of the limit, so that one long turn still fits."
    urgency = 330
    needs = ("limit",)
    shown_by = "an event"
    looks_at = ("cut", "watermark")

    def check(self, call: MainCall, memory: None, found: list[Evidence]) -> None:
        if call.room is None or call.before is None:
            return
        if call.prompt.request.provider_may_trim or call.provider_holds_history:
            return  # the provider makes room in time
        limit = call.room.limit.input_cap
        if call.cut and call.cut.tokens_before > _LATE_SHARE * limit:
            found.append(_evidence("cut", call.cut.tokens_before, limit))
        elif call.watermark and call.watermark > _LATE_SHARE * limit:
            found.append(_evidence("watermark", call.watermark, limit))


def _evidence(template: str, tokens: int, limit: int) -> Evidence:
    return Evidence(template, {"tokens": tokens, "share": tokens / limit, "limit": limit})


KIND = CompactionLate()
