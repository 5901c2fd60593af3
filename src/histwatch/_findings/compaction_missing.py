"""The app declares a watermark, and does not compact there."""

from collections.abc import Iterator

from histwatch._findings._kind import Evidence, FindingKind
from histwatch._findings._owners import with_advice
from histwatch._measure.main_call import MainCall


class CompactionMissing(FindingKind[None]):
    code = "compaction_missing"
    title = "Compaction does not run at the watermark"
    raised_when = (
        "The input stays above the declared watermark for three turns, or for seven calls of a tool loop,"
        " and nothing bounds it."
    )
    fix = (
        "Check that the code that makes this call also runs the compaction, and that its trigger counts "
        "the tools and the system prompt too."
    )
    urgency = 315
    needs = ("watermark",)
    shown_by = "calls in a row"

    def check(self, call: MainCall, memory: None) -> Iterator[Evidence]:
        if not call.trend.ignores_watermark or not call.watermark or call.reply.shortened:
            return
        yield Evidence(
            f"The input has grown to {call.size.total:,} tokens. The watermark is {call.watermark:,}.",
            wasted_tokens=max(call.size.total - call.watermark, 0),
            fix=with_advice(self.fix, call),
        )


KIND = CompactionMissing()
