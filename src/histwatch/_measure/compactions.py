"""Whether history left the prompt at a call, and how. Only this file decides.

The evidence is the diff of two prompts where the app cuts, and the reported totals where the provider does.
"""

from collections.abc import Sequence

from histwatch._follow.compare import ComparedCall
from histwatch._prompt.message import REPLY, USER
from histwatch._prompt.phrases import is_held, phrases_in_system_prompt
from histwatch._record import Compaction
from histwatch._state.conversation import LastCall
from histwatch._state.curve import Cut, Size
from histwatch._state.snapshot import count_runs

_MIN_MASKED_SHARE = 0.3  # shortening messages bounds the curve if it takes this much off them
_STEADY_EXTRA_MESSAGES = 2  # a window may remove this many more than came in, to cut between turns
_RECENT_MESSAGES = 32
_MIN_COMPACTION_SHARE = 0.1  # a provider that removes a smaller share at once is sliding a window
NOISE = 0.9  # a total can fall to this share although no history left
_LEVEL_CALLS = 4  # a curve that has not risen for so many calls has stopped, as under a sliding window


def compaction_of(call: ComparedCall, cut: Cut | None) -> Compaction | None:
    """To shorten old messages, or remove old tool results, is a compaction even if it bounds nothing."""
    if cut:
        return cut.as_compaction()
    diff = call.diff
    removed_older_tool_work = diff.removed_only_tool_work and diff.tool_work_was_old
    if call.before and (removed_older_tool_work or (diff.masked_tokens and not call.counter_changed)):
        return Compaction(tokens_before=call.before.size.total, messages_dropped=diff.removed)
    return None


def cut_of_resent_history(call: ComparedCall, before: LastCall, size: Size) -> Cut | None:
    may_be_shortened = call.reply.shortened or before.size.shortened or call.prompt.request.provider_may_trim
    if call.diff.whole is None and not may_be_shortened:
        return None
    # Messages leave a request one call after the provider has put its summary in their place.
    trend = before.trend
    was_counted = (
        before.size.shortened == "compacted" and trend.cut is not None and trend.calls_since_cut == 0
    )
    by_app = None if was_counted else _cut_by_app(call, before, size)
    return by_app or _cut_by_provider(call, before, size)


def cut_of_held_history(
    call: ComparedCall, before: LastCall, size: Size, growth: int, added: int, resent_change: int
) -> Cut | None:
    """We do not see the history, and its total grew by much less than was added to it.

    `resent_change` is our count of the change in the system prompt and tools, which may be a fifth off.
    """
    earlier = before.size
    least_growth = added / 4 - abs(resent_change) / 5 - earlier.reasoning
    if not size.comparable or growth >= least_growth:
        return None
    if call.prompt.request.history == "unknown" and _is_noise(size.total, before.trend.curve):
        return None
    return _cut(earlier, growth)


def _is_noise(total: int, curve: Sequence[int]) -> bool:
    """A small fall in a rising curve, as with shorter search results."""
    fall = curve[-1] - total
    is_rising = len(curve) < _LEVEL_CALLS or curve[-1] - curve[-_LEVEL_CALLS] > fall
    return is_rising and total > NOISE * curve[-1]


def _cut_by_app(call: ComparedCall, before: LastCall, size: Size) -> Cut | None:
    diff = call.diff
    if not diff.related and (call.quoted.count or _system_prompt_holds_transcript(call, before, size)):
        return _shorter_transcript(before, size)
    if diff.removed:
        return None if diff.removed_only_tool_work else _removed_messages(call, before)
    if diff.whole and diff.related and not diff.rewound:
        return _shortened_in_place(call, before)
    return None


def _removed_messages(call: ComparedCall, before: LastCall) -> Cut:
    diff = call.diff
    new_system_summary = call.system.prompt.summary not in (0, before.system.prompt.summary)
    return Cut(
        tokens_before=before.size.total,
        share=diff.removed_share,
        messages=diff.removed,
        messages_before=before.snapshot.length,
        steady=diff.removed <= len(diff.added) + _STEADY_EXTRA_MESSAGES,
        summarised=diff.new_summary or new_system_summary or call.summary_in_system_prompt,
    )


def _shortened_in_place(call: ComparedCall, before: LastCall) -> Cut | None:
    earlier = before.snapshot.counts
    now = call.snapshot.counts
    masked = max(call.diff.masked_tokens, earlier.tool_result - now.tool_result)
    freed = min(masked, earlier.tokens - now.tokens)
    if call.counter_changed or freed <= _MIN_MASKED_SHARE * earlier.tokens:
        return None
    return Cut(tokens_before=before.size.total, share=freed / earlier.tokens, messages=0)


def _system_prompt_holds_transcript(call: ComparedCall, before: LastCall, size: Size) -> bool:
    """The app sends no earlier messages, but writes them into its system prompt."""
    sent_several_turns = count_runs(USER, before.snapshot.last(_RECENT_MESSAGES)) > 1
    if sent_several_turns or count_runs(REPLY, call.diff.added) or not call.system_changed:
        return False
    earlier = before.size.counted
    if size.counted.history >= earlier.history + earlier.current:
        return True
    phrases = phrases_in_system_prompt(call.prompt)
    return any(is_held(exchange.phrases, phrases) for exchange in before.links.exchanges)


def _shorter_transcript(before: LastCall, size: Size) -> Cut | None:
    """The history is text inside one message, so only its size shows whether some of it has left."""
    earlier = before.size.counted
    now = size.counted
    if now.history > earlier.history or now.total > earlier.total:
        return None
    if count_runs(REPLY, before.snapshot.last(_RECENT_MESSAGES)):
        return None  # the history was sent as messages until now, and has only changed its form
    share = 1 - now.history / max(earlier.history + earlier.current, 1)
    return Cut(tokens_before=before.size.total, share=share)


def _cut_by_provider(call: ComparedCall, before: LastCall, size: Size) -> Cut | None:
    """The app sends all of the history, and lets the provider shorten it."""
    earlier = before.size
    if not _provider_may_have_cut(call, earlier) or not (earlier.comparable and size.comparable):
        return None
    added = round(size.ratio * (size.counted.total - earlier.counted.total))
    growth = size.total - earlier.total
    if added <= 0 or call.counter_changed or growth >= added / 4:
        return None
    return _cut(earlier, growth)


def _provider_may_have_cut(call: ComparedCall, earlier: Size) -> bool:
    if call.reply.shortened or earlier.shortened:
        return True
    # Encrypted reasoning stops being billed at a new turn, which makes the total fall too.
    return call.prompt.request.provider_may_trim and not call.snapshot.counts.uncountable


def _cut(before: Size, growth: int) -> Cut:
    share = max(-growth / before.total, 0.0)
    compacted = share >= _MIN_COMPACTION_SHARE
    return Cut(tokens_before=before.total, share=share, steady=not compacted, summarised=compacted)
