"""LangChain's message objects. They are no wire format: LangChain converts them into one for each model.

They are read by their attributes, so LangChain is imported only where the app has already done so.
"""

import importlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from histwatch._formats import chat, content, endings, messages, options, pictures, readers, usage
from histwatch._formats.protocol import Format, NoteStyle
from histwatch._formats.values import UNKNOWN_MODEL, count, elements, fields, name, string
from histwatch._model import Message, Reply, Request, Role, Server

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
_CLASSES = {"system": "SystemMessage", "user": "HumanMessage", "assistant": "AIMessage"}
# These blocks repeat what the message has in `tool_calls`.
_CALL_BLOCKS = ("tool_use", "tool_call", "tool_call_chunk", "function_call")

# What the providers' packages call these settings.
_MODEL_FIELDS = ("model", "model_name", "model_id")
_MAX_OUTPUT_FIELDS = ("max_tokens", "max_completion_tokens", "max_output_tokens", "num_predict")


def is_message(item: object) -> bool:
    return type(item) is not dict and "additional_kwargs" in fields(item)


def adapted(wire_format: Format, items: Sequence[Any]) -> Format:
    """The format itself, or an adapter around it if any item is one of LangChain's messages."""
    return _Adapter(wire_format) if any(map(is_message, items)) else wire_format


class _Adapter(Format):
    """A history that has LangChain's messages, and will be sent in another format."""

    def __init__(self, sent_as: Format) -> None:
        self._sent_as = sent_as
        self.name = sent_as.name
        self.reply_has_many_items = sent_as.reply_has_many_items

    def parse_request(
        self, body: Any, provider: str | None = None, server: Server | None = None, path: str = ""
    ) -> Request:
        return replace(self._sent_as.parse_request(body, provider, server, path), parse=self.parse_item)

    def parse_item(self, item: Any) -> Message:
        return parse_item(item) if is_message(item) else self._sent_as.parse_item(item)

    def parse_reply(self, body: Any) -> Reply:
        return parse_reply(body)

    def with_items(self, body: Mapping[str, Any], items: Sequence[Any]) -> dict[str, Any]:
        return self._sent_as.with_items(body, items)

    def holds_turn(self, item: Any) -> bool:
        # LangChain keeps Anthropic's thinking blocks as they are, whatever name the model goes by.
        return messages.FORMAT.holds_turn(item) or self._sent_as.holds_turn(item)

    def text_item(self, role: Role, text: str) -> Any:
        classes = importlib.import_module("langchain_core.messages")
        return getattr(classes, _CLASSES[role])(text)

    def note_style(self, model: str) -> NoteStyle:
        return self._sent_as.note_style(model)

    def must_stay(self, item: Any) -> bool:
        return self._sent_as.must_stay(to_chat_item(item) if is_message(item) else item)

    def links(self, item: Any) -> Iterable[str]:
        return messages.FORMAT.links(item) if is_message(item) else self._sent_as.links(item)

    def without_bound_reasoning(self, item: Any, model: str, in_open_turn: bool) -> Any:
        if not is_message(item):
            return self._sent_as.without_bound_reasoning(item, model, in_open_turn)
        blocks = content.without_thinking(elements(item.content))
        if len(blocks) == len(elements(item.content)) or not content.binds_thinking(model, in_open_turn):
            return item
        if not blocks and not fields(item).get("tool_calls"):
            return None
        return item.model_copy(update={"content": blocks})

    def rewrite_text(self, item: Any, rewrite: Callable[[str], str]) -> Any:
        if is_message(item):
            return item.model_copy(update={"content": content.rewritten(item.content, rewrite)})
        return self._sent_as.rewrite_text(item, rewrite)

    def replace_pictures(self, item: Any, replace: pictures.Replace) -> Any:
        if is_message(item):
            return item.model_copy(update={"content": pictures.replaced(item.content, replace)})
        return self._sent_as.replace_pictures(item, replace)


def tool_schema(tool: Any) -> Any:
    """One of LangChain's tools as chat declares it. None for any other object."""
    if not hasattr(tool, "tool_call_schema"):
        return None
    return importlib.import_module("langchain_core.utils.function_calling").convert_to_openai_tool(tool)


def parse_call(
    model: object, arguments: Mapping[str, Any], items: Sequence[Any], provider: str, stream: bool
) -> Request:
    """A call to a chat model, with its keyword arguments. The items come from `to_chat_item`."""
    settings = {**fields(model), **arguments}
    model_names = (name(settings.get(key)) for key in _MODEL_FIELDS)
    max_outputs = (count(settings.get(key)) for key in _MAX_OUTPUT_FIELDS)
    return Request(
        api=chat.FORMAT.name,
        model=next(filter(None, model_names), UNKNOWN_MODEL),
        items=items,
        parse=chat.FORMAT.parse_item,
        parse_tool=chat.FORMAT.parse_tool,
        provider=provider,
        tools=[tool for tool in elements(arguments.get("tools")) if isinstance(tool, dict)],
        max_output=next(filter(None, max_outputs), None),
        stream=stream,
        limit=count(settings.get("num_ctx")) or None,
        provider_may_trim=options.asks_to_trim(settings),
        provider_watermark=options.watermark(settings),
    )


def to_chat_item(message: object) -> dict[str, Any]:
    """Leaves out ids and metadata, which the model never sees."""
    own = fields(message)
    said = own.get("content")
    if isinstance(said, list):
        said = [block for block in said if fields(block).get("type") not in _CALL_BLOCKS]
    item = {"role": _ROLES.get(string(own.get("type"))) or own.get("role"), "content": said}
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
    return chat.FORMAT.parse_item(to_chat_item(item))


def parse_reply(message: object) -> Reply:
    own = fields(message)
    reported = usage.inclusive(own.get("usage_metadata"))
    return _reply((parse_item(message),), fields(own.get("response_metadata")), reported)


def parse_result(result: object) -> Reply:
    """A ChatResult, by its first generation."""
    generations = elements(fields(result).get("generations"))
    return parse_reply(fields(generations[0]).get("message")) if generations else Reply()


def _reply(said: tuple[Message, ...], metadata: Mapping[str, Any], reported: usage.Usage) -> Reply:
    reason = metadata.get("finish_reason") or metadata.get("stop_reason") or metadata.get("done_reason")
    own_usage = fields(metadata.get("usage"))  # Anthropic's
    reported = reported.in_tier(metadata.get("service_tier")).in_tier(own_usage.get("speed"))
    reply = reported.reply(
        said,
        model=metadata.get("model_name") or metadata.get("model"),
        id=metadata.get("id"),
        finish_reasons=endings.finish_reasons(string(reason).lower()),
    )
    return options.with_edits(reply, metadata)


class Events(readers.Events):
    """Joins message chunks in linear time; adding them up LangChain's way is quadratic."""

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
        self.has_content = self._chat.has_content
        self._metadata.update(fields(chunk.get("response_metadata")))
        if reported := chunk.get("usage_metadata"):  # a chunk's usage is an increment
            self._usage = self._usage.plus(usage.inclusive(reported))
        return False

    def reply(self) -> Reply:
        return _reply(self._chat.reply().messages, self._metadata, self._usage)


class ProtocolEvents(readers.Events):
    """The events of `stream_events`, which LangChain itself joins into a message on the stream given."""

    def __init__(self, stream: object) -> None:
        self._stream = stream

    def feed(self, event: Any) -> bool:
        kind = fields(event).get("event")
        if kind == "content-block-delta":
            self.has_content = True
        return bool(kind == "message-finish")

    def reply(self) -> Reply:
        message = getattr(self._stream, "output_message", None)
        return Reply() if message is None else parse_reply(message)
