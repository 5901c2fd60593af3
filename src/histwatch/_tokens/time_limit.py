"""A limit on the time that one call spends on counting exactly, for a thread that must not pause."""

import time
from contextvars import ContextVar

_ALWAYS_COUNTED_CHARS = 10_000  # so that an ordinary call never depends on the clock
_BYTES_SAMPLE_CHARS = 64


class TimeLimit:
    """It learns the tokens in a byte from the text that was counted, and estimates the rest from that."""

    def __init__(self, seconds: float) -> None:
        self.has_passed = False
        self._seconds = seconds
        self._deadline: float | None = None  # in this thread's CPU time
        self._chars = 0
        self._bytes = 0.0
        self._tokens = 0

    def __enter__(self) -> None:
        self._token = _current.set(self)

    def __exit__(self, *_: object) -> None:
        _current.reset(self._token)

    def learn(self, text: str, tokens: int) -> None:
        self._chars += len(text)
        self._bytes += _utf8_size(text)
        self._tokens += tokens
        if self._chars < _ALWAYS_COUNTED_CHARS:
            return
        if self._deadline is None:
            self._deadline = time.thread_time() + self._seconds
        elif time.thread_time() > self._deadline:
            self.has_passed = True

    def estimate(self, text: str) -> int:
        return round(_utf8_size(text) * self._tokens / self._bytes)


def _utf8_size(text: str) -> float:
    if text.isascii():
        return len(text)
    sample = text[:: len(text) // _BYTES_SAMPLE_CHARS + 1]
    return len(text) * len(sample.encode(errors="replace")) / len(sample)


_current: ContextVar[TimeLimit | None] = ContextVar("histwatch_time_limit", default=None)
current = _current.get
counting_for = TimeLimit  # as in `with counting_for(seconds):`


def has_passed() -> bool:
    """Whether counts are estimates from now on, in this call."""
    limit = _current.get()
    return limit is not None and limit.has_passed
