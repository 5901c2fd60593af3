"""Which turn and which call of its conversation a main call is."""

from itertools import pairwise, takewhile

from msgspec import Struct
from msgspec.structs import replace

from histwatch._follow.compare import ComparedCall
from histwatch._follow.duplicates import duplicated_turns
from histwatch._hashing import text_hash
from histwatch._prompt.message import CONTEXT, REPLY, RESULT, USER
from histwatch._record import TurnBasis
from histwatch._state.conversation import LastCall
from histwatch._state.profile import Profiles
from histwatch._state.snapshot import Messages, count_runs, dialogue_of

_MEMORY_FRAMING_TOKENS = 8  # what a message of memory adds to the system prompt's own tokens
_RECENT_MESSAGES = 8
_STOCK_TOKENS = 24  # in a message as short as "thanks" or the answer to it
_ACKNOWLEDGEMENT_TOKENS = 12  # in a message such as "Ok, noted."
_GAP_WEIGHT = 1 / 16  # of one call, in the share of calls that follow a gap


class Position(Struct):
    """A turn or an index is None where it cannot be known."""

    turn: int | None
    index: int | None
    new_turns: int
    basis: TurnBasis | None = None
    follows_a_gap: bool = False  # the prompt has turns whose calls were not seen
    opens_turn: bool = False  # it has new input from a person; not so a tool loop, a retry or an edit
    is_first: bool = False  # nothing is known of earlier calls, or the conversation starts again
    follows_last: bool = True  # False if a chained request names another reply than the last one
    all_turns_visible: bool = False  # the prompt was edited, and still holds every turn
    duplicated_turns: int = 0


def position_of(
    call: ComparedCall, profiles: Profiles, given_turn: int | None, hidden_tokens: int
) -> Position:
    """`hidden_tokens` is the history that the provider holds."""
    before = call.before
    if call.prompt.request.history == "unknown":
        earlier_calls = (before.index or 0) if before else 0
        return Position(turn=None, index=earlier_calls + 1, new_turns=0, is_first=before is None)
    if before is None:
        position = _first_call(call, hidden_tokens)
    elif call.provider_holds_history:
        position = _chained_call(call, before)
    elif not call.diff.related and _starts_again(call, before):
        position = _first_call(call, hidden_tokens)
    else:
        position = _next_call(call, before, profiles)

    if not position.is_first and (position.follows_a_gap or profiles.missed_share):
        profiles.missed_share += _GAP_WEIGHT * (position.follows_a_gap - profiles.missed_share)
    if given_turn is not None:
        position.turn = given_turn
        position.basis = "given"
    elif position.turn is not None and position.basis is None:
        position.basis = "followed" if _is_followed(call, position, profiles) else "visible"
    position.opens_turn = _opens_turn(call, position)
    return position


def _is_followed(call: ComparedCall, position: Position, profiles: Profiles) -> bool:
    """Whether every turn since the first has been counted. In doubt, it has not."""
    before = call.before
    if before is None or position.is_first:
        has_summary = call.snapshot.counts.summary or call.system.prompt.counts.summary
        may_have_been_cut = before is not None or call.caller.fewest_turns_after_cut in (0, 1)
        return not (position.follows_a_gap or has_summary or (may_have_been_cut and profiles.misses_calls))
    if before.turn_basis == "visible":
        return False
    if call.provider_holds_history:
        return bool(call.prompt.request.previous_response_id) or not profiles.misses_calls
    if call.diff.related:
        return True
    has_unknown_reply = _has_another_reply(call) and not call.diff.new_summary
    return not (position.follows_a_gap or has_unknown_reply or profiles.misses_calls)


def _opens_turn(call: ComparedCall, position: Position) -> bool:
    if call.prompt.request.history == "opaque":
        return position.new_turns > 0
    if call.prompt.newest_input() is None or call.diff.ends_with_note:
        return False
    before = call.before
    if before is None or position.is_first:
        return True
    if before.turn is not None and position.turn is not None:
        return position.turn > before.turn
    return position.new_turns > call.diff.turns_undone and not _names_last_parent(call, before)


def _names_last_parent(call: ComparedCall, before: LastCall) -> bool:
    """A chained request goes back to a reply that an earlier request has named already."""
    previous = call.prompt.request.previous_response_id
    if not previous or text_hash(previous) == before.reply.id_hash:
        return False
    return any(stored.id_hash == text_hash(previous) for stored in before.links.stored_replies)


def added_messages(call: ComparedCall) -> Messages:
    """Without a reply that the app begins for the model, which was the answer to no call."""
    added = call.diff.added
    return added[:-1] if len(added) > 1 and added[-1].kind == REPLY else added


def _first_call(call: ComparedCall, hidden_tokens: int) -> Position:
    """The prompt alone gives the position. That is exact as long as no history has been removed."""
    messages = added_messages(call)
    turn = count_runs(USER, messages)
    index = count_runs(REPLY, messages) + 1
    sends_history_too = call.prompt.request.history == "chained" and turn > 1 and index > 1
    if (call.prompt.request.previous_response_id or hidden_tokens) and not sends_history_too:
        return Position(None, None, new_turns=turn, follows_a_gap=True, is_first=True)
    if not call.provider_holds_history and _may_have_lost_turns(call, turn):
        return Position(None, None, new_turns=turn, follows_a_gap=True, is_first=True)
    duplicates = duplicated_turns(call.snapshot) if index > 2 else 0
    return Position(
        turn, index, new_turns=turn, follows_a_gap=turn > 1, is_first=True, duplicated_turns=duplicates
    )


def _may_have_lost_turns(call: ComparedCall, visible_turns: int) -> bool:
    if call.snapshot.counts.summary and visible_turns > 1:
        return True
    fewest = call.caller.fewest_turns_after_cut
    return fewest is not None and visible_turns >= max(fewest, 2)


def note_cut(call: ComparedCall) -> None:
    """After a cut, a prompt of this caller that has as many turns may look whole and not be."""
    if call.diff.removed and not call.snapshot.counts.summary:
        turns = count_runs(USER, call.diff.whole or ())
        call.caller.fewest_turns_after_cut = min(turns, call.caller.fewest_turns_after_cut or turns)


def _chained_call(call: ComparedCall, before: LastCall) -> Position:
    request = call.prompt.request
    position = Position(turn=None, index=None, new_turns=count_runs(USER, _not_yet_held(call, before)))
    turn = before.turn
    if call.diff.is_retry:
        position.new_turns = 0
    elif request.previous_response_id:
        named = text_hash(request.previous_response_id)
        stored = before.links.stored_replies
        turn = {reply.id_hash: reply.turn for reply in stored}.get(named)
        position.follows_last = bool(stored) and stored[-1].id_hash == named
        position.follows_a_gap = all(reply.id_hash != named for reply in stored)

    if turn is not None:
        position.turn = turn + position.new_turns
        position.index = None if before.index is None else before.index + 1
    elif (sent := count_runs(USER, call.diff.added)) > 1 and request.history == "chained":
        position.turn = sent  # it sends the whole history too
        position.basis = "visible"
    return position


def _not_yet_held(call: ComparedCall, before: LastCall) -> Messages:
    """Some apps name the last reply and also send the whole history. Only what follows a reply is new."""
    added = added_messages(call)
    replies = [position for position, message in enumerate(added) if message.kind == REPLY]
    if not replies or call.prompt.request.history == "opaque":
        return added
    return added[replies[-1] + 1 :]


def _starts_again(call: ComparedCall, before: LastCall) -> bool:
    """It is a new chat under the same id: nothing is left of the old one, or stands for it, but memory."""
    if call.quoted.count or call.system_diff.replaced or call.summary_in_system_prompt:
        return False
    kinds = [message.kind for message in call.diff.added if message.kind != CONTEXT]
    if kinds != [USER]:
        return False

    system = call.system.prompt.counts
    if system.summary or call.snapshot.counts.summary:
        return False
    earlier = before.system.prompt.counts
    if system.tokens - system.retrieval > earlier.tokens - earlier.retrieval + _MEMORY_FRAMING_TOKENS:
        return False  # the history may have moved into the system prompt
    if system.memory + call.snapshot.counts.memory not in (0, earlier.memory + before.snapshot.counts.memory):
        return False  # or into memory, which need not grow when it is rewritten
    earlier_messages = before.snapshot.messages()
    if _opening_tokens(call.diff.added) not in (0, _opening_tokens(earlier_messages)):
        return False  # or into a block before the dialogue, which need not have a heading
    return count_runs(USER, earlier_messages) > 1  # else this app may never send history


def _opening_tokens(messages: Messages) -> int:
    """The size of the blocks that stand before the dialogue, without documents."""
    opening = takewhile(lambda message: message.kind == CONTEXT, messages)
    return sum(message.counts.tokens - message.counts.retrieval for message in opening)


def _next_call(call: ComparedCall, before: LastCall, profiles: Profiles) -> Position:
    diff = call.diff
    added = added_messages(call)
    new_turns = count_runs(USER, added) - diff.ends_with_note
    new_calls = max(count_runs(REPLY, added), 1)
    if not diff.related and _opens_with_an_answered_summary(added, before):
        new_turns -= 1
        new_calls = 1

    ends_with_double = len(added) > 1 and added[-1].key == added[-2].key
    duplicates = duplicated_turns(call.snapshot) if new_calls > 1 or ends_with_double else 0
    has_copies = duplicates > 0 or (new_calls > 1 and _missed_no_call(call, before, profiles))
    if has_copies:
        new_turns = min(new_turns, int(call.prompt.newest_input() is not None))
        new_calls = 1
    if diff.whole is not None and (diff.new_summary or call.summary_in_system_prompt or not diff.related):
        new_turns = _turns_after_a_summary(call, before, new_turns)

    position = Position(
        turn=None if before.turn is None else before.turn - diff.turns_undone + new_turns,
        index=None if before.index is None else before.index + new_calls,
        new_turns=new_turns,
        follows_a_gap=new_turns > 1 and (new_calls > 1 or _has_another_reply(call)),
        duplicated_turns=duplicates,
    )
    if not diff.whole or has_copies:
        return position
    if _missed_unknown_turns(call, before):
        return Position(None, None, new_turns, follows_a_gap=True)
    if _summary_hides_the_turn(call, before):
        return replace(position, turn=None)
    visible = count_runs(USER, diff.whole) - diff.ends_with_note
    if position.turn is None or visible < position.turn:
        return position
    if visible > position.turn:
        position.duplicated_turns = duplicated_turns(call.snapshot)
        if position.duplicated_turns or (diff.related and not diff.restored):
            return position
        position.basis = "visible"
        position.turn = visible
    position.all_turns_visible = True
    return position


def _missed_no_call(call: ComparedCall, before: LastCall, profiles: Profiles) -> bool:
    """Each added reply is the one to the last call, or a copy of one that an earlier prompt had."""
    if not call.diff.holds_reply:
        return False
    earlier = before.snapshot.messages()
    known = {message.key for message in earlier}
    added = dialogue_of(added_messages(call))
    replies = [message for message in added if message.kind == REPLY]
    known.update(before.reply.keys, [replies[0].key])
    unknown = [reply for reply in replies if reply.key not in known]
    if unknown:
        # An app that answers its own block, and moves that pair, may add a note with an "Ok." too.
        is_brief = all(reply.counts.tokens <= _ACKNOWLEDGEMENT_TOKENS for reply in unknown)
        blocks = {message.key for message in earlier if message.kind == CONTEXT}
        has_moved = replies[-1].key in blocks or replies[-1].key in profiles.examples
        return is_brief and has_moved and not profiles.misses_calls
    # A user may also have said "thanks" once more, to another worker.
    pairs = [pair for pair in pairwise(added[1:]) if pair[1].kind == REPLY]
    is_stock = all(message.counts.tokens <= _STOCK_TOKENS for pair in pairs for message in pair)
    return not (is_stock and (call.diff.whole is None or profiles.misses_calls))


def _turns_after_a_summary(call: ComparedCall, before: LastCall, new_turns: int) -> int:
    """A summary can take the new question with it, and an app can ask the old one again after it."""
    diff = call.diff
    has_summary = diff.new_summary or call.summary_in_system_prompt
    is_mid_turn = before.reply.calls_tools
    if not dialogue_of(diff.whole or ()):
        has_ended = not is_mid_turn or _ends_turns_with_tools(before)
        return int(has_summary and bool(before.reply.keys) and has_ended)
    if new_turns != 1 or diff.turns_undone:
        return new_turns
    earlier = dialogue_of(before.snapshot.messages())
    asked = [message.key for message in earlier if message.kind == USER][-1:]
    is_asked_again = asked == [message.key for message in diff.added if message.kind == USER][-1:]
    if not is_mid_turn:
        return int(not (is_asked_again and has_summary and before.question and not diff.holds_reply))
    if any(first.kind == RESULT and second.kind == USER for first, second in pairwise(earlier)):
        return int(not (is_asked_again and before.question))  # this app's turns can end with a tool call
    uses_tools = before.snapshot.counts.tool_result > 0 or (before.had_tools and not before.forced_tool)
    missed_calls = count_runs(REPLY, diff.added) > diff.holds_reply
    # An input that stands in the place of the call's result ends the turn, as after a tool that answers.
    takes_the_place = diff.holds_reply and not count_runs(RESULT, diff.added)
    is_told_to_go_on = has_summary and uses_tools and not (missed_calls or takes_the_place)
    return int(not (is_asked_again or is_told_to_go_on))


def _ends_turns_with_tools(before: LastCall) -> bool:
    """A person has spoken after each tool's result, and the model never has."""
    kinds = [message.kind for message in dialogue_of(before.snapshot.messages())]
    pairs = set(pairwise([*kinds, REPLY]))
    return (RESULT, USER) in pairs and (RESULT, REPLY) not in pairs


def _summary_hides_the_turn(call: ComparedCall, before: LastCall) -> bool:
    """Only a summary is left, in an app that often calls the model again with no new input."""
    if not (call.diff.new_summary or call.summary_in_system_prompt) or before.reply.calls_tools:
        return False
    if any(not message.counts.summary for message in dialogue_of(call.diff.whole or ())):
        return False
    earlier = dialogue_of(before.snapshot.messages())
    is_prose = [message.kind == REPLY and not message.counts.tool_blocks for message in earlier]
    is_prose.append(True)  # the reply to the last call
    in_a_row = sum(first and second for first, second in pairwise(is_prose))
    return in_a_row > 0 and 2 * in_a_row >= count_runs(USER, earlier)


def _has_another_reply(call: ComparedCall) -> bool:
    return not call.diff.related and count_runs(REPLY, added_messages(call)) > 0


def _opens_with_an_answered_summary(added: Messages, before: LastCall) -> bool:
    """One pair stands for a longer history. Apps answer their own summary so that the roles alternate."""
    kinds = [message.kind for message in dialogue_of(added)]
    if kinds[:2] != [USER, REPLY] or set(kinds[2:]) != {USER}:
        return False
    return count_runs(USER, before.snapshot.messages()) > count_runs(USER, added)


def _missed_unknown_turns(call: ComparedCall, before: LastCall) -> bool:
    """Other workers served so many turns that nothing that we know is left in the prompt."""
    if call.diff.related or not count_runs(REPLY, before.snapshot.last(_RECENT_MESSAGES)):
        return False
    after_summary = call.diff.added[1:]
    return any(first.kind == USER and second.kind == REPLY for first, second in pairwise(after_summary))
