"""Counts of what keeps happening in a conversation. Most findings need more than one call's evidence."""

from histwatch._analysis.observation import Observation
from histwatch._analysis.progress import Progress
from histwatch._analysis.sizing import Tokens
from histwatch._analysis.track import Streaks

CACHEABLE = 1_024  # the shortest prefix that providers cache
_LARGE_PROMPT = 500
# An app may compact only between turns, after seeing the usage. A new turn adds 3 to this, another call 1.
_OVER_WATERMARK = 7
_NO_STREAKS = Streaks()


def follow_streaks(seen: Observation, tokens: Tokens, moved: Progress, watermark: int | None) -> Streaks:
    before = seen.before
    if before is None:
        return _NO_STREAKS
    over, uncached, plateau, summaries, swaps, swap_tokens, head_held = before.streaks
    _, _, new_turns, trend, drop, _ = moved
    size, edit = tokens.size, seen.head_change
    passed = watermark and size.total > watermark and not (drop and trend.shape in ("sawtooth", "flat"))
    over = over + (3 if new_turns else 1) if passed else 0
    if uncached_tokens(seen) > CACHEABLE:
        uncached += 1
    elif new_turns:  # a tool loop between two edits does not clear them
        uncached = 0
    stalled = (
        size.total <= before.size.total < 0.9 * tokens.sent
        and tokens.source == "reported"
        and seen.change.whole is None
        and not seen.ledger.tally.uncountable
        and sum(size.counted) > sum(before.size.counted) + 50
    )
    if drop and drop.summarised and drop.messages:
        was = before.trend
        soon = was.bound and was.turns_since_drop + new_turns <= 1 and was.calls_since_drop < 4
        summaries = summaries + 1 if soon else max(summaries - 1, 1) if was.calls_since_drop < 2 else 1
    # What changes on every turn under the same opening is documents, not stages.
    if edit.swapped and (edit.foreign or head_held) and seen.head.head.tally.system >= _LARGE_PROMPT:
        swaps, swap_tokens = swaps + 1, swap_tokens + size.total - tokens.parts.current
    head_held = not edit.swapped and (head_held or new_turns > 0)
    return Streaks(over, uncached, plateau + 1 if stalled else 0, summaries, swaps, swap_tokens, head_held)


def compaction_is_missing(streaks: Streaks) -> bool:
    return streaks.over_watermark >= _OVER_WATERMARK


def head_changed(seen: Observation) -> bool:
    return seen.before is not None and seen.head.head.digest != seen.before.head.head.digest


def uncached_tokens(seen: Observation) -> int:
    """Tokens that were sent before, and now follow an edit."""
    if seen.held or not head_changed(seen):
        return seen.change.uncached
    resent = seen.ledger.tally.tokens - sum([entry.tally.tokens for entry in seen.change.added])
    return seen.head_change.uncached + resent
