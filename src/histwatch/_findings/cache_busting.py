"""Providers cache an exact start of the prompt, so all that follows an early edit is billed in full."""

from msgspec import Struct

from histwatch._findings._kind import Evidence, FindingKind, Values
from histwatch._measure.blocks import number_of
from histwatch._measure.main_call import MainCall
from histwatch._state.conversation import LastCall

MIN_CACHED_TOKENS = 1_024  # providers cache no shorter start of a prompt
_MIN_CALLS = 3

_SAME_TOOLS = "Send the same tools in the same order on every call, for example sorted by name."
_MARK_NEWEST = "Put a cache marker on the newest message too, and move it on with each call."
_EFFECT = (
    " on {calls} recent calls, so {tokens:,} tokens of this call could not be read from the provider's cache."
)


class _Miss(Struct):
    """Why tokens that were sent before could not be read from the cache."""

    cause: str  # the name of a template
    resent_tokens: int
    position: int | None = None
    fix: str | None = None


class CacheBusting(FindingKind[int]):
    """Raised when on three calls or turns in a row, over 1,024 repeated tokens follow an edit or the last
    cache marker, and the provider does not report them as cached.

    Typical causes are a clock at the top of the system prompt, tools that change order, a window that
    slides on every call, and a marker on the system prompt alone.
    """

    code = "cache_busting"
    title = "The provider's cache cannot be used"
    past_title = "The provider's cache could not be used"
    templates = {
        "tool order": "The order of the tools changed" + _EFFECT,
        "tools": "The tools changed" + _EFFECT,
        "system prompt": "The system prompt changed" + _EFFECT,
        "messages": "Older messages changed" + _EFFECT,
        "no marker": "The history had no cache marker" + _EFFECT,
    }
    fix = (
        "Put what changes at the end of the prompt. When you trim, remove a lot at once, so that you trim"
        " less often."
    )
    urgency = 510
    shown_by = "calls in a row"
    loses_cache = True
    looks_at = ("edit", "new system prompt", "tools offered", "cache markers")

    def check(self, call: MainCall, memory: int | None, found: list[Evidence]) -> int | None:
        """It remembers the misses in a row. A tool loop between two of them does not end the row."""
        not_cached = call.size.total - (call.reply.cached_tokens or 0)
        miss = _miss(call, call.before) if call.before and not_cached > MIN_CACHED_TOKENS else None
        if miss is None or miss.resent_tokens <= MIN_CACHED_TOKENS:
            return None if call.position.new_turns else memory

        calls = (memory or 0) + 1
        if calls >= _MIN_CALLS:
            tokens = min(miss.resent_tokens, not_cached)
            values: Values = {"calls": calls, "tokens": tokens}
            found.append(
                Evidence(miss.cause, values, position=miss.position, wasted_tokens=tokens, fix=miss.fix)
            )
        return calls


def _miss(call: MainCall, before: LastCall) -> _Miss | None:
    """The earliest cause in the prompt: the tools come first, then the system prompt, then the messages."""
    added = sum([message.counts.tokens for message in call.diff.added])
    resent_messages = call.size.server or call.snapshot.counts.tokens - added

    tools = call.size.tool_names
    if tools != before.size.tool_names and not call.system_diff.replaced:
        is_reordered = sorted(tools) == sorted(before.size.tool_names)
        cause = "tool order" if is_reordered else "tools"
        resent = min(call.size.total - added, before.size.total)
        return _Miss(cause, resent, fix=_SAME_TOOLS)

    if call.system_changed and not call.provider_holds_history:
        resent = call.system_diff.uncached_tokens + resent_messages
        return _Miss("system prompt", resent, position=1)

    if call.diff.uncached_tokens > MIN_CACHED_TOKENS:
        position = _first_edit(call, before)
        return _Miss("messages", call.diff.uncached_tokens, position)

    request = call.prompt.request
    marked = request.cache_marked_items
    if request.cache_needs_marker and marked is not None and 2 * marked < before.snapshot.length:
        after_marker = call.snapshot.last(call.snapshot.length - marked)
        resent = sum([message.counts.tokens for message in after_marker]) - added
        return _Miss("no marker", resent, fix=_MARK_NEWEST)
    return None


def _first_edit(call: MainCall, before: LastCall) -> int | None:
    pairs = zip(before.snapshot.fingerprints(), call.diff.whole or (), strict=False)
    for position, (old_fingerprint, new) in enumerate(pairs):
        if old_fingerprint != new.fingerprint:
            return number_of(call.prompt, position)
    return None


KIND = CacheBusting()
