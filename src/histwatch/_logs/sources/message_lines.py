"""One message a line, as an app writes them while it talks."""

from collections.abc import Iterator
from typing import Any

from histwatch._formats import UnknownMessages, all_formats, detect
from histwatch._formats.values import fields, string
from histwatch._logs import chat_logs
from histwatch._logs.options import Warn
from histwatch._logs.source import Source
from histwatch._record import CallRecord


class MessageLines(Source):
    description = "a chat log"
    has_times = False
    order = 85  # a request can have a role too

    def recognises(self, value: Any) -> bool:
        return isinstance(_message_in(value).get("role"), str)

    def goes_on_with(self, value: Any) -> bool:
        """In OpenAI's Responses format, a tool call and its result have no role."""
        item = _message_in(value)
        return "type" in item and any(wire_format.owns_item(item) for wire_format in all_formats())

    def read(self, values: Iterator[Any], warn: Warn) -> Iterator[CallRecord]:
        chats: dict[str | None, list[Any]] = {}
        conversation = None
        for line in values:
            conversation = chat_logs.conversation_in(line) or conversation
            item = {key: line[key] for key in ("model", "usage") if key in line} | dict(_message_in(line))
            _check(item)
            chats.setdefault(conversation, []).append(item)
        for conversation, items in chats.items():
            for chat in [items] if conversation else _split_at_openings(items):
                self.reading.chat_logs.add_saved({"conversation_id": conversation, "messages": chat})
        return iter(())


def _message_in(line: Any) -> Any:
    inner = fields(line).get("message")
    return inner if isinstance(inner, dict) and "role" not in line else fields(line)


def _check(item: dict[str, Any]) -> None:
    """While this is the latest line, an error names the right one."""
    try:
        detect([item], {})
    except UnknownMessages as error:
        raise ValueError(str(error).replace("message 1", "the message", 1)) from None


def _split_at_openings(items: list[Any]) -> list[list[Any]]:
    """With no ids, a new chat shows only in that the opening system prompt comes again."""
    opening = items[0]
    if string(opening.get("role")) not in ("system", "developer"):
        return [items]
    chats: list[list[Any]] = []
    for item in items:
        if all(item.get(key) == opening.get(key) for key in ("role", "content")):
            chats.append([])
        chats[-1].append(item)
    return chats


SOURCE = MessageLines
