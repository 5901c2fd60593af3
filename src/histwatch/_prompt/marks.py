"""Texts known to be state, memory or retrieval, and where they occur in a prompt.

Long texts are kept as hashes, so memory use follows their number and not their size.
"""

import json
import re

from histwatch._cache import Cache
from histwatch._model import Role
from histwatch._prompt.claims import LETTER, Kind, Section, has_words_outside
from histwatch._prompt.text_index import MIN_BYTES, RecentTexts, encoded
from histwatch._prompt.wording import BULLET

MAX_TEXT = 1_000_000  # characters; no more of one message is searched
MAX_MARKS = 10_000  # at least this many are kept: one for each conversation of the default store
MAX_RETURNED = 4_000  # at least this many are kept, until they expire
RETURNED_SECONDS = 300.0  # longer than a slow turn
MAX_SHORT_MARKS = 32  # each needs a search of its own

_MIN_SHORT_BYTES = 3  # one Chinese character; anything shorter occurs everywhere by chance
_MAX_QUOTED = 20_000  # characters; quoting a text costs far more than hashing it

_SHORT_ITEM = rf"[ \t]{{0,8}}{BULLET}[^\n]{{1,{MIN_BYTES}}}"
_SHORT_ITEMS_AFTER = re.compile(rf"(?:\r?\n{_SHORT_ITEM}(?=\n|\Z)){{1,20}}")
_SHORT_ITEMS_AND_BULLET = re.compile(rf"^(?:{_SHORT_ITEM}\n){{0,8}}[ \t]{{0,8}}{BULLET}\Z", re.MULTILINE)
_LIST_CHARS_BEFORE = 200  # room for eight short items
_NEIGHBOUR_CHARS = 4  # room for a punctuation mark, spaces and a letter


class Marks:
    """What the app marked, and what a memory store or retriever just returned."""

    def __init__(self) -> None:
        self._marked = RecentTexts(MAX_MARKS)
        self._returned = RecentTexts(MAX_RETURNED, RETURNED_SECONDS)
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
        data = encoded(text)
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
        if len(encoded(text[:MIN_BYTES])) < MIN_BYTES:
            return
        for form in _pasted_forms(text):
            self._returned.add(encoded(form), kind)

    def clear(self) -> None:
        self.used = False
        self._short.clear()
        self._marked.clear()
        self._returned.clear()

    def claims_in(self, text: str, role: Role) -> list[Section]:
        """Where known texts occur, the weakest evidence first. They may overlap."""
        claims: list[Section] = []
        if role in ("system", "user"):  # A reply or a tool's result that quotes a memory is still history.
            claims += _pasted_sections(text, role, self._returned.find(text))
        if role == "system":  # In other messages, a word or two is more likely the speaker's own.
            claims += self._find_short(text)
        return claims + self._marked.find(text)

    def _find_short(self, text: str) -> list[Section]:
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


def _pasted_sections(text: str, role: Role, matches: list[Section]) -> list[Section]:
    """The sections that a store's or a retriever's texts make, where the app has pasted them in."""
    if role == "user":
        matches = _without_users_own_words(text, matches)
    sections: list[Section] = []
    for match in matches:
        section = _with_short_items(text, match)
        if sections and _continues(text, sections[-1], section):
            previous = sections.pop()
            section = Section(section.kind, min(previous.start, section.start), section.end)
        sections.append(section)
    return sections


def _without_users_own_words(text: str, matches: list[Section]) -> list[Section]:
    """A store may hold what this user once said, and they may say it again."""
    pasted = [match for match in matches if not _is_inside_sentence(text, match)]
    if len(pasted) == 1 and not has_words_outside(text, pasted):
        return []
    return pasted


def _is_inside_sentence(text: str, match: Section) -> bool:
    """An app sets pasted text apart with a label, a bullet, quotes or a line of its own."""
    before = text[max(match.start - _NEIGHBOUR_CHARS, 0) : match.start].rstrip(" ")
    if not before:
        after = text[match.end : match.end + _NEIGHBOUR_CHARS].partition("\n")[0]
        return bool(LETTER.search(after))
    if before[-1].isalpha():
        return True
    if before[-2:-1].isdigit():  # "1." is a bullet, not the end of a sentence.
        return False
    return before[-1] in ",，.。!"


def _with_short_items(text: str, match: Section) -> Section:
    """Items that are too short to search for belong to the list that they are in."""
    before = _SHORT_ITEMS_AND_BULLET.search(text, max(match.start - _LIST_CHARS_BEFORE, 0), match.start)
    if not before:
        return match
    after = _SHORT_ITEMS_AFTER.match(text, match.end)
    end = after.end() if after else match.end
    return Section(match.kind, before.start(), end)


def _continues(text: str, previous: Section, section: Section) -> bool:
    """Two texts of one kind, with only punctuation and numbers between them, are one list."""
    return previous.kind == section.kind and not LETTER.search(text, previous.end, section.start)
