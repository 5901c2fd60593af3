"""What the caller asks of a reading: which calls to keep, by their time and id, and each only once."""

import re
import time
from collections.abc import Callable, Collection, Hashable, Iterable
from dataclasses import dataclass, field
from datetime import datetime

from histwatch._model import Request
from histwatch._printable import some_of
from histwatch._record import CallRecord

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}
Warn = Callable[[str], None]
OnRequest = Callable[[CallRecord, Request], None]
_NAMES_SHOWN = 10


@dataclass(frozen=True)
class Filters:
    service: str | None = None  # only spans have one
    conversation: str | None = None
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
        return self.conversation in (None, call.conversation_id)


def moment(text: str) -> int:
    """Nanoseconds since the epoch, from an age such as 90m or an ISO time (local, if it has no zone)."""
    if age := re.fullmatch(r"(\d{1,9})([smhdw])", text):
        return max(0, time.time_ns() - int(age[1]) * _SECONDS[age[2]] * 10**9)
    try:
        return round(datetime.fromisoformat(text.replace("Z", "+00:00")).timestamp() * 10**6) * 1000
    except (ValueError, OverflowError):
        examples = "an age, such as 2h, nor a time, such as 2026-03-01T09:30"
        raise ValueError(f"{text!r} is neither {examples}") from None


@dataclass(frozen=True)
class Options:
    filters: Filters = field(default_factory=Filters)
    model: str | None = None  # for logs that name none
    # Gets each call that a source has the text of. A record holds no text.
    on_request: OnRequest | None = None


def label_of(call: CallRecord, key: str) -> str | None:
    return call.labels.get(key) if call.labels else None


def labels_of(calls: Iterable[CallRecord]) -> dict[str, list[str]]:
    """Each key with its values, in the order in which they first appear."""
    values: dict[str, list[str]] = {}
    for key, value in label_pairs(calls):
        values.setdefault(key, []).append(value)
    return values


def label_pairs(calls: Iterable[CallRecord]) -> list[tuple[str, str]]:
    return list(dict.fromkeys(pair for call in calls if call.labels for pair in call.labels.items()))


def why_no_label(known: Collection[tuple[str, str]], key: str, value: str | None = None) -> str:
    """For an error: say which keys and values the calls have instead."""
    if not known:
        return "no call has a label; set labels with instrument(labels=...) or histwatch.labels()"
    if values := sorted(value for its_key, value in known if its_key == key):
        return f"no call has {key}={value}; the values of {key} are {some_of(values, _NAMES_SHOWN)}"
    keys = sorted({its_key for its_key, _ in known})
    return f"no call has the label {key}; the labels are {some_of(keys, _NAMES_SHOWN)}"


def without_repeats(calls: Iterable[CallRecord]) -> list[CallRecord]:
    unique = {_identity(call, position): call for position, call in enumerate(calls)}
    return list(unique.values())


def _identity(call: CallRecord, position: int) -> Hashable:
    if not call.started_ns:  # without a time, two calls that look alike may still be different calls
        return position
    started_us = call.started_ns // 1000  # Jaeger keeps only microseconds
    return call.conversation_id, started_us, call.call, call.kind, call.input_tokens
