"""All that one call sends. A message is parsed only when something asks for it."""

import re
from collections.abc import Collection, Iterator, Mapping
from itertools import chain, pairwise

from xxhash import xxh3_64

from histwatch._hashing import CANNOT_PACK, fingerprint, pack, text_hash, value_hash
from histwatch._model import Message, Request
from histwatch._prompt import text_tools
from histwatch._prompt.claims import LeadIn
from histwatch._prompt.message import (
    CONTEXT,
    DIALOGUE,
    REPLY,
    RESULT,
    SYSTEM,
    USER,
    ParsedMessage,
    as_result,
    is_call_id,
    parse,
    reply_key,
    with_text_result,
)
from histwatch._prompt.pieces import without_numbers
from histwatch._prompt.sections import Splitter
from histwatch._prompt.tool_names import ToolNames
from histwatch._prompt.wording import is_a_question
from histwatch._tokens.counter import Counter

MAX_EXAMPLE_MESSAGES = 16
_MAX_CALL_DISTANCE = 64  # messages searched, before a tool result, for its call
_MAX_RESULTS = 16  # in a row, each in a user message of its own
_NEAR_MESSAGES = 8  # searched for a person's message: before a result, and then at the start
_MAX_NOTE_CHARS = 2_000
_SENTENCE = re.compile(r"(?:[^\W\d_]+,? ){4}|[^\x00-\u0dff]{8}")  # more than the "yes" that people repeat


class Prompt:
    """The system prompt, then the messages. A position counts from the first of those messages."""

    __slots__ = (
        "_confirmed",
        "_fingerprints",
        "_messages",
        "_packed",
        "_packed_hash",
        "_parsed",
        "app_texts",
        "counter",
        "examples_length",
        "items",
        "lead_ins",
        "provider_holds_history",
        "request",
        "splitter",
        "system",
        "system_digest",
        "tool_names",
    )

    def __init__(
        self,
        request: Request,
        counter: Counter,
        splitter: Splitter,
        tool_names: ToolNames,
        app_texts: Mapping[int, bool],
    ) -> None:
        self.request = request
        self.app_texts = app_texts  # as in Profiles
        self.counter = counter
        self.splitter = splitter
        self.tool_names = tool_names
        self.provider_holds_history = request.history != "resent"  # then the prompt has only what is new

        self.system = [Message("system", request.instructions)] if request.instructions else []
        start = 0
        for item in request.items:
            message = request.parse(item)
            if message.role != "system":
                break
            self.system.append(message)
            start += 1
        self.system_digest = system_digest(self.system)

        self.items = request.items[start:]  # still in wire form
        self.examples_length = 0  # the messages up to the last example that the app wrote
        self.lead_ins: Mapping[int, LeadIn] = {}  # those that its caller is known to use
        self._fingerprints: list[int] = []
        self._messages: dict[int, Message] = {}
        self._parsed: dict[int, ParsedMessage] = {}
        self._packed = _packed(self.items)
        self._packed_hash: int | None = None
        self._confirmed: int | None = None

    # Most prompts start with the last one. One hash of the packed messages shows that, with no Python loop.

    def packed_digest(self) -> tuple[int, int]:
        """The size and the hash by which a later prompt can show that it starts with this one."""
        if not self._packed:
            return 0, 0
        if self._packed_hash is None:
            self._packed_hash = xxh3_64(self._packed).intdigest()
        return len(self._packed), self._packed_hash

    def starts_with(self, packed_size: int, packed_hash: int) -> bool:
        """True if the messages start with the same bytes. False proves nothing: a marker may have moved."""
        if packed_hash == self._confirmed:
            return True
        running = xxh3_64(self._packed[:packed_size])
        if not packed_size or running.intdigest() != packed_hash:
            return False
        running.update(self._packed[packed_size:])
        self._packed_hash = running.intdigest()
        self._confirmed = packed_hash
        return True

    def note_start(self, packed_hash: int) -> None:
        """The messages of the prompt with this hash have been found here, one by one."""
        self._confirmed = packed_hash or None

    def fingerprint(self, position: int) -> int:
        """It changes with any edit that the model can read."""
        return (self.request.identity or fingerprint)(self.items[position])

    def fingerprints(self, number: int) -> list[int]:
        """Of the first messages."""
        if len(self._fingerprints) != number:
            self._fingerprints = list(map(self.request.identity or fingerprint, self.items[:number]))
        return self._fingerprints

    def message(self, position: int) -> Message:
        message = self._messages.get(position)
        if message is None:
            message = self._messages[position] = self.request.parse(self.items[position])
        return message

    def at(self, position: int) -> ParsedMessage:
        parsed = self._parsed.get(position)
        if parsed is not None:
            return parsed
        parsed = parse(self.message(position), self.splitter)
        if parsed.kind == USER and position:
            previous = self.message(position - 1)
            if previous.role == "assistant":
                parsed = with_text_result(parsed, previous)
                if not parsed.result_chars and (form := text_tools.form_of(previous.text)):
                    parsed = self._answer_to_data(parsed, position, form)
            else:
                parsed = self._beside_a_result(parsed, position)
        elif parsed.kind == SYSTEM and position and self._is_result_as_system(parsed, position):
            parsed = as_result(parsed.message, self.at(position - 1).key)
        elif parsed.kind == RESULT and not all(is_call_id(r.call_id) for r in parsed.message.tool_results):
            parsed.key = value_hash((parsed.key, self._place_of_result(position)))
        self._parsed[position] = parsed
        return parsed

    def _is_result_as_system(self, parsed: ParsedMessage, position: int) -> bool:
        """It follows a reply that ends with code or data, and the model goes on with no new input."""
        reply = self.message(position - 1)
        if reply.role != "assistant" or reply.tool_calls or parsed.sections:
            return False
        if not (text_tools.form_of(reply.text) or text_tools.is_tool_call(reply.text)):
            return False
        following = range(position + 1, min(position + _MAX_RESULTS, len(self.items)))
        roles = (self.message(later).role for later in following)
        return next((role for role in roles if role != "system"), None) != "user"

    def _answer_to_data(self, parsed: ParsedMessage, position: int, form: int) -> ParsedMessage:
        """A user message after a reply that ends with data. It is a tool's result, or a person's answer."""
        text = parsed.message.text
        wrapper = text_tools.wrapper_of(text)
        if not wrapper:
            parsed.answered_form = form
            return parsed
        if wrapper == self._wrapper_of_people(position):
            return parsed
        # People paste errors and data after code. After other replies, data is hardly ever theirs.
        people_answer = form in self.app_texts
        reply = self.message(position - 1)
        if text_tools.is_data(text) and not (people_answer and text_tools.ends_with_code(reply.text)):
            return as_result(parsed.message, reply_key(reply))
        if people_answer:
            return parsed
        parsed.shape = wrapper
        if wrapper in self.app_texts:
            parsed.kind = RESULT
            parsed.result_chars = len(text)
        return parsed

    def _wrapper_of_people(self, position: int) -> int:
        """That of the nearest earlier user message that answers no data. A long tool loop is skipped."""
        recent = range(max(position - _NEAR_MESSAGES, 0), position - 1)
        for earlier in chain(reversed(recent), range(min(recent.start, _NEAR_MESSAGES))):
            if self.message(earlier).role != "user":
                continue
            if earlier == 0 or not self._may_be_a_result(earlier):
                return text_tools.wrapper_of(self.message(earlier).text)
        return 0

    def _may_be_a_result(self, position: int) -> bool:
        before = self._before_user_messages(position)
        return before.role == "tool" or (before.role == "assistant" and text_tools.form_of(before.text) != 0)

    def _before_user_messages(self, position: int) -> Message:
        earlier = position - 1
        while earlier > max(position - _MAX_RESULTS, 0) and self.message(earlier).role == "user":
            earlier -= 1
        return self.message(earlier)

    def _beside_a_result(self, parsed: ParsedMessage, position: int) -> ParsedMessage:
        """A user message after a tool's result may be one more result, or a note such as a heartbeat."""
        if self._before_user_messages(position).role not in ("tool", "assistant"):
            return parsed
        previous = self.at(position - 1)
        if previous.kind != RESULT:
            return parsed
        text = parsed.message.text
        if not text.strip() and {media.kind for media in parsed.message.media} == {"image"}:
            return as_result(parsed.message, previous.key)  # many APIs take no picture in a tool's message
        wrapper = text_tools.wrapper_of(text) if previous.result_chars else 0
        if wrapper and wrapper == text_tools.wrapper_of(previous.message.text):
            return as_result(parsed.message, previous.key)
        if label := self._label_of_note(text.strip(), position):
            parsed.shape = label  # the lines under it may be new each time, as recalled memories are
        elif len(text) <= _MAX_NOTE_CHARS and _SENTENCE.search(text):
            parsed.shape = text_hash(without_numbers(text))
        if parsed.shape in self.app_texts:
            parsed.kind = RESULT
        return parsed

    def _label_of_note(self, text: str, position: int) -> int:
        """The label above a block that follows a result. 0 if people may write such a message here."""
        if "\n" not in text or is_a_question(text):
            return 0
        recent = map(self.message, range(max(position - _MAX_CALL_DISTANCE, 0), position))
        for first, second in pairwise(recent):
            if (first.role, second.role) == ("tool", "user") and not text_tools.wrapper_of(second.text):
                return 0  # this app's turns can end with a result
        label = text_tools.wrapper_of(text)
        return 0 if label == self._wrapper_of_people(position) else label

    def read_shapes_again(self) -> None:
        """A shape has just proved to be the app's."""
        self._parsed = {at: parsed for at, parsed in self._parsed.items() if not parsed.shape}

    def _place_of_result(self, position: int) -> tuple[int, int]:
        """The key of the reply that a tool result answers, and how far after that reply it stands."""
        for earlier in reversed(range(max(position - _MAX_CALL_DISTANCE, 0), position)):
            if self.message(earlier).tool_calls:
                return self.at(earlier).key, position - earlier
        return 0, 0

    def opening(self, most: int) -> list[ParsedMessage]:
        return [self.at(position) for position in range(min(len(self.items), most))]

    def last(self) -> ParsedMessage | None:
        return self.at(len(self.items) - 1) if self.items else None

    def leave_out_examples(self, example_replies: Collection[int]) -> None:
        """Take the examples with which the app opens every chat out of the dialogue."""
        for position in range(min(len(self.items) - 1, MAX_EXAMPLE_MESSAGES)):
            parsed = self.at(position)
            if parsed.kind == REPLY and parsed.key in example_replies:
                self.examples_length = position + 1
            elif parsed.kind in (REPLY, RESULT):
                break
        for parsed in self.opening(self.examples_length):
            if parsed.kind in DIALOGUE:
                parsed.kind = CONTEXT

    def take_start_as_result(self) -> None:
        """The provider holds a tool call that waits for an answer, so a lone user message is that answer."""
        if len(self.items) == 1 and self.at(0).kind == USER:
            self.at(0).kind = RESULT
            self.at(0).result_chars = len(self.at(0).message.text)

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
        for position in reversed(range(len(self.items))):
            parsed = self.at(position)
            if parsed.kind in DIALOGUE:
                return parsed if parsed.kind == USER else None
        return None

    def has_reply(self) -> bool:
        return self.last_reply_position() is not None

    def has_input_after_a_reply(self) -> bool:
        has_input = False
        for parsed in self.dialogue_newest_first():
            if has_input and parsed.kind == REPLY:
                return True
            has_input = has_input or parsed.kind == USER
        return False

    def tool_name(self, position: int) -> str | None:
        """The tool that a message calls or answers, if its name may be shown."""
        message = self.message(position)
        if message.tool_calls:
            return self.tool_names.shown(message.tool_calls[0])
        if not message.tool_results:
            return None
        largest = max(message.tool_results, key=lambda result: len(result.text))
        for earlier in reversed(range(max(position - _MAX_CALL_DISTANCE, 0), position)):
            for call in self.message(earlier).tool_calls:
                if call.id == largest.call_id:
                    return self.tool_names.shown(call)
        return None


def system_digest(messages: list[Message]) -> int:
    return value_hash([message.text for message in messages])


def _packed(items: object) -> memoryview:
    """The items as msgpack, without the length of the list that stands before them."""
    try:
        packed = memoryview(pack(items))
    except CANNOT_PACK:
        return memoryview(b"")
    header_size = {0xDC: 3, 0xDD: 5}.get(packed[0], 1)
    return packed[header_size:]
