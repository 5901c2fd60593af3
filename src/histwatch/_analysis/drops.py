"""Whether history left the prompt at this call, and how."""

from histwatch._analysis.entries import REPLY, USER, runs
from histwatch._analysis.growth import Drop, Size
from histwatch._analysis.observation import Observation
from histwatch._analysis.quotes import quotes_in
from histwatch._analysis.sizing import Tokens
from histwatch._analysis.track import Track

_MASKED_SHARE = 0.3  # masking tool results is a compaction when it takes this much off the messages
_TRANSCRIPT_END = 4_000  # characters searched for the last replies


def drop_of(seen: Observation, before: Track, tokens: Tokens) -> Drop | None:
    change, was, now = seen.change, before.ledger.tally, seen.ledger.tally
    summarised = change.new_summary or seen.head.head.summary not in (0, before.head.head.summary)
    if not change.related and (tokens.quoted_replies or _head_holds_transcript(seen, before, tokens.size)):
        return _drop_from_transcript(before, tokens.size)
    if change.dropped and not change.pruned:
        steady = change.dropped <= len(change.added) + 2
        return Drop(
            change.dropped, change.share_dropped, steady, summarised, before.size.total, before.ledger.length
        )
    if change.whole and change.related and not change.rewound and not change.dropped:
        freed = min(was.tool_result - now.tool_result, was.tokens - now.tokens)
        if freed > _MASKED_SHARE * was.tokens and seen.ledger.counter is before.ledger.counter:
            return Drop(0, freed / was.tokens, False, False, before.size.total, 0)
    return None


def _head_holds_transcript(seen: Observation, before: Track, size: Size) -> bool:
    """The app sends no earlier messages, but writes them into its system prompt."""
    if runs(USER, before.ledger.last(32)) > 1 or runs(REPLY, seen.change.added):
        return False
    if seen.head.head.digest == before.head.head.digest:
        return False
    last = before.size.counted
    if size.counted.history >= last.history + last.current:
        return True
    texts = [message.text[-_TRANSCRIPT_END:] for message in seen.prompt.head]
    return any(quote in before.trail.quotes for text in texts for quote, _ in quotes_in(text))


def _drop_from_transcript(before: Track, size: Size) -> Drop | None:
    """History is text inside one message, so only its size shows whether some has left."""
    last, now = before.size.counted, size.counted
    if now.history > last.history or sum(now) > sum(last) or runs(REPLY, before.ledger.last(32)):
        return None
    had = last.history + last.current
    return Drop(None, 1 - now.history / max(had, 1), False, False, before.size.total, 0)
