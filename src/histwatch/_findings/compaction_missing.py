"""The app declares a watermark, and does not compact there."""

from histwatch._findings._kind import Evidence, FindingKind, Values
from histwatch._findings._wording import with_advice
from histwatch._measure.main_call import MainCall


class CompactionMissing(FindingKind[None]):
    """Raised when the input stays above the declared watermark for three turns, or for seven calls of a
    tool loop, and nothing bounds it.
    """

    code = "compaction_missing"
    title = "Compaction does not run at the watermark"
    past_title = "Compaction did not run at the watermark"
    templates = {
        "above": "The input [has|had] grown to {tokens:,} tokens. The watermark [is|was] {watermark:,}.",
    }
    fix = (
        "Check that the code that makes this call also runs the compaction, and that its trigger counts "
        "the tools and the system prompt too."
    )
    urgency = 315
    needs = ("watermark",)
    shown_by = "calls in a row"
    looks_at = ("watermark",)
    size_alarm = "not bounded"

    def check(self, call: MainCall, memory: None, found: list[Evidence]) -> None:
        if not call.trend.ignores_watermark or not call.watermark or call.reply.shortened:
            return
        values: Values = {"tokens": call.size.total, "watermark": call.watermark}
        above = max(call.size.total - call.watermark, 0)
        found.append(Evidence("above", values, wasted_tokens=above, fix=with_advice(self.fix, call)))


KIND = CompactionMissing()
