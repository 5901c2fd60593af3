"""Reads the values of a log, which each exporter writes in its own way."""

import json
import math
import re
from collections.abc import Mapping
from datetime import datetime, timezone
from typing import Any

from histwatch._formats.values import MAX_NAME, count, fields, json_text
from histwatch._guard import ours
from histwatch._hashing import text_hash
from histwatch._printable import printable

_MAX_DEPTH = 200
BAD_BYTE = re.compile("[\udc80-\udcff]")
NOT_UTF8 = "not UTF-8; save the file as UTF-8, or unpack it if it is compressed with anything but gzip"
TOO_DEEP = f"nested more than {_MAX_DEPTH} deep, which is the limit"

# Parsed JSON can be 35 times as large as its text. This leaves room for the analysis in 1 GB.
_MAX_BYTES = 512 * 2**20
_BYTES_OF = {"{": 200, "[": 90, ",": 90}  # in CPython: a dict, a list, and a short text with its place
_COPIES = 4  # of the text, at the same time: as read, as parsed, and two while it is hashed and counted
_ALWAYS_FITS = _MAX_BYTES // 256  # characters
_ASTRAL = re.compile("[\U00010000-\U0010ffff]")  # such as an emoji
_ESCAPED_ASTRAL = re.compile(r"\\u[dD][89abAB]")
TOO_LARGE = f"too large: it would take more than {_MAX_BYTES // 2**20} MB of memory, which is the limit"

SCRUBBED = "[Scrubbed due to"  # how Logfire's placeholder starts
_PLACEHOLDER = re.compile(
    rf"{re.escape(SCRUBBED)}.*|[\[<_]+(?:redacted|filtered|masked)[\]>_]+|\*{{3,}}", re.IGNORECASE
)

# A number of seconds, milliseconds or microseconds since the epoch is below this until the year 5138.
_MAX_SECONDS = 10**11
_MICROSECOND_DIGITS = 6
_USAGE_KEYS = ("usage", "usage_metadata", "usageMetadata", "token_usage")


def first(holder: Mapping[str, Any], *keys: str) -> Any:
    """The value of the first key that has one."""
    for key in keys:
        value = holder.get(key)
        if value is not None and value != "":
            return value
    return None


def decoded(value: Any) -> Any:
    """The JSON that a text holds, even if it was encoded twice. Anything else is left as it is."""
    while isinstance(value, str) and value.lstrip().startswith(("{", "[", '"{', '"[')):
        try:
            value = parse_json(value)
        except ours(ValueError):
            break
    return value


def tokens(value: object) -> int | None:
    """OTLP and Zipkin write whole numbers as text."""
    return count(int(value) if isinstance(value, str) and value.isdecimal() else value)


def whole_number(holder: Mapping[str, Any], key: str) -> int:
    try:
        return int(holder[key])
    except ours(ValueError, TypeError, OverflowError):
        raise ValueError(f'"{key}" must be a whole number, not {str(holder[key])[:40]!r}') from None


def with_counts(holder: Any) -> dict[str, Any]:
    """A copy in which the token counts are numbers, even if an export wrote them as text."""
    return {key: _counts(value) if key in _USAGE_KEYS else value for key, value in fields(holder).items()}


def _counts(usage: Any) -> Any:
    if isinstance(usage, dict):
        return {key: _counts(value) for key, value in usage.items()}
    return tokens(usage) if isinstance(usage, str) and usage.isdecimal() else usage


def identifier(value: object) -> str | None:
    """An id that is safe to show. Ids that differ stay different, or two users would be taken for one."""
    if isinstance(value, float) and value.is_integer():  # a table with gaps turns whole numbers into these
        value = int(value)
    text = json_text(value) if value or value == 0 else ""
    if not text or _PLACEHOLDER.fullmatch(text):
        return None
    shown = printable(text[: MAX_NAME + 1])
    if len(shown) <= MAX_NAME:
        return shown
    ending = f"...{text_hash(text):x}"
    return shown[: MAX_NAME - len(ending)] + ending


def first_identifier(holder: Mapping[str, Any], *keys: str) -> str | None:
    """A tool may have hidden the id under one key and left it under another."""
    return next(filter(None, (identifier(holder[key]) for key in keys if key in holder)), None)


def time_ns(value: object) -> int:
    """From an ISO time, in UTC if it has no zone, or from a number since the epoch. 0 if there is none."""
    if value is None or value == "":
        return 0
    if isinstance(value, str) and value.replace(".", "", 1).isdecimal():
        value = float(value) if "." in value else int(value)
    if isinstance(value, int | float) and 0 <= value < math.inf:
        for scale in (10**9, 10**6, 10**3, 1):
            if value * scale < _MAX_SECONDS * 10**9:
                return round(value * scale)
    try:
        time = datetime.fromisoformat(_for_python_3_10(str(value)))
        return round(time.replace(tzinfo=time.tzinfo or timezone.utc).timestamp() * 10**6) * 1000
    except ours(ValueError, OverflowError):
        raise ValueError(f"{str(value)[:40]!r} is not a time such as 2026-03-01T09:30:00Z") from None


def _for_python_3_10(time: str) -> str:
    """It reads no "Z", and a fraction of a second only with three or six digits."""
    seconds, dot, rest = time.replace("Z", "+00:00").partition(".")
    zone = rest.lstrip("0123456789")
    fraction = rest.removesuffix(zone).ljust(_MICROSECOND_DIGITS, "0")[:_MICROSECOND_DIGITS]
    return f"{seconds}.{fraction}{zone}" if dot else seconds


def parse_json(text: str) -> Any:
    if len(text) > _ALWAYS_FITS and not Footprint(text).fits:
        raise ValueError(TOO_LARGE)
    try:
        return checked(json.loads(text), text)
    except RecursionError:
        raise ValueError(TOO_DEEP) from None


class Footprint:
    """The most memory that some JSON can take. It is known without parsing, and grows piece by piece."""

    def __init__(self, text: str = "") -> None:
        self.characters = 0
        self._width = 1  # bytes; one wide character widens a whole text
        self._containers = 0  # bytes
        self.add(text)

    def add(self, text: str) -> None:
        self.characters += len(text)
        self._containers += sum(size * text.count(sign) for sign, size in _BYTES_OF.items())
        if not text.isascii() or "\\u" in text:
            is_astral = _ESCAPED_ASTRAL.search(text) or _ASTRAL.search(text)
            self._width = max(self._width, 4 if is_astral else 2)

    @property
    def fits(self) -> bool:
        return _COPIES * self._width * self.characters + self._containers <= _MAX_BYTES


def checked(value: Any, text: str) -> Any:
    """The value that was parsed from the text, unless a ValueError says why it is refused."""
    if not text.isascii() and BAD_BYTE.search(text):
        raise ValueError(NOT_UTF8)
    brackets = text.count("{") + text.count("[")
    if brackets > _MAX_DEPTH and _is_too_deep(value):  # counting brackets is much quicker than the walk
        raise ValueError(TOO_DEEP)
    return value


def _is_too_deep(value: Any) -> bool:
    level = [value] if isinstance(value, dict | list) else []
    for _ in range(_MAX_DEPTH):
        below = []
        for container in level:
            items = container.values() if isinstance(container, dict) else container
            below += [item for item in items if isinstance(item, dict | list)]
        level = below
    return bool(level)
