"""Hashes that are the same in every process, so that text can be recognised without being kept.

Python's own `hash()` differs from process to process. Never keep its result in a conversation or a profile.
"""

import msgspec
from xxhash import xxh3_64_intdigest

_pack = msgspec.msgpack.Encoder().encode


def text_hash(text: str) -> int:
    """63 bits, so that it fits any signed 64-bit field."""
    return xxh3_64_intdigest(text.encode("utf-8", "surrogatepass")) >> 1


def value_hash(value: object) -> int:
    """Of text, numbers and None, and of tuples, lists and dicts of them."""
    try:
        return xxh3_64_intdigest(_pack(value)) >> 1
    except (UnicodeEncodeError, OverflowError):  # msgpack has no lone surrogates and no huge numbers
        return text_hash(repr(value))
