"""Joins a stream of calls of any length, with memory that grows with the conversations and not the calls.

A conversation's calls may be anywhere in the sources, so they are first sorted by id onto a shelf. Then each
id is joined and added up, and only its summary is kept. A view that draws it takes its calls from the shelf.
"""

import struct
import tempfile
import weakref
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import islice
from typing import IO, Any, Literal

import msgspec
from rich.progress import Progress

from histwatch._logs import warn_of_uncounted
from histwatch._logs.options import Warn, label_of, label_pairs, why_no_label, without_repeats
from histwatch._measure.replay import replay
from histwatch._record import UNKNOWN, CallRecord, codec
from histwatch._report.conversations import Conversation, Conversations

Labels = Sequence[tuple[str, str]]  # a call needs each key, with one of the values given for it

CALLS_IN_MEMORY = 10_000  # about 25 MB; a smaller report keeps its calls as they are, and uses no disk
_IDS_KEPT_JOINED = 4  # a view goes through one conversation's calls several times

_encode = msgspec.msgpack.Encoder(enc_hook=dict).encode
_decode = msgspec.msgpack.Decoder(list[CallRecord]).decode
_LIST_OF = struct.Struct(">BI")  # in msgpack, a list starts with a marker and its length
_LIST_MARKER = 0xDD


class _Shelf:
    """Calls by id. If they are many, they are packed into a temporary file that has no name."""

    def __init__(self, calls: Iterable[CallRecord]) -> None:
        self.side_callers: set[str | None] = set()
        self.file: IO[bytes] | None = None
        self._held: defaultdict[str, list[CallRecord]] = defaultdict(list)
        self._places: defaultdict[str, list[tuple[int, int]]] = defaultdict(list)  # offsets and sizes
        stream = iter(calls)
        first = list(islice(stream, CALLS_IN_MEMORY))
        if len(first) < CALLS_IN_MEMORY:
            for call in first:
                self._note(call)
                self._held[call.conversation_id].append(call)
            return
        self.file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self.file.close)
        packed = self._packed(first)
        first.clear()
        while packed:
            self._write(packed, self.file)
            packed = self._packed(islice(stream, CALLS_IN_MEMORY))

    def _note(self, call: CallRecord) -> None:
        if call.caller and call.kind == "side":
            self.side_callers.add(call.caller)

    def _packed(self, calls: Iterable[CallRecord]) -> dict[str, list[bytes]]:
        """Packing each call as it arrives takes half the time of packing thousands later."""
        packed = defaultdict(list)
        for call in calls:
            self._note(call)
            try:
                data = _encode(call)
            except UnicodeEncodeError:  # a name in a log has a lone surrogate, which the codec mends
                data = _encode(codec.from_line(codec.to_line(call)))
            packed[call.conversation_id].append(data)
        return packed

    def _write(self, packed: dict[str, list[bytes]], file: IO[bytes]) -> None:
        offset = file.tell()
        for id, calls in packed.items():
            size = file.write(_LIST_OF.pack(_LIST_MARKER, len(calls)) + b"".join(calls))
            self._places[id].append((offset, size))
            offset += size

    @property
    def ids(self) -> list[str]:
        return list(self._places if self.file else self._held)

    def calls_of(self, id: str) -> list[CallRecord]:
        if self.file is None:
            return self._held[id]
        calls = []
        for offset, size in self._places[id]:
            self.file.seek(offset)
            calls += _decode(self.file.read(size))
        return calls


class _ShelvedCalls(Sequence[CallRecord]):
    """The main or side calls of one curve, which are joined again when they are read."""

    __slots__ = ("_curves_of", "_field", "_id", "_index", "_length")

    def __init__(
        self,
        curves_of: Callable[[str], Sequence[Conversation]],
        id: str,
        index: int,
        field: Literal["calls", "side_calls"],
        length: int,
    ) -> None:
        self._curves_of = curves_of
        self._id = id
        self._index = index
        self._field = field
        self._length = length

    def _read(self) -> Sequence[CallRecord]:
        return getattr(self._curves_of(self._id)[self._index], self._field) if self._length else ()

    def __len__(self) -> int:
        return self._length

    def __iter__(self) -> Iterator[CallRecord]:
        return iter(self._read())

    def __getitem__(self, index: Any) -> Any:
        return self._read()[index]


def gather(
    calls: Iterable[CallRecord],
    warn: Warn,
    *,
    where: Labels = (),
    add: Callable[[Conversation], None] | None = None,
    progress: Progress | None = None,
) -> Conversations:
    """The worst comes first. `add` gets each conversation while its calls are in memory.

    A ValueError says why, if there is no conversation.
    """
    shelf = _Shelf(calls)

    def joined(its_calls: list[CallRecord]) -> Conversations:
        found = Conversations()
        found.join(its_calls, shelf.side_callers)
        if where:
            _narrow(found, where)
        return found

    @lru_cache(_IDS_KEPT_JOINED)
    def curves_of(id: str) -> list[Conversation]:
        return _curves(joined(without_repeats(shelf.calls_of(id))))

    conversations = Conversations()
    repeats = 0
    unknown = 0
    for id in progress.track(shelf.ids, description="Adding up") if progress else shelf.ids:
        read = shelf.calls_of(id)
        once = without_repeats(read)
        repeats += len(read) - len(once)
        unknown += [call.kind for call in once].count(UNKNOWN)
        found = joined(once)
        if add:
            for conversation in found:
                add(conversation)
        conversations += found
        conversations.stray_side_calls += found.stray_side_calls
        if found:
            conversations.coverage.add_coverage(found.coverage)
        for index, curve in enumerate(_curves(found) if shelf.file else ()):
            curve.put_away(
                _ShelvedCalls(curves_of, id, index, "calls", len(curve.calls)),
                _ShelvedCalls(curves_of, id, index, "side_calls", len(curve.side_calls)),
            )
    warn_of_uncounted(repeats, unknown, warn)
    if not conversations:
        raise ValueError(_why_none(shelf, where, len(conversations.stray_side_calls)))
    conversations.sort_worst_first()
    return conversations


def _curves(conversations: Conversations) -> list[Conversation]:
    return [curve for conversation in conversations for curve in conversation.curves]


def _why_none(shelf: _Shelf, where: Labels, side_calls: int) -> str:
    if side_calls or not where:
        return f"no conversation was found: all {side_calls:,} calls are side calls, such as a summariser's"
    known = label_pairs(call for id in shelf.ids for call in shelf.calls_of(id))
    for wanted in where:
        if wanted not in known:
            return why_no_label(known, *wanted)
    return "no call matches the filters"


def _narrow(conversations: Conversations, where: Labels) -> None:
    """Keep the calls that have the labels. Their turns and findings stay those of the whole conversation."""

    def is_wanted(call: CallRecord) -> bool:
        return all((key, label_of(call, key)) in where for key, _ in where)

    strays = list(filter(is_wanted, conversations.stray_side_calls))
    narrowed = []
    for conversation in conversations:
        side_calls = list(filter(is_wanted, conversation.side_calls))
        curves = [kept for curve in conversation.curves if (kept := _narrowed(curve, is_wanted))]
        if curves:
            narrowed.append(replace(curves[0], curve=None, side_calls=side_calls, agents=curves[1:]))
        else:
            strays += side_calls
    conversations[:] = narrowed
    conversations.stray_side_calls = strays


def _narrowed(curve: Conversation, is_wanted: Callable[[CallRecord], bool]) -> Conversation | None:
    indexes = [index for index, call in enumerate(curve.calls) if is_wanted(call)]
    if not indexes:
        return None
    calls = curve.calls
    if curve.rejoined and indexes[-1] + 1 < len(calls):
        calls = replay(calls[: indexes[-1] + 1])  # only the last call of a replay has the right growth
    return replace(curve, calls=[calls[index] for index in indexes], side_calls=(), agents=())
