"""Others' text, and numbers, made fit for a terminal or a log."""

import re
import unicodedata
from collections.abc import Sequence

_JOINERS = "\u200c\u200d"  # part of emoji, and of Persian and Indian words


def printable(text: str) -> str:
    """With control codes and the like spelled out."""
    return text if text.isprintable() else "".join(map(_printable_character, text))


def _printable_character(character: str) -> str:
    is_space = unicodedata.category(character) == "Zs"  # Chinese text has a wide one
    if character.isprintable() or is_space or character in _JOINERS:
        return character
    return repr(character)[1:-1]


def printable_url(url: str) -> str:
    """Without the password or query that it may hold."""
    return re.sub(r"(?<=//)[^/]*@|\?.*", "", url)


def shortened(text: str, width: int = 120) -> str:
    """An id or name, safe to show. A long one loses its middle: ids often differ at the end."""
    text = printable(text)
    if len(text) <= width:
        return text
    start = text[: width // 2 - 2]
    end = text[-(width // 2 - 1) :]
    return f"{start}...{end}"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def some_of(names: Sequence[str], most: int) -> str:
    """Such as "a, b and 3 more"."""
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more
