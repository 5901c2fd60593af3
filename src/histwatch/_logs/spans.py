"""Spans, whichever backend exported them, and the calls that they describe."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

from histwatch._formats import endings
from histwatch._formats.values import name, string
from histwatch._logs import conventions
from histwatch._logs.fields import identifier
from histwatch._logs.logged import LoggedCall
from histwatch._logs.options import Warn
from histwatch._logs.traces import Step, Traces
from histwatch._record import CallRecord, table
from histwatch._report import wording
from histwatch._sinks.attributes import from_attributes


@dataclass(slots=True)
class Span:
    service: str | None
    attributes: dict[str, Any]
    started_ns: int
    duration_ns: int
    events: list[dict[str, Any]]  # the attributes of each, with its name under "event"
    trace: str
    id: str
    parent: str | None
    instrumentor: str | None
    error: str | None  # the status message of a span that failed, which may be empty


class Spans:
    """The spans of one report."""

    def __init__(self, service: str | None) -> None:
        self._service = service  # the one that is wanted, if any
        self._traces = Traces()
        self._own_calls: Counter[str | None] = Counter()  # by service
        self._unnamed = 0

    def read(self, spans: Iterable[Span]) -> Iterator[CallRecord]:
        """The calls in histwatch's own spans. The other spans are kept for `other_calls`.

        Give `spans` as a generator: an error in parsing the export then becomes a clear ValueError here.
        """
        try:
            for span in spans:
                is_wanted = self._service in (None, span.service)
                if is_wanted and table.INPUT_TOKENS in span.attributes:
                    self._own_calls[identifier(span.service)] += 1
                    yield from_attributes(span.attributes, span.started_ns, span.duration_ns, span.events)
                else:
                    self._traces.add(self._as_step(span, _call_in(span) if is_wanted else None))
        except KeyError as error:
            raise ValueError(f"a trace or span lacks {error}") from None
        except (TypeError, AttributeError, OverflowError):
            raise ValueError("its traces are not laid out as Jaeger or OTLP exports them") from None

    def other_calls(self, warn: Warn) -> list[LoggedCall]:
        """Where histwatch runs too, other instrumentors report the same calls again."""
        found = self._traces.calls()
        for service, count in Counter(step.service for step, _ in found).items():
            own = self._own_calls[service]
            if 0 < own < count:
                warn(
                    f"{service} has {wording.count(count, 'call')} in other instrumentors' spans, "
                    f"but only the {own:,} in histwatch's own spans are used"
                )
        return [call for step, call in found if not self._own_calls[step.service]]

    def _as_step(self, span: Span, call: LoggedCall | None) -> Step:
        self._unnamed += not span.id
        attributes = span.attributes
        return Step(
            trace=span.trace,
            id=span.id or f"unnamed {self._unnamed}",
            parent=identifier(span.parent),
            call=call,
            conversation=conventions.conversation_in(attributes),
            agent=conventions.agent_in(attributes),
            is_tool=conventions.is_tool(attributes),
            service=identifier(span.service),
            instrumentor=span.instrumentor,
        )


def _call_in(span: Span) -> LoggedCall | None:
    call = conventions.call_in(span.attributes, span.events)
    if call is None:
        return None
    reply = call.reply
    if span.error is not None:
        words = [span.error, *(string(event.get("exception.message")) for event in span.events)]
        reply = endings.with_error(reply, "\n".join(words))
        reply.error = name(span.attributes.get("error.type")) or reply.error
    return replace(call, reply=reply, started_ns=span.started_ns, duration_ns=span.duration_ns)
