"""The words, names and colours that all of a report shares."""

import os
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import Literal

from histwatch._model import CallSite
from histwatch._printable import counted, printable, shortened
from histwatch._record import Block, Shape

Tone = Literal["good", "warn", "bad", "neutral"]

_MAX_PATH = 250
_WARNINGS_SHOWN = 10
_DIFFERENCE_SHOWN = 8  # characters, of ids that look alike
_FURTHER_CHAT = re.compile("chat-[0-9a-f]{8}")  # the name that _follow/outer_ids.py gives to its curve
MAIN_CURVE = "main"
NO_TEXT = "because the source has token totals but no text."
# In the order in which charts stack them. What keeps its size is at the bottom, so growth shows on top.
PARTS = {
    "system": "system prompt",
    "tool_schemas": "tool schemas",
    "memory": "memory",
    "state": "state",
    "retrieval": "retrieved text",
    "history": "history",
    "current": "new input",
    "other": "other",
}
# Okabe and Ito's palette, which colour-blind readers can tell apart, and a grey.
COLOURS = {
    "system": "#0072b2",
    "tool_schemas": "#56b4e9",
    "memory": "#cc79a7",
    "state": "#f0e442",
    "retrieval": "#d55e00",
    "history": "#e69f00",
    "current": "#009e73",
    "other": "#999999",
}
SHAPES: dict[Shape, str] = {
    "linear": "it grows, and nothing is removed",
    "sawtooth": "it grows, then is compacted",
    "step": "one large message was added",
    "flat": "only the most recent turns are kept",
    "unknown": "too few calls to tell",
}
# For a reader who has not met the names of the shapes.
PLAIN_SHAPES: dict[Shape, str] = {
    "linear": "keeps growing",
    "sawtooth": "grows and is cut",
    "step": "jumped once",
    "flat": "stays the same size",
    "unknown": "has too few calls to tell",
}
CHAT_LOG_NOTE = (
    "A chat log does not show what the app removed. These numbers assume that each call sent all "
    "the messages before it."
)


def capital(text: str) -> str:
    return text[:1].upper() + text[1:]


def money(dollars: float | None) -> str:
    if dollars is None:
        return "unknown"
    if 0 < dollars < 0.0001:
        return "<$0.0001"
    if 0 < dollars < 0.1:
        return f"${dollars:.4f}"
    return f"${dollars:,.2f}"


def share(fraction: float) -> str:
    return "<1%" if 0 < fraction < 0.005 else f"{fraction:.0%}"


def saving(fraction: float) -> str:
    if abs(fraction) < 0.005:
        return "-"
    return f"{fraction:.0%}" if fraction > 0 else f"{-fraction:.0%} more"


def first_warnings(warnings: Sequence[str]) -> list[str]:
    shown = [printable(warning) for warning in warnings[:_WARNINGS_SHOWN]]
    if len(warnings) > len(shown):
        shown.append(f"and {len(warnings) - len(shown):,} more")
    return shown


def so_many(number: int, total: int) -> str:
    return f"all {total:,} conversations" if number == total else f"{number:,} of {total:,} conversations"


def tally(numbers: Iterable[tuple[str, int]]) -> str:
    """Such as "3 linear, 1 flat"."""
    return ", ".join(f"{number:,} {name}" for name, number in numbers)


def shapes(conversations: Counter[Shape]) -> str:
    """Such as "keeps growing in 3 conversations, jumped once in 1"."""
    phrases = []
    for place, (shape, number) in enumerate(conversations.most_common()):
        how_many = f"{number:,}" if place else counted(number, "conversation")
        phrases.append(f"{PLAIN_SHAPES[shape]} in {how_many}")
    return ", ".join(phrases)


def curve(name: str) -> str:
    """A conversation has a curve for each agent with its own history, and for each chat of a session."""
    if name == MAIN_CURVE:
        return "main history"
    return name if _FURTHER_CHAT.fullmatch(name) else f"agent {shortened(name)}"


def label(key: str, value: str) -> str:
    return printable(f"{key}={value}")


def site(site: CallSite) -> str:
    """In the form that editors and terminals open."""
    return f"{shortened(site.file, _MAX_PATH)}:{site.line} in {shortened(site.short_function)}"


def message(block: Block) -> str:
    if block.role == "tool" and block.tool:
        return f"result of {shortened(block.tool, 40)}"
    return f"{block.role} message"


def amount(number: int) -> str:
    """Such as "148 M". A number under a million stays whole."""
    for unit, size in (("B", 10**9), ("M", 10**6)):
        if number >= size * 0.9995 and number >= 10**6:
            return f"{number / size:.3g} {unit}" if number < 999 * size else f"{number / size:,.0f} {unit}"
    return f"{number:,}"


def tokens(number: int) -> str:
    return f"{amount(number)} {'token' if number == 1 else 'tokens'}"


def waste(wasted: int, dollars: float | None) -> str:
    return tokens(wasted) + ("" if dollars is None else f" ({money(dollars)})")


def turn_range(first: int, last: int) -> str:
    return f"turn {first:,}" if first == last else f"turns {first:,} to {last:,}"


def short_ids(ids: Iterable[str], width: int) -> dict[str, str]:
    """By the whole id. Ids that would look alike are a little wider than `width`."""
    alike: defaultdict[str, list[str]] = defaultdict(list)
    for whole in ids:
        alike[shortened(whole, _characters_in(width, whole))].append(whole)
    short_forms: dict[str, str] = {}
    for short, wholes in alike.items():
        names = [short] if len(wholes) == 1 else _told_apart(wholes, width)
        short_forms.update(zip(wholes, names, strict=True))
    return short_forms


def _characters_in(width: int, text: str) -> int:
    """A Chinese character is as wide as two letters."""
    wide = sum(unicodedata.east_asian_width(character) == "W" for character in text)
    return width * len(text) // (len(text) + wide) if wide else width


def _told_apart(wholes: list[str], width: int) -> list[str]:
    """Show the place where they first differ. If that is not enough, number them."""
    texts = [printable(whole) for whole in wholes]
    at = len(os.path.commonprefix(texts))  # noqa: RUF071  These are not paths.
    edge = width // 3
    names = [f"{text[:edge]}...{text[at : at + _DIFFERENCE_SHOWN]}...{text[-edge:]}" for text in texts]
    if len(set(names)) == len(names):
        return names
    return [f"{name} #{number}" for number, name in enumerate(names, 1)]
