"""The app replaces a large system prompt at each stage, which loses the cache for all of the history."""

from msgspec import Struct
from msgspec.structs import replace

from histwatch._findings._kind import Evidence, FindingKind, Values
from histwatch._measure.main_call import MainCall

_MIN_TOKENS = 500
_MIN_SWAPS = 2  # one is an ordinary handoff


class _Swaps(Struct, frozen=True, array_like=True, gc=False):
    count: int = 0
    resent_tokens: int = 0
    lasted_a_turn: bool = False  # the present system prompt has


_JUST_BEGUN = _Swaps()
_SETTLED = _Swaps(lasted_a_turn=True)  # most conversations stay so, and this is kept as None


class SystemSwapped(FindingKind[_Swaps]):
    """Raised when a system prompt of 500 tokens or more is replaced for the second time.

    The evidence gives the tokens that were sent again for it.
    """

    code = "system_swapped"
    title = "The system prompt is replaced again and again"
    templates = {
        "swapped": (
            "The system prompt (now {tokens:,} tokens) was replaced {times} times. "
            "On those calls, {resent:,} tokens could not be read from the provider's cache."
        ),
    }
    fix = "Keep one system prompt that does not change, and put each stage's instructions after it."
    urgency = 500
    shown_by = "an event"
    loses_cache = True
    looks_at = ("first call", "new system prompt")

    def check(self, call: MainCall, memory: _Swaps | None, found: list[Evidence]) -> _Swaps | None:
        if call.before is None:
            return _JUST_BEGUN
        swaps = _followed(call, memory or _SETTLED)
        if call.system_diff.replaced and swaps.count >= _MIN_SWAPS:
            tokens = call.system.prompt.counts.tokens
            values: Values = {"tokens": tokens, "times": swaps.count, "resent": swaps.resent_tokens}
            found.append(Evidence("swapped", values, position=1, wasted_tokens=_resent(call)))
        return None if swaps == _SETTLED else swaps


def _followed(call: MainCall, swaps: _Swaps) -> _Swaps:
    if not call.system_diff.replaced:
        return replace(swaps, lasted_a_turn=True) if call.position.new_turns else swaps

    # If the system prompt keeps its first line but changes on every turn, the app is probably
    # inserting search results. That is not a replaced prompt.
    # If it does so at a compaction, it has been given a summary.
    is_another_stage = call.system_diff.other_opening or (swaps.lasted_a_turn and call.cut is None)
    if not is_another_stage or call.system.prompt.counts.system < _MIN_TOKENS:
        return replace(swaps, lasted_a_turn=False)
    return _Swaps(count=swaps.count + 1, resent_tokens=swaps.resent_tokens + _resent(call))


def _resent(call: MainCall) -> int:
    return call.size.total - call.size.parts.current


KIND = SystemSwapped()
