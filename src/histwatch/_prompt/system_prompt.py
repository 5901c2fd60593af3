"""The system messages that open a prompt, as hashes and counts."""

from array import array
from collections.abc import Sequence

from msgspec.structs import replace

from histwatch._hashing import text_hash, text_hashes, value_hash
from histwatch._model import Message
from histwatch._prompt.marks import Marks
from histwatch._prompt.message import Counts, add_up, count, parse, text_outside
from histwatch._prompt.pieces import opening_of, sentences_of
from histwatch._prompt.prompt import Prompt
from histwatch._prompt.sections import Splitter
from histwatch._values import Hashes, Value, keep

_MAX_CACHED = 256


class SystemPrompt(Value):
    digest: int
    counts: Counts
    line_hashes: Hashes  # of its lines and sentences
    instruction_hashes: Hashes  # of the lines once their state, memory and documents are cut out
    opening: int  # a hash of its first words
    summary: int  # a hash of the summaries in it; 0 if there is none
    marks_version: int  # of the marks with which it was counted

    @property
    def lasting_tokens(self) -> int:
        """Without the documents, which are replaced on every turn."""
        return self.counts.tokens - self.counts.retrieval


class SystemPrompts:
    """Reads each system prompt once, because most conversations have the same one."""

    def __init__(self, marks: Marks) -> None:
        self._marks = marks
        self._known: dict[tuple[int, str], SystemPrompt] = {}

    def read(self, prompt: Prompt, known: SystemPrompt | None = None) -> SystemPrompt:
        """`known` is an earlier reading of the same text by the same counter, if the caller has one."""
        version = self._marks.version
        if known and known.marks_version == version:
            return known
        key = (prompt.system_digest, prompt.counter.name)
        known = self._known.get(key) or known
        if known and known.marks_version == version:
            return known

        system = _read(prompt, version)
        if known and known.counts.system < system.counts.system:
            # A mark has expired, but the text that it named is still state, memory or documents.
            system = replace(known, marks_version=version)
        keep(self._known, key, system, _MAX_CACHED)
        return system


def _read(prompt: Prompt, marks_version: int) -> SystemPrompt:
    messages = [parse(message, prompt.splitter) for message in prompt.system]
    summaries = [
        parsed.message.text[section.start : section.end]
        for parsed in messages
        for section in parsed.sections
        if section.kind == "summary"
    ]
    text = whole_text(prompt.system)
    first_line = opening_of(text.lstrip()).partition("\n")[0]
    line_hashes = array("q", text_hashes(sentences_of(text)))
    instruction_hashes = line_hashes
    if any(parsed.sections for parsed in messages):
        instructions = sentences_of(instructions_in(prompt.system, prompt.splitter))
        instruction_hashes = array("q", text_hashes(instructions))
    return SystemPrompt(
        digest=prompt.system_digest,
        counts=add_up(count(parsed, prompt.counter) for parsed in messages),
        line_hashes=line_hashes,
        instruction_hashes=instruction_hashes,
        opening=text_hash(first_line) if first_line else 0,
        summary=value_hash(summaries) if summaries else 0,
        marks_version=marks_version,
    )


def whole_text(messages: Sequence[Message]) -> str:
    return "\n".join([message.text for message in messages])


def instructions_in(messages: Sequence[Message], splitter: Splitter) -> str:
    """The instructions alone, without the state, memory and documents among them."""
    texts = [text_outside(message.text, splitter.split(message.text, "system")) for message in messages]
    return "\n".join(texts)
