"""Replies quoted inside other text: a summariser's transcript, or a history flattened into one message."""

import re
from collections.abc import Iterator, Sequence

from histwatch._analysis.reading import weight
from histwatch._model import Message

_MIN_CHARS = 30
_MAX_LINES = 500  # read from the end of a text
_TAGS = re.compile(r"^<[^<>]{1,80}>|</[^<>]{1,40}>$")
_LABEL = re.compile(r"[^:：]{1,60}[:：]\s*")
_JSON_TEXT = re.compile(r'"(?:text|content)": ?"([^"]*)"')


def quote_of(messages: Sequence[Message]) -> int:
    """A hash of a reply's last line, or 0 where that is too short to tell replies apart."""
    for message in reversed(messages):
        if message.role == "assistant" and message.text:
            line = message.text.rstrip().rpartition("\n")[2].strip()
            return hash(line) if weight(line) >= _MIN_CHARS else 0
    return 0


def quotes_in(text: str) -> Iterator[tuple[int, int]]:
    """Each hash that a line could be a quote of, with the line's end, from the last line back."""
    end = len(text)
    for line in reversed(text.rsplit("\n", _MAX_LINES)):
        if len(line) >= _MIN_CHARS // 3:
            bare = line.strip()
            yield hash(bare), end
            if "<" in bare:
                bare = _TAGS.sub("", bare).strip()
                yield hash(bare), end
            if label := _LABEL.match(bare):
                yield hash(bare[label.end() :]), end
            if '"' in bare:
                for field in _JSON_TEXT.findall(bare[-20_000:]):
                    yield hash(field.rpartition("\\n")[2].strip()), end
        end -= len(line) + 1
