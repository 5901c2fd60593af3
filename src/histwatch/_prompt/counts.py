"""The figures of a message that can be added up over many messages."""

from collections.abc import Iterable
from dataclasses import dataclass

from histwatch._prompt.message import RESULT, SYSTEM, ParsedMessage
from histwatch._tokens.counter import Counter

_ID_BITS = (1 << 40) - 1  # of a tool call id's hash; a sum of many still fits in 64 bits


@dataclass(slots=True)
class Counts:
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
    total = Counts()
    for counts in many:
        total.tokens += counts.tokens
        total.system += counts.system
        total.state += counts.state
        total.memory += counts.memory
        total.retrieval += counts.retrieval
        total.summary += counts.summary
        total.tool_result += counts.tool_result
        total.pairing += counts.pairing
        total.tool_blocks += counts.tool_blocks
        total.uncountable += counts.uncountable
        total.marked += counts.marked
        total.inferred += counts.inferred
        total.injected += counts.injected
    return total


def count(parsed: ParsedMessage, counter: Counter) -> Counts:
    message = parsed.message
    counts = Counts(tokens=counter.message(message), uncountable=counter.guesses_message(message))

    if parsed.result_chars:
        counts.tool_result = max(counts.tokens - counter.text(message.text[parsed.result_chars :]), 0)
        return counts
    if parsed.kind == RESULT:
        # Anthropic lets the user speak in the same message as the results.
        counts.tool_result = counts.tokens - counter.text(message.text)
        for result in message.tool_results:
            counts.pairing -= hash(result.call_id) & _ID_BITS
            counts.tool_blocks += 1
        return counts

    for call in message.tool_calls:
        counts.pairing += hash(call.id) & _ID_BITS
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
