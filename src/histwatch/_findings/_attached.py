"""A block that the app attaches to the user's own words, under a tag or a heading that we do not know."""

import re
from dataclasses import dataclass

from histwatch._prompt.message import ParsedMessage, english_length, text_outside

_MIN_BLOCK_CHARS = 160  # less may be a time or a sender, which belongs to the turn
_MIN_LETTERS = 12  # fewer may be a speaker's name or a weekday, before the user's own words in a tag
_MAX_MESSAGE_CHARS = 50_000
_MAX_TAGS = 16

_OPENING_TAG = re.compile(r"<([^\W\d][\w-]{0,40})(?: [^<>\n]{0,200})?>")
# A heading that opens a paragraph. Not one that ends with a colon, because people write those too.
_HEADING = re.compile(r"(?:\A|\n\n)(#{1,4} [^\n]{1,80}|【[^\n】]{1,40}】|\[[^\n\]]{1,80}\])[:：]?\n")
_NOT_LETTERS = re.compile(r"[\W\d]+")


@dataclass(frozen=True, slots=True)
class Attached:
    label: str
    text: str
    words: str  # the letters of the rest of the message; empty if there are few


def attached_to(parsed: ParsedMessage) -> Attached | None:
    text = parsed.message.text
    if len(text) > _MAX_MESSAGE_CHARS or "```" in text:  # tags and headings in pasted code are the user's
        return None
    text = text_outside(text, parsed.sections)
    found = _tagged(text) if "</" in text else _headed(text)
    if found is None:
        return None
    label, block, rest = found
    if english_length(block) < max(_MIN_BLOCK_CHARS, english_length(rest)):
        return None
    words = _NOT_LETTERS.sub("", rest)
    if not words:
        return None
    return Attached(label, block, words if english_length(words) >= _MIN_LETTERS else "")


def _tagged(text: str) -> tuple[str, str, str] | None:
    """The largest element's tag and text, and what stands outside all elements."""
    elements: list[tuple[str, str]] = []
    outside = []
    start = 0
    while len(elements) < _MAX_TAGS and (opening := _OPENING_TAG.search(text, start)):
        closing = f"</{opening[1]}>"
        end = text.find(closing, opening.end())
        if end < 0:
            return None
        outside.append(text[start : opening.start()])
        start = end + len(closing)
        elements.append((opening[1], text[opening.start() : start]))
    if not elements:
        return None
    tag, block = max(elements, key=lambda element: len(element[1]))
    return tag, block, "".join(outside) + text[start:]


def _headed(text: str) -> tuple[str, str, str] | None:
    """The block follows the user's words, or it comes first and their words are the last paragraph."""
    heading = _HEADING.search(text) if "\n\n" in text else None
    if heading is None:
        return None
    if heading.start():
        return heading[1], text[heading.start() :], text[: heading.start()]
    block, _, rest = text.rpartition("\n\n")
    return None if _HEADING.match(rest) else (heading[1], block, rest)
