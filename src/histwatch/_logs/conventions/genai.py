"""OpenTelemetry's GenAI conventions, in their present form and in the older ones that are still exported."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from histwatch._formats.values import elements, fields, json_text, name, string
from histwatch._logs import messages
from histwatch._logs.conventions.numbered import numbered
from histwatch._logs.fields import decoded, first, tokens
from histwatch._logs.logged import LoggedCall
from histwatch._logs.messages import typed_parts
from histwatch._logs.usage import with_usage
from histwatch._model import Reply, Request

_OPERATION_KEYS = ("gen_ai.operation.name", "llm.request.type")
_CALL_OPERATIONS = ("chat", "generate_content", "text_completion")
SEARCH_TAGS = (*({_OPERATION_KEYS[0]: kind} for kind in _CALL_OPERATIONS), {_OPERATION_KEYS[1]: "chat"})

# These spans can have usage too. That of an agent is the sum of its calls.
_OTHER_OPERATIONS = (
    "embedding",
    "embeddings",
    "rerank",
    "stt",
    "tts",
    "retrieval",
    "execute_tool",
    "create_agent",
    "invoke_agent",
    "invoke_workflow",
)

# Where the messages are kept as JSON: by the conventions, Google's ADK, Vercel's AI SDK and older releases.
_INPUT_KEYS = ("gen_ai.input.messages", "gcp.vertex.agent.llm_request", "ai.prompt.messages", "gen_ai.prompt")
_OUTPUT_KEYS = (
    "gen_ai.output.messages",
    "gcp.vertex.agent.llm_response",
    "ai.response.text",
    "gen_ai.completion",
    "output",  # Pipecat
)
# Each instrumentor has its own names, such as `cache_read.input_tokens` and `details.cache_write_tokens`.
_CACHE_READ = re.compile(r"gen_ai\.usage\..*(cached|cache_read|cache_hit)")
_CACHE_WRITE = re.compile(r"gen_ai\.usage\..*cache_(creation|write)")
_ROLE_OF_EVENT = {f"gen_ai.{role}.message": role for role in ("system", "user", "assistant", "tool")}


def call_in(attributes: Mapping[str, Any], events: Sequence[Mapping[str, Any]]) -> LoggedCall | None:
    operation = first(attributes, *_OPERATION_KEYS)
    served_model = name(attributes.get("gen_ai.response.model"))
    model = name(attributes.get("gen_ai.request.model")) or served_model
    if operation in _OTHER_OPERATIONS or not (model or operation in _CALL_OPERATIONS):
        return None

    events = [*events, *map(fields, elements(decoded(attributes.get("events"))))]  # Pydantic AI's older form
    for event in events:
        if "gen_ai.input.messages" in event or "gen_ai.output.messages" in event:
            attributes = {**event, **attributes}
        for key in ("gen_ai.prompt", "gen_ai.completion"):
            if key in event:
                attributes = {key: event[key], **attributes}

    request = _request(attributes, events, model)
    reply = messages.reply_in(_output(attributes, events), request) if request else Reply()
    reply.model = served_model
    reply.id = name(attributes.get("gen_ai.response.id"))
    reply = with_usage(
        reply,
        input=_usage(attributes, "input_tokens", "prompt_tokens"),
        output=_usage(attributes, "output_tokens", "completion_tokens"),
        cached=_usage_with_words(attributes, _CACHE_READ),
        written=_usage_with_words(attributes, _CACHE_WRITE),
        reasoning=_usage(attributes, "reasoning.output_tokens", "reasoning_tokens"),
    )
    provider = name(first(attributes, "gen_ai.provider.name", "gen_ai.system"))
    return LoggedCall(request, reply, model=model, provider=provider and provider.lower())


def _usage(attributes: Mapping[str, Any], *names: str) -> int | None:
    return tokens(first(attributes, *(f"gen_ai.usage.{one}" for one in names)))


def _usage_with_words(attributes: Mapping[str, Any], words: re.Pattern[str]) -> int | None:
    """The largest, because a span can have one count under two names, or a count and its shares."""
    counts = [tokens(value) for key, value in attributes.items() if words.match(key)]
    return max((count for count in counts if count is not None), default=None)


def _request(
    attributes: Mapping[str, Any], events: Sequence[Mapping[str, Any]], model: str | None
) -> Request | None:
    sent = first(attributes, *_INPUT_KEYS)
    if attributes.get("gen_ai.operation.name") == "chat":  # Pipecat's other spans have an input too
        sent = sent or attributes.get("input")
    sent = sent or [_numbered_item(entry) for entry in numbered(attributes, "gen_ai.prompt")]
    sent = sent or [_event_item(event) for event in events if _event_name(event) in _ROLE_OF_EVENT]
    tools = first(attributes, "gen_ai.tool.definitions", "ai.prompt.tools", "tools")
    tools = tools or numbered(attributes, "llm.request.functions")
    instructions = typed_parts.text_of(decoded(attributes.get("gen_ai.system_instructions")))
    request = messages.request_in(sent, model, tools, instructions or None)
    if request:
        request.max_output = request.max_output or tokens(attributes.get("gen_ai.request.max_tokens"))
    return request


def _output(attributes: Mapping[str, Any], events: Sequence[Mapping[str, Any]]) -> Any:
    if output := first(attributes, *_OUTPUT_KEYS):
        return output
    if choices := numbered(attributes, "gen_ai.completion"):
        return [_numbered_item({"role": "assistant"} | choice) for choice in choices]
    for event in events:
        if _event_name(event) == "gen_ai.choice":
            return decoded(event.get("message"))
    return None


def _numbered_item(entry: Mapping[str, Any]) -> dict[str, Any]:
    item = {"role": entry.get("role"), "content": _content(entry.get("content"))}
    if calls := numbered(entry, "tool_calls"):
        item["tool_calls"] = [{"id": call.get("id"), "type": "function", "function": call} for call in calls]
    if "tool_call_id" in entry:
        item["tool_call_id"] = entry["tool_call_id"]
    return item


def _event_name(event: Mapping[str, Any]) -> str:
    return string(first(event, "event.name", "event"))


def _event_item(event: Mapping[str, Any]) -> dict[str, Any]:
    role = _ROLE_OF_EVENT[_event_name(event)]
    content = _content(event.get("content"))
    if any("toolResult" in part for part in elements(content)):  # Strands keeps Bedrock's own blocks
        return {"role": "user", "content": content}
    item = {"role": role, "content": content}
    if calls := decoded(event.get("tool_calls")):
        item["tool_calls"] = calls
    if item["role"] == "tool":
        item["tool_call_id"] = event.get("id")
    return item


def _content(value: Any) -> Any:
    """A list of parts is kept as JSON text. Any other JSON is what the message said."""
    parts = decoded(value)
    if isinstance(parts, list) and parts and all(map(_is_part, parts)):
        return parts
    return json_text(value)


def _is_part(value: Any) -> bool:
    part = fields(value)
    if part.keys() & {"text", "toolUse", "toolResult", "reasoningContent"}:
        return True
    return part.get("type") in ("tool_use", "tool_result", "image", "image_url", "thinking")
