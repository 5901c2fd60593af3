"""Providers cache an exact start of the prompt, so all that follows an early edit is billed in full."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from histwatch._findings._kind import Evidence, FindingKind
from histwatch._follow.last_call import LastCall
from histwatch._measure.main_call import MainCall
from histwatch._measure.size.largest import number_of

MIN_CACHED_TOKENS = 1_024  # providers cache no shorter start of a prompt
_MIN_CALLS = 3

_SAME_TOOLS = "Send the same tools in the same order on every call, for example sorted by name."
_MARK_NEWEST = "Put a cache marker on the newest message too, and move it on with each call."


@dataclass(slots=True)
class _Misses:
    calls: int = 0  # in a row; a tool loop between two of them does not end the row
    newest: Evidence | None = None  # of this call. Its text is only the cause


class CacheBusting(FindingKind[_Misses]):
    code = "cache_busting"
    title = "The provider's cache cannot be used"
    raised_when = (
        "On three calls in a row, over 1,024 repeated tokens follow an edit or the last cache marker, and "
        "the provider does not report them as cached. Typical causes are a clock at the top of the system "
        "prompt, tools that change order, a window that slides on every call, and a marker on the system "
        "prompt alone."
    )
    fix = (
        "Put what changes at the end of the prompt. When you trim, remove a lot at once, so that you trim"
        " less often."
    )
    urgency = 510
    shown_by = "calls in a row"
    loses_cache = True

    def remember(self, call: MainCall, memory: _Misses | None) -> _Misses | None:
        if miss := _miss(call):
            return _Misses((memory.calls if memory else 0) + 1, miss)
        if memory is None or call.position.new_turns:
            return None
        return _Misses(memory.calls)

    def check(self, call: MainCall, memory: _Misses | None) -> Iterator[Evidence]:
        if memory is None or memory.newest is None or memory.calls < _MIN_CALLS:
            return
        miss = memory.newest
        text = (
            f"{miss.text} on {memory.calls} calls in a row, "
            f"so {miss.wasted_tokens:,} tokens of this call could not be read from the provider's cache."
        )
        yield replace(miss, text=text)


def _miss(call: MainCall) -> Evidence | None:
    """Why tokens that were sent before could not be read from the cache, if there are enough of them."""
    not_cached = call.size.total - (call.reply.cached_tokens or 0)
    if call.before is None or not_cached <= MIN_CACHED_TOKENS:
        return None
    miss = _cause(call, call.before)
    if miss is None or (miss.wasted_tokens or 0) <= MIN_CACHED_TOKENS:
        return None
    return replace(miss, wasted_tokens=min(miss.wasted_tokens or 0, not_cached))


def _cause(call: MainCall, before: LastCall) -> Evidence | None:
    """The earliest one in the prompt: the tools come first, then the system prompt, then the messages."""
    added = sum([message.counts.tokens for message in call.diff.added])
    resent_messages = call.size.server or call.snapshot.counts.tokens - added

    tools = call.size.tool_names
    if tools != before.size.tool_names and not call.system_diff.replaced:
        is_reordered = sorted(tools) == sorted(before.size.tool_names)
        cause = "The order of the tools changed" if is_reordered else "The tools changed"
        resent = min(call.size.total - added, before.size.total)
        return Evidence(cause, wasted_tokens=resent, fix=_SAME_TOOLS)

    if call.system_changed and not call.provider_holds_history:
        resent = call.system_diff.uncached_tokens + resent_messages
        return Evidence("The system prompt changed", position=1, wasted_tokens=resent)

    if call.diff.uncached_tokens > MIN_CACHED_TOKENS:
        position = _first_edit(call, before)
        return Evidence("Older messages changed", position=position, wasted_tokens=call.diff.uncached_tokens)

    request = call.prompt.request
    marked = request.cache_marked_items
    if request.cache_needs_marker and marked is not None and 2 * marked < before.snapshot.length:
        after_marker = call.snapshot.last(call.snapshot.length - marked)
        resent = sum([message.counts.tokens for message in after_marker]) - added
        return Evidence("The history had no cache marker", wasted_tokens=resent, fix=_MARK_NEWEST)
    return None


def _first_edit(call: MainCall, before: LastCall) -> int | None:
    pairs = zip(before.snapshot.fingerprints(), call.diff.whole or (), strict=False)
    for position, (old_fingerprint, new) in enumerate(pairs):
        if old_fingerprint != new.fingerprint:
            return number_of(call.prompt, position)
    return None


KIND = CacheBusting()
