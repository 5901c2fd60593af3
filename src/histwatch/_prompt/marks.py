"""Texts known to be state, memory or retrieval, and where they occur in a prompt.

Long texts are kept as hashes, so memory use follows their number and not their size.
"""

import json
import math
import re
from time import monotonic

from histwatch._cache import Cache
from histwatch._prompt.claims import Kind, Section
from histwatch._prompt.text_index import MIN_BYTES, Match, TextIndex

MAX_TEXT = 1_000_000  # characters; no more of one message is searched
MAX_MARKS = 10_000  # at least this many are kept: one for each conversation of the default store
MAX_RETURNED = 4_000  # at least this many are kept, until they expire
RETURNED_SECONDS = 300.0  # longer than a slow turn
MAX_SHORT_MARKS = 32  # each needs a search of its own

_MIN_SHORT_BYTES = 3  # one Chinese character; anything shorter occurs everywhere by chance
_MAX_QUOTED = 20_000  # characters; quoting a text costs far more than hashing it


class Marks:
    """What the app marked, and what a memory store or retriever just returned."""

    def __init__(self) -> None:
        self._marked = _RecentTexts(MAX_MARKS)
        self._returned = _RecentTexts(MAX_RETURNED, RETURNED_SECONDS)
        self._short: Cache[str, Kind] = Cache(MAX_SHORT_MARKS)  # too short for the index
        self._short_changes = 0
        self.used = False

    @property
    def version(self) -> int:
        """Changes when a split could change."""
        return self._marked.changes + self._returned.changes + self._short_changes

    def add(self, text: str, kind: Kind) -> None:
        self.used = True
        text = text[:MAX_TEXT].strip()
        data = _encoded(text)
        if len(data) >= MIN_BYTES:
            self._marked.add(data, kind)
        elif len(data) >= _MIN_SHORT_BYTES:
            self._add_short(text, kind)

    def _add_short(self, text: str, kind: Kind) -> None:
        known = self._short.pop(text)  # Stored again, it comes last, and wins where marks overlap.
        self._short.put(text, kind)
        if known != kind:
            self._short_changes += 1

    def add_returned(self, text: str, kind: Kind) -> None:
        """Remember a text for a few minutes. A short one could occur by chance, and is ignored."""
        self.used = True
        text = text[:MAX_TEXT].strip()
        if len(_encoded(text[:MIN_BYTES])) < MIN_BYTES:
            return
        for form in _pasted_forms(text):
            self._returned.add(_encoded(form), kind)

    def clear(self) -> None:
        self.used = False
        self._short.clear()
        self._marked.clear()
        self._returned.clear()

    def find(self, text: str) -> list[Section]:
        return self._marked.find(text)

    def find_returned(self, text: str) -> list[Section]:
        return self._returned.find(text)

    def find_short(self, text: str) -> list[Section]:
        """Short marks, where they are not part of a longer word. They may overlap."""
        sections = []
        for mark, kind in self._short.items():
            if mark not in text:  # This spares compiling a pattern.
                continue
            for found in re.finditer(re.escape(mark), text):
                if _is_inside_word(text, found.start()) or _is_inside_word(text, found.end()):
                    continue
                sections.append(Section(kind, found.start(), found.end()))
        return sections


class _RecentTexts:
    """The texts used most recently, in a young and an old index. A text that is used moves to the young one.

    An index cannot remove one text, so the old index is dropped whole.
    """

    def __init__(self, capacity: int, seconds: float = math.inf) -> None:
        self._capacity = capacity
        self._seconds = seconds
        self.changes = 0
        self.clear()

    def clear(self) -> None:
        self._start_young_index(old=TextIndex())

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
        data = _encoded(text)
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

    def _matches(self, data: bytes) -> list[Match]:
        """From left to right. At one place, the longer comes first, and then the younger."""
        matches: list[Match] = []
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

    def _start_young_index(self, old: TextIndex) -> None:
        self._young_since = monotonic()
        self._old = old
        self._young = TextIndex()
        self.changes += 1


def _pasted_forms(text: str) -> set[str]:
    """The text as it is, and as it reads inside JSON or a printed list."""
    forms = {text}
    if len(text) <= _MAX_QUOTED:
        for quoted in (json.dumps(text), json.dumps(text, ensure_ascii=False), repr(text)):
            forms.add(quoted[1:-1])
    return forms


def _is_inside_word(text: str, position: int) -> bool:
    """Only in ASCII: Chinese has no spaces between words."""
    pair = text[position - 1 : position + 1]
    if len(pair) < 2:
        return False
    return pair.isascii() and pair.isalnum()


def _encoded(text: str) -> bytes:
    return text.encode("utf-8", "surrogatepass")


def _characters(data: bytes) -> int:
    return len(data.decode("utf-8", "surrogatepass"))
