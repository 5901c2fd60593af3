"""All that one call sends. A message is parsed only when something asks for it."""

from collections.abc import Collection, Iterator

from histwatch._fingerprint import fingerprint
from histwatch._model import Message, Request
from histwatch._prompt.bulk_hash import BulkHash
from histwatch._prompt.message import (
    CONTEXT,
    DIALOGUE,
    REPLY,
    RESULT,
    USER,
    ParsedMessage,
    is_call_id,
    parse,
    with_text_result,
)
from histwatch._prompt.sections import Splitter
from histwatch._tokens.counter import Counter

MAX_CANNED_MESSAGES = 16
_MAX_CALL_DISTANCE = 64  # messages searched, before a tool result, for its call


class Prompt:
    """The system prompt, then the messages. A position counts from the first of those messages."""

    __slots__ = (
        "_messages",
        "_parsed",
        "canned_length",
        "counter",
        "hash",
        "items",
        "request",
        "splitter",
        "system",
        "system_digest",
    )

    def __init__(
        self, request: Request, counter: Counter, splitter: Splitter, canned_replies: Collection[int] = ()
    ) -> None:
        self.request = request
        self.counter = counter
        self.splitter = splitter

        self.system = [Message("system", request.instructions)] if request.instructions else []
        start = 0
        for item in request.items:
            message = request.parse(item)
            if message.role != "system":
                break
            self.system.append(message)
            start += 1
        self.system_digest = hash(tuple([message.text for message in self.system]))

        self.items = request.items[start:]  # still in wire form
        self.hash = BulkHash(list(map(request.identity, self.items)) if request.identity else self.items)
        self._messages: dict[int, Message] = {}
        self._parsed: dict[int, ParsedMessage] = {}
        self.canned_length = 0  # the messages up to the last example that the app wrote
        if canned_replies:
            self.leave_out_canned(canned_replies)

    def leave_out_canned(self, canned_replies: Collection[int]) -> None:
        """Take the opening examples out of the dialogue."""
        for position in range(min(len(self.items) - 1, MAX_CANNED_MESSAGES)):
            parsed = self.at(position)
            if parsed.kind == REPLY and parsed.key in canned_replies:
                self.canned_length = position + 1
            elif parsed.kind in (REPLY, RESULT):
                break
        for position in range(self.canned_length):
            if self.at(position).kind in DIALOGUE:
                self.at(position).kind = CONTEXT

    def take_start_as_result(self) -> None:
        """The provider holds a tool call that waits for an answer, so a lone user message is that answer."""
        if len(self.items) == 1 and self.at(0).kind == USER:
            self.at(0).kind = RESULT
            self.at(0).result_chars = len(self.at(0).message.text)

    def at(self, position: int) -> ParsedMessage:
        parsed = self._parsed.get(position)
        if parsed is None:
            parsed = parse(self._message(position), self.splitter)
            if parsed.kind == USER and position and self._message(position - 1).role == "assistant":
                parsed = with_text_result(parsed, self._message(position - 1))
            elif parsed.kind == RESULT and not all(
                is_call_id(r.call_id) for r in parsed.message.tool_results
            ):
                parsed.key = hash((parsed.key, self._place_of_result(position)))
            self._parsed[position] = parsed
        return parsed

    def fingerprint(self, position: int) -> int:
        """It changes with any edit that the model can read."""
        return (self.request.identity or fingerprint)(self.items[position])

    def _place_of_result(self, position: int) -> tuple[int, int]:
        """The key of the reply that a tool result answers, and how far after that reply it stands."""
        for earlier in reversed(range(max(position - _MAX_CALL_DISTANCE, 0), position)):
            if self._message(earlier).tool_calls:
                return self.at(earlier).key, position - earlier
        return 0, 0

    def _message(self, position: int) -> Message:
        message = self._messages.get(position)
        if message is None:
            message = self._messages[position] = self.request.parse(self.items[position])
        return message

    def last(self) -> ParsedMessage | None:
        return self.at(len(self.items) - 1) if self.items else None

    def dialogue_newest_first(self) -> Iterator[ParsedMessage]:
        for position in reversed(range(len(self.items))):
            parsed = self.at(position)
            if parsed.kind in DIALOGUE:
                yield parsed

    def last_reply_position(self) -> int | None:
        for position in reversed(range(len(self.items))):
            if self.at(position).kind == REPLY:
                return position
        return None

    def newest_input(self) -> ParsedMessage | None:
        """The user message with which the dialogue ends. None in a tool loop."""
        newest = next(self.dialogue_newest_first(), None)
        return newest if newest and newest.kind == USER else None

    def has_reply(self) -> bool:
        return self.last_reply_position() is not None

    def has_earlier_turn(self) -> bool:
        """Whether the user has spoken after a reply."""
        kinds = (parsed.kind for parsed in self.dialogue_newest_first())
        return USER in kinds and REPLY in kinds

    def tool_name(self, position: int) -> str | None:
        """The tool that a message calls or answers."""
        message = self.at(position).message
        if message.tool_calls:
            return message.tool_calls[0].name
        if not message.tool_results:
            return None
        largest = max(message.tool_results, key=lambda result: len(result.text))
        for earlier in reversed(range(max(position - _MAX_CALL_DISTANCE, 0), position)):
            for call in self.at(earlier).message.tool_calls:
                if call.id == largest.call_id:
                    return call.name
        return None
