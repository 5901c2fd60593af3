"""What the live gauges need of a conversation's newest main call."""

from collections.abc import Mapping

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

    def may_have_gone_elsewhere(self, now_ns: int, misses_calls: bool) -> bool:
        """Its next call is late, and other processes are known to serve calls. They may have cut it since."""
        is_late = now_ns - self.ended_ns > _PAUSES_WAITED * self.pause_ns
        return is_late and (misses_calls or self.follows_a_gap)
