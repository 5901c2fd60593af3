"""Count the tokens of a text, with a vocabulary or by an estimate.

Any text takes bounded time, and a long one that hardly changed costs little.
"""

import re
import string
from collections.abc import Callable, Iterator

from histwatch._cache import Cache
from histwatch._tokens import time_limit

MAX_COUNTED_CHARS = 1_000_000  # a longer text is estimated from samples

# tiktoken's time is quadratic in a run of like characters before 0.13, and a very long run makes it panic.
_MIN_PIECE = 1024
_MAX_PIECE = 2048
_UNBROKEN_PIECE = 256  # where no word ends; such a cut may add a token
_SAMPLES = 64
_SAMPLE_CHARS = 1024
_QUICK_SAMPLES = 12  # under a time limit
_QUICK_SAMPLE_CHARS = 256
_MAX_REMEMBERED_PIECES = 8192

# Both vocabularies always end a token at these places, so a cut there changes no count.
_LINE_END = re.compile(r"\n(?=[^\s/])")
_WORD_END = re.compile(r'[^\W_](?=[ ,.:"，。])')


class TextCounter:
    def __init__(self, count_piece: Callable[[str], int]) -> None:
        self._count_piece = count_piece
        self._known: Cache[int, int] = Cache(_MAX_REMEMBERED_PIECES)  # by hash: no text is kept

    def count(self, text: str) -> int:
        if not text:
            return 0
        if limit := time_limit.current():
            return self._count_within(limit, text)
        size = len(text)
        if size <= _MAX_PIECE:
            return self._count_piece(text)
        if size <= MAX_COUNTED_CHARS:
            return sum(map(self._remembered, _pieces(text)))
        return self._sampled(text)

    def _count_within(self, limit: time_limit.TimeLimit, text: str) -> int:
        if limit.has_passed:
            return limit.estimate(text)
        if len(text) > MAX_COUNTED_CHARS:
            return self._sampled_quickly(limit, text)
        if len(text) <= _MAX_PIECE:
            tokens = self._count_piece(text)
            limit.learn(text, tokens)
            return tokens
        tokens = 0
        done = 0
        for piece in _pieces(text):
            if limit.has_passed:
                return tokens + self._sampled_quickly(limit, text[done:])
            counted = self._remembered(piece)
            limit.learn(piece, counted)
            tokens += counted
            done += len(piece)
        return tokens

    def _sampled_quickly(self, limit: time_limit.TimeLimit, text: str) -> int:
        if len(text) <= _QUICK_SAMPLES * _QUICK_SAMPLE_CHARS:
            return self._count_piece(text)
        tokens = self._sampled(text, _QUICK_SAMPLES, _QUICK_SAMPLE_CHARS)
        limit.learn(text, tokens)
        return tokens

    def _sampled(self, text: str, samples: int = _SAMPLES, sample_chars: int = _SAMPLE_CHARS) -> int:
        size = len(text)
        starts = (size * i // samples for i in range(samples))
        sampled = sum(self._count_piece(text[start : start + sample_chars]) for start in starts)
        return sampled * size // (samples * sample_chars)

    def _remembered(self, piece: str) -> int:
        key = hash(piece)
        tokens = self._known.get(key)
        if tokens is None:
            tokens = self._count_piece(piece)
            self._known.put(key, tokens)
        return tokens


def _pieces(text: str) -> Iterator[str]:
    """Line ends come first, since they keep their places when an earlier line changes its length."""
    start = 0
    while len(text) - start > _MAX_PIECE:
        low = start + _MIN_PIECE
        high = start + _MAX_PIECE
        cut = _LINE_END.search(text, low, high) or _WORD_END.search(text, low, high)
        end = cut.end() if cut else start + _UNBROKEN_PIECE
        yield text[start:end]
        start = end
    yield text[start:]


# The estimate's weights are tokens per occurrence, fitted by least squares on prose in 22 languages, prompts,
# code and JSON: see docs/accuracy.md.

# An ASCII text is reduced to its shape: "Hi, 42" becomes "Aa. 00".
_SHAPE = bytes.maketrans(
    (string.ascii_lowercase + string.ascii_uppercase + string.digits + string.punctuation + "\t").encode(),
    b"a" * 26 + b"A" * 26 + b"0" * 10 + b"." * 32 + b" ",
)
_SHAPE_WEIGHTS = (
    (b" a", 0.58),  # a word
    (b"a", 0.07),
    (b"A", 0.46),
    (b"aA", 0.29),
    (b".", 0.24),
    (b"  a", 0.87),  # an indent
    (b"  .", 0.94),
)
_RARE_LETTERS = b"jkqvz"  # a sign of Latin-script languages other than English
_PER_RARE_LETTER = 0.93

# Each table keeps one class as "x", so that " x" marks where a run of it begins.
_RUN_WEIGHTS = tuple(
    (bytes(ord("x" if chr(byte) in members else " ") for byte in range(256)), weight)
    for members, weight in ((string.digits, 1.75), (string.punctuation, 0.79))
)

# The most that one token holds.
_DIGITS_PER_TOKEN = 3
_CHARS_PER_TOKEN = 128

# The first byte of a character in UTF-8 tells its script. Each weight holds up to the byte named.
_SCRIPT_WEIGHTS = (
    (0xCD, 0.74),  # accented Latin
    (0xCF, 0.39),  # Greek
    (0xD3, 0.31),  # Cyrillic
    (0xD7, 0.45),  # Armenian, Hebrew
    (0xDF, 0.36),  # Arabic
    (0xE1, 0.38),  # Indic scripts, Thai, Georgian, Vietnamese vowels
    (0xE2, 1.22),  # dashes, quotes, symbols
    (0xE3, 0.63),  # kana
    (0xE9, 0.83),  # Han
    (0xED, 0.65),  # Hangul
    (0xEF, 0.5),  # full-width punctuation
    (0xFF, 1.5),  # emoji
)
_PER_FIRST_BYTE = [next(weight for last, weight in _SCRIPT_WEIGHTS if byte <= last) for byte in range(256)]
_ASCII_AND_LATER_BYTES = bytes(range(0xC0))


def estimate(text: str) -> int:
    """o200k's count with no vocabulary, from a few passes over the text's bytes."""
    data = b" " + text.encode("utf-8", "replace")
    shape = data.translate(_SHAPE)
    tokens = _PER_RARE_LETTER * (len(data) - len(data.translate(None, _RARE_LETTERS)))
    for pattern, weight in _SHAPE_WEIGHTS:
        tokens += weight * shape.count(pattern)
    for table, weight in _RUN_WEIGHTS:
        tokens += weight * data.translate(table).count(b" x")
    if not text.isascii():
        firsts = data.translate(None, _ASCII_AND_LATER_BYTES)
        tokens += sum(_PER_FIRST_BYTE[byte] * firsts.count(byte) for byte in set(firsts))
    fewest_for_digits = shape.count(b"0") // _DIGITS_PER_TOKEN
    fewest_for_length = len(text) // _CHARS_PER_TOKEN
    return max(round(tokens), fewest_for_digits, fewest_for_length, 1)
