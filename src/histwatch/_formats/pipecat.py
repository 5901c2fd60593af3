"""Pipecat's context: chat messages, with its own objects for one service's reasoning among them."""

from collections.abc import Mapping
from typing import Any

from histwatch._formats import chat, content
from histwatch._formats.protocol import Format
from histwatch._formats.values import fields
from histwatch._model import Message


def is_message(item: object) -> bool:
    """Whether it is an `LLMSpecificMessage`."""
    return not isinstance(item, Mapping) and fields(item).keys() == {"llm", "message"}


class Adapter(chat.Chat):
    def __init__(self, sent_as: Format) -> None:
        self.name = sent_as.name

    def parse_item(self, item: Any) -> Message:
        return Message("assistant", opaque=True) if is_message(item) else super().parse_item(item)

    def holds_turn(self, item: Any) -> bool:
        return is_message(item)

    def without_bound_reasoning(self, item: Any, model: str, in_open_turn: bool) -> Any:
        is_thought = is_message(item) and fields(item.message).get("type") == "thought"
        return None if is_thought and content.binds_thinking(model, in_open_turn) else item
