"""Hashes of wire data, which let us know it again without keeping it. They hold within one process."""

from collections.abc import Hashable
from itertools import count
from typing import Any

_NESTED = frozenset((list, dict))
_unique = count()


def fingerprint(value: object) -> int:
    """Equal for equal JSON-like values with their keys in the same order. Strings cache their hashes."""
    return hash(hashable(value))


def hashable(value: object) -> Hashable:
    """A stand-in that is equal where the value is. Plain text is itself, however it is wrapped."""
    try:
        if type(value) in _NESTED:
            return _reduced(value)
        hash(value)
        return value
    except (TypeError, RecursionError):  # not plain data, or it holds itself: never taken for another
        return next(_unique)


def _reduced(nested: Any) -> str | int:
    # Apps move a cache breakpoint along on every call, and wrap text in a block to carry it. It is no edit.
    if type(nested) is list:
        if len(nested) == 1 and type(nested[0]) is dict:
            return _reduced(nested[0])
        values = nested
    elif nested.get("type") == "text" and type(text := nested.get("text")) is str:
        return text
    elif "cache_control" in nested:
        values = [value for key, value in nested.items() if key != "cache_control"]
    else:
        values = nested.values()
    return hash(tuple([_reduced(value) if type(value) in _NESTED else value for value in values]))
