"""Which facts does a text hold? The findings and the remedies both ask here, so that they agree.

A fact is a text or a pattern that the app declared. A detail is a code, an address or a number that histwatch
finds by itself, in English or in Chinese.
"""

import re
import unicodedata
from collections.abc import Collection, Iterable, Iterator

from histwatch._hashing import text_hash
from histwatch._model import Message

_MAX_SEARCHED_CHARS = 200_000  # of each message
_MAX_WORD_CHARS = 100

# json.dumps writes Chinese like this unless it is told not to, and JSON inside JSON doubles the backslash.
_ESCAPED = re.compile(r"\\{1,4}u([0-9a-fA-F]{4})")

# Thai, Chinese, Japanese and Korean put no space around a code, and `\b` takes their letters for part of it.
_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\uf900-\ufaff"
# JSON writes a line break, and often such a letter, as an escape that ends in a letter or a digit.
_UNSPACED_RUN = re.compile(rf"[{_UNSPACED}]+|(?:\\u[0-9a-fA-F]{{4}}|\\[nrt])+")
_LOOKS_FOR_WORD_EDGES = re.compile(r"\\b|\(\?<?!\\w\)")

# Every detail below has an at sign, or a digit that does not stand alone, as those of a numbered list do.
_SIGN_OF_DETAIL = re.compile(r"[0-9@](?:(?<=@)|(?<=[A-Z].)|[_.+-]*[A-Za-z0-9]| [A-Z])")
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


def searched_text(message: Message) -> str:
    """All of a message in which the model can read a fact."""
    arguments = [call.arguments for call in message.tool_calls]
    results = [result.text for result in message.tool_results]
    return _unescaped(
        " ".join([message.text, *arguments, *results, message.other_text])[:_MAX_SEARCHED_CHARS]
    )


def texts_in(text: str, facts: Collection[str]) -> list[str]:
    """The facts that the text holds, in any case, and also where JSON has escaped their letters."""
    if not facts:
        return []
    searched = _unescaped(text).casefold()
    return [fact for fact in facts if fact in text or fact.casefold() in searched]


def _unescaped(text: str) -> str:
    return _ESCAPED.sub(lambda escape: chr(int(escape[1], 16)), text)


def matches_in(text: str, patterns: Iterable[re.Pattern[str]]) -> list[str]:
    """The matches of the patterns, once each."""
    found: list[str] = []
    for pattern in patterns:
        found += (match.group() for match in pattern.finditer(text))
        if _LOOKS_FOR_WORD_EDGES.search(pattern.pattern):
            found += _matches_between_scripts(pattern, text)
    return [match for match in dict.fromkeys(found) if match]


def _matches_between_scripts(pattern: re.Pattern[str], text: str) -> list[str]:
    spaced = _UNSPACED_RUN.sub(r" \g<0> ", text)
    if spaced == text:
        return []
    matches = (match.group() for match in pattern.finditer(spaced))
    return [match for match in matches if match in text]


def may_hold_details(text: str) -> bool:
    """It is several times quicker than the patterns."""
    return not text.isascii() or _has_sign_of_detail(text)


def _has_sign_of_detail(text: str) -> bool:
    for character in "1234567890@":  # most texts have none, and this shows it sooner than a pattern
        if character in text:
            return _SIGN_OF_DETAIL.search(text) is not None
    return False


def details_in(text: str) -> Iterator[int]:
    """A hash of each, which is the same for its usual spellings."""
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text)  # Chinese keyboards also type wide digits and letters
        yield from map(text_hash, _CHINESE_STREET.findall(text))
        text = _SPOKEN_NUMBER.sub(lambda number: number[0].translate(_AS_DIGITS), text)
    if not _has_sign_of_detail(text):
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
