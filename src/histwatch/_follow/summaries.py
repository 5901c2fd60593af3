"""What a side call wrote and a later prompt holds is a summary, in any role and under any heading."""

import re
from collections.abc import Collection, Sequence
from itertools import chain, groupby

from msgspec.structs import replace

from histwatch._prompt.message import CONTEXT, REPLY, SYSTEM, USER, Counts, text_outside
from histwatch._prompt.phrases import is_held, phrases_in, phrases_in_system_prompt
from histwatch._prompt.pieces import Piece, joined
from histwatch._prompt.prompt import Prompt
from histwatch._state.conversation import SideReply
from histwatch._state.snapshot import MessageSnapshot

OPENING_MESSAGES = 10  # a summary stands among the first messages
_MIN_PHRASES = 3  # a question that a side call rewrote has fewer
_LIST_ITEM = re.compile(r"[-*•] |\d+[.)、]")


def mark_summaries(
    messages: list[MessageSnapshot],
    prompt: Prompt,
    sent_before: Collection[int],
    written: Sequence[SideReply],
    is_mid_turn: bool = False,
) -> None:
    """Change the new messages that hold a side call's reply from dialogue to summary.

    The last message may hold the question too, unless a tool loop is under way.
    """
    for position, message in enumerate((messages if is_mid_turn else messages[:-1])[:OPENING_MESSAGES]):
        if message.kind not in (USER, REPLY, SYSTEM) or message.fingerprint in sent_before:
            continue
        phrases = set(phrases_in(prompt.at(position).message.text))
        previous = messages[position - 1].key if position else None
        # A reply that comes back after its question is history, whatever we took its call for.
        if any(is_held(side.reply.phrases, phrases) and side.question != previous for side in written):
            message.kind = CONTEXT
            message.counts = _as_summary(message.counts)


def mark_summary_in_input(message: MessageSnapshot, prompt: Prompt, written: Sequence[SideReply]) -> None:
    """For the last message, when no reply is left. It stays an input, since it may hold the question too."""
    parsed = prompt.at(len(prompt.items) - 1)
    lines = text_outside(parsed.message.text, parsed.sections).splitlines()
    phrases = [phrases_in(line) for line in lines]
    held = set(chain(*phrases))
    replies = [side.reply.phrases for side in written if len(side.reply.phrases) >= _MIN_PHRASES]
    known = {phrase for reply in replies if is_held(reply, held) for phrase in reply}
    if places := [place for place, line in enumerate(phrases) if not known.isdisjoint(line)]:
        counts = message.counts
        tokens = min(prompt.counter.text("\n".join(lines[places[0] : places[-1] + 1])), counts.said)
        message.counts = replace(counts, summary=counts.summary + tokens, inferred=1)


def _as_summary(counts: Counts) -> Counts:
    """A summary may have a heading such as "Current state". Memory and documents stay what they are."""
    summary = counts.summary + counts.said + counts.system + counts.state
    return replace(counts, summary=summary, system=0, state=0, inferred=1, injected=int(counts.memory > 0))


def system_prompt_holds(prompt: Prompt, written: Sequence[SideReply]) -> bool:
    if not written:
        return False
    phrases = phrases_in_system_prompt(prompt)
    return any(is_held(side.reply.phrases, phrases) for side in written)


def written_prose(pieces: Sequence[Piece], written: Sequence[SideReply]) -> list[Piece]:
    """The lines of running text that side calls wrote. A memory keeper's facts stand in a list."""
    known = {phrase for side in written for phrase in side.reply.phrases}
    prose = []
    for _, line in groupby(pieces if known else (), key=lambda piece: piece.line):
        sentences = list(line)
        is_an_entry = len(sentences) == 1 or _LIST_ITEM.match(sentences[0].text)
        if not is_an_entry and is_held(phrases_in(joined(sentences)), known):
            prose += sentences
    return prose


def opening_phrases(prompt: Prompt) -> list[int]:
    """The phrases of the places where a summary can stand, in their order."""
    phrases = phrases_in_system_prompt(prompt)
    for position in range(min(len(prompt.items), OPENING_MESSAGES)):
        phrases += phrases_in(prompt.message(position).text)
    return phrases


def phrases_under_summary_headings(prompt: Prompt) -> set[int]:
    texts = [(message.text, prompt.splitter.split(message.text, "system")) for message in prompt.system]
    texts += [(parsed.message.text, parsed.sections) for parsed in prompt.opening(OPENING_MESSAGES)]
    summaries = [text[s.start : s.end] for text, sections in texts for s in sections if s.kind == "summary"]
    return set(phrases_in("\n".join(summaries)))
