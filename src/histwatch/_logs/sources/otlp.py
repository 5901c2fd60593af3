"""OTLP's JSON, as the OpenTelemetry Collector, Grafana Tempo and Jaeger's API v3 write it."""

import base64
from collections.abc import Iterator
from typing import Any

from histwatch._formats.logged_values import first
from histwatch._logs.options import Warn
from histwatch._logs.source import Source
from histwatch._logs.traces import Span
from histwatch._record import CallRecord

_SPAN_KEYS = ("resourceSpans", "resource_spans", "batches")  # the last is Tempo's
# A Collector may write all three signals to one file. Only the spans hold calls.
_SIGNALS = (*_SPAN_KEYS, "resourceMetrics", "resourceLogs")
_FAILED = (2, "STATUS_CODE_ERROR")


class OtlpExport(Source):
    description = "an OTLP or Tempo export"
    has_services = True

    def recognises(self, value: Any) -> bool:
        return isinstance(value, dict) and any(isinstance(_unwrap(value).get(key), list) for key in _SIGNALS)

    def read(self, values: Iterator[Any], warn: Warn) -> Iterator[CallRecord]:
        for export in values:
            yield from self.reading.spans.read(spans_of(export))


def _unwrap(export: dict[str, Any]) -> dict[str, Any]:
    """Jaeger's API v3 puts the export under "result", and Tempo's API v2 under "trace"."""
    inner = first(export, "result", "trace")
    return inner if isinstance(inner, dict) else export


def spans_of(export: dict[str, Any]) -> Iterator[Span]:
    for resource in first(_unwrap(export), *_SPAN_KEYS) or ():
        service = _attributes(resource.get("resource") or {}).get("service.name")
        for scope in first(resource, "scopeSpans", "scope_spans", "instrumentationLibrarySpans") or ():
            instrumentor = (first(scope, "scope", "instrumentationLibrary") or {}).get("name")
            for span in scope.get("spans") or ():
                yield _span(span, service, instrumentor)


def _span(span: dict[str, Any], service: str | None, instrumentor: str | None) -> Span:
    started_ns = int(span.get("start_time_unix_nano") or span["startTimeUnixNano"])
    ended_ns = int(span.get("end_time_unix_nano") or span["endTimeUnixNano"])
    status = span.get("status") or {}
    return Span(
        service=service,
        attributes=_attributes(span),
        started_ns=started_ns,
        duration_ns=max(0, ended_ns - started_ns),
        events=[{"event": event.get("name")} | _attributes(event) for event in span.get("events") or ()],
        trace=_as_hex(str(first(span, "traceId", "trace_id") or "")),
        id=str(first(span, "spanId", "span_id") or ""),
        parent=first(span, "parentSpanId", "parent_span_id"),
        instrumentor=instrumentor,
        error=str(status.get("message", "")) if status.get("code") in _FAILED else None,
    )


def _as_hex(trace_id: str) -> str:
    """Tempo writes ids in base64, but its UI shows them in hex."""
    return base64.b64decode(trace_id).hex() if trace_id.endswith("==") else trace_id


def _attributes(owner: Any) -> dict[str, Any]:
    return _pairs(owner.get("attributes"))


def _pairs(pairs: Any) -> dict[str, Any]:
    return {str(pair["key"]): _value(pair.get("value")) for pair in pairs or ()}


def _value(typed: Any) -> Any:
    """From an object whose one key names the type, such as {"intValue": "3"}."""
    for kind, value in (typed or {}).items():
        if kind in ("arrayValue", "array_value"):
            return [_value(item) for item in value.get("values") or ()]
        if kind in ("kvlistValue", "kvlist_value"):
            return _pairs(value.get("values"))
        if value is not None:
            return value
    return None


SOURCE = OtlpExport
