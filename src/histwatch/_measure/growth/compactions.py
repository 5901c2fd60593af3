"""Whether history left the prompt at a live call, and how."""

from histwatch._follow.compare import ComparedCall
from histwatch._follow.last_call import LastCall
from histwatch._follow.quotes import is_held, phrases_in_system_prompt
from histwatch._follow.snapshot import count_runs
from histwatch._measure.growth.move import Cut
from histwatch._measure.size.size import Size
from histwatch._prompt.message import REPLY, USER
from histwatch._record import Compaction

_MIN_MASKED_SHARE = 0.3  # masking tool results is a compaction if it takes this much off the messages
_STEADY_EXTRA_MESSAGES = 2  # a window may remove this many more than came in, to cut between turns
_RECENT_MESSAGES = 32


def compaction_of(call: ComparedCall, cut: Cut | None) -> Compaction | None:
    """To mask or remove some old tool results is a compaction too, although it does not bound the curve."""
    if cut:
        return cut.as_compaction()
    diff = call.diff
    removed_older_tool_work = diff.removed_only_tool_work and diff.tool_work_was_old
    if call.before and (removed_older_tool_work or (diff.masked_tokens and not call.counter_changed)):
        return Compaction(tokens_before=call.before.size.total, messages_dropped=diff.removed)
    return None


def cut_by_app(call: ComparedCall, before: LastCall, size: Size) -> Cut | None:
    diff = call.diff
    if not diff.related and (call.quoted.count or _system_prompt_holds_transcript(call, before, size)):
        return _shorter_transcript(before, size)
    if diff.removed:
        return None if diff.removed_only_tool_work else _removed_messages(call, before)
    if diff.whole and diff.related and not diff.rewound:
        return _masked_results(call, before)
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


def _masked_results(call: ComparedCall, before: LastCall) -> Cut | None:
    earlier = before.snapshot.counts
    now = call.snapshot.counts
    freed = min(earlier.tool_result - now.tool_result, earlier.tokens - now.tokens)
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
