"""How other instrumentors describe a call in a span's attributes."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from histwatch._capture import providers
from histwatch._formats import logged_messages
from histwatch._formats.logged_values import decoded, first, first_identifier, tokens
from histwatch._formats.values import elements, fields, json_text, name, string
from histwatch._logs.logged import LoggedCall, with_usage
from histwatch._model import Reply, Request
from histwatch._sinks import CALL_OPERATIONS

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
_OPERATION_KEYS = ("gen_ai.operation.name", "llm.request.type")
# Each pair finds the calls of some instrumentors in a backend that searches only by exact value.
SEARCH_TAGS = (
    {"openinference.span.kind": "LLM"},
    *({"gen_ai.operation.name": kind} for kind in CALL_OPERATIONS),
    {"llm.request.type": "chat"},
)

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
_HIDDEN = "__REDACTED__"


def call_in(attributes: Mapping[str, Any], events: Sequence[Mapping[str, Any]]) -> LoggedCall | None:
    """None if the span is not a call to a chat model."""
    return _openinference_call(attributes) or _genai_call(attributes, events)


def conversation_in(attributes: Mapping[str, Any]) -> str | None:
    return first_identifier(attributes, *_CONVERSATION_KEYS)


def agent_in(attributes: Mapping[str, Any]) -> str | None:
    return first_identifier(attributes, "gen_ai.agent.name", "agent.name")


def is_tool(attributes: Mapping[str, Any]) -> bool:
    kind = first(attributes, "openinference.span.kind", "gen_ai.operation.name", "ai.operationId")
    return kind in ("TOOL", "execute_tool", "ai.toolCall")


def _genai_call(attributes: Mapping[str, Any], events: Sequence[Mapping[str, Any]]) -> LoggedCall | None:
    """OpenTelemetry's conventions, in their present form and in the older ones that are still exported."""
    operation = first(attributes, *_OPERATION_KEYS)
    served_model = name(attributes.get("gen_ai.response.model"))
    model = name(attributes.get("gen_ai.request.model")) or served_model
    if operation in _OTHER_OPERATIONS or not (model or operation in CALL_OPERATIONS):
        return None

    events = [*events, *map(fields, elements(decoded(attributes.get("events"))))]  # Pydantic AI's older form
    for event in events:
        if "gen_ai.input.messages" in event or "gen_ai.output.messages" in event:
            attributes = {**event, **attributes}
        for key in ("gen_ai.prompt", "gen_ai.completion"):
            if key in event:
                attributes = {key: event[key], **attributes}

    request = _genai_request(attributes, events, model)
    reply = logged_messages.reply_in(_output(attributes, events), request) if request else Reply()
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
    provider = provider and provider.lower()
    host = name(attributes.get("server.address"))
    if host is None:
        return LoggedCall(request, reply, model=model, provider=provider)
    provider = providers.of_host(host, "") or provider  # many instrumentors name the client's maker
    return LoggedCall(request, reply, model=model, provider=provider, server=(host, None))


def _usage(attributes: Mapping[str, Any], *names: str) -> int | None:
    return tokens(first(attributes, *(f"gen_ai.usage.{one}" for one in names)))


def _usage_with_words(attributes: Mapping[str, Any], words: re.Pattern[str]) -> int | None:
    """The largest, because a span can have one count under two names, or a count and its shares."""
    counts = [tokens(value) for key, value in attributes.items() if words.match(key)]
    return max((count for count in counts if count is not None), default=None)


def _genai_request(
    attributes: Mapping[str, Any], events: Sequence[Mapping[str, Any]], model: str | None
) -> Request | None:
    sent = first(attributes, *_INPUT_KEYS)
    if attributes.get("gen_ai.operation.name") == "chat":  # Pipecat's other spans have an input too
        sent = sent or attributes.get("input")
    sent = sent or [_numbered_item(entry) for entry in _numbered(attributes, "gen_ai.prompt")]
    sent = sent or [_event_item(event) for event in events if _event_name(event) in _ROLE_OF_EVENT]
    tools = first(attributes, "gen_ai.tool.definitions", "ai.prompt.tools", "tools")
    tools = tools or _numbered(attributes, "llm.request.functions")
    instructions = logged_messages.instructions_in(decoded(attributes.get("gen_ai.system_instructions")))
    request = logged_messages.request_in(sent, model, tools, instructions or None)
    if request:
        request.max_output = request.max_output or tokens(attributes.get("gen_ai.request.max_tokens"))
    return request


def _output(attributes: Mapping[str, Any], events: Sequence[Mapping[str, Any]]) -> Any:
    if output := first(attributes, *_OUTPUT_KEYS):
        return output
    if choices := _numbered(attributes, "gen_ai.completion"):
        return [_numbered_item({"role": "assistant"} | choice) for choice in choices]
    for event in events:
        if _event_name(event) == "gen_ai.choice":
            return decoded(event.get("message"))
    return None


def _numbered_item(entry: Mapping[str, Any]) -> dict[str, Any]:
    item = {"role": entry.get("role"), "content": _content(entry.get("content"))}
    if calls := _numbered(entry, "tool_calls"):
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


def _openinference_call(attributes: Mapping[str, Any]) -> LoggedCall | None:
    """OpenInference, which Arize Phoenix and its instrumentors use."""
    if attributes.get("openinference.span.kind") != "LLM":
        return None
    settings = fields(decoded(attributes.get("llm.invocation_parameters")))
    served_model = name(first(attributes, "llm.model_name", "llm.response.model_name"))
    model = name(first(attributes, "llm.request.model_name") or settings.get("model")) or served_model
    request = _openinference_request(attributes, model)

    reply = Reply()
    if request:
        reply = logged_messages.reply_in(attributes.get("output.value"), request)
        if not reply.input_tokens and (said := _chat_items(attributes, "llm.output_messages")):
            reply = logged_messages.reply_in(said, request)
    reply.model = reply.model or served_model
    reply = with_usage(
        reply,
        input=tokens(attributes.get("llm.token_count.prompt")),
        output=tokens(attributes.get("llm.token_count.completion")),
        cached=tokens(attributes.get("llm.token_count.prompt_details.cache_read")),
        written=tokens(attributes.get("llm.token_count.prompt_details.cache_write")),
        reasoning=tokens(attributes.get("llm.token_count.completion_details.reasoning")),
    )
    provider = name(first(attributes, "llm.provider", "llm.system"))
    return LoggedCall(request, reply, model=model, provider=provider)


def _openinference_request(attributes: Mapping[str, Any], model: str | None) -> Request | None:
    tools = [tool.get("tool.json_schema") for tool in _numbered(attributes, "llm.tools")]
    sent = decoded(attributes.get("input.value"))
    # The request's own body is the most exact. Without a model in it, it is a framework's input.
    if "model" in fields(sent) and (request := logged_messages.request_in(sent, model, tools)):
        return request
    items = _chat_items(attributes, "llm.input_messages")
    return logged_messages.request_in(items or sent, model, tools)


def _chat_items(attributes: Mapping[str, Any], key: str) -> list[dict[str, Any]]:
    items = []
    for entry in _numbered(attributes, key):
        parts = [_chat_part(part) for part in _numbered(entry, "message.contents")]
        content = json_text(entry.get("message.content"))
        if content == _HIDDEN or any(part.get("text") == _HIDDEN for part in parts):
            return []
        item = {"role": entry.get("message.role"), "content": content or [part for part in parts if part]}
        if calls := _numbered(entry, "message.tool_calls"):
            item["tool_calls"] = [_tool_call(call) for call in calls]
        if call_id := entry.get("message.tool_call_id"):
            item |= {"role": "tool", "tool_call_id": call_id}
        items.append(item)
    return items


def _chat_part(part: Mapping[str, Any]) -> dict[str, Any]:
    kind = part.get("message_content.type", "text")
    if kind == "tool_use":  # the message has it among its tool calls too
        return {}
    if kind == "image":
        return {"type": "image_url", "image_url": {"url": part.get("message_content.image.image.url")}}
    return {"type": kind, "text": json_text(part.get("message_content.text"))}


def _tool_call(call: Mapping[str, Any]) -> dict[str, Any]:
    function = {key: call.get(f"tool_call.function.{key}") for key in ("name", "arguments")}
    return {"id": call.get("tool_call.id"), "type": "function", "function": function}


def _numbered(attributes: Mapping[str, Any], name: str) -> list[dict[str, Any]]:
    """A list that is spread over attributes, as in `gen_ai.prompt.0.role`. A missing number has none."""
    entries: defaultdict[int, dict[str, Any]] = defaultdict(dict)
    prefix = f"{name}."
    for key, value in attributes.items():
        if key.startswith(prefix):
            number, _, rest = key.removeprefix(prefix).partition(".")
            if number.isdecimal():
                entries[int(number)][rest] = value
    return [entries.get(number, {}) for number in range(len(entries))]
