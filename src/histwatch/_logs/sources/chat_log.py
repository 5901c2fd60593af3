"""A logged conversation or request: a request body in any wire format, or only its list of messages."""

from collections.abc import Iterator
from typing import Any

from histwatch._formats import holds_history
from histwatch._formats.values import elements, fields
from histwatch._logs import chat_logs
from histwatch._logs.options import Warn
from histwatch._logs.source import Source
from histwatch._record import CallRecord


class ChatLogs(Source):
    description = "a chat log"
    has_times = False
    order = 80  # other kinds of log hold messages too

    def recognises(self, value: Any) -> bool:
        if isinstance(value, list):
            # Messages that name their conversations may be those of many, and are read one by one.
            opening = fields(value[0]) if value else {}
            return "role" in opening and chat_logs.conversation_in(opening) is None
        return isinstance(value, dict) and (holds_history(value) or _other_key(value) is not None)

    def read(self, values: Iterator[Any], warn: Warn) -> Iterator[CallRecord]:
        for value in values:
            body = {"messages": value} if isinstance(value, list) else value
            if not holds_history(body):
                body = {**body, "messages": body[_other_key(body)]}
            self.reading.chat_logs.add_saved(body)
        return iter(())


def _other_key(log: dict[str, Any]) -> str | None:
    for key in chat_logs.MESSAGE_KEYS:
        if any("role" in fields(message) for message in elements(log.get(key))[:1]):
            return key
    return None


SOURCE = ChatLogs
