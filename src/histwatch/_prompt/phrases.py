"""Know a model's words again when an app stores them in another form, or quotes them in other text.

A text is known by the hashes of its phrases. They survive JSON, tags, a speaker's name and a suffix.
"""

import json
import re
from collections.abc import Collection, Iterator, Sequence

from histwatch._hashing import bytes_hashes, text_hash, text_hashes
from histwatch._model import Message
from histwatch._prompt.message import USER, english_length, text_outside
from histwatch._prompt.prompt import Prompt

_PHRASE = re.compile(r"\w[\w ,，、*-]{6,}")
_MIN_PHRASE_CHARS = 20  # in English; a shorter phrase does not tell replies apart
# The same phrases, with no spaces at their end and no short ones. It takes a third of the time.
_ASCII_PHRASE = re.compile(rb"[A-Za-z0-9_][A-Za-z0-9_ ,-]{%d,}[A-Za-z0-9_,-]" % (_MIN_PHRASE_CHARS - 2))
_HELD_SHARE = 0.75  # of a text's phrases; an app may change how the text begins or ends

# How much is read, from the end of a text.
_MAX_CHARS = 20_000
_MAX_SYSTEM_CHARS = 4_000
_MAX_QUESTION_CHARS = 300

_DATA_ENDINGS = ("}", "]", ">")
_ESCAPES = re.compile(r"(?:\\u[0-9a-fA-F]{4})+")
_THOUGHTS = re.compile(r"\s*<(\w+)>.*?</\1>\s*(?=\S)", re.DOTALL)


def phrases_in(text: str) -> list[int]:
    text = without_markdown(text[-_MAX_CHARS:])
    if "\\" in text:  # It may be text inside JSON.
        text = _ESCAPES.sub(_unescaped, text).replace("\\n", "\n")
    if text.isascii():
        return bytes_hashes(_ASCII_PHRASE.findall(text.encode()))
    phrases = map(str.rstrip, _PHRASE.findall(text))
    return text_hashes([phrase for phrase in phrases if english_length(phrase) >= _MIN_PHRASE_CHARS])


def without_markdown(text: str) -> str:
    """Voice apps store a reply without the stars that mark bold text."""
    return text.replace("*", "")


def _unescaped(escapes: re.Match[str]) -> str:
    return str(json.loads(f'"{escapes[0]}"'))


def phrases_and_ends(text: str) -> Iterator[tuple[int, int]]:
    """Each phrase near the end of a text, and the position at which it ends."""
    for match in _PHRASE.finditer(text, max(len(text) - _MAX_CHARS, 0)):
        phrase = without_markdown(match[0]).rstrip()
        if english_length(phrase) >= _MIN_PHRASE_CHARS:
            yield text_hash(phrase), match.end()


def phrases_of_reply(messages: Sequence[Message]) -> list[int]:
    """Of its text and its tool calls. Apps do not keep the thoughts that some models begin with."""
    phrases = []
    for message in messages:
        if message.role != "assistant":
            continue
        thoughts = _THOUGHTS.match(message.text)
        phrases += phrases_in(message.text[thoughts.end() :] if thoughts else message.text)
        for call in message.tool_calls:
            phrases += phrases_in(call.arguments)
    return list(dict.fromkeys(phrases))


def phrases_in_system_prompt(prompt: Prompt) -> list[int]:
    return [phrase for message in prompt.system for phrase in phrases_in(message.text[-_MAX_SYSTEM_CHARS:])]


def last_phrase(question: str) -> int:
    """Apps put their own text before the user's words. It is 0 if the last line is as short as "yes"."""
    line = question[-_MAX_QUESTION_CHARS:].rstrip().rpartition("\n")[2]
    phrases = phrases_in(line)
    return phrases[-1] if phrases else 0


def first_phrase(question: str) -> int:
    return next(iter(phrases_in(question[:_MAX_QUESTION_CHARS])), 0)


def question_of(prompt: Prompt) -> int | None:
    """The last phrase of the user's input. It is None in a tool loop, and 0 if the input is short."""
    question = None
    for parsed in prompt.dialogue_newest_first():
        if parsed.kind != USER:
            break
        text = parsed.message.text
        if parsed.sections:
            text = text_outside(text, parsed.sections)
        question = last_phrase(text)
        if not text.endswith(_DATA_ENDINGS):  # some apps send their state after the input
            break
    return question


def is_held(phrases: Sequence[int], text: Collection[int]) -> bool:
    """Whether a text has nearly all of the phrases. Replies that only open or close alike do not."""
    return bool(phrases) and sum([phrase in text for phrase in phrases]) >= _HELD_SHARE * len(phrases)


def one_holds_the_other(first: Sequence[int], second: Sequence[int]) -> bool:
    return is_held(first, set(second)) or is_held(second, set(first))
