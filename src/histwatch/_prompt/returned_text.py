"""Sections of text that a memory store or a retriever has just returned, and the app has pasted in."""

import re

from histwatch._model import Role
from histwatch._prompt.claims import LETTER, Section, has_words_outside
from histwatch._prompt.marks import Marks
from histwatch._prompt.text_index import MIN_BYTES
from histwatch._prompt.wording import BULLET

_SHORT_ITEM = rf"[ \t]{{0,8}}{BULLET}[^\n]{{1,{MIN_BYTES}}}"
_SHORT_ITEMS_AFTER = re.compile(rf"(?:\r?\n{_SHORT_ITEM}(?=\n|\Z)){{1,20}}")
_SHORT_ITEMS_AND_BULLET = re.compile(rf"^(?:{_SHORT_ITEM}\n){{0,8}}[ \t]{{0,8}}{BULLET}\Z", re.MULTILINE)
_LIST_CHARS_BEFORE = 200  # room for eight short items
_NEIGHBOUR_CHARS = 4  # room for a punctuation mark, spaces and a letter


def find_returned_sections(text: str, role: Role, marks: Marks) -> list[Section]:
    matches = marks.find_returned(text)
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
