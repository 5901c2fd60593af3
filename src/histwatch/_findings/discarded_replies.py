"""Every turn is answered twice, and the first answer is paid for and thrown away."""

from msgspec import Struct

from histwatch._findings._kind import Evidence, FindingKind, Values
from histwatch._measure.growth import is_sent_again
from histwatch._measure.main_call import MainCall
from histwatch._prompt.phrases import is_held, phrases_in, phrases_in_system_prompt
from histwatch._prompt.prompt import Prompt
from histwatch._state.conversation import LastCall

_MIN_TURNS = 4  # a user may ask for another answer a few times in a row


class _Row(Struct, frozen=True, array_like=True, gc=False):
    turns: int  # in a row, that had a discarded reply
    has_this_turn: bool = True


class DiscardedReplies(FindingKind[_Row]):
    """Raised when on four turns in a row, the same caller calls the model again within the turn, and the
    reply that it got is nowhere in the new prompt.

    Failed calls, tool calls and replies in JSON are not counted.
    """

    code = "discarded_replies"
    title = "A reply is thrown away on every turn"
    templates = {
        "twice": (
            "On {turns:,} turns in a row, a reply was thrown away and the model was called again. "
            "The last such call had {tokens:,} input tokens."
        ),
    }
    fix = (
        "Call the model once the prompt is complete. If you start early to save time, add this turn's "
        "context before that call, so that its reply can be used."
    )
    urgency = 308
    shown_by = "an event"
    looks_at = ("reply missing",)

    def check(self, call: MainCall, memory: _Row | None, found: list[Evidence]) -> _Row | None:
        before = call.before
        if before is None:
            return None
        if call.position.opens_turn and not _asks_again(call, before):
            return _Row(memory.turns, has_this_turn=False) if memory and memory.has_this_turn else None
        if not _was_discarded(call, before):
            return memory

        row = memory or _Row(0, has_this_turn=False)
        if not row.has_this_turn:
            row = _Row(row.turns + 1)
        if row.turns >= _MIN_TURNS:
            values: Values = {"turns": row.turns, "tokens": before.size.total}
            found.append(Evidence("twice", values, wasted_tokens=before.size.total))
        return row


def _asks_again(call: MainCall, before: LastCall) -> bool:
    """Notes for the turn can make the second call look like a new turn."""
    if is_sent_again(call):
        return True
    return not call.diff.holds_reply and call.snapshot.last_keys(1) == before.snapshot.last_keys(1)


def _was_discarded(call: MainCall, before: LastCall) -> bool:
    reply = before.reply
    if call.diff.holds_reply or not reply.length or reply.failed or reply.calls_tools or reply.is_json:
        return False
    if call.caller.name != before.caller or call.prompt.newest_input() is None or not call.diff.related:
        return False
    if call.size.tool_names != before.size.tool_names:
        return False  # the first call had another job
    if _ends_with_an_empty_reply(call.prompt):
        return False  # the app stored the reply, and lost its text
    # An app may give the first reply to the second call, as a draft or a plan.
    phrases = list(phrases_in_system_prompt(call.prompt)) if call.system_changed else []
    sent_before = set(before.snapshot.fingerprints())
    messages = call.diff.whole or call.diff.added
    for position, message in enumerate(messages, len(call.prompt.items) - len(messages)):
        if message.fingerprint not in sent_before:
            phrases += phrases_in(call.prompt.message(position).text)
    return bool(reply.phrases) and not is_held(reply.phrases, set(phrases))


def _ends_with_an_empty_reply(prompt: Prompt) -> bool:
    position = prompt.last_reply_position()
    if position is None:
        return False
    message = prompt.message(position)
    return not (message.text.strip() or message.tool_calls)


KIND = DiscardedReplies()
