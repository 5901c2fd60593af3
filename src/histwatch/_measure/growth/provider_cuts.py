"""Whether the provider shortened the history at a live call. Its count of the input shows when."""

from histwatch._follow.compare import ComparedCall
from histwatch._follow.last_call import LastCall
from histwatch._measure.growth.move import Cut
from histwatch._measure.size.size import Size

_MIN_COMPACTION_SHARE = 0.1  # a provider that removes a smaller share at once is sliding a window


def cut_of_held_history(before: Size, now: Size, growth: int, added: int, resent_change: int) -> Cut | None:
    """The provider holds the history, and its total grew by much less than was added to it.

    `resent_change` is our count of the change in the system prompt and tools, which may be a fifth off.
    """
    least_growth = added / 4 - abs(resent_change) / 5 - before.reasoning
    if not now.comparable or growth >= least_growth:
        return None
    return _cut(before, growth)


def cut_of_resent_history(call: ComparedCall, before: LastCall, size: Size) -> Cut | None:
    """The app sends all of the history, and lets the provider shorten it."""
    earlier = before.size
    if not _provider_may_have_cut(call, earlier) or not (earlier.comparable and size.comparable):
        return None
    added = round(size.ratio * (size.counted.total - earlier.counted.total))
    growth = size.total - earlier.total
    if added <= 0 or call.counter_changed or growth >= added / 4:
        return None
    return _cut(earlier, growth)


def was_counted_before(before: LastCall) -> bool:
    """Messages leave a request one call after the provider has put its summary in their place."""
    trend = before.trend
    return before.size.shortened == "compacted" and trend.cut is not None and trend.calls_since_cut == 0


def _provider_may_have_cut(call: ComparedCall, earlier: Size) -> bool:
    if call.reply.shortened or earlier.shortened:
        return True
    # Encrypted reasoning stops being billed at a new turn, which makes the total fall too.
    return call.prompt.request.provider_may_trim and not call.snapshot.counts.uncountable


def _cut(before: Size, growth: int) -> Cut:
    share = max(-growth / before.total, 0.0)
    compacted = share >= _MIN_COMPACTION_SHARE
    return Cut(tokens_before=before.total, share=share, steady=not compacted, summarised=compacted)
