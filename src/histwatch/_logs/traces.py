"""Spans and traces, whichever backend exported them. Several spans can report one call, which counts once."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

from histwatch._formats import endings
from histwatch._formats.logged_values import identifier
from histwatch._formats.values import name, string
from histwatch._logs import conventions
from histwatch._logs.logged import LoggedCall
from histwatch._logs.options import Warn
from histwatch._printable import counted
from histwatch._record import CallRecord
from histwatch._sinks.attributes import INPUT_TOKENS, from_attributes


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


@dataclass(slots=True, eq=False)
class Step:
    """A span, or an observation in Langfuse."""

    trace: str
    id: str
    parent: str | None
    call: LoggedCall | None = None
    conversation: str | None = None
    agent: str | None = None
    is_tool: bool = False  # a call below a tool is not the call above that tool
    service: str | None = None
    instrumentor: str | None = None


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
                if is_wanted and INPUT_TOKENS in span.attributes:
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
                    f"{service} has {counted(count, 'call')} in other instrumentors' spans, "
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


class Traces:
    """They are kept until all files are read, because an export can spread one trace over many."""

    def __init__(self) -> None:
        self._steps: dict[tuple[str, str | None], Step] = {}
        self._conversation_of_trace: dict[str, str] = {}

    def add(self, step: Step) -> None:
        known = self._steps.get((step.trace, step.id))
        if known is None or _worth(step) > _worth(known):  # an export can have it with and without text
            self._steps[step.trace, step.id] = step

    def set_conversation(self, trace: str, conversation: str) -> None:
        self._conversation_of_trace[trace] = conversation

    def calls(self) -> list[tuple[Step, LoggedCall]]:
        """Each call once, with the innermost step that reports it."""
        reported = {step: self._placed(step, step.call) for step in self._steps.values() if step.call}
        innermost = self._without_wrappers(reported)
        return [(step, call) for step, call in _without_twins(innermost) if _has_size(call)]

    def _above(self, step: Step) -> Iterator[Step]:
        seen = {step}
        while (parent := self._steps.get((step.trace, step.parent))) and parent not in seen:
            seen.add(parent)
            yield parent
            step = parent

    def _placed(self, step: Step, call: LoggedCall) -> LoggedCall:
        line = [step, *self._above(step)]
        conversation = next((one.conversation for one in line if one.conversation), None)
        return replace(
            call,
            conversation=conversation or self._conversation_of_trace.get(step.trace),
            agent=next((one.agent for one in line if one.agent), None),
            trace=step.trace,
        )

    def _without_wrappers(self, calls: dict[Step, LoggedCall]) -> dict[Step, LoggedCall]:
        """A step with calls below it reports the same call again, or the sum of those calls."""
        below: defaultdict[Step, list[Step]] = defaultdict(list)
        for step, call in calls.items():
            for outer in self._above(step):
                if outer.is_tool:
                    break
                if outer in calls and (_has_size(call) or call.reply.error):
                    below[outer].append(step)

        kept = {step: call for step, call in calls.items() if step not in below}
        for outer, steps in below.items():
            inner = [step for step in steps if step not in below]
            answered = [step for step in inner if not calls[step].reply.error] or inner
            if len(answered) == 1:
                kept[answered[0]] = _merged(kept[answered[0]], calls[outer])
        return kept


def _without_twins(calls: dict[Step, LoggedCall]) -> list[tuple[Step, LoggedCall]]:
    """Two instrumentors that do not share a context report one call in two traces, at the same time."""
    unique: list[tuple[Step, LoggedCall]] = []
    latest: dict[tuple[int | None, int | None], int] = {}  # by usage, a position in `unique`
    for step, call in sorted(calls.items(), key=lambda pair: pair[1].started_ns):
        usage = (call.reply.input_tokens, call.reply.output_tokens)
        position = latest.get(usage) if call.reply.input_tokens else None
        if position is not None and _are_twins(*unique[position], step, call):
            unique[position] = (step, _merged(call, unique[position][1]))
        else:
            latest[usage] = len(unique)
            unique.append((step, call))
    return unique


def _are_twins(outer_step: Step, outer: LoggedCall, step: Step, call: LoggedCall) -> bool:
    if call.started_ns + call.duration_ns > outer.started_ns + outer.duration_ns:
        return False
    if call.reply.id and outer.reply.id and call.reply.id != outer.reply.id:
        return False
    return step.service == outer_step.service and step.instrumentor != outer_step.instrumentor


def _merged(inner: LoggedCall, outer: LoggedCall) -> LoggedCall:
    """The inner report is nearer to the provider. The outer one adds what that lacks."""
    reply = inner.reply if inner.reply.input_tokens or inner.reply.error else outer.reply
    return replace(
        inner,
        request=inner.request or outer.request,
        reply=replace(reply, messages=inner.reply.messages or outer.reply.messages),
        model=inner.model or outer.model,
        conversation=inner.conversation or outer.conversation,
        agent=inner.agent or outer.agent,
    )


def _has_size(call: LoggedCall) -> bool:
    return bool(call.request or call.reply.input_tokens)


def _worth(step: Step) -> tuple[bool, bool, bool]:
    if step.call is None:
        return False, False, bool(step.conversation)
    return True, bool(step.call.request), bool(step.call.reply.input_tokens)
