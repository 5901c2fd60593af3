"""A text as lines and sentences. These are the pieces whose lives are followed, in any language."""

import re
from collections.abc import Sequence

from msgspec import Struct

from histwatch._hashing import text_hashes
from histwatch._prompt.wording import gives_an_order

SENTENCE_END = re.compile(r"\n|(?<=[.!?।؟]) |(?<=[。！？；])")

# No more than this is compared with other prompts.
_MAX_PIECES = 4_000
_MAX_CHARS = 200_000

_MAX_DATE_CHARS = 80
_PIECE = re.compile(
    r"\S[^\n.!?।؟。！？；]*(?:(?:[.!?।؟](?! )|(?<=^\d)\. )[^\n.!?।؟。！？；]*)*[^\n]?", re.MULTILINE
)
_NUMBER_OR_ID = re.compile(r"\b[a-zA-Z]*\d[\w-]*", re.ASCII)
_DIGIT = re.compile(r"\d")
_DATE = re.compile(r"(?<!\d)20\d\d(?!\d)|\d:\d\d|\d月")


class Piece(Struct, gc=False):
    text: str
    key: int  # a hash of the text
    line: int  # these two are numbers that the pieces of one line, or of one paragraph, have in common
    paragraph: int


def sentences_of(text: str) -> list[str]:
    return list(map(str.rstrip, _PIECE.findall(text, 0, _MAX_CHARS)[:_MAX_PIECES]))


def pieces_of(text: str) -> list[Piece]:
    sentences = sentences_of(text)
    pieces = []
    end = line = paragraph = 0
    for sentence, key in zip(sentences, text_hashes(sentences), strict=True):
        start = text.find(sentence, end)
        line_breaks = text.count("\n", end, start)
        line += line_breaks
        paragraph += line_breaks > 1
        pieces.append(Piece(sentence, key, line, paragraph))
        end = start + len(sentence)
    return pieces


def without_numbers(text: str) -> str:
    """A clock, a counter or an id does not make it another text."""
    return _NUMBER_OR_ID.sub("", text) if _DIGIT.search(text) else text


def shapes_of(texts: Sequence[str]) -> list[int]:
    """Hashes that are equal for texts which differ only in their numbers."""
    return text_hashes(map(without_numbers, texts))


def is_a_date(text: str) -> bool:
    """The names of days and months differ by language, but a year and a time look the same in most."""
    return len(text) <= _MAX_DATE_CHARS and _DATE.search(text) is not None


def are_instructions(texts: Sequence[str]) -> bool:
    return 0 < len(texts) <= 2 * sum(map(gives_an_order, texts))
