"""One request, read lazily: a message is parsed and counted only when something asks for it."""

from collections.abc import Iterator
from itertools import chain
from typing import Any

from histwatch._analysis.entries import REPLY, RESULT, Entry
from histwatch._analysis.reading import Reading, read, to_entry
from histwatch._analysis.sections import Splitter
from histwatch._fingerprint import NESTED, fingerprint, hashable
from histwatch._model import Message, Request
from histwatch._tokens.counter import Counter


class Prompt:
    """A head of system messages, then a body of wire items. Positions are in the body."""

    __slots__ = (
        "_readings",
        "body",
        "counter",
        "digest",
        "head",
        "head_digest",
        "request",
        "splitter",
        "values",
    )

    def __init__(self, request: Request, counter: Counter, splitter: Splitter) -> None:
        self.request, self.counter, self.splitter = request, counter, splitter
        self.head = [Message("system", request.instructions)] if request.instructions else []
        start = 0
        for item in request.items:
            message = request.parse(item)
            if message.role != "system":
                break
            self.head.append(message)
            start += 1
        self.head_digest = hash(tuple([message.text for message in self.head]))
        self.body = body = request.items[start:]
        self._readings: dict[int, Reading] = {}
        # The body's values in one flat tuple, so that a known prefix is confirmed by one hash, in C.
        try:
            self.values: tuple[Any, ...] = tuple(chain.from_iterable(map(dict.values, body)))
            try:
                self.digest = hash(self.values)
            except TypeError:
                self.values = tuple([hashable(v) if type(v) in NESTED else v for v in self.values])
                self.digest = hash(self.values)
        except TypeError:
            self.values = tuple(map(fingerprint, body))
            self.digest = hash(self.values)

    def reading(self, position: int) -> Reading:
        reading = self._readings.get(position)
        if reading is None:
            reading = self._readings[position] = read(self.request.parse(self.body[position]), self.splitter)
        return reading

    def entry(self, position: int) -> Entry:
        return to_entry(self.reading(position), fingerprint(self.body[position]), self.counter)

    def dialogue_before(self, end: int) -> Iterator[tuple[int, Reading]]:
        """The dialogue before a position, newest first."""
        for position in range(end - 1, -1, -1):
            reading = self.reading(position)
            if reading.kind <= RESULT:
                yield position, reading

    def last_reply(self) -> int | None:
        for position in range(len(self.body) - 1, -1, -1):
            if self.reading(position).kind == REPLY:
                return position
        return None

    def tool_name(self, position: int) -> str | None:
        """The tool that a message calls or answers."""
        message = self.reading(position).message
        if message.tool_calls:
            return message.tool_calls[0].name
        if message.tool_results:
            answered = max(message.tool_results, key=lambda result: len(result.text)).call_id
            for earlier in range(position - 1, max(position - 65, -1), -1):
                for call in self.reading(earlier).message.tool_calls:
                    if call.id == answered:
                        return call.name
        return None
