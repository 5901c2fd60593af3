"""Add an instruction to one call."""

from collections.abc import Sequence
from typing import Any

from histwatch._formats import Format
from histwatch._guard import say_once
from histwatch.history._mending import with_valid_reasoning
from histwatch.history._notes import note_items
from histwatch.history._sizing import Sized, check_arguments, measure, ready_counter, to_request


def with_instruction(messages: Sequence[Any], text: str, *, model: str, **request: Any) -> list[Any]:
    """The messages for one call, with an instruction at the end. The app's history stays as it is.

    Args:
        messages: The history.
        text: Such as "The user has gone quiet. Ask if they are still there."
        model: The model that they will be sent to.
        **request: `system=`, to show that plain messages are in Anthropic's format.
    """
    if not isinstance(text, str):
        raise TypeError(f"text must be a string, not {type(text).__name__}")
    check_arguments(request)
    parsed = to_request(messages, model, None, request)
    sized = measure(parsed, ready_counter(parsed))
    if _has_bound_reasoning(sized):
        say_once(
            "instruction and thinking",
            "with_instruction() got a history with signed thinking. The thinking of the next reply is valid "
            "only with this instruction. Pass every later request through trim() or the compactor, which "
            "leave that thinking out. Otherwise the provider may refuse it. This is logged once.",
        )
    return list(with_valid_reasoning(sized, _instructed(sized, text)).request.items)


def _instructed(sized: Sized, text: str) -> list[Any]:
    wire_format = sized.wire_format
    items = list(sized.request.items)
    if sized.roles_alternate and items and sized.messages[-1].role in ("user", "tool"):
        extended = _with_text_added(wire_format, items[-1], text)
        if extended is not None:
            return [*items[:-1], extended]
        # The message is only an image or a sound. A second user message may not follow it.
        if sized.messages[-1].role == "user":
            return [*items[:-1], *note_items(sized, text, sized.messages[-1]), items[-1]]
    return [*items, wire_format.text_item("system" if sized.note_style == "system" else "user", text)]


def _with_text_added(wire_format: Format, item: Any, addition: str) -> Any:
    """A copy of the item whose last text ends with the addition. None if it has no text."""
    texts: list[str] = []

    def collect(text: str) -> str:
        texts.append(text)
        return text

    wire_format.rewrite_text(item, collect)
    if not texts:
        return None
    texts[-1] += f"\n\n{addition}"
    rewritten = iter(texts)
    return wire_format.rewrite_text(item, lambda _: next(rewritten))


def _has_bound_reasoning(sized: Sized) -> bool:
    for item in sized.request.items:
        if sized.wire_format.without_bound_reasoning(item, sized.request.model, True) is not item:
            return True
    return False
