"""Sort a prompt's messages into piles: blocks that the app adds again and again."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

from msgspec import Struct

from histwatch._prompt.message import (
    CONTEXT,
    REPLY,
    RESULT,
    SYSTEM,
    USER,
    ParsedMessage,
    english_length,
    text_outside,
)
from histwatch._prompt.prompt import Prompt
from histwatch._prompt.repeated_block import heading_of
from histwatch._state.snapshot import MessageSnapshot, count_runs

MIN_APP_COPIES = 3
MIN_OTHER_COPIES = 4  # people do repeat themselves, and an agent may read a file again
_MIN_SHARE_OF_TURNS = 0.75  # of blocks with nothing in common; one for each stage is no pile
_RECENT_SYSTEM_MESSAGES = 8
MIN_BLOCK_TOKENS = 40  # of a block that is known only by its form

_LEAD_IN = re.compile(r"[^\n:：\d]{1,80}[:：]")  # with digits, it may be the time of a person's message
_MIN_LEAD_IN_CHARS = 24  # a shorter one may be a speaker's name

# A block that the app attaches to the user's own words.
_MIN_BLOCK_CHARS = 160  # less may be a time or a sender, which belongs to the turn
_MIN_LETTERS = 12  # fewer may be a speaker's name or a weekday, before the user's own words in a tag
_MAX_MESSAGE_CHARS = 50_000
_MAX_TAGS = 16

_OPENING_TAG = re.compile(r"<([^\W\d][\w-]{0,40})(?: [^<>\n]{0,200})?>")
# A heading that opens a paragraph. Not one that ends with a colon, because people write those too.
_HEADING = re.compile(r"(?:\A|\n\n)(#{1,4} [^\n]{1,80}|【[^\n】]{1,40}】|\[[^\n\]]{1,80}\])[:：]?\n")
_NOT_LETTERS = re.compile(r"[\W\d]+")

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


@dataclass(frozen=True, slots=True)
class Attached:
    """A block beside the user's own words, under a tag or a heading that we do not know."""

    label: str
    text: str
    words: str  # the letters of the rest of the message; empty if there are few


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
    ("memory", "memory", MIN_APP_COPIES),
    ("state", "state", MIN_APP_COPIES),
    ("retrieval", "documents", MIN_OTHER_COPIES),
)


def _share(message: MessageSnapshot, part: str) -> int:
    return 0 if message.kind == RESULT else getattr(message.counts, part)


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
    return [Pile("attached block", "attached block", len(sizes), sum(sizes), sizes[-1], first)]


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


def attached_to(parsed: ParsedMessage) -> Attached | None:
    text = parsed.message.text
    if len(text) > _MAX_MESSAGE_CHARS or "```" in text:  # tags and headings in pasted code are the user's
        return None
    text = text_outside(text, parsed.sections)
    found = _tagged(text) if "</" in text else _headed(text)
    if found is None:
        return None
    label, block, rest = found
    if english_length(block) < max(_MIN_BLOCK_CHARS, english_length(rest)):
        return None
    words = _NOT_LETTERS.sub("", rest)
    if not words:
        return None
    return Attached(label, block, words if english_length(words) >= _MIN_LETTERS else "")


def _tagged(text: str) -> tuple[str, str, str] | None:
    """The largest element's tag and text, and what stands outside all elements."""
    elements: list[tuple[str, str]] = []
    outside = []
    start = 0
    while len(elements) < _MAX_TAGS and (opening := _OPENING_TAG.search(text, start)):
        closing = f"</{opening[1]}>"
        end = text.find(closing, opening.end())
        if end < 0:
            return None
        outside.append(text[start : opening.start()])
        start = end + len(closing)
        elements.append((opening[1], text[opening.start() : start]))
    if not elements:
        return None
    tag, block = max(elements, key=lambda element: len(element[1]))
    return tag, block, "".join(outside) + text[start:]


def _headed(text: str) -> tuple[str, str, str] | None:
    """The block follows the user's words, or it comes first and their words are the last paragraph."""
    heading = _HEADING.search(text) if "\n\n" in text else None
    if heading is None:
        return None
    if heading.start():
        return heading[1], text[heading.start() :], text[: heading.start()]
    block, _, rest = text.rpartition("\n\n")
    return None if _HEADING.match(rest) else (heading[1], block, rest)
