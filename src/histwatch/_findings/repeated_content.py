"""The app adds a block on every turn, and never removes the earlier ones."""

from collections.abc import Iterator
from dataclasses import dataclass

from histwatch._findings._attached import attached_to
from histwatch._findings._kind import Evidence, FindingKind
from histwatch._findings._piles import (
    MIN_APP_COPIES,
    MIN_BLOCK_TOKENS,
    Pile,
    is_plain_reply,
    piles_in,
    title_of,
)
from histwatch._findings._system_piles import SystemPile, SystemPiles, follow_system_piles
from histwatch._measure.main_call import MainCall
from histwatch._measure.size.largest import number_of
from histwatch._prompt.message import CONTEXT, RESULT, SYSTEM, USER
from histwatch._prompt.prompt import Prompt

_CHECKED_MESSAGES = 8  # of those that the call added
_RECENT_MESSAGES = 64  # in which earlier copies must be
_MAX_PILES = 4
_SAME_RESULT = "Find out why the agent repeats the call, and replace the older results with a short note."


@dataclass(slots=True)
class _Piles:
    in_messages: list[Pile]
    sentence_tokens: int  # in the copies of a sentence that the app keeps adding to the system prompt
    in_system_prompt: SystemPiles


class RepeatedContent(FindingKind[_Piles]):
    code = "repeated_content"
    title = "The same content is added again and again"
    raised_when = (
        "The history has three system messages with the same text or heading, or three blocks of memory or "
        "of state; four blocks of documents, equal tool results, user messages that are mostly the same, or "
        "blocks with one tag or heading in or beside the turns' own messages; or five system messages from "
        "nearly every turn. Or a sentence, or a block under one heading, keeps being added to the system "
        "prompt. Each pile is a finding of its own."
    )
    fix = "Send it for one turn only, and do not add it to the history."
    urgency = 305

    def remember(self, call: MainCall, memory: _Piles | None) -> _Piles | None:
        piles = memory.in_messages if memory else []
        if (piles and call.diff.whole is not None) or _may_add_to_a_pile(call):
            piles = piles_in(call.diff.whole or call.snapshot.messages(), call.prompt)
            piles = sorted(piles, key=lambda pile: -pile.tokens)[:_MAX_PILES]

        sentence_tokens = 0
        if call.system.sentence_copies >= MIN_APP_COPIES:
            sentence_tokens = call.system_diff.sentence_tokens or (memory.sentence_tokens if memory else 0)
        in_system_prompt = follow_system_piles(call, memory.in_system_prompt if memory else {})
        if not (piles or sentence_tokens or in_system_prompt):
            return None
        return _Piles(piles, sentence_tokens, in_system_prompt)

    def check(self, call: MainCall, memory: _Piles | None) -> Iterator[Evidence]:
        if memory is None:
            return
        for pile in memory.in_messages:
            yield _evidence(call, pile)
        faults = [pile for pile in memory.in_system_prompt.values() if pile.is_a_fault]
        if faults:  # an opening tag and a heading below it are one block, and grow by the same tokens
            yield _evidence_in_system_prompt(max(faults, key=lambda pile: pile.tokens))
        elif tokens := memory.sentence_tokens:
            copies = call.system.sentence_copies
            yield Evidence(
                f"One sentence has been added to the system prompt {copies} times ({tokens:,} tokens).",
                topic="sentence",
                position=1,
                wasted_tokens=tokens - tokens // copies,
            )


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
        is_long_input = message.kind == USER and counts.tokens >= MIN_BLOCK_TOKENS
        if is_long_input and _has_block_like_the_last(call.prompt, position):
            return True
    return False


def _has_block_like_the_last(prompt: Prompt, position: int) -> bool:
    """Whether this user message and the one before it have blocks with one label, beside other words."""
    attached = attached_to(prompt.at(position))
    if attached is None:
        return False
    for earlier in reversed(range(max(position - _RECENT_MESSAGES, 0), position)):
        if prompt.at(earlier).kind == USER:
            last = attached_to(prompt.at(earlier))
            return last is not None and last.label == attached.label and last.words != attached.words
    return False


def _evidence(call: MainCall, pile: Pile) -> Evidence:
    share = min(pile.tokens / max(call.snapshot.counts.tokens, 1), 1)
    subject = f"{pile.subject} ({pile.tool})" if pile.tool else pile.subject
    return Evidence(
        f"{subject} is in the prompt {pile.copies} times "
        f"({pile.tokens:,} tokens, {share:.0%} of the messages).",
        topic=pile.topic,
        position=number_of(call.prompt, pile.first),
        tool=pile.tool,
        wasted_tokens=pile.tokens - pile.newest_tokens,
        fix=_SAME_RESULT if pile.tool else None,
    )


def _evidence_in_system_prompt(pile: SystemPile) -> Evidence:
    return Evidence(
        f"A block under the same heading is in the system prompt {pile.copies} times. "
        f"The last {pile.rises} additions brought {pile.tokens:,} tokens.",
        topic="system prompt",
        position=1,
        wasted_tokens=pile.tokens,
        fix="Replace the block in the system prompt. Do not add a new one beside it.",
    )


KIND = RepeatedContent()
