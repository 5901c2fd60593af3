"""Find the headings and labels of a message, and what each one announces."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice

from histwatch._model import Role
from histwatch._prompt import wording
from histwatch._prompt.claims import Kind
from histwatch._prompt.titles import read_title

MARKDOWN_LEVELS = 6
_LABEL_LEVEL = MARKDOWN_LEVELS + 1  # any other heading ranks below all of Markdown's
_MAX_INLINE_CHARS = 400

# "## User profile"
_MARKDOWN = r"#{1,6}[ \t]{0,4}(?P<markdown>[^\n:：#][^\n:：]{0,119})(?:[:：]|(?=\n|\Z))"
# "**User profile**", "[User profile]" or "=== User profile ==="
_BOXED = (
    r"(?:\*\*|[\[【]|[=-]{2,40} ?)(?P<boxed>\w[^\n:：*\]】=]{0,79}?)"
    r"(?:】|\](?= \w)|(?:\*\*|\]| ?[=-]{2,40})[ \r]{0,4}(?=\n|\Z))"
)
# "User profile:"
_LABELLED = r"(?P<label>[^\n:：.!?。]{1,120})[:：](?:\*\*)?"
# Both run on "\n" + text, because a literal start makes a search much faster.
_LINE_HEADING = re.compile(rf"\n[ \t]{{0,24}}(?![ \t])(?P<all>{_MARKDOWN}|{_BOXED}|{_LABELLED})")
_SENTENCE_HEADING = re.compile(rf"(?:[.!?] |。)(?P<all>{_LABELLED})")


@dataclass(slots=True)
class Heading:
    start: int
    body: int  # where the text under the heading starts
    level: int
    title: str
    inline: str  # the start of what follows on the same line
    kind: Kind | None = None  # "wrapper" for the label before the user's words
    vague: bool = False  # the title is a single word
    declared: bool = False  # it is one of the user's markers
    inferred: bool = False  # the kind comes from the data under it, not from its title

    @property
    def is_markdown(self) -> bool:
        return self.level <= MARKDOWN_LEVELS

    @property
    def opens_message(self) -> bool:
        return self.start == 0


@dataclass(frozen=True, slots=True)
class DeclaredHeading:
    """One of the user's markers."""

    pattern: re.Pattern[str]
    kind: Kind

    @classmethod
    def of(cls, text: str, kind: Kind) -> "DeclaredHeading":
        # A label with a colon may stand inside a line. Any other marker must start one.
        before = r"(?<![A-Za-z0-9])" if text[-1] in ":：" else r"^[ \t]{0,24}"
        # "## Notes" must not match "## Notes on style".
        after = r"(?:[:：]|(?=[* \r]{0,8}$))" if text[-1].isalnum() else ""
        pattern = rf"{before}(?P<all>(?:#{{1,6}} |\*\*)?{re.escape(text)}{after})"
        return cls(re.compile(pattern, re.MULTILINE), kind)


def find_headings(text: str, role: Role, declared: Sequence[DeclaredHeading]) -> dict[int, Heading]:
    """The headings by where they start, those that announce nothing included."""
    headings = {}
    for match in _candidates("\n" + text, role):
        title = match["label"] or match["markdown"] or match["boxed"]
        heading = _heading_at(text, match.start("all") - 1, match.end() - 1, title)
        _set_kind(heading, text, role)
        headings[heading.start] = heading
    if role == "assistant":  # A model may repeat the user's markers in a reply.
        return headings
    for marker in declared:
        for match in islice(marker.pattern.finditer(text), wording.MAX_CANDIDATES):
            heading = _heading_at(text, match.start("all"), match.end("all"), title="")
            heading.kind = marker.kind
            heading.declared = True
            headings[heading.start] = heading
    return headings


def _candidates(padded: str, role: Role) -> list[re.Match[str]]:
    if role == "assistant":  # A model writes headings too, so only a summary's first line counts.
        first = _LINE_HEADING.match(padded)
        if first and wording.SUMMARISES.search(first[0]):  # quicker than reading its title
            return [first]
        return []
    matches = list(islice(_LINE_HEADING.finditer(padded), wording.MAX_CANDIDATES))
    if role == "system":  # Many system prompts are one paragraph, with labels between the sentences.
        matches += islice(_SENTENCE_HEADING.finditer(padded), wording.MAX_CANDIDATES)
    return matches


def _heading_at(text: str, start: int, body: int, title: str) -> Heading:
    opening = text[start : start + MARKDOWN_LEVELS]
    level = len(opening) - len(opening.lstrip("#")) or _LABEL_LEVEL
    title = title.strip(" \t\r*#")
    rest_of_line = text[body : body + _MAX_INLINE_CHARS].partition("\n")[0]
    inline = rest_of_line.strip(" \t\r*")
    return Heading(start, body, level, title, inline)


def _set_kind(heading: Heading, text: str, role: Role) -> None:
    if title := read_title(heading.title):
        if role == "assistant" and title.kind != "summary":
            return  # The only section that apps store as a reply is a summary.
        if role == "assistant" and title.in_sentence:
            return  # "Here is a summary of our conversation:" is the model's own answer.
        heading.kind = title.kind
        heading.vague = title.vague
    elif wording.ASKS.fullmatch(heading.title):
        heading.kind = "wrapper"
    elif role == "system" and _holds_current_data(heading, text):
        heading.kind = "state"
        heading.inferred = True


def _holds_current_data(heading: Heading, text: str) -> bool:
    """Data is state if its label speaks of the present, or one of its keys names a stage."""
    if not wording.LITERAL.match(text, heading.body):
        return False
    if wording.GUIDANCE.search(heading.title):  # 'Output format: {"step": 1}' is an instruction.
        return False
    return bool(wording.PRESENT.search(heading.title) or wording.STAGE_KEY.search(heading.inline))
