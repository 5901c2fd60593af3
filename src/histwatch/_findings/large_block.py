"""One message is far larger than a call usually adds, and is sent again on every later call."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from statistics import median_high

from msgspec import structs

from histwatch._findings._kind import Evidence, FindingKind
from histwatch._follow.last_call import LastCall
from histwatch._measure.main_call import MainCall
from histwatch._measure.size.largest import block_at, number_of
from histwatch._prompt.message import REPLY, RESULT, USER
from histwatch._record import Block

_MIN_TOKENS = 2_000
_TIMES_USUAL = 10
_MAX_FOLLOWED = 4


@dataclass(frozen=True, slots=True)
class _Large:
    fingerprint: int
    block: Block
    usual_growth: int
    is_new: bool


class LargeBlock(FindingKind[list[_Large]]):
    code = "large_block"
    title = "One message is very large"
    raised_when = (
        "A new message has 2,000 tokens and ten times a call's usual growth. It is raised for as long as "
        "the message stays in the prompt."
    )
    fix = "Store it outside the prompt, and send a reference or an extract."
    urgency = 310
    shown_by = "calls in a row"

    def remember(self, call: MainCall, memory: list[_Large] | None) -> list[_Large] | None:
        """The large messages that are in the prompt, largest first."""
        large = _still_there(memory, call) if memory else []
        new = _new_large_message(call)
        if new and all(new.fingerprint != each.fingerprint for each in large):
            large = sorted([*large, new], key=lambda each: -each.block.tokens)[:_MAX_FOLLOWED]
        return large

    def check(self, call: MainCall, memory: list[_Large] | None) -> Iterator[Evidence]:
        if not memory:
            return
        shown = next((each for each in memory if each.is_new), memory[0])
        block = shown.block
        author = f"{block.role}, {block.tool}" if block.tool else block.role
        yield Evidence(
            f"Message {block.position} ({author}) has {block.tokens:,} tokens, "
            f"which is {block.tokens // shown.usual_growth:,} times what a usual call added.",
            position=block.position,
            tool=block.tool,
            # The model had to read it once.
            wasted_tokens=sum(each.block.tokens for each in memory if not each.is_new),
        )


def _still_there(large: list[_Large], call: MainCall) -> list[_Large]:
    if call.reply.shortened or (call.provider_holds_history and call.cut):
        return []  # the provider does not say which messages it removed
    if call.diff.whole is None or call.provider_holds_history:
        return [replace(each, is_new=False) if each.is_new else each for each in large]
    positions = {message.fingerprint: position for position, message in enumerate(call.diff.whole)}
    kept = []
    for each in large:
        if each.fingerprint in positions:
            block = structs.replace(each.block, position=number_of(call.prompt, positions[each.fingerprint]))
            kept.append(replace(each, block=block, is_new=False))
    return kept


def _new_large_message(call: MainCall) -> _Large | None:
    diff = call.diff
    if call.before is None or call.snapshot.counts.tokens < _MIN_TOKENS:
        return None
    if not diff.added or not diff.related:
        return None

    start = len(call.prompt.items) - len(diff.added)
    candidates = list(enumerate(diff.added, start))
    if diff.rewrote_end and diff.whole:
        # This app wraps the newest question for one turn, so only the stored form of the last one counts.
        candidates = [
            (position, message) for position, message in candidates if message.kind in (REPLY, RESULT)
        ]
        if start and diff.whole[start - 1].kind == USER:
            candidates.append((start - 1, diff.whole[start - 1]))
    tokens, position, fingerprint = max(
        [(each.counts.tokens - each.counts.retrieval, place, each.fingerprint) for place, each in candidates],
        default=(0, 0, 0),
    )
    if tokens < _MIN_TOKENS:
        return None
    was_sent = position < start
    usual = _usual_growth(call.before, leave_out=tokens if was_sent else 0)
    if tokens < _TIMES_USUAL * usual:
        return None
    return _Large(fingerprint, block_at(call.prompt, position, tokens), usual, is_new=True)


def _usual_growth(before: LastCall, leave_out: int) -> int:
    two_messages = 2 * (before.snapshot.counts.tokens - leave_out) // max(before.snapshot.length, 1)
    trend = before.trend
    steps = trend.steps[1:] if leave_out else trend.steps
    if trend.sliding or not steps:  # a window's steps are near 0, whatever the size of its messages
        return max(two_messages, 1)
    return max(median_high(steps), two_messages, 1)


KIND = LargeBlock()
