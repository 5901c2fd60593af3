"""One message as the analysis sees it: its kind, its identity and the sections in it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from histwatch._model import Message, ToolCall
from histwatch._prompt.sections import Section, Splitter
from histwatch._prompt.text_tools import result_length

# The kinds of message. They are numbers, so that a snapshot can pack them.
USER = 0  # what a person wrote
REPLY = 1  # what the model wrote
RESULT = 2  # what a tool returned
SYSTEM = 3  # instructions
CONTEXT = 4  # only state, memory, documents, a summary or reasoning
DIALOGUE = frozenset((USER, REPLY, RESULT))

# Google ADK gives an agent the words of other agents as user messages that end like this.
_RELAYED_ENDING = "<<<END_QUOTED_AGENT_CONTENT>>>"

_DIGIT = re.compile(r"\d")
_WORD = re.compile(r"[^\W\d]+|[1-9]\d*")
_MAX_ARGUMENT_CHARS = 4_000
_MEASURED_CHARS = 1_000  # of a text that is not ASCII; the rest counts as one each


@dataclass(slots=True)
class ParsedMessage:
    message: Message
    kind: int
    key: int = 0  # a hash of what was said; it stays the same when the app masks or wraps the message
    sections: tuple[Section, ...] = ()
    result_chars: int = 0  # at the start of a user message: a tool's result, written as text


def parse(message: Message, splitter: Splitter) -> ParsedMessage:
    if message.role == "tool":
        call_ids = tuple([result.call_id for result in message.tool_results])
        return ParsedMessage(message, RESULT, hash(call_ids))
    if message.role == "reasoning":
        return ParsedMessage(message, CONTEXT)

    sections = splitter.split(message.text, message.role) if message.text else ()
    if message.role == "system":
        return ParsedMessage(message, SYSTEM, sections=sections)

    said = text_outside(message.text, sections).strip()
    if sections and not (said or message.media or message.tool_calls):
        return ParsedMessage(message, CONTEXT, sections=sections)
    if message.role == "assistant" or said.endswith(_RELAYED_ENDING):
        return ParsedMessage(message, REPLY, reply_key(message), sections)
    return ParsedMessage(message, USER, hash((USER, said)), sections)


def with_text_result(parsed: ParsedMessage, reply: Message) -> ParsedMessage:
    """A user message, read again with the reply before it. It may answer a tool call written as text."""
    text = parsed.message.text
    length = result_length(text, reply.text)
    if length == 0:
        return parsed
    if length < len(text):
        return ParsedMessage(parsed.message, USER, parsed.key, result_chars=length)
    return ParsedMessage(parsed.message, RESULT, hash((RESULT, reply_key(reply))), result_chars=length)


def reply_key(message: Message) -> int:
    if message.tool_calls:
        # Frameworks reformat a call's arguments and remove the text beside it, so neither is in the key.
        return hash(tuple([_call_key(call) for call in message.tool_calls]))
    return hash((REPLY, message.text.strip()))


def is_call_id(text: str) -> bool:
    """Gemini and Ollama give no id, so their formats put a name in its place."""
    return _DIGIT.search(text) is not None


def _call_key(call: ToolCall) -> int:
    if is_call_id(call.id) or len(call.arguments) > _MAX_ARGUMENT_CHARS:
        return hash((call.id, call.name))
    return hash((call.name, frozenset(_WORD.findall(call.arguments))))  # in any order and any layout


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
