"""Messages made of typed parts, as OpenTelemetry's GenAI conventions and Vercel's AI SDK write them."""

from collections.abc import Mapping
from typing import Any

from histwatch._formats.values import elements, fields, json_text, string
from histwatch._logs.fields import first

_CALLS = ("tool_call", "tool-call")
_RESULTS = ("tool_call_response", "tool-result")
_MEDIA = ("blob", "uri", "file", "binary", "image-url", "audio-url", "video-url", "document-url")


def is_message(value: Any) -> bool:
    if not isinstance(value, dict) or "role" not in value:
        return False
    if isinstance(value.get("parts"), list):  # Gemini's parts have no type
        return all("type" in fields(part) for part in value["parts"])
    return any(fields(part).get("type") in _CALLS + _RESULTS for part in elements(value.get("content")))


def chat_items(message: Mapping[str, Any]) -> list[dict[str, Any]]:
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


def text_of(parts: Any) -> str:
    """Of system instructions, which are a list of parts or plain text."""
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
