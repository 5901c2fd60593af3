"""The server cuts the prompt, and does not say so."""

from msgspec import Struct

from histwatch._findings._kind import Evidence, FindingKind
from histwatch._measure.main_call import MainCall
from histwatch._measure.usage import can_show_truncation

_STUCK_CALLS = 3
_MIN_GROWTH_TOKENS = 150
_MAX_SHARE_OF_GROWTH = 0.2  # a server that drops whole messages reports a total that wavers under its limit
_MAX_REPORTED_SHARE = 0.9  # of what was sent
_MIN_WINDOW_TOKENS = 32  # a smaller count is a placeholder from a server that does not count


class _Plateau(Struct, frozen=True, array_like=True, gc=False):
    """The last call on which the provider's total kept up with the prompt."""

    reported: int
    sent: int
    calls_since: int = 0


_NO_PLATEAU = False  # the last call's count cannot be compared with a later one
_Memory = _Plateau | bool


class SilentTruncation(FindingKind[_Memory]):
    """Raised when the provider reports under 55% of what was sent (80% with the model's own vocabulary), or
    its count hardly rises over three calls or more that add 150 tokens.

    It is not raised if the request asks the provider to shorten the history, if the usage only leaves out
    the cached start, or if our own count is a guess.
    """

    code = "silent_truncation"
    title = "The server cuts the prompt without an error"
    past_title = "The server cut the prompt without an error"
    templates = {
        "cut": "About {sent:,} tokens were sent, but the provider counted only {counted:,}.",
    }
    fix = "Raise the server's context size, or trim the history yourself so that you choose what is removed."
    urgency = 100
    needs = ("usage",)
    shown_by = "calls in a row"
    looks_at = ("count lags",)

    def check(self, call: MainCall, memory: _Memory | None, found: list[Evidence]) -> _Memory | None:
        """While the provider's count keeps up, the plateau is the last call, and need not be remembered."""
        size = call.size
        if memory is None and call.before and call.before.size.source == "reported":
            memory = _Plateau(call.before.size.total, call.before.size.sent)

        plateau = None
        if call.reply.error:
            memory = memory or _NO_PLATEAU
        elif size.source != "reported":
            memory = None
        elif not can_show_truncation(call):
            memory = _NO_PLATEAU
        elif isinstance(memory, _Plateau) and _stays_on(memory, call):
            memory = plateau = _Plateau(memory.reported, memory.sent, memory.calls_since + 1)
        else:
            memory = None

        is_cut = size.truncated or (plateau is not None and _is_stuck(call, plateau))
        if is_cut and size.total >= _MIN_WINDOW_TOKENS:
            found.append(Evidence("cut", {"sent": size.sent, "counted": size.total}))
        return memory


def _stays_on(plateau: _Plateau, call: MainCall) -> bool:
    growth = call.size.sent - plateau.sent
    has_stayed = growth >= 0 and call.size.total - plateau.reported <= _MAX_SHARE_OF_GROWTH * growth
    return has_stayed and not call.counter_changed


def _is_stuck(call: MainCall, plateau: _Plateau) -> bool:
    size = call.size
    if plateau.calls_since < _STUCK_CALLS or size.sent - plateau.sent < _MIN_GROWTH_TOKENS:
        return False
    return size.total < _MAX_REPORTED_SHARE * size.sent


KIND = SilentTruncation()
