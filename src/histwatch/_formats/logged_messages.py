"""Reads the messages that a tracing tool kept of a call: in a wire format, or in a form of the tool's own."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from histwatch._formats import langchain, usage
from histwatch._formats.logged_call_ids import with_paired_ids
from histwatch._formats.logged_values import decoded, first, with_counts
from histwatch._formats.protocol import UnknownMessages
from histwatch._formats.registry import all_formats, named, read_history
from histwatch._formats.values import UNKNOWN_MODEL, elements, fields, json_text, string
from histwatch._model import Message, Reply, Request

_REPLY_ROLES = ("assistant", "reasoning")
_SCHEMA_KEYS = ("parameters", "input_schema", "inputSchema", "parameters_json_schema")
_CALLS = ("tool_call", "tool-call")
_RESULTS = ("tool_call_response", "tool-result")
_MEDIA = ("blob", "uri", "file", "binary", "image-url", "audio-url", "video-url", "document-url")
_LANGCHAIN_TYPES = ("human", "ai", "system", "tool", "function", "chat")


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
        request = with_paired_ids(read_history(body))
    except UnknownMessages:
        return None
    if not request.items:
        return None
    # Some tools log the system prompt in both places.
    if instructions == request.parse(request.items[0]).text:
        return request
    return replace(request, instructions=request.instructions or instructions)


def reply_in(logged: Any, request: Request) -> Reply:
    """`logged` is a response's body, its messages or its text. The usage is there only if it is a body."""
    body = decoded(logged)
    if isinstance(body, dict):
        body = with_counts(body)
        own_format = named(request.api)
        for wire_format in (own_format, *(other for other in all_formats() if other.paths)):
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
    return (Message("assistant", body),) if isinstance(body, str) and body else ()


def _wire_items(messages: Sequence[Any]) -> list[Any]:
    if len(messages) == 1 and isinstance(messages[0], list):  # LangChain logs a batch of one
        messages = messages[0]
    items = []
    for message in map(decoded, messages):
        if is_langchain_message(message):
            items.append(langchain_item(message))
        elif _has_typed_parts(message):
            items += _typed_items(message)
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


def _has_typed_parts(value: Any) -> bool:
    """As OpenTelemetry's GenAI conventions and Vercel's AI SDK write a message."""
    if not isinstance(value, dict) or "role" not in value:
        return False
    if isinstance(value.get("parts"), list):  # Gemini's parts have no type
        return all("type" in fields(part) for part in value["parts"])
    return any(fields(part).get("type") in _CALLS + _RESULTS for part in elements(value.get("content")))


def _typed_items(message: Mapping[str, Any]) -> list[dict[str, Any]]:
    """In the chat format, each tool result is a message of its own."""
    items = []
    calls = []
    content = []
    for part in map(fields, elements(message.get("parts") or message.get("content"))):
        call_id = first(part, "id", "toolCallId")
        if part.get("type") in _RESULTS:
            result = json_text(first(part, "response", "result", "output"))
            items.append({"role": "tool", "tool_call_id": call_id, "content": result})
        elif part.get("type") in _CALLS:
            arguments = json_text(first(part, "arguments", "input", "args"))
            function = {"name": first(part, "name", "toolName"), "arguments": arguments}
            calls.append({"id": call_id, "type": "function", "function": function})
        else:
            content.append(_chat_part(part))
    if content or calls or not items:
        item: dict[str, Any] = {"role": message["role"], "content": content}
        items.append(item | {"tool_calls": calls} if calls else item)
    return items


def instructions_in(parts: Any) -> str:
    """System instructions are a list of parts or plain text."""
    if not isinstance(parts, list):
        return json_text(parts)
    return "\n".join(string(part) or string(first(fields(part), "content", "text")) for part in parts)


def _chat_part(part: Mapping[str, Any]) -> Mapping[str, Any]:
    kind = part.get("type")
    if kind in _MEDIA:
        return {"type": "file"}  # its size is not known, but the provider's total has it
    if kind in ("text", "reasoning", "thinking"):
        return {"type": kind, "text": json_text(first(part, "content", "text"))}
    return part


def is_langchain_message(value: Any) -> bool:
    """As `messages_to_dict`, `dumpd` and `model_dump` save it, also in JavaScript."""
    if not isinstance(value, dict):
        return False
    own = _own_fields(value)
    return "content" in own and (own["type"] in _LANGCHAIN_TYPES or "additional_kwargs" in own)


def langchain_item(message: Mapping[str, Any]) -> dict[str, Any]:
    own = _own_fields(message)
    item = langchain.to_chat_item(own)
    # Older releases, and Langfuse's handler, keep tool calls only in the provider's own form.
    extra = fields(own.get("additional_kwargs"))
    for calls in (own.get("tool_calls"), extra.get("tool_calls")):
        if any("function" in fields(call) for call in elements(calls)):
            item["tool_calls"] = calls
    for key in ("function_call", "tool_call_id"):
        if extra.get(key):
            item.setdefault(key, extra[key])
    if isinstance(item["content"], dict) and "tool_call_id" in item:
        item["content"] = json_text(item["content"])
    return item


def langchain_reply(message: Mapping[str, Any]) -> Reply:
    """The model and the usage that a reply was saved with."""
    own = with_counts(_own_fields(message))
    reply = langchain.parse_reply(own)
    if reply.input_tokens:
        return reply
    older = usage.inclusive(with_counts(own.get("response_metadata")).get("token_usage"))
    return replace(
        reply,
        input_tokens=older.input_tokens,
        output_tokens=older.output_tokens,
        cached_tokens=older.cached_tokens,
    )


def _own_fields(message: Mapping[str, Any]) -> dict[str, Any]:
    kind = message.get("type")
    if "lc" in message and (class_path := elements(message.get("id"))):
        kind = class_path[-1]
    own = fields(message.get("kwargs") or message.get("data")) or message
    kind = string(kind).removesuffix("Chunk").removesuffix("Message").lower()
    return {**own, "type": kind}
