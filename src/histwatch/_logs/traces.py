"""Spans and traces, whichever backend exported them. Several spans can report one call, which counts once."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from histwatch._formats import endings
from histwatch._formats.logged_values import SCRUBBED, identifier
from histwatch._formats.values import name, string
from histwatch._logs import conventions
from histwatch._logs.logged import LoggedCall
from histwatch._logs.options import Warn
from histwatch._model import Request
from histwatch._printable import counted
from histwatch._record import CallRecord
from histwatch._sinks.attributes import CONVERSATION_ID, INPUT_TOKENS, from_attributes

_MIN_SHARED_TIME = 0.9  # of the longer span, where only their times show that two report one call
_AROUND_MODEL = re.compile(r"^.*/|[-@](?:\d{4}-?\d\d-?\d\d|\d{3,4}|latest)$")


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
    instrumentor: str | None  # or the span's name, where an export leaves this out
    error: str | None  # the status message of a span that failed, which may be empty
    is_among_observations: bool = False  # as in Langfuse, where the trace's other steps may name no service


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

    def __init__(self, service: str | None, traces: "Traces") -> None:
        self._service = service  # the one that is wanted, if any
        self._traces = traces
        self._own_calls: Counter[str | None] = Counter()  # by service
        self._own_service_of_trace: dict[str, str | None] = {}
        self._with_hidden_id = 0
        self._unnamed = 0

    def read(self, spans: Iterable[Span]) -> Iterator[CallRecord]:
        """The calls in histwatch's own spans. The other spans are kept for `other_calls`.

        Give `spans` as a generator: an error in parsing the export then becomes a clear ValueError here.
        """
        try:
            for span in spans:
                is_wanted = self._service in (None, span.service)
                if is_wanted and (attributes := own_attributes(span.attributes)):
                    yield self._own_call(span, attributes)
                else:
                    self._traces.add(self._as_step(span, _call_in(span) if is_wanted else None))
        except KeyError as error:
            raise ValueError(f"a trace or span lacks {error}") from None
        except (TypeError, AttributeError, OverflowError):
            raise ValueError("its traces are not laid out as Jaeger or OTLP exports them") from None

    def _own_call(self, span: Span, attributes: Mapping[str, Any]) -> CallRecord:
        service = identifier(span.service)
        self._own_calls[service] += 1
        if span.is_among_observations:
            self._own_service_of_trace[span.trace] = service
        kept = {key: value for key, value in attributes.items() if not _is_scrubbed(value)}
        if CONVERSATION_ID in attributes:
            # A backend may also have parsed an id such as "17" into a number.
            given = kept.get(CONVERSATION_ID, kept.get("gen_ai.conversation.id"))
            self._with_hidden_id += given is None
            kept[CONVERSATION_ID] = f"trace-{span.trace}" if given is None else str(given)
        return from_attributes(kept, span.started_ns, span.duration_ns, span.events)

    def other_calls(self, warn: Warn) -> list[LoggedCall]:
        """Where histwatch runs too, other instrumentors report the same calls again."""
        if self._with_hidden_id:
            warn(
                f"the conversation id of {counted(self._with_hidden_id, 'call')} was scrubbed, so each trace "
                f"is shown as a conversation; have your exporter keep {CONVERSATION_ID}"
            )
        found = [
            (step.service or self._own_service_of_trace.get(step.trace), call)
            for step, call in self._traces.calls()
        ]
        for service, count in Counter(service for service, _ in found).items():
            own = self._own_calls[service]
            if 0 < own < count:
                warn(
                    f"{service or 'the log'} has {counted(count, 'call')} in other instrumentors' spans, "
                    f"but only the {own:,} in histwatch's own spans are used"
                )
        return [call for service, call in found if not self._own_calls[service]]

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
            instrumentor=identifier(span.instrumentor),
        )


def own_attributes(attributes: Mapping[str, Any]) -> Mapping[str, Any] | None:
    """None unless they are those of histwatch's own span. Some tools nest attributes at their dots."""
    if "histwatch" in attributes:
        attributes = dict(_flattened(attributes))
    return attributes if INPUT_TOKENS in attributes else None


def _flattened(nested: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in nested.items():
        yield prefix + key, value  # an attribute may itself be JSON that the tool has parsed
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{key}.")


def _is_scrubbed(value: object) -> bool:
    """Logfire replaces any text with a word such as "session" or "auth" in it, also inside JSON."""
    if isinstance(value, dict):
        return any(map(_is_scrubbed, value.values()))
    return isinstance(value, str) and SCRUBBED in value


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


@dataclass(slots=True)
class _Reported:
    """One call, with the instrumentors that have reported it so far."""

    step: Step
    call: LoggedCall
    instrumentors: set[str | None]


def _without_twins(calls: dict[Step, LoggedCall]) -> list[tuple[Step, LoggedCall]]:
    """Instrumentors that do not share a context report one call side by side, or in two traces."""
    unique: list[_Reported] = []
    running: list[_Reported] = []
    has_several = len({step.instrumentor for step in calls}) > 1
    for step, call in sorted(calls.items(), key=lambda pair: (pair[1].started_ns, -pair[1].duration_ns)):
        running = [one for one in running if has_several and _end_of(one.call) > call.started_ns]
        twins = (one for one in running if step.instrumentor not in one.instrumentors)
        if twin := next((one for one in twins if _are_twins(one.step, one.call, step, call)), None):
            twin.call = _merged(call, twin.call)
            twin.instrumentors.add(step.instrumentor)
        else:
            unique.append(_Reported(step, call, {step.instrumentor}))
            running.append(unique[-1])
    return [(one.step, one.call) for one in unique]


def _are_twins(outer_step: Step, outer: LoggedCall, step: Step, call: LoggedCall) -> bool:
    """For two reports that overlap in time. The best evidence that both have decides."""
    shared_ns = min(_end_of(outer), _end_of(call)) - call.started_ns
    if step.service != outer_step.service or shared_ns < min(outer.duration_ns, call.duration_ns) / 2:
        return False
    if call.reply.id and outer.reply.id:
        return call.reply.id == outer.reply.id
    both_have_totals = bool(call.reply.input_tokens and outer.reply.input_tokens)
    if both_have_totals and _totals(call) == _totals(outer):
        return True
    if not _may_be_one_model(call.model, outer.model):
        return False
    if call.request and outer.request:
        is_same_chat = call.conversation == outer.conversation or not (
            call.conversation and outer.conversation
        )
        return is_same_chat and _dialogue(call.request) == _dialogue(outer.request)
    is_simultaneous = shared_ns >= _MIN_SHARED_TIME * max(outer.duration_ns, call.duration_ns)
    return is_simultaneous and step.trace == outer_step.trace and not both_have_totals


def _end_of(call: LoggedCall) -> int:
    return call.started_ns + call.duration_ns


def _totals(call: LoggedCall) -> tuple[int | None, int | None]:
    return call.reply.input_tokens, call.reply.output_tokens


def _may_be_one_model(one: str | None, other: str | None) -> bool:
    """A framework may add the provider to the name, and the provider a date."""
    if not (one and other):
        return True
    return _AROUND_MODEL.sub("", one) == _AROUND_MODEL.sub("", other)


def _dialogue(request: Request) -> list[str]:
    """Instrumentors agree on the words, but not on ids, on the roles' names or on where instructions go."""
    said = []
    for message in map(request.parse, request.items):
        if message.role != "system":
            said += [message.text, *(result.text for result in message.tool_results)]
    return ["".join(text.split()) for text in said if text]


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
