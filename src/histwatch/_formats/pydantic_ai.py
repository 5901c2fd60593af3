"""pydantic-ai's message objects, as its history processors get them. Only the remedies read these.

They are read by their attributes, so pydantic-ai is imported only where the app has already done so.
"""

import importlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from histwatch._formats import content
from histwatch._formats.protocol import Format, NoteStyle
from histwatch._formats.values import elements, fields, json_text, string
from histwatch._model import Message, Reply, Request, Role, Server, ToolCall, ToolResult

# By their `part_kind`, from pydantic_ai/messages.py.
_SPOKEN = ("user-prompt", "text", "retry-feedback", "retry-prompt")
_RESULTS = ("tool-return", "retry-prompt")
_SETTINGS = (
    "system-prompt",
    "instruction-baseline",
    "instruction-delta",
    "tool-availability-delta",
    "capability-load-delta",
    "model-settings-delta",
)


def is_message(item: object) -> bool:
    own = fields(item)
    return type(item) is not dict and "parts" in own and own.get("kind") in ("request", "response")


class Adapter(Format):
    """A history of pydantic-ai's messages, which will be sent in another format."""

    def __init__(self, sent_as: Format) -> None:
        self._sent_as = sent_as
        self.name = sent_as.name

    def parse_request(
        self, body: Any, provider: str | None = None, server: Server | None = None, path: str = ""
    ) -> Request:
        request = self._sent_as.parse_request(body, provider, server, path)
        # Each request records the agent's instructions, and only the newest are sent.
        recorded = (string(fields(item).get("instructions")) for item in reversed(request.items))
        instructions = request.instructions or next(filter(None, recorded), None)
        return replace(request, parse=self.parse_item, instructions=instructions)

    def parse_item(self, item: Any) -> Message:
        texts: list[str] = []
        calls = []
        results = []
        other_texts: list[str] = []
        for whole_part in _parts(item):
            part = fields(whole_part)
            kind = part.get("part_kind")
            call_id = string(part.get("tool_call_id"))
            if kind == "tool-call":
                calls.append(ToolCall(call_id, string(part.get("tool_name")), json_text(part.get("args"))))
            elif _is_result(part):
                results.append(ToolResult(call_id, _result_text(whole_part)))
            elif kind in _SPOKEN or _is_system_message(item):
                texts += _texts_in(part.get("content"))
            elif kind == "speech":
                texts.append(string(part.get("transcript")))
            elif kind != "thinking":
                other_texts += _texts_in(part.get("content"))
        return Message(
            "tool" if results else _role(item),
            "\n".join(texts),
            tool_calls=tuple(calls),
            tool_results=tuple(results),
            opaque=_has_part(item, "thinking"),
            is_compaction=_has_part(item, "compaction"),
            other_text="\n".join(other_texts),
        )

    def parse_reply(self, body: Any) -> Reply:
        return Reply(messages=(self.parse_item(body),))

    def with_items(self, body: Mapping[str, Any], items: Sequence[Any]) -> dict[str, Any]:
        return self._sent_as.with_items(body, items)

    def holds_turn(self, item: Any) -> bool:
        return _has_part(item, "thinking")

    def text_item(self, role: Role, text: str) -> Any:
        classes = importlib.import_module("pydantic_ai.messages")
        if role == "assistant":
            return classes.ModelResponse([classes.TextPart(text)])
        part = classes.SystemPromptPart if role == "system" else classes.UserPromptPart
        return classes.ModelRequest([part(text)])

    def note_style(self, model: str) -> NoteStyle:
        """The framework would merge a system note into the next request, which then could never leave."""
        style = self._sent_as.note_style(model)
        return "alternating" if style == "system" else style

    def must_stay(self, item: Any) -> bool:
        """The system prompt shares a request with the user's first words."""
        return not _is_system_message(item) and _has_part(item, *_SETTINGS)

    def without_bound_reasoning(self, item: Any, model: str, in_open_turn: bool) -> Any:
        if "claude" not in model.lower() or not content.binds_thinking(model, in_open_turn):
            return item
        parts = [part for part in _parts(item) if fields(part).get("part_kind") != "thinking"]
        if len(parts) == len(_parts(item)):
            return item
        return replace(item, parts=parts) if parts else None

    def rewrite_text(self, item: Any, rewrite: Callable[[str], str]) -> Any:
        return replace(item, parts=[_rewritten(part, rewrite) for part in _parts(item)])

    def replace_pictures(self, item: Any, replace: Callable[[str], str]) -> Any:
        return item  # the framework's own objects cannot become dicts


def _parts(item: object) -> Sequence[Any]:
    return elements(fields(item).get("parts"))


def _has_part(item: object, *kinds: str) -> bool:
    return any(fields(part).get("part_kind") in kinds for part in _parts(item))


def _is_system_message(item: object) -> bool:
    return {fields(part).get("part_kind") for part in _parts(item)} == {"system-prompt"}


def _role(item: object) -> Role:
    if fields(item).get("kind") == "response":
        return "assistant"
    return "system" if _is_system_message(item) else "user"


def _is_result(part: Mapping[str, Any]) -> bool:
    return part.get("part_kind") in _RESULTS and bool(part.get("tool_name"))


def _result_text(part: Any) -> str:
    """A tool may return any object, and only the framework knows how it is written for the model."""
    if part.part_kind == "tool-return":
        return string(part.model_response_str())
    return json_text(part.content)


def _texts_in(content: object) -> Iterator[str]:
    """Content is a text, or a list of texts, objects with a text, and media."""
    for element in elements(content) or [content]:
        if text := string(element) or string(fields(element).get("content")):
            yield text


def _rewritten(part: Any, rewrite: Callable[[str], str]) -> Any:
    own = fields(part)
    content = own.get("content")
    # The framework reads a typed result again, so it must keep its shape. The store cannot hold files.
    if own.get("part_kind") == "tool-return" and not own.get("tool_kind") and not getattr(part, "files", ()):
        text = _result_text(part)
    elif own.get("part_kind") == "user-prompt" and isinstance(content, str):
        text = content
    else:
        return part
    new_text = rewrite(text)
    return part if new_text == text else replace(part, content=new_text)
