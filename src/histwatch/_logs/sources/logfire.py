"""Rows of Logfire's `records` table, as its UI downloads them and as its query API gives them."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from histwatch._formats.logged_values import decoded, time_ns
from histwatch._formats.values import elements, fields, string
from histwatch._logs.options import Warn
from histwatch._logs.source import Source
from histwatch._logs.traces import Span
from histwatch._record import CallRecord

_NEEDED_COLUMNS = {"trace_id", "span_id", "start_timestamp", "attributes"}


class LogfireRecords(Source):
    description = "Logfire's records"
    has_services = True

    def recognises(self, value: Any) -> bool:
        return fields(_rows_in(value)[0]).keys() >= _NEEDED_COLUMNS

    def read(self, values: Iterator[Any], warn: Warn) -> Iterator[CallRecord]:
        for value in values:
            yield from self.reading.spans.read(map(_span, _rows_in(value)))


def _rows_in(value: Any) -> Sequence[Any]:
    answer = fields(value)
    return elements(answer.get("rows") or answer.get("data")) or [value]


def _span(row: Mapping[str, Any]) -> Span:
    started_ns = time_ns(row["start_timestamp"])
    has_failed = row.get("is_exception") or row.get("otel_status_code") == "ERROR"
    failure = string(row.get("exception_message") or row.get("otel_status_message"))
    return Span(
        service=row.get("service_name"),
        attributes=dict(fields(decoded(row["attributes"]))),
        started_ns=started_ns,
        duration_ns=max(0, time_ns(row.get("end_timestamp")) - started_ns),
        events=[
            {"event": event.get("event_name"), **fields(event.get("attributes"))}
            for event in elements(decoded(row.get("otel_events")))
        ],
        trace=str(row["trace_id"]),
        id=str(row["span_id"]),
        parent=row.get("parent_span_id"),
        instrumentor=row.get("otel_scope_name") or row.get("span_name"),
        error=failure if has_failed else None,
    )


SOURCE = LogfireRecords
