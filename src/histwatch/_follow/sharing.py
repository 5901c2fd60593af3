"""Whether a conversation with an id of its own goes on from the turns of one with another id."""

from msgspec import Struct

from histwatch._follow import linking
from histwatch._follow.compare import ComparedCall
from histwatch._hashing import text_hash
from histwatch._prompt.message import REPLY, USER
from histwatch._state.conversation import Conversation, LastCall
from histwatch._state.profile import Profiles
from histwatch._state.snapshot import Messages, count_runs

# Two people can open with the same words and get the same answer. Two turns, or a long one, are no chance.
_MIN_TURNS = 2
_MIN_QUESTION_TOKENS = 25


class SharedTurns(Struct):
    turns: int
    tokens: int
    position: int | None  # of the last of their messages; None if the provider holds them


def shared_turns(
    store: linking.Conversations, profiles: Profiles, conversation: Conversation, call: ComparedCall
) -> SharedTurns | None:
    if conversation.source not in ("explicit", "framework") or not _has_replies_from_elsewhere(call):
        return None
    other = linking.find(store, profiles, call.prompt)
    if other is None or other.last is None or other.source != conversation.source:
        return None
    if other.id == conversation.id:
        return None  # it is this curve, or that of another agent in this conversation
    if other.source == "framework" and len(other.last.trend.curve) < 2:
        return None  # apps that keep the history themselves often give a framework a new id on every turn
    if call.provider_holds_history:
        if not _names_a_reply_of(other.last, call):
            return None  # the two only have some text in common
        return SharedTurns(other.last.turn or 0, other.last.size.total, position=None)
    return _up_to_reply(call, other.last)


def _has_replies_from_elsewhere(call: ComparedCall) -> bool:
    """A call usually adds one reply: the one that this conversation got last."""
    if call.provider_holds_history:
        names_own_reply = call.before is not None and _names_a_reply_of(call.before, call)
        return bool(call.prompt.request.previous_response_id) and not names_own_reply
    return count_runs(REPLY, call.diff.added) > (1 if call.before else 0)


def _names_a_reply_of(last: LastCall, call: ComparedCall) -> bool:
    previous = text_hash(call.prompt.request.previous_response_id or "")
    return any(reply.id_hash == previous for reply in last.links.stored_replies)


def _up_to_reply(call: ComparedCall, other: LastCall) -> SharedTurns | None:
    """The new messages up to the answer to the other conversation's newest question."""
    added = call.diff.added
    start = 1 if call.before and added[0].kind == REPLY else 0
    end = _answer_to_newest_question(added, other.snapshot.messages())
    if end is None:
        return None
    shared = added[start : end + 1]
    questions = [message for message in shared if message.kind == USER]
    if not questions:
        return None
    turns = count_runs(USER, shared)
    if not (call.before or turns >= _MIN_TURNS or questions[-1].counts.said >= _MIN_QUESTION_TOKENS):
        return None
    return SharedTurns(
        turns=turns,
        tokens=sum(message.counts.tokens for message in shared),
        position=len(call.prompt.items) - len(added) + end,
    )


def _answer_to_newest_question(added: Messages, theirs: Messages) -> int | None:
    """None for a chat that branches from an earlier turn, which is somebody's own edit.

    Some apps wrap the newest question for one turn. Then it is known by the reply that stands before it.
    """
    for kind in (USER, REPLY):
        newest = next((message.key for message in reversed(theirs) if message.kind == kind), None)
        places = [place for place, message in enumerate(added) if message.key == newest]
        for place in reversed(places):
            later = enumerate(added[place + 1 :], place + 1)
            if answers := [position for position, message in later if message.kind == REPLY]:
                return answers[0]
    return None
