"""Typed reads of untrusted wire values, which may be plain data or a client's models."""

import json
import re
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

from histwatch._guard import ours
from histwatch._printable import printable

UNKNOWN_MODEL = "unknown"
MAX_NAME = 256  # characters; a Bedrock ARN, the longest real model name, takes about 120
_MAX_COUNT = 10**10  # far above any window, and safe in a 64-bit attribute

_WORD_START = re.compile(r"(?<=[a-z])(?=[A-Z])")

_MAX_VALUES = 10_000  # visited, so that a huge value takes little time
_UNSHOWN_KEY = re.compile(r"type|role|status|(?:.*_)?id|signature|fingerprint|encrypted_.*|cache_control")
_ENCODED = re.compile(r"data:\w+/|[A-Za-z\d+/_=-]{200}")  # how media and encrypted content start


def fields(value: object) -> Mapping[str, Any]:
    """An object's fields. Reading a model this way is cheap even where a field is missing."""
    if isinstance(value, dict):
        return value
    if value is None:
        return {}
    own: dict[str, Any] = getattr(value, "__dict__", {})
    if extra := getattr(value, "__pydantic_extra__", None):
        return own | extra  # type: ignore[no-any-return]
    return value if extra is None and isinstance(value, Mapping) else own


def plain(value: Any) -> Any:
    """A client's own object as the client would send it. Anything else is left as it is."""
    if hasattr(value, "model_dump"):
        return value.model_dump(exclude_unset=True, by_alias=True, mode="json")
    return value


def elements(value: object) -> Sequence[Any]:
    """A list's elements. An iterator has none: reading it would take them from the app."""
    return value if isinstance(value, (list, tuple)) else ()


def string(value: object) -> str:
    return value if isinstance(value, str) else ""


def name(value: object) -> str | None:
    """A name or id that is safe to keep and to export."""
    if not isinstance(value, str):
        return None
    short = value[:MAX_NAME]
    if short.isprintable() or printable(short) == short:  # the second allows a wide or no-break space
        return short or None
    return None


def count(value: object) -> int | None:
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return value if type(value) is int and 0 <= value < _MAX_COUNT else None


def json_text(value: object) -> str:
    """Text as it is, and anything else as compact JSON."""
    if value is None or isinstance(value, str):
        return value or ""
    try:
        return json.dumps(value, ensure_ascii=False, separators=(",", ":"), default=lambda _: None)
    except ours(TypeError, ValueError, RecursionError):
        return ""


def snake_fields(value: object) -> dict[str, Any]:
    """The fields that are set, with their names in snake case. What is inside them is unchanged.

    Google's APIs take `inlineData` and `inline_data` alike.
    """
    return {
        _snake_case(key): field
        for key, field in fields(value).items()
        if field is not None and isinstance(key, str) and len(key) <= MAX_NAME
    }


def set_fields(value: Any) -> Any:
    """A client's own object as a dict of the fields that are set. Anything else stays as it is."""
    if hasattr(value, "model_dump") and not isinstance(value, type):
        return value.model_dump(exclude_none=True)
    return value


@lru_cache(maxsize=512)
def _snake_case(key: str) -> str:
    return _WORD_START.sub("_", key).lower()


def text_in(value: object) -> str:
    """The text in a block that no format reads. The model probably reads it, so an estimate beats nothing."""
    texts = []
    seen = set()
    waiting = [value]
    for _ in range(_MAX_VALUES):
        if not waiting:
            break
        current = waiting.pop()
        if isinstance(current, str):
            if not _ENCODED.match(current):
                texts.append(current)
        elif id(current) not in seen:
            seen.add(id(current))
            waiting += reversed(_children(current))
    return "\n".join(texts)


def _children(value: object) -> list[object]:
    if isinstance(value, list | tuple):
        return list(value)
    return [child for key, child in fields(value).items() if not _UNSHOWN_KEY.fullmatch(str(key))]
