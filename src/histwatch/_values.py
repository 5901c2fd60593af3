"""Plain values: what histwatch keeps from one call to the next, and how that is written as bytes."""

from array import array
from typing import TYPE_CHECKING, TypeVar

import msgspec

if TYPE_CHECKING:
    Integers = array[int]
else:
    Integers = array  # each number takes 8 bytes here, and 40 in a tuple

Hashes = Integers
NO_INTEGERS: Integers = array("q")

_Key = TypeVar("_Key")
_Kept = TypeVar("_Kept")


class Value(msgspec.Struct, array_like=True, gc=False):
    """A record of numbers, hashes and names. It never holds prompt text, nor itself."""


def _as_bytes(integers: Integers) -> bytes:
    return integers.tobytes()


def _as_integers(_: type, data: bytes) -> Integers:
    return array("q", data)


encode = msgspec.msgpack.Encoder(enc_hook=_as_bytes).encode


def decoder_of(kind: type[_Kept]) -> "msgspec.msgpack.Decoder[_Kept]":
    return msgspec.msgpack.Decoder(kind, dec_hook=_as_integers)


def keep(table: dict[_Key, _Kept], key: _Key, value: _Kept, most: int) -> None:
    """Put a value last in a table. Above `most` values, the one that was put there longest ago leaves."""
    table.pop(key, None)
    table[key] = value
    if len(table) > most:
        del table[next(iter(table))]
