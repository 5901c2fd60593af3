"""What `genai_spans=True` adds, by OpenTelemetry's GenAI conventions. It never includes content."""

from typing import Any

from opentelemetry import trace
from opentelemetry.context import Context

from histwatch._model import Reply, Request
from histwatch._record import CallRecord
from histwatch._record.codec import encodable
from histwatch._sinks.attributes import PROVIDER, REQUEST_MODEL

OPERATION = "chat"


def is_inside_client_span(parent: Context, provider: trace.TracerProvider) -> bool:
    """Whether the call already has a GenAI span from this provider, such as anthropic's own.

    A second one would make a backend count the tokens twice.
    """
    span = trace.get_current_span(parent)
    if getattr(span, "kind", None) is not trace.SpanKind.CLIENT:
        return False
    if getattr(span, "resource", None) is not getattr(provider, "resource", None):
        return False
    attributes = getattr(span, "attributes", None) or {}
    return attributes.get("gen_ai.operation.name") == OPERATION


def for_sampler(record: CallRecord, request: Request) -> dict[str, Any]:
    """The attributes that the conventions want when the span is created."""
    host, port = request.server or (None, None)
    return _known(
        {
            "gen_ai.operation.name": OPERATION,
            PROVIDER: record.provider,
            REQUEST_MODEL: encodable(record.model),
            "server.address": host,
            "server.port": port,
        }
    )


def details(request: Request, reply: Reply) -> dict[str, Any]:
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
            "gen_ai.usage.input_tokens": reply.input_tokens,
            "gen_ai.usage.output_tokens": reply.output_tokens,
            "gen_ai.usage.cache_read.input_tokens": reply.cached_tokens,
            "gen_ai.usage.reasoning.output_tokens": reply.reasoning_tokens,
        }
    )


def _known(attributes: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in attributes.items() if value is not None}
