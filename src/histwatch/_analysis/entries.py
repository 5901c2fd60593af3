"""What is remembered of a message: hashes and counts, never text."""

import struct
from collections.abc import Iterable, Sequence
from typing import NamedTuple

# The first three kinds are the dialogue; the others only ride along with it.
USER, REPLY, RESULT, SYSTEM, CONTEXT = range(5)


class Tally(NamedTuple):
    """Figures that add up over messages. From `system` to `tool_result` they are shares of `tokens`."""

    tokens: int = 0
    system: int = 0
    state: int = 0
    memory: int = 0
    retrieval: int = 0
    summary: int = 0
    tool_result: int = 0
    pairing: int = 0  # tool calls add their id's hash and results subtract it, so whole pairs sum to 0
    tool_blocks: int = 0
    uncountable: int = 0
    marked: int = 0
    inferred: int = 0
    snapshots: int = 0  # messages that hold state or memory

    def own(self) -> int:
        """The tokens that are in no share: what was simply said."""
        return self.tokens - sum(self[1:7])


class Entry(NamedTuple):
    fingerprint: int  # of the wire item: any edit changes it
    key: int  # of what was said: it survives masking, wrapping and reformatting
    echo: int  # of its opening, which repeats when a block is pasted in again; 0 for none
    kind: int
    tally: Tally


_ROW = struct.Struct("<qqqB7iqI4B")
_KEY_AND_KIND = struct.Struct("<8xq8xB")
ROW_BYTES = _ROW.size


def pack(entries: Iterable[Entry]) -> bytes:
    """Rows take a fifth of the objects' memory, and the garbage collector never walks them."""
    return b"".join([_ROW.pack(e[0], e[1], e[2], e[3], *e[4]) for e in entries])


def unpack(rows: bytes) -> list[Entry]:
    new = tuple.__new__
    return [new(Entry, (r[0], r[1], r[2], r[3], new(Tally, r[4:]))) for r in _ROW.iter_unpack(rows)]


def last_keys(rows: bytes, count: int) -> tuple[int, ...]:
    """The keys that the dialogue ends with, newest first. A prefill is passed over."""
    keys: list[int] = []
    for offset in range(len(rows) - ROW_BYTES, -1, -ROW_BYTES):
        key, kind = _KEY_AND_KIND.unpack_from(rows, offset)
        if kind <= RESULT and (kind != REPLY or offset < len(rows) - ROW_BYTES):
            keys.append(key)
            if len(keys) == count:
                break
    return tuple(keys)


def total(start: Tally, entries: Iterable[Entry]) -> Tally:
    return tuple.__new__(Tally, map(sum, zip(start, *[e[4] for e in entries], strict=False)))


def runs(kind: int, entries: Sequence[Entry]) -> int:
    """How many unbroken runs of a kind the dialogue has: of USER, its turns; of REPLY, its calls."""
    count, previous = 0, -1
    for _, _, _, this, _ in entries:
        if this <= RESULT:
            count += this == kind != previous
            previous = this
    return count
