"""Spans as the OpenTelemetry Python SDK prints them, and as Arize Phoenix's API gives them."""

from collections.abc import Iterator
from typing import Any

from histwatch._formats.logged_values import time_ns
from histwatch._formats.values import elements, fields
from histwatch._logs.options import Warn
from histwatch._logs.source import Source
from histwatch._logs.traces import Span
from histwatch._record import CallRecord


class ConsoleSpans(Source):
    description = "spans printed by OpenTelemetry's SDK"
    has_services = True

    def recognises(self, value: Any) -> bool:
        return any("span_id" in fields(fields(span).get("context")) for span in _spans_in(value)[:1])

    def read(self, values: Iterator[Any], warn: Warn) -> Iterator[CallRecord]:
        for value in values:
            yield from self.reading.spans.read(map(_span, _spans_in(value)))


def _spans_in(value: Any) -> list[Any]:
    return list(elements(fields(value).get("data"))) or [value]


def _span(span: dict[str, Any]) -> Span:
    started_ns = time_ns(span["start_time"])
    status = span.get("status") or span
    attributes = dict(span.get("attributes") or {})
    if "span_kind" in span:  # Phoenix takes this out of the attributes
        attributes.setdefault("openinference.span.kind", span["span_kind"])
    failure = status.get("description") or status.get("status_message") or ""
    return Span(
        service=fields(fields(span.get("resource")).get("attributes")).get("service.name"),
        attributes=attributes,
        started_ns=started_ns,
        duration_ns=max(0, time_ns(span["end_time"]) - started_ns),
        events=[
            {"event": event.get("name"), **fields(event.get("attributes"))}
            for event in span.get("events") or ()
        ],
        trace=str(span["context"]["trace_id"]),
        id=str(span["context"]["span_id"]),
        parent=span.get("parent_id"),
        instrumentor=fields(span.get("instrumentation_scope")).get("name") or span.get("name"),
        error=str(failure) if status.get("status_code") == "ERROR" else None,
    )


SOURCE = ConsoleSpans
