"""What the live gauges need of a conversation's newest main call."""

from collections.abc import Mapping

from msgspec.structs import replace

from histwatch._record import Shape
from histwatch._values import Value

LIVE_NS = 300 * 10**9  # no signal says that a conversation has ended, so it ends after this long with no call
_PAUSES_WAITED = 2


class Live(Value):
    ended_ns: int  # since the epoch
    pause_ns: int  # since the last call of it that was seen; 0 if none was
    follows_a_gap: bool  # calls before this one were not seen
    model: str
    provider: str
    labels: Mapping[str, str] | None  # only those that the metrics carry
    shape: Shape
    unbounded_slope: float | None
    calls_left: int | None
    window_used: float | None

    def as_known_at(self, now_ns: int, misses_calls: bool) -> "Live":
        """A next call that is late may have gone to a process that we do not see, and cut the history."""
        is_late = now_ns - self.ended_ns > _PAUSES_WAITED * self.pause_ns
        if is_late and (misses_calls or self.follows_a_gap):
            return replace(self, unbounded_slope=None, calls_left=None)
        return self
