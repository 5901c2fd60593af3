"""Jaeger's own JSON: the result of a search, or a single trace."""

from collections.abc import Iterator
from typing import Any

from histwatch._formats.logged_values import first, whole_number
from histwatch._logs.options import Warn
from histwatch._logs.source import Source
from histwatch._logs.traces import Span
from histwatch._record import CallRecord


class JaegerExport(Source):
    description = "a Jaeger export"
    has_services = True
    order = 90  # an empty search is only {"data": []}, which other JSON can hold too

    def recognises(self, value: Any) -> bool:
        if not isinstance(value, dict):
            return False
        traces = _traces(value)
        if not isinstance(traces, list):
            return False
        return all(isinstance(trace, dict) and "spans" in trace for trace in traces[:1])

    def read(self, values: Iterator[Any], warn: Warn) -> Iterator[CallRecord]:
        for export in values:
            yield from self.reading.spans.read(spans_of(_traces(export)))


def _traces(export: dict[str, Any]) -> Any:
    return export.get("data", [export])


def spans_of(traces: list[Any]) -> Iterator[Span]:
    for trace in traces:
        for span in trace["spans"]:
            processes = trace.get("processes") or {}
            process = span.get("process") or processes.get(span.get("processID"), {})
            tags = _tags(span.get("tags"))
            parents = [str(reference["spanID"]) for reference in span.get("references") or ()]
            has_failed = tags.get("error") in (True, "true") or tags.get("otel.status_code") == "ERROR"
            yield Span(
                service=process.get("serviceName"),
                attributes=tags,
                started_ns=whole_number(span, "startTime") * 1000,
                duration_ns=whole_number(span, "duration") * 1000,
                events=[_tags(log.get("fields")) for log in span.get("logs") or ()],
                trace=str(span.get("traceID") or trace.get("traceID") or id(trace)),
                id=str(span.get("spanID") or ""),
                parent=parents[0] if parents else None,
                instrumentor=first(tags, "otel.scope.name", "otel.library.name"),
                error=str(tags.get("otel.status_description", "")) if has_failed else None,
            )


def _tags(tags: Any) -> dict[str, Any]:
    return {str(tag["key"]): tag.get("value") for tag in tags or ()}


SOURCE = JaegerExport
