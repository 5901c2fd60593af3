"""LangChain's saved messages: a list, a LangGraph state that has one, or one message a line."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from histwatch._formats.logged_messages import is_langchain_message, langchain_item, langchain_reply
from histwatch._formats.logged_values import first
from histwatch._formats.values import elements, fields
from histwatch._logs import chat_logs
from histwatch._logs.options import Warn
from histwatch._logs.source import Source
from histwatch._record import CallRecord


class LangChainMessages(Source):
    description = "LangChain's messages"
    has_times = False
    order = 70

    def recognises(self, value: Any) -> bool:
        return _single_message(value) is not None or any(map(is_langchain_message, _messages_in(value)[:2]))

    def read(self, values: Iterator[Any], warn: Warn) -> Iterator[CallRecord]:
        by_line: dict[str | None, list[Any]] = {}
        for value in values:
            if (message := _single_message(value)) is not None:
                by_line.setdefault(chat_logs.conversation_in(value), []).append(message)
            else:
                self._add(fields(value), _messages_in(value))
        for conversation, messages in by_line.items():
            self._add({"conversation_id": conversation}, messages)
        return iter(())

    def _add(self, holder: Mapping[str, Any], messages: Sequence[Any]) -> None:
        items = list(messages)
        replies = {}
        for position, message in enumerate(messages):
            if is_langchain_message(message):
                items[position] = langchain_item(message)
                replies[position] = langchain_reply(message)
        # LangChain's own fields have common names, such as "id", which mean something else in a request.
        own = {} if "lc" in holder else holder
        self.reading.chat_logs.add_saved({**own, "messages": items}, replies)


def _single_message(value: Any) -> Any:
    """A row of a chat history's table has it under "message"."""
    for candidate in (value, fields(value).get("message")):
        if is_langchain_message(candidate):
            return candidate
    return None


def _messages_in(value: Any) -> Sequence[Any]:
    if isinstance(value, list):
        return value if value and chat_logs.conversation_in(fields(value[0])) is None else ()
    holder = fields(value)
    holder = fields(first(holder, "values", "channel_values", "kwargs")) or holder  # a state, or a checkpoint
    return elements(first(holder, *chat_logs.MESSAGE_KEYS))


SOURCE = LangChainMessages
