"""Sections under a heading or a label: which headings have the app's data under them, and where it ends.

You sell kites.
## User profile        the title announces memory, and no instruction stands under it
Ida is a vet.          so this is memory,
## Rules               up to a heading of the same rank
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import islice

from histwatch._model import Role
from histwatch._prompt import wording
from histwatch._prompt.claims import MAX_CANDIDATES, Evidence, Kind, Section

_MARKDOWN_LEVELS = 6
_LABEL_LEVEL = _MARKDOWN_LEVELS + 1  # any other heading ranks below all of Markdown's
_MAX_INLINE_CHARS = 400
_OPENING_CHARS = 200  # enough to get past blank lines and bullets to the first words
_PROSE_KINDS = ("retrieval", "summary")  # these run over several paragraphs
_MAX_INDENT = 80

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
_LINE_HEADING = re.compile(rf"\n(?!\n)[ \t]{{0,24}}(?![ \t\n])(?P<all>{_MARKDOWN}|{_BOXED}|{_LABELLED})")
_SENTENCE_HEADING = re.compile(rf"(?:[.!?] |。)(?P<all>{_LABELLED})")

_LINE = re.compile(r"\S[^\n]*")  # without its indent
_SENTENCE_END = re.compile(r"[.!?] |。")
_ITEM = re.compile(rf"{wording.BULLET}|[\[\]{{}}\"'<|]|```")  # a line of a list, a table, JSON or XML
_FIELD = re.compile(r"[\w ]{1,30}[:：=]")


@dataclass(slots=True)
class _Heading:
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
        return self.level <= _MARKDOWN_LEVELS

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


def find_heading_sections(
    text: str, role: Role, declared: Sequence[DeclaredHeading], *, has_app_text: bool
) -> list[Section]:
    """`has_app_text` says that a tag or a framework's marker was found in this message."""
    candidates = _candidates("\n" + text, role)
    if not (declared or has_app_text or _may_announce(candidates, role)):
        return []  # This is the usual case, so no more than the titles has been read.
    headings = _find_headings(text, role, candidates, declared)
    in_order = [headings[start] for start in sorted(headings)]
    question = _question_label(in_order) if role == "user" else None
    last_at_level = {heading.level: heading.start for heading in in_order}
    sections: list[Section] = []
    position = 0
    line_end = -1
    for heading in in_order:
        if heading.kind is None or heading.kind == "wrapper":
            continue
        if heading.start < position:  # It is inside the section before.
            continue
        if not _is_credible(text, role, heading, has_question=question is not None):
            continue
        closed = _is_closed_later(heading, question, last_at_level)
        if line_end < heading.body:  # One long line may hold many labels, and is searched once.
            line_end = _end_of_line(text, heading.body)
        end = _section_end(text, role, heading, headings, line_end, closed=closed)
        if end is None:
            continue
        basis: Evidence = "inferred" if heading.inferred else "marked"
        sections.append(Section(heading.kind, heading.start, end, basis))
        position = end
    if question is None or question.start < position:
        return sections
    if sections or has_app_text:  # With nothing of the app's beside it, the user typed "Question:".
        sections.append(Section("wrapper", question.start, question.body))
    return sections


def _find_headings(
    text: str, role: Role, candidates: Sequence[re.Match[str]], declared: Sequence[DeclaredHeading]
) -> dict[int, _Heading]:
    """The headings by where they start, those that announce nothing included."""
    headings = {}
    for match in candidates:
        heading = _heading_at(text, match.start("all") - 1, match.end() - 1, _title_of(match))
        _set_kind(heading, text, role)
        headings[heading.start] = heading
    if role == "assistant":  # A model may repeat the user's markers in a reply.
        return headings
    for marker in declared:
        for match in islice(marker.pattern.finditer(text), MAX_CANDIDATES):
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
    matches = list(islice(_LINE_HEADING.finditer(padded), MAX_CANDIDATES))
    if role == "system":  # Many system prompts are one paragraph, with labels between the sentences.
        matches += islice(_SENTENCE_HEADING.finditer(padded), MAX_CANDIDATES)
    return matches


def _title_of(candidate: re.Match[str]) -> str:
    title: str = candidate["label"] or candidate["markdown"] or candidate["boxed"]
    return title.strip(" \t\r*#")


def _may_announce(candidates: Sequence[re.Match[str]], role: Role) -> bool:
    if role == "system":  # The data under a label may announce state, too.
        return bool(candidates)
    return any(map(wording.read_title, map(_title_of, candidates)))


def _heading_at(text: str, start: int, body: int, title: str) -> _Heading:
    opening = text[start : start + _MARKDOWN_LEVELS]
    level = len(opening) - len(opening.lstrip("#")) or _LABEL_LEVEL
    rest_of_line = text[body : body + _MAX_INLINE_CHARS].partition("\n")[0]
    inline = rest_of_line.strip(" \t\r*")
    return _Heading(start, body, level, title, inline)


def _set_kind(heading: _Heading, text: str, role: Role) -> None:
    if title := wording.read_title(heading.title):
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


def _holds_current_data(heading: _Heading, text: str) -> bool:
    """Data is state if its label speaks of the present, or one of its keys names a stage."""
    if not wording.LITERAL.match(text, heading.body):
        return False
    if wording.GUIDANCE.search(heading.title):  # 'Output format: {"step": 1}' is an instruction.
        return False
    return bool(wording.PRESENT.search(heading.title) or wording.STAGE_KEY.search(heading.inline))


def _question_label(in_order: Sequence[_Heading]) -> _Heading | None:
    """The last label such as "Question:". An earlier one may belong to a document."""
    for heading in reversed(in_order):
        if heading.kind == "wrapper":
            return heading
    return None


def _is_closed_later(heading: _Heading, question: _Heading | None, last_at_level: dict[int, int]) -> bool:
    """Whether the user's question, or a Markdown heading of the same rank or higher, comes later."""
    if question and question.start > heading.start:
        return True
    if not heading.is_markdown:
        return False
    return any(last_at_level.get(level, 0) > heading.start for level in range(1, heading.level + 1))


def _is_credible(text: str, role: Role, heading: _Heading, *, has_question: bool) -> bool:
    if heading.declared:
        return True
    if role == "system":
        return _is_credible_in_system_prompt(text, heading)
    if heading.kind == "summary":
        return has_question or _opens_a_summary_message(heading)
    return _is_credible_from_user(text, heading, has_question=has_question)


def _is_credible_in_system_prompt(text: str, heading: _Heading) -> bool:
    if heading.kind == "summary":  # A summary may start with any words.
        return True
    if heading.kind == "state" and heading.inline:  # A verb often names a stage: "Stage: confirm the order".
        return True
    if heading.is_markdown and heading.title.lower() == "context":  # It heads a fixed prompt's background.
        return False
    if heading.vague or heading.is_markdown:  # "## Memory" often heads the rules for using memory.
        return not wording.INSTRUCTS.match(_first_words(text, heading))
    return True


def _opens_a_summary_message(heading: _Heading) -> bool:
    """A person may paste a transcript under "Chat history:", or mention a summary further down."""
    return heading.opens_message and bool(wording.SUMMARISES.search(heading.title))


def _is_credible_from_user(text: str, heading: _Heading, *, has_question: bool) -> bool:
    first_words = _first_words(text, heading)
    if wording.INSTRUCTS.match(first_words):
        return False
    if wording.FIRST_PERSON.match(first_words):  # "Context: I am buying a kite."
        return False
    if has_question:  # A label before the user's words shows that a template built the message.
        return True
    if heading.vague:  # "Memory:" may describe a laptop.
        return False
    if wording.LITERAL.match(text, heading.body):
        return True
    if heading.kind == "state":  # People write "Current status:" about their own problem.
        return False
    return not heading.inline  # An app puts a block under its label. A person goes on in the same line.


def _first_words(text: str, heading: _Heading) -> str:
    return text[heading.body : heading.body + _OPENING_CHARS].lstrip(" \t\r\n*-•")


def _end_of_line(text: str, position: int) -> int:
    newline = text.find("\n", position)
    return newline if newline >= 0 else len(text)


def _section_end(
    text: str, role: Role, heading: _Heading, headings: Mapping[int, _Heading], line_end: int, *, closed: bool
) -> int | None:
    """None if the section is empty. `closed` says that a later heading ends it, so a blank line need not."""
    is_prose = heading.kind in _PROSE_KINDS
    starts_with_item = bool(_ITEM.match(heading.inline))
    if heading.inline and not is_prose:
        if not starts_with_item:
            return _end_of_sentences(text, heading, headings, line_end)
        if _is_whole_literal(text, heading, line_end):
            return line_end
    block = _Block(
        heading=heading,
        role=role,
        closed=closed,
        is_prose=is_prose,
        has_text=bool(heading.inline),
        after_item=starts_with_item,
    )
    return block.read_to_end(text, line_end, headings)


def _end_of_sentences(text: str, heading: _Heading, headings: Mapping[int, _Heading], line_end: int) -> int:
    """A value on its label's line ends with the line, or where another section or an instruction starts."""
    for boundary in _SENTENCE_END.finditer(text, heading.body, line_end):
        following = headings.get(boundary.end())
        if following and following.kind:
            return boundary.start() + 1
        if wording.INSTRUCTS.match(text, boundary.end()):
            return boundary.start() + 1
    return line_end


def _is_whole_literal(text: str, heading: _Heading, line_end: int) -> bool:
    """A dict, list or string that opens and closes on the label's line."""
    last = text[heading.body : line_end].rstrip()[-1]
    return heading.inline[0] in "{[\"'" and last in "}]\"'"


def _indent_of(text: str, heading: _Heading) -> int:
    before = text[max(heading.start - _MAX_INDENT, 0) : heading.start].rpartition("\n")[2]
    return len(before) - len(before.lstrip())


@dataclass(slots=True)
class _Block:
    """The lines under a heading, read one by one."""

    heading: _Heading
    role: Role
    closed: bool
    is_prose: bool
    has_text: bool
    after_item: bool
    after_blank_line: bool = False

    def read_to_end(self, text: str, end: int, headings: Mapping[int, _Heading]) -> int | None:
        heading_indent = _indent_of(text, self.heading)
        for line in _LINE.finditer(text, end):
            content = line[0]
            start = line.start()
            newline = text.rfind("\n", end, start)
            indent = start - newline - 1
            self.after_blank_line = newline > end
            following = headings.get(start)
            if following and self._ends_at_heading(following):
                break
            is_item = indent > heading_indent or bool(_ITEM.match(content))
            if not is_item and self._ends_at_text(content, following):
                break
            self.has_text = True
            self.after_item = is_item
            end = line.end()
        return end if self.has_text else None

    def _is_opening_summary(self) -> bool:
        return self.heading.kind == "summary" and self.heading.opens_message

    def _is_summary_message(self) -> bool:
        """Outside the system prompt, a message that opens with a summary holds nothing else."""
        return self.role != "system" and self._is_opening_summary()

    def _ends_at_heading(self, following: _Heading) -> bool:
        if following.kind == "wrapper":
            return True
        if self._is_summary_message():
            return False
        if following.declared:
            return True
        if self._is_opening_summary() and not self.heading.is_markdown:
            return self._starts_block_of_rules(following)  # A summary has headings of its own.
        if self._starts_another_kind(following):
            return True
        if following.is_markdown:
            return self._ends_at_markdown(following)
        return self._ends_at_label(following)

    def _starts_block_of_rules(self, following: _Heading) -> bool:
        if not self.has_text:
            return False
        if following.inline or not self.after_blank_line:
            return False
        return bool(wording.GUIDANCE.search(following.title))

    def _starts_another_kind(self, following: _Heading) -> bool:
        if following.kind in (None, self.heading.kind):
            return False
        if following.inferred:  # 'Current plan: {"tier": 2}' is a field of a profile.
            return False
        return not (following.vague and following.inline)  # So is "State: Ohio".

    def _ends_at_markdown(self, following: _Heading) -> bool:
        if self.heading.is_markdown:
            return following.level <= self.heading.level
        if self.is_prose:  # Straight after "Documents:", it is the first document's own title.
            return self.has_text
        return True

    def _ends_at_label(self, following: _Heading) -> bool:
        if self.heading.is_markdown:  # Labels under a Markdown heading are its fields.
            return False
        if not self.has_text:
            return False
        if wording.GUIDANCE.search(following.title):  # "Task: buy a kite" inside a block is a field.
            return self.after_blank_line or not following.inline
        return self.after_blank_line and not self.is_prose

    def _ends_at_text(self, content: str, following: _Heading | None) -> bool:
        """For a line that is no item of a list and is not indented."""
        if not self.has_text or self._is_summary_message():
            return False
        if following and following.is_markdown:  # a subheading
            return False
        if self._is_users_question(content):
            return True
        if self.is_prose:  # A document may hold instructions. The app's own start a new paragraph.
            return self.after_blank_line and bool(wording.INSTRUCTS.match(content))
        if wording.INSTRUCTS.match(content):
            return True
        if self.after_blank_line:
            return not self.closed
        return self.after_item and not _FIELD.match(content)  # The list is over.

    def _is_users_question(self, content: str) -> bool:
        if self.role != "user" or self.closed:
            return False
        return content.rstrip()[-1] in "?？"
