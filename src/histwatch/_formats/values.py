"""Typed reads of untrusted wire values, which may be plain data or a client's models."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from histwatch._guard import ours

UNKNOWN_MODEL = "unknown"
MAX_NAME = 256  # characters; a Bedrock ARN, the longest real model name, takes about 120
_MAX_COUNT = 10**10  # far above any window, and safe in a 64-bit attribute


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
    if isinstance(value, str) and (short := value[:MAX_NAME]).isprintable():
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
