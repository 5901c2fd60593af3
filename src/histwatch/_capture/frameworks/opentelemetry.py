"""The id that an app has given to OpenTelemetry, Langfuse or OpenInference: in the context, or on a span.

A span does not lead to its parent, and one that is not sampled drops its attributes. So we note both as each
span starts. A span processor could not do this: it never hears of a span that is not sampled, it cannot be
removed, and Phoenix's provider drops its own exporter when it is given one.
"""

import weakref
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from opentelemetry import baggage, context, trace

from histwatch._capture import suppression
from histwatch._capture.patching import Arguments, Integration, Keywords, Patch
from histwatch._capture.scoping import optional_argument
from histwatch._guard import Guard
from histwatch._model import OuterId, Scope
from histwatch._scope import id_text
from histwatch._sinks import SCOPE

_CONVERSATION = "gen_ai.conversation.id"
_SESSION = "session.id"
# OpenInference's `using_session`, and Langfuse's `propagate_attributes`. Both hold with no span.
_SESSION_IN_CONTEXT = (_SESSION, "langfuse.propagated.session_id")
_SESSION_IN_BAGGAGE = (_SESSION, "langfuse_session_id")

_NOTING = Guard("noting the start of a span")


@dataclass(slots=True)
class _Started:
    span: "weakref.ref[Any]"
    parent_id: int
    given: OuterId | None  # when it started
    inherited: OuterId | None  # what its parents had then; a task may outlive them


_started: dict[int, _Started] = {}  # by span id, because Logfire and others hand out a proxy for the span


def _scope_of_context() -> Scope | None:
    current = context.get_current()
    if not current:
        return None
    found = _best(_named_in(current, _SESSION_IN_CONTEXT), _on_spans(trace.get_current_span(current)))
    found = _best(found, _named_in(baggage.get_all(current), _SESSION_IN_BAGGAGE))
    return Scope(outer_id=found) if found else None


def _on_spans(span: trace.Span) -> OuterId | None:
    """Attributes are read again, because an app often learns the id after its request's span has started."""
    started = _started.get(span.get_span_context().span_id)
    if started is None:
        return _on_span(span)
    found = inherited = None
    while started:
        found = _best(found, _on_span(started.span()) or started.given)
        inherited = started.inherited
        started = _started.get(started.parent_id)
    return _best(found, inherited)


def _on_span(span: object) -> OuterId | None:
    return _named_in(getattr(span, "attributes", None))


def _named_in(values: Any, session_keys: tuple[str, ...] = (_SESSION,)) -> OuterId | None:
    if not values or not isinstance(values, Mapping):
        return None
    if id := id_text(values.get(_CONVERSATION)):
        return OuterId(id, "context")
    for key in session_keys:
        if id := id_text(values.get(key)):
            return OuterId(id, "session")
    return None


def _best(inner: OuterId | None, outer: OuterId | None) -> OuterId | None:
    """The inner one, but a conversation's id says more than a session's."""
    if inner is None or (outer and outer.source == "context" and inner.source == "session"):
        return outer
    return inner


def _start_span(wrapped: Any, tracer: Any, args: Arguments, kwargs: Keywords) -> Any:
    span = wrapped(*args, **kwargs)
    with _NOTING:
        if getattr(tracer._instrumentation_scope, "name", None) != SCOPE:
            parent = trace.get_current_span(optional_argument(args, kwargs, 1, "context"))
            _note(span, parent, optional_argument(args, kwargs, 3, "attributes"))
    return span


def _note(span: trace.Span, parent: trace.Span, attributes: object) -> None:
    span_id = span.get_span_context().span_id
    parent_id = parent.get_span_context().span_id
    # A tracer that is switched off gives the parent's id again, and an app's own generator may repeat one.
    if not span_id or span_id == parent_id or span_id in _started:
        return
    suppression.note_span(span, attributes)
    inherited = _on_span(parent)
    if outer := _started.get(parent_id):
        inherited = _best(inherited or outer.given, outer.inherited)
    forget = _started.pop  # the module's names may be gone when the last span is freed
    reference = weakref.ref(span, lambda _: forget(span_id, None))
    _started[span_id] = _Started(reference, parent_id, _named_in(attributes), inherited)


INTEGRATION = Integration(
    name="opentelemetry",
    distribution="opentelemetry-api",
    patches=(Patch("opentelemetry.sdk.trace", "Tracer.start_span", _start_span, optional=True),),
    probe=_scope_of_context,
    module="opentelemetry.context",
)
