"""Decide which headings have the app's data under them, rather than instructions or a person's words."""

from collections.abc import Sequence

from histwatch._model import Role
from histwatch._prompt import wording
from histwatch._prompt.claims import Evidence, Section
from histwatch._prompt.headings import DeclaredHeading, Heading, find_headings
from histwatch._prompt.section_end import section_end

_OPENING_CHARS = 200  # enough to get past blank lines and bullets to the first words


def find_heading_sections(
    text: str, role: Role, declared: Sequence[DeclaredHeading], *, has_app_text: bool
) -> list[Section]:
    """`has_app_text` says that a tag or a framework's marker was found in this message."""
    headings = find_headings(text, role, declared)
    if not headings:  # the usual case, so it is kept quick
        return []
    in_order = [headings[start] for start in sorted(headings)]
    question = _question_label(in_order) if role == "user" else None
    last_at_level = {heading.level: heading.start for heading in in_order}
    sections: list[Section] = []
    position = 0
    for heading in in_order:
        if heading.kind is None or heading.kind == "wrapper":
            continue
        if heading.start < position:  # It is inside the section before.
            continue
        if not _is_credible(text, role, heading, has_question=question is not None):
            continue
        closed = _is_closed_later(heading, question, last_at_level)
        end = section_end(text, role, heading, headings, closed=closed)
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


def _question_label(in_order: Sequence[Heading]) -> Heading | None:
    """The last label such as "Question:". An earlier one may belong to a document."""
    for heading in reversed(in_order):
        if heading.kind == "wrapper":
            return heading
    return None


def _is_closed_later(heading: Heading, question: Heading | None, last_at_level: dict[int, int]) -> bool:
    """Whether the user's question, or a Markdown heading of the same rank or higher, comes later."""
    if question and question.start > heading.start:
        return True
    if not heading.is_markdown:
        return False
    return any(last_at_level.get(level, 0) > heading.start for level in range(1, heading.level + 1))


def _is_credible(text: str, role: Role, heading: Heading, *, has_question: bool) -> bool:
    if heading.declared:
        return True
    if role == "system":
        return _is_credible_in_system_prompt(text, heading)
    if heading.kind == "summary":
        return has_question or _opens_a_summary_message(heading)
    return _is_credible_from_user(text, heading, has_question=has_question)


def _is_credible_in_system_prompt(text: str, heading: Heading) -> bool:
    if heading.kind == "summary":  # A summary may start with any words.
        return True
    if heading.kind == "state" and heading.inline:  # A verb often names a stage: "Stage: confirm the order".
        return True
    if heading.is_markdown and heading.title.lower() == "context":  # It heads a fixed prompt's background.
        return False
    if heading.vague or heading.is_markdown:  # "## Memory" often heads the rules for using memory.
        return not wording.INSTRUCTS.match(_first_words(text, heading))
    return True


def _opens_a_summary_message(heading: Heading) -> bool:
    """A person may paste a transcript under "Chat history:", or mention a summary further down."""
    return heading.opens_message and bool(wording.SUMMARISES.search(heading.title))


def _is_credible_from_user(text: str, heading: Heading, *, has_question: bool) -> bool:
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


def _first_words(text: str, heading: Heading) -> str:
    return text[heading.body : heading.body + _OPENING_CHARS].lstrip(" \t\r\n*-•")
