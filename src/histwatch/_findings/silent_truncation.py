"""The server cuts the prompt, and does not say so."""

from collections.abc import Iterator
from dataclasses import dataclass

from histwatch._findings._kind import Evidence, FindingKind
from histwatch._measure.main_call import MainCall
from histwatch._measure.size.usage import can_show_truncation

_STUCK_CALLS = 3
_MIN_GROWTH_TOKENS = 150
_MAX_SHARE_OF_GROWTH = 0.2  # a server that drops whole messages reports a total that wavers under its limit
_MAX_REPORTED_SHARE = 0.9  # of what was sent
_MIN_WINDOW_TOKENS = 32  # a smaller count is a placeholder from a server that does not count


@dataclass(slots=True)
class _Plateau:
    """The last call on which the provider's total kept up with the prompt."""

    reported: int
    sent: int
    calls_since: int = 0


class SilentTruncation(FindingKind[_Plateau]):
    code = "silent_truncation"
    title = "The server cuts the prompt without an error"
    raised_when = (
        "The provider reports under 55% of what was sent (80% with the model's own vocabulary), or its "
        "count hardly rises over three calls or more that add 150 tokens. It is not raised if the request "
        "asks the provider to shorten the history, if the usage only leaves out the cached start, or if our "
        "own count is a guess."
    )
    fix = "Raise the server's context size, or trim the history yourself so that you choose what is removed."
    urgency = 100
    needs = ("usage",)
    shown_by = "calls in a row"

    def remember(self, call: MainCall, memory: _Plateau | None) -> _Plateau | None:
        size = call.size
        if call.reply.error:
            return memory
        if size.source != "reported" or not can_show_truncation(call):
            return None
        if memory and not call.counter_changed and size.sent >= memory.sent:
            growth = size.sent - memory.sent
            if size.total - memory.reported <= _MAX_SHARE_OF_GROWTH * growth:
                return _Plateau(memory.reported, memory.sent, memory.calls_since + 1)
        return _Plateau(size.total, size.sent)

    def check(self, call: MainCall, memory: _Plateau | None) -> Iterator[Evidence]:
        size = call.size
        if size.total < _MIN_WINDOW_TOKENS:
            return
        if size.truncated or (memory and not call.reply.error and _is_stuck(call, memory)):
            yield Evidence(
                f"About {size.sent:,} tokens were sent, but the provider counted only {size.total:,}."
            )


def _is_stuck(call: MainCall, plateau: _Plateau) -> bool:
    size = call.size
    if plateau.calls_since < _STUCK_CALLS or size.sent - plateau.sent < _MIN_GROWTH_TOKENS:
        return False
    return size.total < _MAX_REPORTED_SHARE * size.sent


KIND = SilentTruncation()
