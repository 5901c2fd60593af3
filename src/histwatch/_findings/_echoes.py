"""The newest user message or the last reply, sent twice."""

from dataclasses import dataclass

from histwatch._prompt.message import REPLY, USER, ParsedMessage, english_length
from histwatch._prompt.prompt import Prompt

_MIN_CHARS = 16  # people do say "no no" and "好的好的"
_MAX_LABEL_CHARS = 80  # of a time or a speaker's name, before one of the copies
_NEWEST = "The newest message"


@dataclass(slots=True)
class Echo:
    subject: str  # of the sentence that tells of it
    position: int
    tokens: int  # of the copy


def echo_in(prompt: Prompt) -> Echo | None:
    later = None  # the position of the user message after this one
    for position in reversed(range(len(prompt.items))):
        parsed = prompt.at(position)
        if parsed.kind not in (USER, REPLY):
            continue
        if half := _doubled_half(parsed.message.text):
            subject = _NEWEST if parsed.kind == USER else "The last reply"
            return Echo(subject, position, prompt.counter.text(half))
        if parsed.kind == REPLY:
            break
        if not parsed.message.text:
            continue
        if later is not None:
            if not _say_the_same(parsed, prompt.at(later)):
                break
            return Echo(_NEWEST, later, prompt.counter.message(prompt.at(later).message))
        later = position
    return None


def _doubled_half(text: str) -> str | None:
    """Clients join two messages of one role into one."""
    middle = len(text) // 2
    if text[:4] not in text[middle : middle + 6]:  # this spares most texts a copy
        return None
    half = text[:middle].strip()
    return half if half == text[middle:].strip() and english_length(half) >= _MIN_CHARS else None


def _say_the_same(first: ParsedMessage, second: ParsedMessage) -> bool:
    if first.key == second.key:
        return True
    bare, labelled = sorted((first.message.text, second.message.text), key=len)
    has_short_label = len(labelled) - len(bare) <= _MAX_LABEL_CHARS
    return has_short_label and english_length(bare) >= _MIN_CHARS and labelled.endswith(bare)
