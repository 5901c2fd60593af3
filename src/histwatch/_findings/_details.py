"""Codes, addresses and numbers in a text, in English and in Chinese."""

import re
import unicodedata
from collections.abc import Iterator

from histwatch._hashing import text_hash

_MAX_WORD_CHARS = 100

_WORD = re.compile(r"[A-Za-z0-9][A-Za-z0-9_@.+-]{4,}")
# An email address, a word with four digits, or a code in capitals. "python3.12" and "gpt-4o" are not.
_DETAIL = re.compile(r"[^@]+@[^@]+\.[A-Za-z]+|(?:[^0-9]*[0-9]){4}.*|(?=.*[0-9])[A-Z0-9]+")
# A summary writes dates, amounts with a unit and ranges in other forms, so their absence proves nothing.
_OFTEN_REWORDED = re.compile(r"\d{4}-\d\d-\d\d.*|\d+(\.\d+)?-?[a-z-]+|\d{1,4}[.-]\d{1,4}|.{,4}")
_CHINESE_UNIT = re.compile(r" ?(?:[元块步米克卡]|公[里斤]|千[克卡米]|毫[升克米]|大卡|美元)")
_CURRENCIES = ("$", "€", "£", "¥")
_ROUND_AMOUNT = re.compile(r"[1-9][0-9]{1,3}000")
# The kind of street is left out, because it is often shortened.
_STREET = re.compile(
    r"(?<![0-9A-Za-z])(\d{1,5} (?:[A-Z][a-z]+ ){1,3}?)"
    r"(?:St|Street|Ave|Avenue|Road|Rd|Lane|Ln|Drive|Dr|Boulevard|Blvd)(?![a-z])"
)
# A phone number, which people group in many ways. The country's code is left out.
_PHONE = re.compile(
    r"(?<![0-9A-Za-z-])(?:\+[0-9]{1,3}[ -]?)?"
    r"\(?([0-9]{3})\)?[ .-]?([0-9]{3,4})[ .-]?([0-9]{4})(?![0-9A-Za-z@])"
)

# Chinese has no spaces, so a street is known by the two characters before its kind. Its number may be
# written in digits or in characters, and is left out. "3号线" is a metro line, and "知道" means "to know".
_CHINESE_STREET = re.compile(
    r"([\u4e00-\u9fff]{2}(?:路|街|大道|巷|弄|胡同)) ?"
    r"[0-9零〇一二三四五六七八九十百千]{1,6} ?[号號弄](?![线線])"
)
# Speech recognisers write a phone or order number digit by digit.
_SPOKEN_NUMBER = re.compile(r"[零〇幺一二三四五六七八九]{6,}")
_AS_DIGITS = str.maketrans("零〇幺一二三四五六七八九", "001123456789")


def details_in(text: str) -> Iterator[int]:
    """A hash of each, which is the same for its usual spellings."""
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text)  # Chinese keyboards also type wide digits and letters
        yield from map(text_hash, _CHINESE_STREET.findall(text))
        text = _SPOKEN_NUMBER.sub(lambda number: number[0].translate(_AS_DIGITS), text)
    if not any(map(text.__contains__, "0123456789@")):  # this is several times quicker than the patterns
        return
    text = _PHONE.sub(r"\1\2\3", text)
    for match in _WORD.finditer(text):
        word = match[0][:_MAX_WORD_CHARS].rstrip(".-")
        if word.isalpha() or not _DETAIL.fullmatch(word) or _OFTEN_REWORDED.fullmatch(word):
            continue
        if not _is_amount(word, match):
            yield text_hash(word.lower())
    yield from map(text_hash, _STREET.findall(text))


def _is_amount(word: str, match: re.Match[str]) -> bool:
    text = match.string
    if text.endswith(_CURRENCIES, 0, match.start()):
        return True
    return word.isdigit() and bool(_ROUND_AMOUNT.fullmatch(word) or _CHINESE_UNIT.match(text, match.end()))
