"""The head of a request: the system messages that open it, and how they change from call to call."""

import re
from array import array
from collections import Counter as Occurrences
from collections.abc import Sequence
from typing import NamedTuple

from histwatch._analysis.entries import Tally
from histwatch._analysis.prompt import Prompt
from histwatch._analysis.reading import measure, read, unclaimed, weight
from histwatch._analysis.sections import Splitter
from histwatch._model import Message

_MAX_LINES = 2_000  # the rest of a longer head is treated as one line
_STATE_CHARS = 1_200  # a change this small is state even where it is most of a short prompt
_SENTENCE_END = re.compile(r"\n|(?<=[.!?]) |(?<=[。！？])")


class Head(NamedTuple):
    digest: int
    tally: Tally
    lines: bytes  # a hash of each line, in order
    summary: int  # a hash of the summaries in it
    marks_version: int


class HeadState(NamedTuple):
    """A conversation's head, and what comparing its versions has shown."""

    head: Head
    stable: bytes  # the lines that have never changed
    changing: int = 0  # tokens of unmarked lines that have: inferred state
    copies: int = 0  # of its most repeated sentence


class HeadChange(NamedTuple):
    swapped: bool = False  # replaced, not edited
    uncached: int = 0  # unchanged tokens that follow the first edit
    piled_copies: int = 0  # of a sentence that has just been appended once more
    piled_tokens: int = 0


NO_EDIT = HeadChange()


def read_head(prompt: Prompt, marks_version: int) -> Head:
    messages, splitter, counter = prompt.head, prompt.splitter, prompt.counter
    readings = [read(message, splitter) for message in messages]
    tally = Tally._make(map(sum, zip(Tally(), *[measure(r, counter) for r in readings], strict=True)))
    summaries = [r.message.text[s.start : s.end] for r in readings for s in r.sections if s.kind == "summary"]
    lines = array("q", map(hash, _lines("\n".join([m.text for m in messages]))))
    summary = hash(tuple(summaries)) if summaries else 0
    return Head(prompt.head_digest, tally, lines.tobytes(), summary, marks_version)


def own_text(messages: Sequence[Message], splitter: Splitter) -> str:
    """The instructions themselves, without the state, memory and documents among them."""
    return "\n".join([unclaimed(m.text, splitter.split(m.text, "system")) for m in messages])


def follow_head(before: HeadState, head: Head, prompt: Prompt) -> tuple[HeadState, HeadChange]:
    """Compare a head with the conversation's last one, which differs from it."""
    messages, splitter, counter = prompt.head, prompt.splitter, prompt.counter
    stable = set(array("q", before.stable))
    own = _lines(own_text(messages, splitter))
    changed = "\n".join([line for line in own if hash(line) not in stable])
    mostly = 2 * len(changed) > sum(map(len, own))
    same_opening = head.lines[:8] == before.head.lines[:8]
    lost_instructions = not own and before.head.tally.system > 20
    if lost_instructions or (mostly and (not same_opening or weight(changed) > _STATE_CHARS)):
        return HeadState(head, head.lines), HeadChange(swapped=True)

    text = "\n".join([m.text for m in messages])
    old, new = array("q", before.head.lines), array("q", head.lines)
    first_edit = next((i for i, (a, b) in enumerate(zip(old, new, strict=False)) if a != b), len(new))
    known = set(old)
    after_edit = sum(len(line) for line in _lines(text)[first_edit:] if hash(line) in known)
    sentence, copies = _most_repeated(text)
    piled = 0 < before.copies < copies
    state = HeadState(
        head,
        array("q", stable.intersection(new)).tobytes(),
        min(counter.text(changed), head.tally.system),
        copies,
    )
    uncached = head.tally.tokens * after_edit // max(len(text), 1)
    return state, HeadChange(False, uncached, copies * piled, copies * counter.text(sentence) if piled else 0)


def _lines(text: str) -> list[str]:
    return list(filter(None, map(str.strip, text.split("\n", _MAX_LINES))))


def _most_repeated(text: str) -> tuple[str, int]:
    sentences = Occurrences(s for s in map(str.strip, _SENTENCE_END.split(text[-8_000:])) if weight(s) >= 20)
    return sentences.most_common(1)[0] if sentences else ("", 1)
