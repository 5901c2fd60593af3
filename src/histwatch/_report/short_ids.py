"""Long ids made short, in a way that still tells them apart."""

import os
import unicodedata
from collections import defaultdict
from collections.abc import Iterable

from histwatch._printable import printable, shortened

_DIFFERENCE_SHOWN = 8  # characters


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
