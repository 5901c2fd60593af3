"""Sections between a pair of tags, such as <memory> and </memory>."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import islice

from histwatch._model import Role
from histwatch._prompt import wording
from histwatch._prompt.claims import Kind, Section
from histwatch._prompt.titles import read_title

TAG = re.compile(
    r"<(?P<closes>/?)(?P<name>[^\W\d][\w:.-]{0,60}(?: [A-Za-z]{1,20}(?=>))?)(?:\s[^<>]{0,400})?>"
)
# What stands between two tags that a prompt only talks about: "between <state> and </state>".
_MENTION = re.compile(r" ?(?:and|\.\.\.|…|和)? ?")
_EXAMPLE_TAGS = ("example", "examples")
_OPENING_CHARS = 80  # enough to get past white space to the first words


@dataclass(frozen=True, slots=True)
class TaggedSection:
    section: Section
    certain: bool  # the tag is a framework's or one of the user's markers


@dataclass(slots=True)
class _Element:
    name: str  # as the opening tag writes it
    start: int
    body: int
    end: int


def find_tagged_sections(text: str, role: Role, certain_tags: Mapping[str, Kind]) -> list[TaggedSection]:
    """The outermost pairs of tags that announce a section."""
    found: list[TaggedSection] = []
    for element in _elements(text):
        name = element.name.lower()
        certain = name in certain_tags
        if name == "context" and not certain and _holds_last(element, found):
            continue  # <context> often only groups sections, whose own tags say more.
        kind = certain_tags.get(name) or _ordinary_kind(text, role, element)
        if kind or name in _EXAMPLE_TAGS:  # What an example holds is part of the instructions.
            while _holds_last(element, found):
                found.pop()
        if not kind:
            continue
        start = element.start
        if found:  # Tags may cross, but sections may not.
            start = max(start, found[-1].section.end)
        found.append(TaggedSection(Section(kind, start, element.end), certain))
    return found


def _elements(text: str) -> Iterator[_Element]:
    """Pairs of tags in the order in which they close, so an inner pair comes before the outer one."""
    still_open: dict[str, list[re.Match[str]]] = {}
    for tag in islice(TAG.finditer(text), wording.MAX_CANDIDATES):
        openings = still_open.setdefault(tag["name"].lower(), [])
        if not tag["closes"]:
            openings.append(tag)
        elif openings:
            opening = openings.pop()
            if not _MENTION.fullmatch(text, opening.end(), tag.start()):
                yield _Element(opening["name"], start=opening.start(), body=opening.end(), end=tag.end())


def _holds_last(element: _Element, found: list[TaggedSection]) -> bool:
    return bool(found) and found[-1].section.start > element.start


def _ordinary_kind(text: str, role: Role, element: _Element) -> Kind | None:
    if role == "assistant":  # A model writes tags when it is asked to.
        return None
    first_words = text[element.body : element.body + _OPENING_CHARS].lstrip()
    if wording.INSTRUCTS.match(first_words):
        return None
    if element.name == "summary":  # Further down it is HTML, or the format of an answer.
        return "summary" if element.start == 0 else None
    title = read_title(element.name)
    if title is None:
        return None
    if role == "user" and title.vague and not _starts_line(text, element.start):
        return None  # The user has pasted XML into a sentence.
    return title.kind


def _starts_line(text: str, position: int) -> bool:
    return position == 0 or text[position - 1] == "\n"
