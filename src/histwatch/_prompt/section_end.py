"""Where the section under a heading ends: at a later heading, or where other text resumes."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from histwatch._model import Role
from histwatch._prompt import wording
from histwatch._prompt.headings import Heading

_PROSE_KINDS = ("retrieval", "summary")  # these run over several paragraphs
_MAX_INDENT = 80

_LINE = re.compile(r"[^\n]+|\n(?=\n)")  # an empty line matches as its newline
_SENTENCE_END = re.compile(r"[.!?] |。")
_ITEM = re.compile(rf"{wording.BULLET}|[\[\]{{}}\"'<|]|```")  # a line of a list, a table, JSON or XML
_FIELD = re.compile(r"[\w ]{1,30}[:：=]")


def section_end(
    text: str, role: Role, heading: Heading, headings: Mapping[int, Heading], *, closed: bool
) -> int | None:
    """None if the section is empty. `closed` says that a later heading ends it, so a blank line need not."""
    line_end = text.find("\n", heading.body)
    if line_end < 0:
        line_end = len(text)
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


def _end_of_sentences(text: str, heading: Heading, headings: Mapping[int, Heading], line_end: int) -> int:
    """A value on its label's line ends with the line, or where another section or an instruction starts."""
    for boundary in _SENTENCE_END.finditer(text, heading.body, line_end):
        following = headings.get(boundary.end())
        if following and following.kind:
            return boundary.start() + 1
        if wording.INSTRUCTS.match(text, boundary.end()):
            return boundary.start() + 1
    return line_end


def _is_whole_literal(text: str, heading: Heading, line_end: int) -> bool:
    """A dict, list or string that opens and closes on the label's line."""
    last = text[heading.body : line_end].rstrip()[-1]
    return heading.inline[0] in "{[\"'" and last in "}]\"'"


def _indent_of(text: str, heading: Heading) -> int:
    before = text[max(heading.start - _MAX_INDENT, 0) : heading.start].rpartition("\n")[2]
    return len(before) - len(before.lstrip())


@dataclass(slots=True)
class _Block:
    """The lines under a heading, read one by one."""

    heading: Heading
    role: Role
    closed: bool
    is_prose: bool
    has_text: bool
    after_item: bool
    after_blank_line: bool = False

    def read_to_end(self, text: str, end: int, headings: Mapping[int, Heading]) -> int | None:
        heading_indent = _indent_of(text, self.heading)
        for line in _LINE.finditer(text, end):
            content = line[0].lstrip()
            if not content:
                self.after_blank_line = True
                continue
            indent = len(line[0]) - len(content)
            following = headings.get(line.start() + indent)
            if following and self._ends_at_heading(following):
                break
            is_item = indent > heading_indent or bool(_ITEM.match(content))
            if not is_item and self._ends_at_text(content, following):
                break
            self.has_text = True
            self.after_item = is_item
            self.after_blank_line = False
            end = line.end()
        return end if self.has_text else None

    def _is_opening_summary(self) -> bool:
        return self.heading.kind == "summary" and self.heading.opens_message

    def _is_summary_message(self) -> bool:
        """Outside the system prompt, a message that opens with a summary holds nothing else."""
        return self.role != "system" and self._is_opening_summary()

    def _ends_at_heading(self, following: Heading) -> bool:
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

    def _starts_block_of_rules(self, following: Heading) -> bool:
        if not self.has_text:
            return False
        if following.inline or not self.after_blank_line:
            return False
        return bool(wording.GUIDANCE.search(following.title))

    def _starts_another_kind(self, following: Heading) -> bool:
        if following.kind in (None, self.heading.kind):
            return False
        if following.inferred:  # 'Current plan: {"tier": 2}' is a field of a profile.
            return False
        return not (following.vague and following.inline)  # So is "State: Ohio".

    def _ends_at_markdown(self, following: Heading) -> bool:
        if self.heading.is_markdown:
            return following.level <= self.heading.level
        if self.is_prose:  # Straight after "Documents:", it is the first document's own title.
            return self.has_text
        return True

    def _ends_at_label(self, following: Heading) -> bool:
        if self.heading.is_markdown:  # Labels under a Markdown heading are its fields.
            return False
        if not self.has_text:
            return False
        if wording.GUIDANCE.search(following.title):  # "Task: buy a kite" inside a block is a field.
            return self.after_blank_line or not following.inline
        return self.after_blank_line and not self.is_prose

    def _ends_at_text(self, content: str, following: Heading | None) -> bool:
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
