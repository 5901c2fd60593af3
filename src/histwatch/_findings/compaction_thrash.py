"""The app summarises on every turn, so it pays for a summary and loses the cache each time."""

from collections.abc import Iterator

from histwatch._findings._kind import Evidence, FindingKind
from histwatch._measure.main_call import MainCall

_MIN_SUMMARIES = 4
_SOON_CALLS = 4  # a tool loop of this many calls can need a new summary in the same turn


class CompactionThrash(FindingKind[int]):
    code = "compaction_thrash"
    title = "The summary is rewritten on every turn"
    raised_when = (
        "The summary is rewritten on four turns in a row. histwatch knows a summary by the call that wrote "
        "it, or by its heading."
    )
    fix = (
        "When you compact, go down to half the watermark or less, so that many turns fit before the next "
        "time."
    )
    urgency = 340
    shown_by = "calls in a row"
    loses_cache = True

    def remember(self, call: MainCall, memory: int | None) -> int | None:
        """The summaries in a row that came soon after the one before."""
        cut = call.cut
        if cut is None or call.before is None:
            return memory
        if not cut.summarised or not cut.messages:
            return memory

        summaries = memory or 0
        trend = call.before.trend
        turns_between = trend.turns_since_cut + call.position.new_turns
        if trend.cut and turns_between <= 1 and trend.calls_since_cut < _SOON_CALLS:
            return summaries + 1
        if trend.calls_since_cut < 2:  # one late summary does not end the series
            return max(summaries - 1, 1)
        return 1

    def check(self, call: MainCall, memory: int | None) -> Iterator[Evidence]:
        if call.cut is None or (memory or 0) < _MIN_SUMMARIES:
            return
        fixed = call.size.parts.system + call.size.parts.tool_schemas
        text = f"The summary was rewritten {memory} times, about once in every turn."
        fix = None
        if 2 * fixed > call.cut.tokens_before:
            text += f" The system prompt and the tools alone take {fixed:,} tokens."
            fix = "Raise the watermark well above the size of the system prompt and the tools."
        yield Evidence(text, wasted_tokens=call.diff.uncached_tokens, fix=fix)


KIND = CompactionThrash()
