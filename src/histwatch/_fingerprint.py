"""Hashes of wire data, which let us know it again without keeping it. They hold within one process."""

import marshal
from itertools import count

_unique = count()


def fingerprint(value: object) -> int:
    """Equal for equal JSON-like values with their keys in the same order."""
    try:
        return hash(marshal.dumps(value, 2))  # later versions encode object identity too
    except ValueError:  # not plain data: a sentinel, an enum, or a structure that holds itself
        try:
            return hash(repr(value))
        except RecursionError:
            return next(_unique)
