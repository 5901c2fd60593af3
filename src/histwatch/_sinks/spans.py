"""One span for each call. It is made when the call has ended, with the call's own start time.

With `genai_spans=True` it also follows OpenTelemetry's GenAI conventions. It never includes content.
"""

import time
from typing import Any

from opentelemetry.context import Context, attach, detach, get_current
from opentelemetry.trace import SpanKind, StatusCode, TracerProvider, get_current_span

from histwatch._model import Reply, Request
from histwatch._record import CallRecord
from histwatch._record.codec import encodable
from histwatch._sinks import CALL_OPERATIONS, SCOPE, scope_version, suppresses
from histwatch._sinks.attributes import FINDING_EVENT, PROVIDER, REQUEST_MODEL, to_attributes, to_event

# Phoenix and Langfuse count a span with a model's name as a model call, unless it has another of these kinds.
_NOT_A_MODEL_CALL = {"openinference.span.kind": "CHAIN"}


class SpanSink:
    def __init__(self, provider: TracerProvider, genai_spans: bool) -> None:
        self._provider = provider
        self._tracer = provider.get_tracer(SCOPE, scope_version())
        self._genai_spans = genai_spans

    def emit(self, record: CallRecord, request: Request, reply: Reply, parent: Context) -> None:
        # Logfire drops a span that starts while instrumentation is suppressed, as it is inside its own call.
        current = get_current()
        token = attach(Context()) if current and suppresses(current) else None
        try:
            self._emit(record, request, reply, parent)
        finally:
            if token:
                detach(token)

    def _emit(self, record: CallRecord, request: Request, reply: Reply, parent: Context) -> None:
        started_ns = record.started_ns or time.time_ns()
        model = encodable(record.model)
        is_genai = self._genai_spans and not _is_inside_client_span(parent, self._provider)
        if is_genai:
            name = f"{_operation(request)} {model}".rstrip()
            span = self._tracer.start_span(
                name, parent, SpanKind.CLIENT, _for_sampler(record, request), start_time=started_ns
            )
        else:
            # Langfuse decides at the start whether this is the root of a trace, by its `gen_ai` attributes.
            at_start = {REQUEST_MODEL: model, **_NOT_A_MODEL_CALL}
            name = f"histwatch {model}".rstrip()
            span = self._tracer.start_span(name, parent, attributes=at_start, start_time=started_ns)
        ended_ns = started_ns + record.duration_ns
        try:
            if not span.is_recording():
                return
            span.set_attributes(to_attributes(record))
            if is_genai:
                span.set_attributes(_details(request, reply))
            for finding in record.findings:
                span.add_event(FINDING_EVENT, to_event(finding), ended_ns)
            if record.error:
                span.set_status(StatusCode.ERROR)  # no description: the error may quote a prompt
        finally:
            span.end(ended_ns)


def _is_inside_client_span(parent: Context, provider: TracerProvider) -> bool:
    """Whether the call already has a GenAI span from this provider, such as anthropic's own.

    A second one would make a backend count the tokens twice.
    """
    span = get_current_span(parent)
    if getattr(span, "kind", None) is not SpanKind.CLIENT:
        return False
    if getattr(span, "resource", None) is not getattr(provider, "resource", None):
        return False
    attributes = getattr(span, "attributes", None) or {}
    return attributes.get("gen_ai.operation.name") in CALL_OPERATIONS


def _operation(request: Request) -> str:
    return "generate_content" if request.api == "gemini" else "chat"


def _for_sampler(record: CallRecord, request: Request) -> dict[str, Any]:
    """The attributes that the conventions want when the span is created."""
    host, port = request.server or (None, None)
    return _known(
        {
            "gen_ai.operation.name": _operation(request),
            PROVIDER: record.provider,
            REQUEST_MODEL: encodable(record.model),
            "server.address": host,
            "server.port": port,
        }
    )


def _details(request: Request, reply: Reply) -> dict[str, Any]:
    """Usage is the provider's or absent, never our own count: backends bill by it."""
    sampling = request.sampling  # stop sequences are left out, because they are the app's text
    return _known(
        {
            "gen_ai.request.max_tokens": request.max_output,
            "gen_ai.request.temperature": sampling.temperature,
            "gen_ai.request.top_p": sampling.top_p,
            "gen_ai.request.top_k": sampling.top_k,
            "gen_ai.request.frequency_penalty": sampling.frequency_penalty,
            "gen_ai.request.presence_penalty": sampling.presence_penalty,
            "gen_ai.request.seed": sampling.seed,
            "gen_ai.request.choice.count": sampling.choices,
            "gen_ai.request.stream": request.stream or None,
            "gen_ai.output.type": "json" if request.output_schema else None,
            "gen_ai.response.id": reply.id,
            "gen_ai.response.finish_reasons": reply.finish_reasons or None,
            "gen_ai.response.time_to_first_chunk": reply.first_chunk_seconds if request.stream else None,
            "gen_ai.usage.input_tokens": reply.input_tokens,
            "gen_ai.usage.output_tokens": reply.output_tokens,
            "gen_ai.usage.cache_read.input_tokens": reply.cached_tokens,
            "gen_ai.usage.cache_write.input_tokens": reply.cache_written_tokens,
            "gen_ai.usage.reasoning.output_tokens": reply.reasoning_tokens,
        }
    )


def _known(attributes: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in attributes.items() if value is not None}
