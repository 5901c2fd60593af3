"""Sort a prompt's messages into piles: blocks that the app adds again and again."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

from histwatch._findings._attached import Attached, attached_to
from histwatch._follow.snapshot import MessageSnapshot, count_runs
from histwatch._prompt.message import CONTEXT, REPLY, RESULT, SYSTEM, USER, english_length
from histwatch._prompt.prompt import Prompt
from histwatch._prompt.repeated_block import heading_of

MIN_APP_COPIES = 3
MIN_OTHER_COPIES = 4  # people do repeat themselves, and an agent may read a file again
_MIN_SHARE_OF_TURNS = 0.75  # of blocks with nothing in common; one for each stage is no pile
_RECENT_SYSTEM_MESSAGES = 8
MIN_BLOCK_TOKENS = 40  # of a block that is known only by its form

_LEAD_IN = re.compile(r"[^\n:：\d]{1,80}[:：]")  # with digits, it may be the time of a person's message
_MIN_LEAD_IN_CHARS = 24  # a shorter one may be a speaker's name

Messages = Sequence[MessageSnapshot]
_Places = list[int]


@dataclass(frozen=True, slots=True)
class Pile:
    topic: str
    subject: str  # of the sentence that tells of it
    copies: int
    tokens: int
    newest_tokens: int
    first: int  # the position of the oldest copy
    tool: str | None = None


def piles_in(messages: Messages, prompt: Prompt) -> list[Pile]:
    """Each share of a message is in one pile at most."""
    piles = []
    taken: set[int] = set()
    for part, topic, subject, least in _PARTS:
        places = [place for place, message in enumerate(messages) if _share(message, part)]
        if len(places) >= least and count_runs(REPLY, messages[places[0] : places[-1]]) >= least - 1:
            sizes = [_share(messages[place], part) for place in places]
            piles.append(Pile(topic, subject, len(places), sum(sizes), sizes[-1], places[0]))
            taken.update(places)

    numbers: defaultdict[str, int] = defaultdict(int)
    for find in (_equal_blocks, _headed_blocks, _system_messages):
        for topic, subject, places in find(messages, prompt, taken):
            taken.update(places)
            numbers[topic] += 1
            sizes = [messages[place].counts.tokens for place in places]
            piles.append(
                Pile(
                    topic=topic if numbers[topic] == 1 else f"{topic} {numbers[topic]}",
                    subject=subject,
                    copies=len(places),
                    tokens=sum(sizes),
                    newest_tokens=sizes[-1],
                    first=places[0],
                    tool=prompt.tool_name(places[0]),
                )
            )
    return piles + _attached_piles(messages, prompt, taken)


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
    ("memory", "memory", "The memory block", MIN_APP_COPIES),
    ("state", "state", "A state block", MIN_APP_COPIES),
    ("retrieval", "documents", "A block of documents", MIN_OTHER_COPIES),
)


def _share(message: MessageSnapshot, part: str) -> int:
    return 0 if message.kind == RESULT else getattr(message.counts, part)


def _equal_blocks(messages: Messages, prompt: Prompt, taken: set[int]) -> Iterator[tuple[str, str, _Places]]:
    by_block: defaultdict[int, _Places] = defaultdict(list)
    for place, message in enumerate(messages):
        if message.block and place not in taken:
            by_block[message.block].append(place)
    for places in by_block.values():
        kind = messages[places[0]].kind
        if kind == SYSTEM and len(places) >= MIN_APP_COPIES:
            yield "system message", "One system message", places
        elif kind == RESULT and len(places) >= MIN_OTHER_COPIES:
            yield "tool result", "The same tool result", places
        elif kind in (USER, CONTEXT) and len(places) >= MIN_OTHER_COPIES:
            yield "user message", "A user message with mostly the same text", places


def _headed_blocks(messages: Messages, prompt: Prompt, taken: set[int]) -> Iterator[tuple[str, str, _Places]]:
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
            yield "assistant block", "An assistant message under the same heading", places
        else:
            yield "user block", "A user message under the same heading", places


def _is_a_speaker(prompt: Prompt, place: int, beside: _Places) -> bool:
    """In a group chat, every message begins with words up to a colon."""
    if heading_of(prompt.at(place).message.text):
        return False
    return all(_LEAD_IN.match(prompt.at(each).message.text) for each in beside)


def _attached_piles(messages: Messages, prompt: Prompt, taken: set[int]) -> list[Pile]:
    """Blocks in nearly every user message. If the words beside them never change, the block is the user's."""
    by_label: defaultdict[str, dict[int, Attached]] = defaultdict(dict)
    for place, message in enumerate(messages):
        is_candidate = message.kind == USER and place not in taken and message.counts.said >= MIN_BLOCK_TOKENS
        if is_candidate and (attached := attached_to(prompt.at(place))):
            by_label[attached.label][place] = attached
    blocks = max(by_label.values(), key=len, default={})
    if len({attached.words for attached in blocks.values()}) < max(MIN_OTHER_COPIES, len(blocks) / 2):
        return []
    first = min(blocks)
    turns = count_runs(USER, messages[first : max(blocks) + 1])
    if turns < MIN_OTHER_COPIES or len(blocks) < _MIN_SHARE_OF_TURNS * turns:
        return []
    sizes = [prompt.counter.text(attached.text) for attached in blocks.values()]
    subject = "A block that is attached to the user's words"
    return [Pile("attached block", subject, len(sizes), sum(sizes), sizes[-1], first)]


def _system_messages(
    messages: Messages, prompt: Prompt, taken: set[int]
) -> Iterator[tuple[str, str, _Places]]:
    """System messages that differ, of which the app adds one on nearly every turn."""
    places = [place for place, each in enumerate(messages) if each.kind == SYSTEM and place not in taken]
    if len(places) <= MIN_OTHER_COPIES:
        return
    recent = places[-_RECENT_SYSTEM_MESSAGES:]
    occasions = 1 + sum(count_runs(REPLY, messages[start:end]) > 0 for start, end in pairwise(recent))
    turns = count_runs(USER, messages[recent[0] : recent[-1]]) + 1
    if occasions > MIN_OTHER_COPIES and occasions >= _MIN_SHARE_OF_TURNS * turns:
        yield "system messages", "A system message, with new text each time,", places
