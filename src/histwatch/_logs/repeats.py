"""Finds a call that was read more than once, as from sources that overlap."""

from collections.abc import Hashable, Iterable

from histwatch._record import CallRecord


def without_repeats(calls: Iterable[CallRecord]) -> list[CallRecord]:
    unique = {_identity(call, position): call for position, call in enumerate(calls)}
    return list(unique.values())


def _identity(call: CallRecord, position: int) -> Hashable:
    if not call.started_ns:  # without a time, two calls that look alike may still be different calls
        return position
    started_us = call.started_ns // 1000  # Jaeger keeps only microseconds
    return call.conversation_id, started_us, call.call, call.kind, call.input_tokens
