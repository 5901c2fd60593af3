"""The app adds a block on every turn, and never removes the earlier ones."""

from collections import defaultdict

from msgspec import Struct
from msgspec.structs import replace

from histwatch._findings._kind import Evidence, FindingKind, Values
from histwatch._findings._piles import (
    MIN_APP_COPIES,
    Pile,
    is_plain_reply,
    piles_in,
    title_of,
)
from histwatch._hashing import text_hash, value_hash
from histwatch._measure.blocks import number_of
from histwatch._measure.main_call import MainCall
from histwatch._prompt.message import CONTEXT, RESULT, SYSTEM, USER, english_length
from histwatch._prompt.repeated_block import is_heading
from histwatch._state.conversation import LastCall

_CHECKED_MESSAGES = 8  # of those that the call added
_RECENT_MESSAGES = 64  # in which earlier copies must be
_MAX_PILES = 4
_MIN_SYSTEM_BLOCK_TOKENS = 10  # a clock or a counter changes the system prompt's size by less
_MIN_RISES = 3
_MAX_HEADINGS = 8
_NEST_OPENING_CHARS = 12
_MIN_NEST_OPENING_CHARS = 8

_IS_PILED = (
    "< ({tool})> [is|was] in the prompt {copies} times ({tokens:,} tokens, {share:.0%} of the messages)."
)
_SAME_RESULT = "Find out why the agent repeats the call, and replace the older results with a short note."


class _SystemPile(Struct, frozen=True, array_like=True, gc=False):
    """Blocks under one heading in the system prompt, or in the system messages that open it."""

    copies: int
    start: int  # a hash of the first line of every block
    rises: int = 0  # how often a block was added while all the earlier ones stayed
    tokens: int = 0  # that those additions brought


_SystemPiles = dict[int, _SystemPile]  # by a hash of the heading


class _Nest(Struct, frozen=True, array_like=True, gc=False):
    """A message in which its own first words come again."""

    key: int  # a hash of its text
    length: int
    tokens: int
    wasted_tokens: int = 0  # above 0 once the last such message has been found inside it
    copies: int = 2


class _Piles(Struct, frozen=True, array_like=True, gc=False):
    in_messages: list[Pile]
    sentence_tokens: int  # in the copies of a sentence that the app keeps adding to the system prompt
    in_system_prompt: _SystemPiles
    nest: _Nest | None = None


_NOTHING = _Piles([], 0, {})


class RepeatedContent(FindingKind[_Piles]):
    """Raised when the history has three system messages with the same text or heading, or three blocks of
    memory or of state; four blocks of documents, equal tool results, user messages that are mostly the
    same, or blocks with one heading beside the turns' own messages; or five system messages from nearly
    every turn.

    Or a sentence, or a block under one heading, keeps being added to the system prompt. Or a message is put
    into its own template again on each turn. Each pile is a finding of its own.
    """

    code = "repeated_content"
    title = "The same content is added again and again"
    past_title = "The same content was added again and again"
    templates = {
        "memory": "The memory block" + _IS_PILED,
        "state": "A state block" + _IS_PILED,
        "documents": "A block of documents" + _IS_PILED,
        "system message": "One system message" + _IS_PILED,
        "tool result": "The same tool result" + _IS_PILED,
        "user message": "A user message with mostly the same text" + _IS_PILED,
        "assistant block": "An assistant message under the same heading" + _IS_PILED,
        "user block": "A user message under the same heading" + _IS_PILED,
        "system messages": "A system message, with new text each time," + _IS_PILED,
        "nested": (
            "One message [holds|held] the prompt's template {copies} times, each inside the next "
            "({tokens:,} tokens)."
        ),
        "system prompt": (
            "A block under the same heading [is|was] in the system prompt {copies} times. "
            "The last {rises} additions brought {tokens:,} tokens."
        ),
        "sentence": (
            "One sentence [has|had] been added to the system prompt {copies} times ({tokens:,} tokens)."
        ),
    }
    fix = "Send it for one turn only, and do not add it to the history."
    urgency = 305

    def check(self, call: MainCall, memory: _Piles | None, found: list[Evidence]) -> _Piles | None:
        before = memory or _NOTHING
        piles = before.in_messages
        if (piles and call.diff.whole is not None) or _may_add_to_a_pile(call):
            piles = piles_in(call.diff.whole or call.snapshot.messages(), call.prompt)
            piles = sorted(piles, key=lambda pile: -pile.tokens)[:_MAX_PILES]
        for pile in piles:
            found.append(_evidence(call, pile))

        sentence_tokens = 0
        if call.system.sentence_copies >= MIN_APP_COPIES:
            sentence_tokens = call.system_diff.sentence_tokens or before.sentence_tokens
        in_system_prompt = before.in_system_prompt
        if call.before and call.system_changed:
            in_system_prompt = _follow_system_piles(call, call.before, in_system_prompt)
        is_rewritten = call.before is None or call.diff.whole is not None
        nest = _follow_nest(call, before.nest) if is_rewritten or before.nest else None
        if nest and nest.wasted_tokens:
            found.append(_evidence_of_nest(call, nest))
        if not (piles or sentence_tokens or in_system_prompt or nest):
            return None

        faults = [pile for pile in in_system_prompt.values() if pile.rises >= _MIN_RISES]
        if faults:  # an opening tag and a heading below it are one block, and grow by the same tokens
            found.append(_evidence_in_system_prompt(max(faults, key=lambda pile: pile.tokens)))
        elif sentence_tokens:
            found.append(_evidence_of_sentence(call.system.sentence_copies, sentence_tokens))
        return _Piles(piles, sentence_tokens, in_system_prompt, nest)


def _may_add_to_a_pile(call: MainCall) -> bool:
    """A quick test, which spares most calls a pass over all their messages."""
    added = call.diff.added[-_CHECKED_MESSAGES:]
    kinds = [message.kind for message in added]
    for position, message in enumerate(added, len(call.prompt.items) - len(added)):
        counts = message.counts
        if message.kind == SYSTEM or (message.kind != RESULT and (counts.injected or counts.retrieval)):
            return True
        if message.block and call.snapshot.copies_in_last(_RECENT_MESSAGES, message.block) > 1:
            return True
        is_one_of_two = kinds.count(message.kind) > 1 and (message.kind == USER or is_plain_reply(message))
        if (message.kind == CONTEXT or is_one_of_two) and title_of(call.prompt, position, message):
            return True
    return False


def _evidence(call: MainCall, pile: Pile) -> Evidence:
    share = min(pile.tokens / max(call.snapshot.counts.tokens, 1), 1)
    return Evidence(
        pile.of,
        {"tool": pile.tool, "copies": pile.copies, "tokens": pile.tokens, "share": share},
        topic=pile.topic,
        position=number_of(call.prompt, pile.first),
        tool=pile.tool,
        wasted_tokens=pile.tokens - pile.newest_tokens,
        fix=_SAME_RESULT if pile.tool else None,
    )


def _follow_system_piles(call: MainCall, last: LastCall, piles: _SystemPiles) -> _SystemPiles:
    """Documents that replace each other may have one heading too, but then the earlier ones do not stay."""
    growth = call.system.prompt.counts.tokens - last.system.prompt.counts.tokens
    if not piles and growth < _MIN_SYSTEM_BLOCK_TOKENS:
        return piles
    if call.snapshot.length <= 1 and not call.provider_holds_history:
        return {}  # the system prompt may hold the history, with a heading for each speaker

    followed = {}
    for heading, first_lines in _blocks_by_heading(call).items():
        before = piles.get(heading)
        pile = _SystemPile(len(first_lines), value_hash(first_lines))
        if before is None or value_hash(first_lines[: before.copies]) != before.start:
            followed[heading] = pile
        elif pile.copies == before.copies:
            followed[heading] = before
        elif call.cut is None:  # summaries that pile up have a finding of their own
            followed[heading] = _SystemPile(
                pile.copies, pile.start, before.rises + 1, before.tokens + max(growth, 0)
            )
    return dict(sorted(followed.items(), key=lambda entry: -entry[1].rises)[:_MAX_HEADINGS])


def _blocks_by_heading(call: MainCall) -> dict[int, list[str]]:
    """The line below each heading that occurs more than once."""
    blocks: defaultdict[int, list[str]] = defaultdict(list)
    for message in call.prompt.system:
        heading = None
        for line in filter(None, map(str.strip, message.text.splitlines())):
            if heading:
                blocks[text_hash(heading)].append(line)
            heading = line if is_heading(line) else None
    return {heading: lines for heading, lines in blocks.items() if len(lines) > 1}


def _follow_nest(call: MainCall, last: _Nest | None) -> _Nest | None:
    """The app fills in its template, and uses the result as the history of the next turn."""
    newest = call.prompt.newest_input()
    if newest is None:
        return last
    text = newest.message.text.strip()
    opening = text[:_NEST_OPENING_CHARS].partition("\n")[0]
    colon = opening.replace("：", ":").find(":")
    if colon >= 0:  # what follows it on the line is filled in
        opening = opening[: colon + 1]
    inner = text.find(opening, 1)
    if inner < 0 or english_length(opening) < _MIN_NEST_OPENING_CHARS:
        return None
    key = text_hash(text)
    if last and last.key == key:
        return last
    nest = _Nest(key, len(text), call.prompt.counter.text(text))
    if last and text_hash(text[inner : inner + last.length]) == last.key:
        copies = last.copies + 1
    elif (copies := _layers(text, text[:inner])) < MIN_APP_COPIES:
        return nest
    return replace(nest, copies=copies, wasted_tokens=(copies - 1) * call.prompt.counter.text(text[:inner]))


def _layers(text: str, start: str) -> int:
    """With no earlier call to compare: the text opens with some copies of `start`, and closes as often."""
    closing = "\n" + text.rpartition("\n")[2]
    copies = text.count(start)
    return (
        copies
        if text.startswith(start * copies) and text.count(closing) == copies and closing.strip() not in start
        else 0
    )


def _evidence_of_nest(call: MainCall, nest: _Nest) -> Evidence:
    return Evidence(
        "nested",
        {"copies": nest.copies, "tokens": nest.tokens},
        topic="nested",
        position=number_of(call.prompt, len(call.prompt.items) - 1),
        wasted_tokens=nest.wasted_tokens,
        fix="Store the user's words and the reply as the history, and not the filled-in template.",
    )


def _evidence_in_system_prompt(pile: _SystemPile) -> Evidence:
    return Evidence(
        "system prompt",
        {"copies": pile.copies, "rises": pile.rises, "tokens": pile.tokens},
        topic="system prompt",
        position=1,
        wasted_tokens=pile.tokens,
        fix="Replace the block in the system prompt. Do not add a new one beside it.",
    )


def _evidence_of_sentence(copies: int, tokens: int) -> Evidence:
    values: Values = {"copies": copies, "tokens": tokens}
    return Evidence("sentence", values, topic="sentence", position=1, wasted_tokens=tokens - tokens // copies)


KIND = RepeatedContent()
