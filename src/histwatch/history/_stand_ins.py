"""What stands in for old history, with all that must be exact: a moved text's placeholder, and a summary.

A model cannot be trusted to copy facts and references, so they are added here.
"""

import hashlib
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import takewhile

from histwatch import _scope
from histwatch._guard import say_once
from histwatch._model import Message
from histwatch._prompt import facts
from histwatch.history._notes import SUMMARY, note_text

Fact = str | re.Pattern[str]

BIG_RESULT_TOKENS = 200  # a placeholder takes about 60 tokens, so moving a smaller result saves little
BIG_DOCUMENT_TOKENS = 1_000  # a shorter user message is ordinary talk, which the summary should cover
BIG_TOKENS_BY_ROLE = {"tool": BIG_RESULT_TOKENS, "user": BIG_DOCUMENT_TOKENS}

_PREVIEW_CHARS = 80
_MATCHES_SHOWN = 20  # the rest of a long list of codes can be fetched from the store
_TOKENS_PER_MATCH = 6  # a code such as AB-1234, with its separator
STAND_IN_OPENING = "[Moved to the store as "
_REFERENCE_DIGITS = 16
_REFERENCE = re.compile(rf"\bref-[0-9a-f]{{{_REFERENCE_DIGITS}}}\b", re.ASCII)
_MOVED = re.compile(f"{re.escape(STAND_IN_OPENING)}({_REFERENCE.pattern})", re.ASCII)
_GAP = re.compile(
    rf"\n{_MOVED.pattern}\. Only its first (\d+) and last (\d+) characters are shown here\.[^\n]*\]\n",
    re.ASCII,
)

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
class Facts:
    lines: Mapping[str, str] = field(default_factory=dict)  # by each text, how a summary states it
    patterns: Sequence[re.Pattern[str]] = ()

    def with_earlier(self, earlier_lines: Iterable[str]) -> "Facts":
        """These facts, and those of an earlier summary that have not got a new value since."""
        names = tuple(line.removesuffix(text) for text, line in self.lines.items() if line != text)
        earlier = {line: line for line in earlier_lines if not line.startswith(names)}
        return Facts({**earlier, **self.lines}, self.patterns)

    def texts_in(self, text: str) -> list[str]:
        return facts.texts_in(text, self.lines)

    def matches_in(self, text: str) -> list[str]:
        return facts.matches_in(text, self.patterns)


def facts_to_keep(given: Iterable[Fact]) -> Facts:
    """The facts given to the compactor, and those declared with `histwatch.facts` around the call."""
    # One fact may be given without a list. Iterating over a string would make a fact of each letter.
    if isinstance(given, str | re.Pattern):
        given = [given]
    named = dict(_scope.current().facts or {})
    # Iterating over a mapping would keep its names and lose its texts.
    if isinstance(given, Mapping):
        named.update((name, str(text)) for name, text in given.items())
        given = []
    lines = {}
    patterns = []
    for fact in given:
        if isinstance(fact, re.Pattern):
            patterns.append(fact)
        elif not isinstance(fact, str):
            raise TypeError(f"A fact must be a string or a compiled pattern, not {type(fact).__name__}")
        elif fact:
            lines[fact] = fact
    for name, text in named.items():
        # A text such as "peanuts" says little without its name.
        earlier_line = lines.get(text, text)
        lines[text] = f"{name}: {earlier_line}"
    return Facts(lines, patterns)


def block_key(reference: str) -> str:
    """Where the store keeps a moved text."""
    return f"block:{reference}"


def references_in(text: str) -> list[str]:
    return _REFERENCE.findall(text)


def moved_from(message: Message) -> list[str]:
    """The references of the texts that were moved out of this message."""
    texts = [message.text, *(result.text for result in message.tool_results)]
    return [reference for text in texts for reference in _MOVED.findall(text)]


def matches_shown(role: str, room: int) -> int:
    """How many matches a placeholder lists. Those that the user wrote may take about `room` tokens."""
    if role == "user":
        return max(room // _TOKENS_PER_MATCH, _MATCHES_SHOWN)
    return _MATCHES_SHOWN


def move_to_store(text: str, write: Callable[[str, str], object], facts: Facts, max_matches: int) -> str:
    """Store the text and return its placeholder. If that would save nothing, return the text itself."""
    # A placeholder that lists many facts can be big. Moving it would hide the first reference.
    if text.startswith(STAND_IN_OPENING):
        return text
    of_whole = _reference_of_whole(text)
    reference = of_whole or reference_for(text)
    mentions = _mentions(text, facts, max_matches)
    placeholder = f"{STAND_IN_OPENING}{reference}. It begins: {text[:_PREVIEW_CHARS]}…{mentions}]"
    if len(placeholder) >= len(text):
        return text
    if not of_whole:
        write(block_key(reference), text)
    return placeholder


def move_picture_to_store(picture: str, write: Callable[[str, str], object]) -> str:
    reference = reference_for(picture)
    write(block_key(reference), picture)
    return f"{STAND_IN_OPENING}{reference}. It is a picture.]"


def start_and_end(
    text: str, write: Callable[[str, str], object], facts: Facts, tokens: int, count: Callable[[str], int]
) -> str:
    """Store the text, and return about this many tokens of it, with its reference in the middle."""
    reference = _reference_of_whole(text)
    if reference is None:
        reference = reference_for(text)
        write(block_key(reference), text)
    mentions = _mentions(text, facts, _MATCHES_SHOWN).replace("\n", " ")
    first = _characters_within(tokens // 2, len(text), lambda length: count(text[:length]))
    last = _characters_within(tokens // 2, len(text), lambda length: count(text[len(text) - length :]))
    shown = f"Only its first {first} and last {last} characters are shown here."
    return f"{text[:first]}\n{STAND_IN_OPENING}{reference}. {shown}{mentions}]\n{text[len(text) - last :]}"


def _characters_within(tokens: int, length: int, tokens_of: Callable[[int], int]) -> int:
    """One end of a text can have more tokens to a character than the other, so each is counted."""
    length //= 2
    while length and (found := tokens_of(length)) > tokens:
        length = length * tokens // found
    return length


def _reference_of_whole(text: str) -> str | None:
    """For a result of `start_and_end`. The lengths tell it from a text that only quotes one."""
    for gap in _GAP.finditer(text):
        reference, first, last = gap.groups()
        if (first, last) == (str(gap.start()), str(len(text) - gap.end())):
            return reference
    return None


def reference_for(text: str) -> str:
    """The same text always gets the same reference, so masking it again keeps the provider's cache."""
    digest = hashlib.sha256(text.encode("utf-8", "surrogatepass")).hexdigest()
    return f"ref-{digest[:_REFERENCE_DIGITS]}"


def _mentions(text: str, facts: Facts, max_matches: int) -> str:
    matches = facts.matches_in(text)
    found = list(dict.fromkeys([*facts.texts_in(text), *matches[:max_matches]]))
    if len(matches) > max_matches:
        found.append("and more")
    return f" It mentions: {'; '.join(found)}" if found else ""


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
        for heading, kept in self._facts_by_heading(summarised).items():
            if kept:
                lines.append(heading)
                lines += (_BULLET + fact for fact in kept)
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
