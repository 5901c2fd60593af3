"""The app summarises on every turn, so it pays for a summary and loses the cache each time."""

from histwatch._findings._kind import Evidence, FindingKind
from histwatch._measure.main_call import MainCall
from histwatch._state.conversation import LastCall

_MIN_SUMMARIES = 4
_SOON_CALLS = 4  # a tool loop of this many calls can need a new summary in the same turn
_RAISE_WATERMARK = "Raise the watermark well above the size of the system prompt and the tools."


class CompactionThrash(FindingKind[int]):
    """Raised when the summary is rewritten on four turns in a row.

    histwatch knows a summary by the call that wrote it, or by its heading.
    """

    code = "compaction_thrash"
    title = "The summary is rewritten on every turn"
    past_title = "The summary was rewritten on every turn"
    templates = {
        "rewritten": (
            "The summary was rewritten {times} times, about once in every turn."
            "< The system prompt and the tools alone [take|took] {fixed:,} tokens.>"
        ),
    }
    fix = (
        "When you compact, go down to half the watermark or less, so that many turns fit before the next "
        "time."
    )
    urgency = 340
    shown_by = "calls in a row"
    loses_cache = True
    looks_at = ("cut",)

    def check(self, call: MainCall, memory: int | None, found: list[Evidence]) -> int | None:
        """It remembers the summaries in a row that came soon after the one before."""
        cut = call.cut
        if cut is None:
            return memory
        summaries = memory or 0
        if call.before and cut.summarised and cut.messages:
            summaries = _with_one_more(summaries, call, call.before)
        if summaries >= _MIN_SUMMARIES:
            found.append(_evidence(call, summaries, cut.tokens_before))
        return summaries or None


def _with_one_more(summaries: int, call: MainCall, before: LastCall) -> int:
    trend = before.trend
    turns_between = trend.turns_since_cut + call.position.new_turns
    if trend.cut and turns_between <= 1 and trend.calls_since_cut < _SOON_CALLS:
        return summaries + 1
    if trend.calls_since_cut < 2:  # one late summary does not end the series
        return max(summaries - 1, 1)
    return 1


def _evidence(call: MainCall, summaries: int, tokens_before: int) -> Evidence:
    fixed = call.size.parts.system + call.size.parts.tool_schemas
    is_mostly_fixed = 2 * fixed > tokens_before
    return Evidence(
        "rewritten",
        {"times": summaries, "fixed": fixed if is_mostly_fixed else None},
        wasted_tokens=call.diff.uncached_tokens,
        fix=_RAISE_WATERMARK if is_mostly_fixed else None,
    )


KIND = CompactionThrash()
