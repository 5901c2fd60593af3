"""One message as the analysis sees it: its kind, its identity, the sections in it and its counts."""

import re
from collections.abc import Iterable, Sequence

from msgspec import Struct
from msgspec.structs import astuple

from histwatch._hashing import text_hash, value_hash
from histwatch._model import Message, ToolCall
from histwatch._prompt.sections import Section, Splitter
from histwatch._prompt.text_tools import result_length
from histwatch._tokens.counter import Counter
from histwatch._values import Value

# The kinds of message. They are numbers, so that a snapshot can pack them.
USER = 0  # what a person wrote
REPLY = 1  # what the model wrote
RESULT = 2  # what a tool returned
SYSTEM = 3  # instructions
CONTEXT = 4  # only state, memory, documents, a summary or reasoning
DIALOGUE = frozenset((USER, REPLY, RESULT))

# A key is hashed with a seed, so that it differs from every other hash of the same text.
USER_SEED = 1
REPLY_SEED = 2

# Google ADK gives an agent the words of other agents as user messages that end like this.
_RELAYED_ENDING = "<<<END_QUOTED_AGENT_CONTENT>>>"

_DIGIT = re.compile(r"\d")
_WORD = re.compile(r"[^\W\d]+|[1-9]\d*")
_MAX_ARGUMENT_CHARS = 4_000
_ID_BITS = (1 << 40) - 1  # of a tool call id's hash; a sum of many still fits in 64 bits
_MEASURED_CHARS = 1_000  # of a text that is not ASCII; the rest counts as one each


class ParsedMessage(Struct, gc=False):
    message: Message
    kind: int
    key: int = 0  # a hash of what was said; it stays the same when the app masks or wraps the message
    sections: tuple[Section, ...] = ()
    result_chars: int = 0  # at the start of a user message: a tool's result, written as text
    shape: int = 0  # of a user message that is the app's own if this shape comes again; 0 for any other
    answered_form: int = 0  # of the data or code that a person answers here in plain words


def parse(message: Message, splitter: Splitter) -> ParsedMessage:
    if message.role == "tool":
        call_ids = [result.call_id for result in message.tool_results]
        return ParsedMessage(message, RESULT, value_hash(call_ids))
    if message.role == "reasoning":
        return ParsedMessage(message, CONTEXT)

    sections = splitter.split(message.text, message.role) if message.text else ()
    if message.role == "system":
        return ParsedMessage(message, SYSTEM, sections=sections)

    said = (text_outside(message.text, sections) if sections else message.text).strip()
    if sections and not (said or message.media or message.tool_calls):
        return ParsedMessage(message, CONTEXT, sections=sections)
    if message.role == "assistant" or said.endswith(_RELAYED_ENDING):
        return ParsedMessage(message, REPLY, reply_key(message), sections)
    return ParsedMessage(message, USER, text_hash(said, USER_SEED), sections)


def with_text_result(parsed: ParsedMessage, reply: Message) -> ParsedMessage:
    """A user message, read again with the reply before it. It may answer a tool call written as text."""
    text = parsed.message.text
    length = result_length(text, reply.text)
    if length == 0:
        return parsed
    if length < len(text):
        return ParsedMessage(parsed.message, USER, parsed.key, result_chars=length)
    return as_result(parsed.message, reply_key(reply))


def as_result(message: Message, previous_key: int) -> ParsedMessage:
    """Its key comes from the message before it, so that it stays the same when the app masks the result."""
    return ParsedMessage(message, RESULT, value_hash((RESULT, previous_key)), result_chars=len(message.text))


def reply_key(message: Message) -> int:
    if message.tool_calls:
        # Frameworks reformat a call's arguments and remove the text beside it, so neither is in the key.
        return value_hash([_call_key(call) for call in message.tool_calls])
    return text_hash(message.text.strip(), REPLY_SEED)


def is_call_id(text: str) -> bool:
    """Gemini and Ollama give no id, so their formats put a name in its place."""
    return _DIGIT.search(text) is not None


def _call_key(call: ToolCall) -> int:
    if is_call_id(call.id) or len(call.arguments) > _MAX_ARGUMENT_CHARS:
        return value_hash((call.id, call.name))
    return value_hash((call.name, sorted(set(_WORD.findall(call.arguments)))))  # in any order and layout


def text_outside(text: str, sections: Sequence[Section]) -> str:
    """The text without the state, memory, documents and summaries in it."""
    if not sections:
        return text
    pieces = []
    start = 0
    for section in sections:
        pieces.append(text[start : section.start])
        start = section.end
    pieces.append(text[start:])
    return "".join(pieces)


def english_length(text: str) -> int:
    """A length that is fair across languages: one Chinese character says about as much as three letters."""
    if text.isascii():
        return len(text)
    measured = len(text[:_MEASURED_CHARS].encode(errors="replace"))
    return measured + max(len(text) - _MEASURED_CHARS, 0)


class Counts(Value):
    """The figures of a message that can be added up over many messages."""

    tokens: int = 0

    # These six are shares of `tokens`.
    system: int = 0
    state: int = 0
    memory: int = 0
    retrieval: int = 0
    summary: int = 0
    tool_result: int = 0

    pairing: int = 0  # a tool call adds its id's hash and a result subtracts it, so whole pairs sum to 0
    tool_blocks: int = 0  # tool calls and tool results

    # These four count messages.
    uncountable: int = 0  # its size can only be guessed
    marked: int = 0  # it has a section that a mark or a heading names
    inferred: int = 0  # it has a section that was told by its form
    injected: int = 0  # it holds state or memory

    @property
    def said(self) -> int:
        """The tokens that are in none of the six shares."""
        sections = self.state + self.memory + self.retrieval + self.summary
        return self.tokens - self.system - self.tool_result - sections


def add_up(many: Iterable[Counts]) -> Counts:
    columns = zip(*map(astuple, many), strict=True)
    return Counts(*map(sum, columns))


def count(parsed: ParsedMessage, counter: Counter, tokens: int | None = None) -> Counts:
    """`tokens` is its size, if that is known without counting."""
    message = parsed.message
    if tokens is None:
        counts = Counts(tokens=counter.message(message), uncountable=counter.guesses_message(message))
    else:
        counts = Counts(tokens)

    if parsed.result_chars:
        counts.tool_result = max(counts.tokens - counter.text(message.text[parsed.result_chars :]), 0)
        return counts
    if parsed.kind == RESULT:
        # Anthropic lets the user speak in the same message as the results.
        counts.tool_result = counts.tokens - counter.text(message.text)
        for result in message.tool_results:
            counts.pairing -= text_hash(result.call_id) & _ID_BITS
            counts.tool_blocks += 1
        return counts

    for call in message.tool_calls:
        counts.pairing += text_hash(call.id) & _ID_BITS
        counts.tool_blocks += 1
    if parsed.sections:
        _count_sections(parsed, counter, counts)
    if parsed.kind == SYSTEM:
        counts.system = counts.said
    return counts


def _count_sections(parsed: ParsedMessage, counter: Counter, counts: Counts) -> None:
    for section in parsed.sections:
        if section.kind not in ("state", "memory", "retrieval", "summary"):
            continue
        text = parsed.message.text[section.start : section.end]
        tokens = min(counter.text(text), counts.said)
        setattr(counts, section.kind, getattr(counts, section.kind) + tokens)
        if section.basis == "marked":
            counts.marked = 1
        else:
            counts.inferred = 1
    counts.injected = int(counts.state + counts.memory > 0)
