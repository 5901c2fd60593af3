"""What a main call leaves behind for the next one, so that it can be followed."""

from histwatch._follow import callers, linking, side_calls
from histwatch._follow.compare import ComparedCall
from histwatch._follow.turns import Position
from histwatch._hashing import text_hash
from histwatch._prompt.message import SYSTEM, USER
from histwatch._state.conversation import Conversation, DoubtedInput, Inputs, LastCall, Links, StoredReply
from histwatch._state.snapshot import count_runs

_NO_LINKS = Links()
_NO_INPUTS = Inputs()
_DOUBTED_INPUTS = 8
_STORED_REPLIES = 6  # how far back an edit in a chain can reach


def call_to_go_back_to(conversation: Conversation, call: ComparedCall) -> LastCall | None:
    """The last call that is surely a main call, as long as this one may prove to be a side call."""
    if call.before is None:
        return conversation.last
    if conversation.before_last and call.before.caller == call.caller.name and not call.caller.answers:
        return conversation.before_last
    return call.before if side_calls.may_prove_to_be_side(call) else None


def has_history(call: ComparedCall) -> bool:
    if call.provider_holds_history:
        return True
    if call.before and call.diff.related:
        if call.before.has_history:
            return True
        if not count_runs(USER, call.diff.added):
            return False  # a tool loop adds no turn, and to look for one would parse every message again
    return call.prompt.has_input_after_a_reply()


def inputs_after(call: ComparedCall, position: Position) -> Inputs:
    before = call.before.inputs if call.before else _NO_INPUTS
    prompt = call.prompt
    newest = prompt.last()
    if newest is None or not (newest.kind in (USER, SYSTEM) or newest.shape):
        return before
    doubted = before.doubted
    if newest.shape and position.opens_turn:
        after = prompt.at(len(prompt.items) - 2).key
        doubted = (*doubted, DoubtedInput(newest.shape, newest.key, after))[-_DOUBTED_INPUTS:]
    return Inputs(callers.opening_of(newest), doubted)


def links_after(call: ComparedCall, position: Position, question: int) -> Links:
    before = call.before.links if call.before else _NO_LINKS
    exchanges = before.exchanges
    if call.said.phrases:
        exchanges = exchanges.with_one_more(question, call.said.phrases)

    request = call.prompt.request
    stored = before.stored_replies
    if request.previous_response_id:
        previous = text_hash(request.previous_response_id)
        if all(reply.id_hash != previous for reply in stored):
            # Another worker got that reply. A retry or an edit will name it again.
            stored = (*stored, StoredReply(previous, position.turn and position.turn - position.opens_turn))
    if request.reply_is_stored and call.said.id_hash:
        stored = (*stored, StoredReply(call.said.id_hash, position.turn))
    endings = (*before.endings[-1:], linking.ending_of(call.snapshot))
    return Links(endings, exchanges, stored[-_STORED_REPLIES:])
