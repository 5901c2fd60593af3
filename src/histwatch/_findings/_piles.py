"""Sort a prompt's messages into piles: blocks that the app adds again and again."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise

from msgspec import Struct

from histwatch._prompt.message import (
    CONTEXT,
    REPLY,
    RESULT,
    SYSTEM,
    USER,
    english_length,
)
from histwatch._prompt.prompt import Prompt
from histwatch._prompt.repeated_block import heading_of
from histwatch._state.snapshot import MessageSnapshot, count_runs

MIN_APP_COPIES = 3
MIN_OTHER_COPIES = 4  # people do repeat themselves, and an agent may read a file again
_MIN_SHARE_OF_TURNS = 0.75  # of blocks with nothing in common; one for each stage is no pile
_RECENT_SYSTEM_MESSAGES = 8
MIN_BLOCK_TOKENS = 40  # of a block that is known only by its form
_MIN_INFERRED_TOKENS = 30  # less beside the user's words may be a time or a sender

_LEAD_IN = re.compile(r"[^\n:：\d]{1,80}[:：]")  # with digits, it may be the time of a person's message
_MIN_LEAD_IN_CHARS = 24  # a shorter one may be a speaker's name

Messages = Sequence[MessageSnapshot]
_Places = list[int]


class Pile(Struct, frozen=True, array_like=True, gc=False):
    of: str  # what piles up; it is the name of a template too
    topic: str  # the same, with a number from the second such pile on
    copies: int
    tokens: int
    newest_tokens: int
    first: int  # the position of the oldest copy
    tool: str | None = None


def piles_in(messages: Messages, prompt: Prompt) -> list[Pile]:
    """Each share of a message is in one pile at most."""
    piles = []
    taken: set[int] = set()
    for part, topic, least in _PARTS:
        places = [place for place, message in enumerate(messages) if _share(message, part)]
        if len(places) >= least and count_runs(REPLY, messages[places[0] : places[-1]]) >= least - 1:
            sizes = [_share(messages[place], part) for place in places]
            piles.append(Pile(topic, topic, len(places), sum(sizes), sizes[-1], places[0]))
            taken.update(places)

    numbers: defaultdict[str, int] = defaultdict(int)
    for find in (_equal_blocks, _headed_blocks, _system_messages):
        for topic, places in find(messages, prompt, taken):
            taken.update(places)
            numbers[topic] += 1
            sizes = [messages[place].counts.tokens for place in places]
            piles.append(
                Pile(
                    of=topic,
                    topic=topic if numbers[topic] == 1 else f"{topic} {numbers[topic]}",
                    copies=len(places),
                    tokens=sum(sizes),
                    newest_tokens=sizes[-1],
                    first=places[0],
                    tool=prompt.tool_name(places[0]),
                )
            )
    return piles


def title_of(prompt: Prompt, position: int, message: MessageSnapshot) -> str | None:
    """Its heading, or the words up to a colon with which a long message begins."""
    text = prompt.at(position).message.text
    if heading := heading_of(text):
        return heading
    lead_in = _LEAD_IN.match(text) if message.counts.tokens >= MIN_BLOCK_TOKENS else None
    return lead_in[0] if lead_in and english_length(lead_in[0]) >= _MIN_LEAD_IN_CHARS else None


def is_plain_reply(message: MessageSnapshot) -> bool:
    return message.kind == REPLY and not (message.counts.tool_blocks or message.counts.uncountable)


_PARTS = (
    ("memory", "memory", MIN_APP_COPIES),
    ("state", "state", MIN_APP_COPIES),
    ("retrieval", "documents", MIN_OTHER_COPIES),
)


def _share(message: MessageSnapshot, part: str) -> int:
    tokens: int = getattr(message.counts, part)
    is_of_the_turn = not message.counts.marked and tokens < _MIN_INFERRED_TOKENS and message.kind == USER
    return 0 if message.kind == RESULT or is_of_the_turn else tokens


def _equal_blocks(messages: Messages, prompt: Prompt, taken: set[int]) -> Iterator[tuple[str, _Places]]:
    by_block: defaultdict[int, _Places] = defaultdict(list)
    for place, message in enumerate(messages):
        if message.block and place not in taken:
            by_block[message.block].append(place)
    for places in by_block.values():
        kind = messages[places[0]].kind
        if kind == SYSTEM and len(places) >= MIN_APP_COPIES:
            yield "system message", places
        elif kind == RESULT and len(places) >= MIN_OTHER_COPIES:
            yield "tool result", places
        elif kind in (USER, CONTEXT) and len(places) >= MIN_OTHER_COPIES:
            yield "user message", places


def _headed_blocks(messages: Messages, prompt: Prompt, taken: set[int]) -> Iterator[tuple[str, _Places]]:
    """Blocks under one heading that stand beside the user's own message, or beside the model's own reply."""
    by_title: defaultdict[tuple[bool, str], _Places] = defaultdict(list)
    for place, message in enumerate(messages):
        if message.counts.summary or place in taken:
            continue
        beside = [each for each in (place - 1, place + 1) if 0 <= each < len(messages)]
        if is_plain_reply(message):
            beside = [each for each in beside if is_plain_reply(messages[each])]
        elif message.kind in (USER, CONTEXT):
            beside = [each for each in beside if messages[each].kind == USER]
        else:
            continue
        title = title_of(prompt, place, message) if beside else None
        if title and not _is_a_speaker(prompt, place, beside):
            by_title[message.kind == REPLY, title].append(place)
    for (is_reply, _), places in by_title.items():
        if len(places) < MIN_OTHER_COPIES or count_runs(REPLY, messages[places[0] : places[-1]]) <= 1:
            continue
        if is_reply:
            yield "assistant block", places
        else:
            yield "user block", places


def _is_a_speaker(prompt: Prompt, place: int, beside: _Places) -> bool:
    """In a group chat, every message begins with words up to a colon."""
    if heading_of(prompt.at(place).message.text):
        return False
    return all(_LEAD_IN.match(prompt.at(each).message.text) for each in beside)


def _system_messages(messages: Messages, prompt: Prompt, taken: set[int]) -> Iterator[tuple[str, _Places]]:
    """System messages that differ, of which the app adds one on nearly every turn."""
    places = [place for place, each in enumerate(messages) if each.kind == SYSTEM and place not in taken]
    if len(places) <= MIN_OTHER_COPIES:
        return
    recent = places[-_RECENT_SYSTEM_MESSAGES:]
    occasions = 1 + sum(count_runs(REPLY, messages[start:end]) > 0 for start, end in pairwise(recent))
    turns = count_runs(USER, messages[recent[0] : recent[-1]]) + 1
    if occasions > MIN_OTHER_COPIES and occasions >= _MIN_SHARE_OF_TURNS * turns:
        yield "system messages", places
