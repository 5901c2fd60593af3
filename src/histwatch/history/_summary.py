"""Add to a summary what must be exact. A model cannot be trusted to copy it."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import takewhile

from histwatch._guard import say_once
from histwatch._model import Message
from histwatch.history._facts import Facts
from histwatch.history._masking import moved_from, references_in
from histwatch.history._notes import SUMMARY, note_text

# The matches of patterns stand under three headings, so that the next summary still knows where each came
# from. All that the user said is kept. The others share a limited room, in this order.
_SAID_BY_USER = "Key facts:"
_MENTIONED = "Also mentioned:"
_LISTED = "Seen in lists:"
_HEADINGS = (_SAID_BY_USER, _MENTIONED, _LISTED)
_DOCUMENTS = "The user's documents are in the store as "
_INDEX = "Store index: "
_INDEX_LINE = re.compile(rf"^{_INDEX}([0-9a-f]{{16}})$", re.MULTILINE)

_MAX_MATCHES_OUTSIDE_A_LIST = 5  # a booking has a few codes, and a search result has more
_BULLET = "- "
_BULLET_TOKENS = 2
_MAX_DOCUMENTS_LISTED = 10  # so that the list does not grow for ever


@dataclass(frozen=True, slots=True)
class Index:
    """Lists the moved texts that a summary replaces. Without it they could not be forgotten."""

    names: Sequence[str]  # references, and the name of the earlier summary's index

    @property
    def text(self) -> str:
        return " ".join(dict.fromkeys(self.names))

    @property
    def name(self) -> str:
        """A sum, so that it is the same whether the app passes its full history or the last result."""
        total = sum(int(name.removeprefix("ref-"), 16) for name in self.names)
        return f"{total % 2**64:016x}"


@dataclass(frozen=True, slots=True)
class Appendix:
    """Writes what follows the summariser's text."""

    facts: Facts
    room: int  # in tokens, for the matches that the user did not say
    count: Callable[[str], int]

    def added_to(self, summary: str, summarised: Sequence[Message], index: Index | None = None) -> str:
        """The summary, then the index, the facts and the references of the user's documents."""
        # A summariser may write one of our headings. The space keeps it from being read as ours.
        lines = [f" {line}" if _opens_appendix(line) else line for line in summary.split("\n")]
        if index:
            lines.append(_INDEX + index.name)
        for heading, facts in self._facts_by_heading(summarised).items():
            if facts:
                lines.append(heading)
                lines += (_BULLET + fact for fact in facts)
        documents = _newest_documents(summarised)
        if documents:
            lines.append(f"{_DOCUMENTS}{', '.join(documents)}.")
        return "\n".join(lines)

    def _facts_by_heading(self, summarised: Sequence[Message]) -> dict[str, list[str]]:
        found = self._matches_by_heading(summarised)
        # Every text that the app named is stated, even one that nobody said.
        said = [match for match in found[_SAID_BY_USER] if match not in self.facts.lines]
        kept = {_SAID_BY_USER: list(dict.fromkeys([*self.facts.lines.values(), *said]))}
        seen = {*self.facts.lines, *said}
        room = self.room
        for heading in (_MENTIONED, _LISTED):
            newest_first = []
            for match in reversed(found[heading]):
                if match in seen:
                    continue
                seen.add(match)
                room -= self.count(match) + _BULLET_TOKENS
                if room < 0:
                    _say_that_matches_are_left_out()
                    break
                newest_first.append(match)
            kept[heading] = newest_first[::-1]
        return kept

    def _matches_by_heading(self, summarised: Sequence[Message]) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {heading: [] for heading in _HEADINGS}
        if self.facts.patterns:
            for message in summarised:
                for heading, matches in self._matches(message):
                    found[heading] += matches
        return found

    def _matches(self, message: Message) -> Iterator[tuple[str, list[str]]]:
        note = note_text(message)
        if note is not None:
            for heading, text in _sections(note).items():
                yield heading, self.facts.matches_in(text)
            return
        others = [result.text for result in message.tool_results]
        others += (call.arguments for call in message.tool_calls)
        if message.role == "assistant":
            others.append(message.text)
        elif message.role != "reasoning":
            yield _SAID_BY_USER, self.facts.matches_in(message.text)
        for text in others:
            matches = self.facts.matches_in(text)
            is_list = len(matches) > _MAX_MATCHES_OUTSIDE_A_LIST
            yield (_LISTED if is_list else _MENTIONED), matches


def index_of(summarised: Sequence[Message]) -> Index | None:
    """None if the summary itself lists all that was moved."""
    listed = _newest_documents(summarised)
    names = [name for message in summarised for name in names_in(message) if name not in listed]
    return Index(names) if names else None


def names_in(message: Message) -> list[str]:
    """The references and the index by which this message leads to the store."""
    if not SUMMARY.is_in(message):
        return moved_from(message)
    return references_in(message.text) + _INDEX_LINE.findall(message.text)


def without_appendix(note: str) -> str:
    """The summariser's own text. Each new summary gets its appendix anew."""
    return "\n".join(takewhile(lambda line: not _opens_appendix(line), note.split("\n")))


def key_facts_in(note: str) -> list[str]:
    """A fact can have several lines, so it ends at the next bullet."""
    section = "\n" + _sections(note)[_SAID_BY_USER]
    return section.split(f"\n{_BULLET}")[1:]


def _opens_appendix(line: str) -> bool:
    return line in _HEADINGS or line.startswith((_DOCUMENTS, _INDEX))


def _sections(note: str) -> dict[str, str]:
    """The text under each heading. The summariser's own words may have copied a list, so they rank lowest."""
    lines: dict[str, list[str]] = {heading: [] for heading in _HEADINGS}
    heading = _LISTED
    for line in note.split("\n"):
        if line in _HEADINGS:
            heading = line
        elif not line.startswith((_DOCUMENTS, _INDEX)):
            lines[heading].append(line)
    return {heading: "\n".join(section) for heading, section in lines.items()}


def _say_that_matches_are_left_out() -> None:
    say_once(
        "too many matches",
        "The compactor's fact patterns match more text in tool results and replies than a summary has room "
        "for. The oldest of those matches are left out. Those that the user wrote are kept. Use a "
        "narrower pattern, or raise the watermark. This is logged once.",
    )


def _newest_documents(summarised: Sequence[Message]) -> list[str]:
    """Tool results are not listed: a tool can be called again, but a pasted text is only in the store."""
    references: list[str] = []
    for message in summarised:
        # A reply may quote the reference of a tool result, or make one up.
        if message.role != "assistant":
            references += references_in(message.text)
    distinct = list(dict.fromkeys(references))
    return distinct[-_MAX_DOCUMENTS_LISTED:]
