"""Hashes that are the same in every process, so that text can be recognised without being kept.

Python's own `hash()` differs from process to process. Never keep its result in a conversation or a profile.
Every hash has 60 bits. It fits any signed 64-bit field, and Python keeps it in 32 bytes rather than 48.
"""

import os
from bisect import bisect
from collections.abc import Iterable, Sequence
from typing import Any

import msgspec
from xxhash import xxh3_64_intdigest

_DROPPED_BITS = 4
_NESTED = frozenset((list, dict))

pack = msgspec.msgpack.Encoder(enc_hook=repr).encode
CANNOT_PACK = (UnicodeEncodeError, OverflowError, RecursionError)  # a lone surrogate, a huge number, a loop


def text_hash(text: str, seed: int = 0) -> int:
    return xxh3_64_intdigest(text.encode("utf-8", "surrogatepass"), seed) >> _DROPPED_BITS


def text_hashes(texts: Iterable[str]) -> list[int]:
    return [xxh3_64_intdigest(text.encode("utf-8", "surrogatepass")) >> _DROPPED_BITS for text in texts]


def bytes_hashes(pieces: Iterable[bytes]) -> list[int]:
    """For UTF-8, each is the hash of its text."""
    return [xxh3_64_intdigest(piece) >> _DROPPED_BITS for piece in pieces]


def start_hashes(text: str, lengths: Sequence[int]) -> list[int]:
    """Of a text's first characters, for each of these rising lengths that the text has."""
    data = text[: lengths[-1]].encode("utf-32", "surrogatepass")[4:]  # 4 bytes for each character
    return [
        xxh3_64_intdigest(data[: 4 * length]) >> _DROPPED_BITS
        for length in lengths[: bisect(lengths, len(text))]
    ]


def value_hash(value: object) -> int:
    """Of text, numbers and None, and of tuples, lists and dicts of them."""
    try:
        return xxh3_64_intdigest(pack(value)) >> _DROPPED_BITS
    except CANNOT_PACK:
        return text_hash(_repr(value))


def _repr(value: object) -> str:
    try:
        return repr(value)
    except RecursionError:  # It equals nothing.
        return os.urandom(8).hex()


def fingerprint(item: object) -> int:
    """Equal for two items of a request that the model reads alike, if their keys are in the same order."""
    try:
        if type(item) is dict and len(item) == 2 and type(item.get("content")) is str and "role" in item:
            return value_hash(list(item.values()))  # the usual message, which `_as_read` would not change
        return value_hash(_as_read(item) if type(item) in _NESTED else item)
    except RecursionError:  # It contains itself, and equals nothing.
        return value_hash(os.urandom(8))


def _as_read(nested: Any) -> object:
    # Apps move a cache marker to the newest message on every call, and wrap text in a block to carry the
    # marker. Neither changes what the model reads.
    if type(nested) is list:
        if len(nested) == 1 and type(nested[0]) is dict:
            return _as_read(nested[0])
        values = nested
    elif nested.get("type") == "text" and type(text := nested.get("text")) is str:
        return text
    elif "cache_control" in nested:
        values = [value for key, value in nested.items() if key != "cache_control"]
    else:
        values = nested.values()
    return [_as_read(value) if type(value) in _NESTED else value for value in values]
