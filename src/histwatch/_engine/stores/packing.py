"""State as bytes. It is a cache: what is damaged, or is from another release, is passed over."""

import functools
import sys
from pathlib import Path
from typing import TypeVar

import msgspec
from xxhash import xxh3_64_digest

from histwatch import _findings as findings
from histwatch._engine.stores.backend import VERSION_BYTES
from histwatch._guard import ours
from histwatch._hashing import value_hash
from histwatch._state.conversation import Conversation
from histwatch._values import Hashes, Value, decoder_of, encode

_Unpacked = TypeVar("_Unpacked")


class Saved(Value):
    conversation: Conversation
    links: Hashes


_SAVED = decoder_of(Saved)


def packed(value: object) -> bytes:
    data = encode(value)
    return xxh3_64_digest(data) + data


def unpacked(data: bytes, decoder: "msgspec.msgpack.Decoder[_Unpacked]") -> _Unpacked | None:
    if xxh3_64_digest(data[VERSION_BYTES:]) != data[:VERSION_BYTES]:
        return None
    try:
        return decoder.decode(data[VERSION_BYTES:])
    except ours(msgspec.DecodeError):
        return None


def unpacked_conversation(data: bytes) -> Saved | None:
    saved = unpacked(data, _SAVED)
    if saved is None:
        return None
    conversation = saved.conversation
    try:
        for holder in (conversation, conversation.last, conversation.before_last):
            if holder and holder.remembered is not None:
                holder.remembered = findings.restored(holder.remembered)
    except ours(msgspec.DecodeError):
        return None
    return saved


@functools.cache
def release() -> int:
    """A hash of histwatch's own source, because any change to it can change what the state means."""
    package = Path(__file__).parents[2]
    sources = [xxh3_64_digest(path.read_bytes()) for path in sorted(package.rglob("*.py"))]
    return value_hash((sources, sys.byteorder))


def space_of(service: str) -> int:
    """Each service and each release keeps its state apart from the others, under this number."""
    return value_hash((release(), service))
