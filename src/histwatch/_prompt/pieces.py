"""A text as lines and sentences. These are the pieces whose lives are followed, in any language."""

import re
from collections.abc import Sequence
from itertools import groupby

from msgspec import Struct

from histwatch._hashing import text_hash, text_hashes
from histwatch._prompt.claims import Kind
from histwatch._prompt.wording import gives_an_order

# No more than this is compared with other prompts.
_MAX_PIECES = 4_000
_MAX_CHARS = 200_000

_MAX_DATE_CHARS = 80
_OPENING_BYTES = 60
_END_BYTES = 20  # about four words of English, or seven characters of Chinese
_START_SEED = 3
_END_SEED = 4
_WORDS = r"[^\n.!?।؟。！？；]*"
# The stops in "a.txt", "1. First" and "3. Mai 2027" end no sentence.
_INNER_STOP = r"[.!?।؟](?! )|(?<=^\d)\. |(?<=\d)\. (?=\w{1,12} 20\d\d)"
_PIECE = re.compile(rf"\S{_WORDS}(?:(?:{_INNER_STOP}){_WORDS})*[^\n]?", re.MULTILINE)
_NUMBER_OR_ID = re.compile(r"\b[a-zA-Z]*\d[\w-]*", re.ASCII)
_DIGIT = re.compile(r"\d")
_DATE = re.compile(r"\d\D{1,20}20\d\d|20\d\d[-/.年] ?\d\d?[-/.月] ?\d|\d:\d\d|\d月\d")


class Piece(Struct, gc=False):
    text: str
    key: int  # a hash of the text
    shape: int  # a hash of it without its numbers
    line: int  # these two are numbers that the pieces of one line, or of one paragraph, have in common
    paragraph: int
    is_new: bool = False  # it was not there when the conversation began
    heading: Kind | None = None  # what a heading above it announces
    kind: Kind | None = None  # None for instructions


def sentences_of(text: str) -> list[str]:
    return list(map(str.rstrip, _PIECE.findall(text, 0, _MAX_CHARS)[:_MAX_PIECES]))


def pieces_of(text: str) -> list[Piece]:
    sentences = sentences_of(text)
    pieces = []
    end = line = paragraph = 0
    for sentence, key, shape in zip(sentences, text_hashes(sentences), shapes_of(sentences), strict=True):
        start = text.find(sentence, end)
        line_breaks = text.count("\n", end, start)
        line += line_breaks
        paragraph += line_breaks > 1
        pieces.append(Piece(sentence, key, shape, line, paragraph))
        end = start + len(sentence)
    return pieces


def joined(pieces: Sequence[Piece]) -> str:
    lines = groupby(pieces, key=lambda piece: piece.line)
    return "\n".join(" ".join([piece.text for piece in line]) for _, line in lines)


def opening_of(line: str) -> str:
    """Its first few words, which are as many in Chinese as in English."""
    return line[:_OPENING_BYTES].encode(errors="replace")[:_OPENING_BYTES].decode(errors="ignore").rstrip()


def without_numbers(text: str) -> str:
    """A clock, a counter or an id does not make it another text."""
    return _NUMBER_OR_ID.sub("", text) if _DIGIT.search(text) else text


def shapes_of(texts: Sequence[str]) -> list[int]:
    """Hashes that are equal for texts which differ only in their numbers."""
    return text_hashes(map(without_numbers, texts))


def ends_of(text: str) -> tuple[int, ...]:
    """Hashes of how a text begins and ends. One of them mostly stays when an app fills in other values."""
    text = without_numbers(text)
    length = _END_BYTES if text.isascii() else _END_BYTES // 3 + 1
    label, colon, _ = text[:length].replace("：", ":").partition(":")
    return text_hash(label + colon, _START_SEED), text_hash(text[-length:], _END_SEED)


def is_a_date(text: str) -> bool:
    """The names of days and months differ by language, but the numbers look the same in most."""
    return len(text) <= _MAX_DATE_CHARS and _DATE.search(text) is not None


def are_instructions(texts: Sequence[str]) -> bool:
    return 0 < len(texts) <= 2 * sum(map(gives_an_order, texts))
