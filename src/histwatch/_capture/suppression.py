"""Whether the app has asked, through OpenTelemetry's context, that a call is not recorded.

Logfire sets the same key inside its own span of a call, only to hide the HTTP request below it. So the key
does not count where the current span is another instrumentor's span of a model call.
"""

import weakref
from collections.abc import Mapping

from opentelemetry import trace
from opentelemetry.context import Context

from histwatch._sinks import CALL_OPERATIONS, suppresses

# By span id. A span that is not sampled drops its attributes, so it is noted as it starts.
_model_calls: weakref.WeakValueDictionary[int, trace.Span] = weakref.WeakValueDictionary()


def note_span(span: trace.Span, attributes: object) -> None:
    if _is_model_call(attributes):
        _model_calls[span.get_span_context().span_id] = span


def is_suppressed(context: Context) -> bool:
    if not suppresses(context):
        return False
    span = trace.get_current_span(context)
    if span.get_span_context().span_id in _model_calls:
        return False
    return not _is_model_call(getattr(span, "attributes", None))


def _is_model_call(attributes: object) -> bool:
    return isinstance(attributes, Mapping) and attributes.get("gen_ai.operation.name") in CALL_OPERATIONS
