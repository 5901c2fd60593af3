"""LangChain's messages, read by duck typing and turned into plain chat items."""

from collections.abc import Mapping
from typing import Any

from histwatch._formats import chat, endings, usage
from histwatch._formats.values import elements, fields, name, string
from histwatch._model import Message, Reply

# By a message's type. A ChatMessage names its own role.
_ROLES = {
    "human": "user",
    "HumanMessageChunk": "user",
    "ai": "assistant",
    "AIMessageChunk": "assistant",
    "system": "system",
    "SystemMessageChunk": "system",
    "tool": "tool",
    "ToolMessageChunk": "tool",
    "function": "function",
    "FunctionMessageChunk": "function",
}
_CALL_BLOCKS = (
    "tool_use",
    "tool_call",
    "tool_call_chunk",
    "function_call",
)  # repeat the message's tool_calls


def to_chat_item(message: object) -> dict[str, Any]:
    """Leaves out ids and metadata, which the model never sees."""
    own = fields(message)
    content = own.get("content")
    if isinstance(content, list):
        content = [block for block in content if fields(block).get("type") not in _CALL_BLOCKS]
    item = {"role": _ROLES.get(string(own.get("type"))) or own.get("role"), "content": content}
    for key in ("name", "tool_call_id"):
        if own.get(key):
            item[key] = own[key]
    if calls := (*elements(own.get("tool_calls")), *elements(own.get("invalid_tool_calls"))):
        item["tool_calls"] = [
            {"id": call.get("id"), "function": {"name": call.get("name"), "arguments": call.get("args")}}
            for call in map(fields, calls)
        ]
    return item


def parse_item(item: Any) -> Message:
    return chat.parse_item(to_chat_item(item))


def parse_reply(message: object) -> Reply:
    own = fields(message)
    reported = usage.inclusive(own.get("usage_metadata"))
    return _reply((parse_item(message),), fields(own.get("response_metadata")), reported)


def parse_result(result: object) -> Reply:
    """A ChatResult, by its first generation."""
    generations = elements(fields(result).get("generations"))
    return parse_reply(fields(generations[0]).get("message")) if generations else Reply()


def _reply(messages: tuple[Message, ...], metadata: Mapping[str, Any], reported: usage.Usage) -> Reply:
    reason = metadata.get("finish_reason") or metadata.get("stop_reason") or metadata.get("done_reason")
    return Reply(
        messages,
        name(metadata.get("model_name") or metadata.get("model")),
        name(metadata.get("id")),
        *reported,
        endings.finish_reasons(string(reason).lower()),
    )


class Events:
    """Joins message chunks in linear time; adding them up LangChain's way is quadratic."""

    __slots__ = ("_chat", "_metadata", "_usage")

    def __init__(self) -> None:
        self._chat = chat.Events()
        self._metadata: dict[str, Any] = {}
        self._usage = usage.Usage()

    def feed(self, event: Any) -> bool:
        chunk = fields(event)
        calls = [
            {**call, "function": {"name": call.get("name"), "arguments": call.get("args")}}
            for call in map(fields, elements(chunk.get("tool_call_chunks") or chunk.get("tool_calls")))
        ]
        self._chat.add({"content": chunk.get("content"), "tool_calls": calls})
        self._metadata.update(fields(chunk.get("response_metadata")))
        if reported := chunk.get("usage_metadata"):  # a chunk's usage is an increment
            pairs = zip(self._usage, usage.inclusive(reported), strict=True)
            self._usage = usage.Usage(*(old if new is None else new + (old or 0) for old, new in pairs))
        return False

    def reply(self) -> Reply:
        return _reply(self._chat.reply().messages, self._metadata, self._usage)


class ProtocolEvents:
    """The events of `stream_events`, which LangChain itself joins into a message on the stream given."""

    __slots__ = ("_stream",)

    def __init__(self, stream: object) -> None:
        self._stream = stream

    def feed(self, event: Any) -> bool:
        return bool(fields(event).get("event") == "message-finish")

    def reply(self) -> Reply:
        message = getattr(self._stream, "output_message", None)
        return Reply() if message is None else parse_reply(message)
