"""How a conversation's system prompt changes from call to call."""

from array import array
from collections import Counter

from msgspec import Struct

from histwatch._hashing import text_hash
from histwatch._prompt.message import english_length
from histwatch._prompt.pieces import sentences_of
from histwatch._prompt.prompt import Prompt
from histwatch._prompt.system_prompt import (
    SystemPrompt,
    SystemPrompts,
    instructions_in,
    whole_text,
)
from histwatch._state.conversation import SystemSnapshot

_MAX_STATE_CHARS = 1_200  # a change this small is state, even where it is most of a short system prompt
_MIN_INSTRUCTION_TOKENS = 20
_MIN_SENTENCE_CHARS = 20
_SEARCHED_CHARS = 8_000  # at the end of the system prompt, for a repeated sentence


class SystemDiff(Struct, frozen=True):
    replaced: bool = False  # most of its instructions are new
    other_opening: bool = False  # its first words are new too, so it is for another agent or task
    uncached_tokens: int = 0  # unchanged, but after the first edit
    sentence_copies: int = 0  # of a sentence that has just been added once more
    sentence_tokens: int = 0  # in all of those copies


UNCHANGED = SystemDiff()


def take_system_diff(
    before: SystemSnapshot, counter_changed: bool, prompt: Prompt, reader: SystemPrompts
) -> tuple[SystemSnapshot, SystemDiff]:
    if before.prompt.digest != prompt.system_digest:
        return _compare(before, reader.read(prompt), prompt)

    # The text is the same, but a new counter or a new mark can change its counts.
    system = reader.read(prompt, known=None if counter_changed else before.prompt)
    if not counter_changed and system.counts.system >= before.prompt.counts.system:
        return before, UNCHANGED
    snapshot, _ = _compare(before, system, prompt)
    return snapshot, UNCHANGED


def _compare(
    before: SystemSnapshot, system: SystemPrompt, prompt: Prompt
) -> tuple[SystemSnapshot, SystemDiff]:
    stable = set(before.stable_lines)
    instructions = sentences_of(instructions_in(prompt.system, prompt.splitter))
    changed = "\n".join([line for line in instructions if text_hash(line) not in stable])
    other_opening = system.opening != before.prompt.opening
    if _is_replaced(before, instructions, changed, other_opening):
        return SystemSnapshot.first(system), SystemDiff(replaced=True, other_opening=other_opening)

    text = whole_text(prompt.system)
    sentence, copies = _most_repeated_sentence(text)
    snapshot = SystemSnapshot(
        system,
        stable_lines=array("q", sorted(stable.intersection(system.instruction_hashes))),
        sentence_copies=copies,
    )
    added_copies = copies if 0 < before.sentence_copies < copies else 0
    return snapshot, SystemDiff(
        uncached_tokens=_tokens_after_first_edit(before.prompt, system, text),
        sentence_copies=added_copies,
        sentence_tokens=added_copies * prompt.counter.text(sentence) if added_copies else 0,
    )


def _is_replaced(before: SystemSnapshot, instructions: list[str], changed: str, other_opening: bool) -> bool:
    if not instructions:
        return before.prompt.counts.system > _MIN_INSTRUCTION_TOKENS
    is_mostly_new = 2 * len(changed) > sum(map(len, instructions))
    if not is_mostly_new:
        return False
    return other_opening or english_length(changed) > _MAX_STATE_CHARS


def _tokens_after_first_edit(old: SystemPrompt, new: SystemPrompt, text: str) -> int:
    first_edit = len(new.line_hashes)
    for index, (before, now) in enumerate(zip(old.line_hashes, new.line_hashes, strict=False)):
        if before != now:
            first_edit = index
            break
    known = set(old.line_hashes)
    characters = sum(len(line) for line in sentences_of(text)[first_edit:] if text_hash(line) in known)
    return new.counts.tokens * characters // max(len(text), 1)


def _most_repeated_sentence(text: str) -> tuple[str, int]:
    sentences = sentences_of(text[-_SEARCHED_CHARS:])
    copies = Counter(sentence for sentence in sentences if english_length(sentence) >= _MIN_SENTENCE_CHARS)
    return copies.most_common(1)[0] if copies else ("", 1)
