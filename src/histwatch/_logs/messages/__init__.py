"""Reads the messages that a tracing tool kept of a call: in a wire format, or in a form of the tool's own."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from histwatch import _formats
from histwatch._formats.values import UNKNOWN_MODEL, elements, fields, string
from histwatch._logs.fields import decoded, first, with_counts
from histwatch._logs.messages import langchain, typed_parts
from histwatch._model import Message, Reply, Request

_REPLY_ROLES = ("assistant", "reasoning")
_SCHEMA_KEYS = ("parameters", "input_schema", "inputSchema", "parameters_json_schema")


def is_reply(message: Message) -> bool:
    return message.role in _REPLY_ROLES


def request_in(
    logged: Any, model: str | None, tools: Any = None, instructions: str | None = None
) -> Request | None:
    """`logged` is a request's body or its messages, perhaps as JSON text. None if it has no known form."""
    logged = decoded(logged)
    body: dict[str, Any] = {"messages": logged} if isinstance(logged, list) else dict(fields(logged))
    body.update(fields(body.get("config")))  # Google's clients have the system prompt and the tools here
    body["model"] = model or body.get("model")
    body["tools"] = body.get("tools") or _chat_tools(tools)
    if isinstance(body.get("messages"), list):
        items = _wire_items(body["messages"])
        # Langfuse's LangChain handler adds each tool's schema to the messages.
        schemas = [item["content"] for item in items if _is_tool_schema(item)]
        body["messages"] = [item for item in items if not _is_tool_schema(item)]
        body["tools"] = body["tools"] or schemas
    try:
        request = _formats.read_history(body)
    except _formats.UnknownMessages:
        return None
    if not request.items:
        return None
    if (
        instructions == request.parse(request.items[0]).text
    ):  # some tools log the system prompt in both places
        return request
    return replace(request, instructions=request.instructions or instructions)


def reply_in(logged: Any, request: Request) -> Reply:
    """`logged` is a response's body, its messages or its text. The usage is there only if it is a body."""
    body = decoded(logged)
    if isinstance(body, dict):
        body = with_counts(body)
        own_format = _formats.named(request.api)
        for wire_format in (own_format, *(other for other in _formats.all_formats() if other.paths)):
            reply = wire_format.parse_reply(body)
            if reply.input_tokens and any(message != Message(message.role) for message in reply.messages):
                return reply
        if body.get("error") or (own_format.parse_reply(body).input_tokens and "role" not in body):
            return own_format.parse_reply(body)
    return Reply(messages=_reply_messages(body, logged))


def _reply_messages(body: Any, logged: Any) -> tuple[Message, ...]:
    if choices := elements(fields(body).get("choices")):
        body = choices[0]
    if isinstance(body, dict):
        body = [first(body, "message") or (body if "role" in body else body.get("content")) or body]
    said = request_in(body, UNKNOWN_MODEL) if isinstance(body, list) else None
    if said:
        return tuple(filter(is_reply, map(said.parse, said.items)))
    # Text that looks like JSON may be the tool's own summary of the reply, so only plain text is taken.
    return (Message("assistant", logged),) if isinstance(body, str) and body else ()


def _wire_items(messages: Sequence[Any]) -> list[Any]:
    if len(messages) == 1 and isinstance(messages[0], list):  # LangChain logs a batch of one
        messages = messages[0]
    items = []
    for message in map(decoded, messages):
        if langchain.is_message(message):
            items.append(langchain.chat_item(message))
        elif typed_parts.is_message(message):
            items += typed_parts.chat_items(message)
        else:
            items.append(message)
    return items


def _is_tool_schema(item: Any) -> bool:
    content = fields(item).get("content")
    if fields(item).get("role") != "tool" or "tool_call_id" in item or not isinstance(content, dict):
        return False
    return "function" in content or any(key in content for key in _SCHEMA_KEYS)


def _chat_tools(tools: Any) -> list[Any]:
    return [chat_tool(tool) for tool in map(decoded, elements(decoded(tools))) if isinstance(tool, dict)]


def chat_tool(tool: Mapping[str, Any]) -> Mapping[str, Any]:
    """A function as the chat format declares it. Any other tool is left as it is."""
    if "name" not in tool:
        return tool
    function = {
        "name": tool["name"],
        "description": string(tool.get("description")),
        "parameters": fields(decoded(first(tool, *_SCHEMA_KEYS))),
    }
    return {"type": "function", "function": function}
