"""The messages that the remedies add to a history: a summary, a memory, a one-turn instruction."""

import importlib
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from histwatch._model import Message, Request
from histwatch.history._wire import check_arguments, is_langchain, takes_system_messages, to_request

_TAG = re.compile(r"<(/?(?:conversation_summary|memory))", re.IGNORECASE)


class Note(NamedTuple):
    """A block of text that stands for turns no longer sent. The analysis knows its tags."""

    opening: str
    closing: str

    def wrap(self, text: str) -> str:
        """The text comes from users, so it may not close the block and go on as the system prompt."""
        return self.opening + _TAG.sub(r"&lt;\1", text) + self.closing

    def is_in(self, message: Message) -> bool:
        text = message.text
        return (
            message.role in ("system", "user")
            and text.startswith(self.opening)
            and text.endswith(self.closing)
        )

    def unwrap(self, message: Message) -> str:
        return message.text[len(self.opening) : -len(self.closing)]


SUMMARY = Note("<conversation_summary>\n", "\n</conversation_summary>")
MEMORY = Note("<memory>\nFrom earlier conversations:\n", "\n</memory>")


def is_context(message: Message) -> bool:
    """Whether it belongs to the system context, and so to no turn."""
    return message.role == "system" or SUMMARY.is_in(message) or MEMORY.is_in(message)


def end_of_context(messages: Sequence[Message]) -> int:
    return next((i for i, message in enumerate(messages) if not is_context(message)), len(messages))


def new_message(text: str, request: Request) -> Any:
    """A system message in the request's format, or a user message where there are none."""
    system = takes_system_messages(request)
    if any(map(is_langchain, request.items)):
        kinds = importlib.import_module("langchain_core.messages")
        return (kinds.SystemMessage if system else kinds.HumanMessage)(text)
    return {"role": "system" if system else "user", "content": text}


def with_instruction(messages: Sequence[Any], text: str, *, model: str, **request: Any) -> list[Any]:
    """The messages for one call, with an instruction at the end. The app's history stays as it is.

    Args:
        messages: The history.
        text: Such as "The user has gone quiet. Ask if they are still there."
        model: The model that they will be sent to.
        **request: `system=`, to show that plain messages are in Anthropic's format.
    """
    check_arguments(request)
    return [*messages, new_message(text, to_request(messages, model, None, request))]
