"""Blocks that an app puts beside the user's question, each under a lead-in that it repeats.

Is it waterproof?            the question is at one end of the message,
                             and is short
From our help centre:        a lead-in
The nylon is coated ...      its block runs to the next lead-in, or to the question
"""

import re
from collections.abc import Container, Iterator

from msgspec import Struct
from msgspec.structs import replace

from histwatch._hashing import text_hash
from histwatch._prompt.claims import MAX_CANDIDATES, Section, resolve
from histwatch._prompt.message import SYSTEM, USER, ParsedMessage
from histwatch._prompt.pieces import without_numbers
from histwatch._prompt.prompt import Prompt
from histwatch._prompt.wording import ASKS, is_a_question

NO_LEAD_IN = 0  # stands for the lead-in of a block that has none

_MAX_CHARS = 100_000
_MAX_LEAD_IN_CHARS = 200
_MAX_QUESTION_CHARS = 400
_LINE = re.compile(r"</?\w[^<>\n]{0,200}>|\S[^\n<]*(?:<(?!/)[^\n<]*)*")  # a tag at either end stands alone
_LABEL = re.compile(r"[^\W\d][^:：.。]{1,80}[:：]")
_DECORATION = "<>[]【】#*:： "


class Line(Struct, gc=False):
    start: int
    text: str
    shape: int
    label: int  # the shape of its words up to a colon, or else of all of it
    label_length: int


class Block(Struct, gc=False):
    lead_in: int
    start: int
    body: int  # where the text under the lead-in starts
    end: int


def with_blocks(prompt: Prompt, position: int) -> ParsedMessage:
    """A message with the blocks under known lead-ins. Its key stays, so that learning breaks no link."""
    parsed = prompt.at(position)
    if parsed.kind not in (USER, SYSTEM) or parsed.result_chars or not may_have_blocks(parsed.message.text):
        return parsed
    text = unmarked_text(parsed)
    sections = [
        Section(prompt.lead_ins[block.lead_in].kind, block.start, block.end, "inferred")
        for block in blocks_in(text, lines_of(text), prompt.lead_ins, may_hold_question(prompt, position))
        if block.lead_in in prompt.lead_ins
    ]
    if not sections:
        return parsed
    return replace(parsed, sections=resolve([*sections, *parsed.sections], len(text)))


def may_hold_question(prompt: Prompt, position: int) -> bool:
    """It does not if it is a system message, or if the question is a shorter message beside it."""
    message = prompt.message(position)
    if message.role != "user":
        return False
    beside = [prompt.message(each) for each in (position - 1, position + 1) if 0 <= each < len(prompt.items)]
    others = [other.text for other in beside if other.role == "user" and other.text not in message.text]
    return is_a_question(message.text) or all(len(other) >= len(message.text) for other in others)


def may_have_blocks(text: str) -> bool:
    return "\n" in text or "</" in text


def unmarked_text(parsed: ParsedMessage) -> str:
    """With spaces in the place of the sections that are known already."""
    text = parsed.message.text
    for section in parsed.sections:
        text = text[: section.start] + " " * (section.end - section.start) + text[section.end :]
    return text


def lines_of(text: str) -> list[Line]:
    lines = []
    for match in _LINE.finditer(text, 0, _MAX_CHARS):
        line = match[0].rstrip()
        shape = text_hash(without_numbers(line) if len(line) <= _MAX_LEAD_IN_CHARS else line)
        label = _LABEL.match(line)
        if label:
            lines.append(Line(match.start(), line, shape, text_hash(without_numbers(label[0])), label.end()))
        else:
            lines.append(Line(match.start(), line, shape, shape, len(line)))
        if len(lines) == MAX_CANDIDATES:
            break
    return lines


def blocks_in(text: str, lines: list[Line], lead_ins: Container[int], has_question: bool) -> list[Block]:
    """With `has_question`, there are none unless some words are left for the user."""
    blocks = [block for block in _split(text, lines, lead_ins) if text[block.body : block.end].strip()]
    if not has_question or not blocks:
        return [block for block in blocks if block.lead_in != NO_LEAD_IN]
    for block in reversed(blocks):
        if block.lead_in != NO_LEAD_IN and ASKS.fullmatch(text[block.start : block.body].strip(_DECORATION)):
            return [other for other in blocks if other is not block]
    first = _question_at_start(text, blocks)
    last = _question_at_end(text, blocks)
    ends = [end for end in (last, first) if end and end[1] - end[0] <= _MAX_QUESTION_CHARS]
    if not ends:
        return []
    start, end = min(ends, key=lambda end: (not is_a_question(text[end[0] : end[1]]), end[1] - end[0]))
    if (start, end) == last:
        blocks[-1].end = start
    else:
        blocks[0].start = blocks[0].body = end
    return [block for block in blocks if text[block.body : block.end].strip()]


def _split(text: str, lines: list[Line], lead_ins: Container[int]) -> Iterator[Block]:
    block = Block(NO_LEAD_IN, 0, 0, len(text))
    for line in lines:
        if line.label in lead_ins:
            lead_in, length = line.label, line.label_length
        elif line.shape in lead_ins:
            lead_in, length = line.shape, len(line.text)
        else:
            continue
        block.end = line.start
        yield block
        block = Block(lead_in, line.start, line.start + length, len(text))
    yield block


def _question_at_start(text: str, blocks: list[Block]) -> tuple[int, int] | None:
    block = blocks[0]
    if len(blocks) > 1:
        is_own_words = block.lead_in == NO_LEAD_IN or is_a_question(text[block.body : block.end])
        return (block.body, block.end) if is_own_words else None
    end = text.find("\n\n", block.body, block.end)
    return (block.body, end) if end > 0 and block.lead_in == NO_LEAD_IN else None


def _question_at_end(text: str, blocks: list[Block]) -> tuple[int, int] | None:
    block = blocks[-1]
    body = text[block.body : block.end]
    words = body.strip()
    _, paragraph_break, question = words.rpartition("\n\n")
    if not paragraph_break:
        if "\n" in words and is_a_question(words) and block.lead_in != NO_LEAD_IN:
            question = words.rpartition("\n")[2]
        elif len(blocks) == 1:
            return None
    start = block.body + body.rindex(question)
    is_beside_own_words = len(blocks) > 1 and blocks[0].lead_in == NO_LEAD_IN and paragraph_break
    return None if is_beside_own_words and not is_a_question(question) else (start, block.end)
