"""The app replaces a large system prompt at each stage, which loses the cache for all of the history."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from histwatch._findings._kind import Evidence, FindingKind
from histwatch._measure.main_call import MainCall

_MIN_TOKENS = 500
_MIN_SWAPS = 2  # one is an ordinary handoff


@dataclass(slots=True)
class _Swaps:
    count: int = 0
    resent_tokens: int = 0
    lasted_a_turn: bool = False  # the present system prompt has


class SystemSwapped(FindingKind[_Swaps]):
    code = "system_swapped"
    title = "The system prompt is replaced again and again"
    raised_when = (
        "A system prompt of 500 tokens or more is replaced for the second time. The evidence gives the "
        "tokens that were sent again for it."
    )
    fix = "Keep one system prompt that does not change, and put each stage's instructions after it."
    urgency = 500
    shown_by = "an event"
    loses_cache = True

    def remember(self, call: MainCall, memory: _Swaps | None) -> _Swaps | None:
        if call.before is None:
            return None
        swaps = memory or _Swaps()
        if not call.system_diff.replaced:
            if call.position.new_turns and not swaps.lasted_a_turn:
                return replace(swaps, lasted_a_turn=True)
            return memory

        # If the system prompt keeps its first line but changes on every turn, the app is probably
        # inserting search results. That is not a replaced prompt.
        # If it does so at a compaction, it has been given a summary.
        is_another_stage = call.system_diff.other_opening or (swaps.lasted_a_turn and call.cut is None)
        if not is_another_stage or call.system.prompt.counts.system < _MIN_TOKENS:
            return replace(swaps, lasted_a_turn=False)
        return _Swaps(count=swaps.count + 1, resent_tokens=swaps.resent_tokens + _resent(call))

    def check(self, call: MainCall, memory: _Swaps | None) -> Iterator[Evidence]:
        if not call.system_diff.replaced or memory is None or memory.count < _MIN_SWAPS:
            return
        tokens = call.system.prompt.counts.tokens
        yield Evidence(
            f"The system prompt (now {tokens:,} tokens) was replaced {memory.count} times. "
            f"On those calls, {memory.resent_tokens:,} tokens could not be read from the provider's cache.",
            position=1,
            wasted_tokens=_resent(call),
        )


def _resent(call: MainCall) -> int:
    return call.size.total - call.size.parts.current


KIND = SystemSwapped()
