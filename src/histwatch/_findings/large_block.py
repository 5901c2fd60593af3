"""One message is far larger than a call usually adds, and is sent again on every later call."""

from statistics import median_high

from msgspec import Struct
from msgspec.structs import replace

from histwatch._findings._kind import Evidence, FindingKind, Values
from histwatch._measure.blocks import block_at, guessed_media_tokens, number_of
from histwatch._measure.main_call import MainCall
from histwatch._prompt.message import REPLY, RESULT, USER
from histwatch._state.conversation import LastCall
from histwatch._state.snapshot import MessageSnapshot

_MIN_TOKENS = 2_000
_TIMES_USUAL = 10
_MAX_FOLLOWED = 4


class _Large(Struct, frozen=True, array_like=True, gc=False):
    fingerprint: int
    tokens: int
    position: int
    role: str
    tool: str | None
    usual_growth: int


class LargeBlock(FindingKind[list[_Large]]):
    """Raised when a new message has 2,000 tokens and ten times a call's usual growth.

    It is raised for as long as the message stays in the prompt.
    """

    code = "large_block"
    title = "One message is very large"
    past_title = "One message was very large"
    templates = {
        "large": (
            "Message {position} ({role}<, {tool}>) [has|had] {tokens:,} tokens, "
            "which [is|was] {times:,} times what a usual call added."
        ),
    }
    fix = "Store it outside the prompt, and send a reference or an extract."
    urgency = 310
    shown_by = "calls in a row"
    looks_at = ("long message", "edit")

    def check(
        self, call: MainCall, memory: list[_Large] | None, found: list[Evidence]
    ) -> list[_Large] | None:
        """It remembers the large messages that are in the prompt, largest first."""
        resent = _still_there(memory, call) if memory else []
        known = {each.fingerprint for each in resent}
        new = [each for each in _new_large_messages(call) if each.fingerprint not in known]
        large = sorted([*resent, *new], key=lambda each: -each.tokens)[:_MAX_FOLLOWED]
        # The model had to read a message once, so its first call wastes nothing.
        found += [_evidence(each, each.tokens if each.fingerprint in known else 0) for each in large]
        return large or None


def _evidence(large: _Large, wasted_tokens: int) -> Evidence:
    values: Values = {
        "position": large.position,
        "role": large.role,
        "tool": large.tool,
        "tokens": large.tokens,
        "times": large.tokens // large.usual_growth,
    }
    topic = f"{large.tool or large.role} {large.tokens}"  # its position changes when history is trimmed
    return Evidence(
        "large", values, topic=topic, position=large.position, tool=large.tool, wasted_tokens=wasted_tokens
    )


def _still_there(large: list[_Large], call: MainCall) -> list[_Large]:
    if call.reply.shortened or (call.provider_holds_history and call.cut):
        return []  # the provider does not say which messages it removed
    if call.diff.whole is None or call.provider_holds_history:
        return large
    positions = {message.fingerprint: position for position, message in enumerate(call.diff.whole)}
    return [
        replace(each, position=number_of(call.prompt, positions[each.fingerprint]))
        for each in large
        if each.fingerprint in positions
    ]


def _new_large_messages(call: MainCall) -> list[_Large]:
    diff = call.diff
    if call.before is None or call.snapshot.counts.tokens < _MIN_TOKENS:
        return []
    if not diff.added or not diff.related:
        return []

    start = len(call.prompt.items) - len(diff.added)
    candidates = list(enumerate(diff.added, start))
    if diff.rewrote_end and diff.whole:
        # This app wraps the newest question for one turn, so only the stored form of the last one counts.
        candidates = [
            (position, message) for position, message in candidates if message.kind in (REPLY, RESULT)
        ]
        if start and diff.whole[start - 1].kind == USER:
            candidates.append((start - 1, diff.whole[start - 1]))
    large = []
    for position, message in candidates:
        tokens = _lasting_tokens(call, position, message)
        if tokens < _MIN_TOKENS:
            continue
        was_sent = position < start
        usual = _usual_growth(call.before, leave_out=tokens if was_sent else 0)
        if tokens >= _TIMES_USUAL * usual:
            block = block_at(call.prompt, position, tokens)
            large.append(_Large(message.fingerprint, tokens, block.position, block.role, block.tool, usual))
    return large


def _lasting_tokens(call: MainCall, position: int, message: MessageSnapshot) -> int:
    """Without this turn's documents, and without pictures whose cost is a guess."""
    guessed = guessed_media_tokens(call.prompt, [position]) if message.counts.uncountable else 0
    return message.counts.tokens - message.counts.retrieval - guessed


def _usual_growth(before: LastCall, leave_out: int) -> int:
    two_messages = 2 * (before.snapshot.counts.tokens - leave_out) // max(before.snapshot.length, 1)
    trend = before.trend
    steps = trend.steps[1:] if leave_out else trend.steps
    if trend.sliding or not steps:  # a window's steps are near 0, whatever the size of its messages
        return max(two_messages, 1)
    return max(median_high(steps), two_messages, 1)


KIND = LargeBlock()
