"""Find any number of known texts in a prompt in one pass, from their hashes alone.

The prompt is read in words of 8 bytes. Where a word could belong to the start of a known text, prefixes of
doubling size are looked up. They give the lengths at which a whole text is worth hashing.

With 10,000 texts and a prompt of 9,000 characters, this takes 0.1 ms, and a search for each text 32 ms.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import compress, count
from time import monotonic

from histwatch._prompt.claims import Kind, Section

_WORD_BYTES = 8
MIN_BYTES = 2 * _WORD_BYTES - 1  # a text of this size covers a whole word, wherever it starts

# A search stops after hashing this many bytes. Only a prompt that is made of near misses gets there.
_BUDGET_PER_BYTE = 64
_BASE_BUDGET = 100_000


@dataclass(slots=True)
class _Match:
    """A known text in a prompt. The positions count bytes."""

    kind: Kind
    start: int
    end: int


@dataclass(slots=True)
class _Budget:
    bytes_left: int


class RecentTexts:
    """The texts used most recently, in a young and an old index. A text that is used moves to the young one.

    An index cannot remove one text, so the old index is dropped whole.
    """

    def __init__(self, capacity: int, seconds: float = math.inf) -> None:
        self._capacity = capacity
        self._seconds = seconds
        self.changes = 0
        self.clear()

    def clear(self) -> None:
        self._start_young_index(old=_TextIndex())

    def add(self, data: bytes, kind: Kind) -> None:
        self._expire()
        key = hash(data)
        young_kind = self._young.kinds.get(key)
        if young_kind == kind:  # Apps mark the same text on every call, and indexing it is slow.
            return
        self._young.add(data, kind)
        previous_kind = young_kind or self._old.kinds.get(key)
        if previous_kind != kind:
            self.changes += 1

    def find(self, text: str) -> list[Section]:
        if not (self._young.kinds or self._old.kinds):
            return []
        self._expire()
        data = encoded(text)
        sections = []
        byte_position = 0
        position = 0
        for match in self._matches(data):
            if match.start < byte_position:  # The other index has a text here too.
                continue
            matched = data[match.start : match.end]
            self.add(matched, match.kind)
            start = position + _characters(data[byte_position : match.start])
            position = start + _characters(matched)
            byte_position = match.end
            sections.append(Section(match.kind, start, position))
        return sections

    def _matches(self, data: bytes) -> list[_Match]:
        """From left to right. At one place, the longer comes first, and then the younger."""
        matches: list[_Match] = []
        for index in (self._young, self._old):
            if index.kinds:
                matches += index.find(data)
        matches.sort(key=lambda match: (match.start, -match.end))
        return matches

    def _expire(self) -> None:
        young = self._young
        age = monotonic() - self._young_since
        if age > 2 * self._seconds:
            self.clear()
        elif age > self._seconds or len(young.kinds) >= self._capacity:
            self._start_young_index(old=young)

    def _start_young_index(self, old: "_TextIndex") -> None:
        self._young_since = monotonic()
        self._old = old
        self._young = _TextIndex()
        self.changes += 1


class _TextIndex:
    """It only grows, by steps that are each atomic, so it needs no lock."""

    def __init__(self) -> None:
        self._first_words: set[int] = set()  # of each text, at every alignment
        self._lengths: dict[int, tuple[int, ...]] = {}  # by prefix, of the texts under twice its size
        self.kinds: dict[int, Kind] = {}  # by the hash of a whole text

    def add(self, data: bytes, kind: Kind) -> None:
        alignments = [data[offset : offset + _WORD_BYTES] for offset in range(_WORD_BYTES)]
        self._first_words.update(_words(b"".join(alignments)))
        size = MIN_BYTES
        while 2 * size <= len(data):
            self._lengths.setdefault(hash(data[:size]), ())  # It leads a search on to the next size.
            size *= 2
        prefix = hash(data[:size])
        # This is a loop because another thread may write the same entry at the same time.
        while len(data) not in (known := self._lengths.get(prefix, ())):
            self._lengths[prefix] = (*known, len(data))
        self.kinds[hash(data)] = kind

    def find(self, data: bytes) -> Iterator[_Match]:
        """The longest text at each place, from left to right."""
        budget = _Budget(_BASE_BUDGET + _BUDGET_PER_BYTE * len(data))
        position = 0
        for word_start in self._known_words(data):
            earliest = max(word_start - _WORD_BYTES + 1, position)
            for start in range(earliest, word_start + 1):
                if hash(data[start : start + MIN_BYTES]) not in self._lengths:
                    continue  # Most places fail here, before any slower work.
                lengths = self._possible_lengths(data, start, budget)
                if budget.bytes_left < 0:
                    return
                if match := self._longest(data, start, lengths, budget):
                    yield match
                    position = match.end
                    break

    def _known_words(self, data: bytes) -> Iterator[int]:
        """Where they start. This step reads the whole prompt, so it has no loop in Python."""
        is_known = map(self._first_words.__contains__, _words(data))
        return compress(count(0, _WORD_BYTES), is_known)

    def _possible_lengths(self, data: bytes, start: int, budget: _Budget) -> list[int]:
        possible: list[int] = []
        size = MIN_BYTES
        while start + size <= len(data):
            lengths = self._lengths.get(hash(data[start : start + size]))
            if lengths is None:
                break
            possible += lengths
            budget.bytes_left -= size
            size *= 2
        return possible

    def _longest(self, data: bytes, start: int, lengths: list[int], budget: _Budget) -> _Match | None:
        for length in sorted(lengths, reverse=True):
            budget.bytes_left -= length
            end = start + length
            if end > len(data):
                continue
            if kind := self.kinds.get(hash(data[start:end])):
                return _Match(kind, start, end)
        return None


def _words(data: bytes) -> memoryview:
    whole_words = len(data) - len(data) % _WORD_BYTES
    return memoryview(data)[:whole_words].cast("Q")


def encoded(text: str) -> bytes:
    return text.encode("utf-8", "surrogatepass")


def _characters(data: bytes) -> int:
    return len(data.decode("utf-8", "surrogatepass"))
