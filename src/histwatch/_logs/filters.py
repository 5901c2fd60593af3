"""Which calls to read."""

import re
import time
from dataclasses import dataclass
from datetime import datetime

from histwatch._record import CallRecord

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}


@dataclass(frozen=True)
class Filters:
    service: str | None = None  # only spans have one
    conversation: str | None = None
    labels: tuple[tuple[str, str], ...] = ()  # a call needs each key, with one of the values given for it
    since_ns: int | None = None
    until_ns: int | None = None
    max_traces: int = 5000  # for each search of Jaeger

    @property
    def has_period(self) -> bool:
        return self.since_ns is not None or self.until_ns is not None

    def keep(self, call: CallRecord) -> bool:
        if self.since_ns is not None and call.started_ns < self.since_ns:
            return False
        if self.until_ns is not None and call.started_ns > self.until_ns:
            return False
        if self.labels and not self._has_labels(call):
            return False
        return self.conversation in (None, call.conversation_id)

    def _has_labels(self, call: CallRecord) -> bool:
        labels = call.labels or {}
        return all((key, labels.get(key)) in self.labels for key, _ in self.labels)


def moment(text: str) -> int:
    """Nanoseconds since the epoch, from an age such as 90m or an ISO time (local, if it has no zone)."""
    if age := re.fullmatch(r"(\d{1,9})([smhdw])", text):
        return max(0, time.time_ns() - int(age[1]) * _SECONDS[age[2]] * 10**9)
    try:
        return round(datetime.fromisoformat(text.replace("Z", "+00:00")).timestamp() * 10**6) * 1000
    except (ValueError, OverflowError):
        examples = "an age, such as 2h, nor a time, such as 2026-03-01T09:30"
        raise ValueError(f"{text!r} is neither {examples}") from None
