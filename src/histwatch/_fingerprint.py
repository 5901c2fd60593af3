"""Hashes of wire data, which let us know it again without keeping it. They hold within one process."""

from itertools import count
from typing import Any

NESTED = frozenset((list, dict))
_unique = count()


def fingerprint(value: object) -> int:
    """Equal for equal JSON-like values with their keys in the same order. Strings cache their hashes."""
    try:
        return _hash_of(value) if type(value) in NESTED else hash(value)
    except (TypeError, RecursionError):  # not plain data, or it holds itself: never taken for another
        return next(_unique)


def _hash_of(nested: Any) -> int:
    values = nested.values() if type(nested) is dict else nested
    return hash(tuple([_hash_of(value) if type(value) in NESTED else value for value in values]))
