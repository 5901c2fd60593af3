"""How other instrumentors describe a call in a span's attributes. Each convention is one file."""

from collections.abc import Mapping, Sequence
from typing import Any

from histwatch._logs.conventions import genai, openinference
from histwatch._logs.fields import first, identifier
from histwatch._logs.logged import LoggedCall

# Each pair finds the calls of some instrumentors in a backend that searches only by exact value.
SEARCH_TAGS = (*openinference.SEARCH_TAGS, *genai.SEARCH_TAGS)

_CONVERSATION_KEYS = (
    "gen_ai.conversation.id",
    "session.id",
    "conversation.id",  # Pipecat
    "langfuse.session.id",
    "langsmith.metadata.thread_id",
    "langsmith.metadata.session_id",
    "ai.telemetry.metadata.sessionId",
    "gcp.vertex.agent.session_id",
    "traceloop.association.properties.session_id",
    "traceloop.association.properties.thread_id",
)


def call_in(attributes: Mapping[str, Any], events: Sequence[Mapping[str, Any]]) -> LoggedCall | None:
    """None if the span is not a call to a chat model."""
    return openinference.call_in(attributes) or genai.call_in(attributes, events)


def conversation_in(attributes: Mapping[str, Any]) -> str | None:
    return identifier(first(attributes, *_CONVERSATION_KEYS))


def agent_in(attributes: Mapping[str, Any]) -> str | None:
    return identifier(first(attributes, "gen_ai.agent.name", "agent.name"))


def is_tool(attributes: Mapping[str, Any]) -> bool:
    kind = first(attributes, "openinference.span.kind", "gen_ai.operation.name", "ai.operationId")
    return kind in ("TOOL", "execute_tool", "ai.toolCall")
