"""What a prompt shows about the calls before it: whose reply came back as history, and whose did not."""

from collections.abc import Set

from msgspec.structs import replace

from histwatch._follow import callers, side_calls
from histwatch._follow.diff import Diff
from histwatch._follow.summaries import opening_phrases
from histwatch._hashing import text_hash
from histwatch._prompt.message import CONTEXT, REPLY, RESULT, SYSTEM, USER
from histwatch._prompt.phrases import is_held
from histwatch._prompt.prompt import Prompt
from histwatch._prompt.reply import NO_REPLY, as_stored, is_in
from histwatch._state.conversation import Conversation, Inputs, LastCall, SideReply
from histwatch._state.profile import Profile, Profiles
from histwatch._state.snapshot import Messages, count_runs

_MIN_APP_QUESTION_TOKENS = 12  # users repeat shorter questions themselves
_MIN_SUMMARISED_REPLIES = 2
_RECENT = 8  # messages


def take_back_last_call(
    conversation: Conversation, prompt: Prompt, caller: Profile, profiles: Profiles
) -> None:
    """If the prompt shows that the last call was a side call, go back to the main call before it."""
    last = conversation.last
    if last is None or not last.reply.keys:
        return
    earlier = _call_before_side_call(last, conversation.before_last, prompt, caller, profiles)
    if earlier is None:
        return
    if last.caller != caller.name:
        profiles[last.caller].note_ignored()
    kept = {parsed.key for parsed in prompt.dialogue_newest_first()}
    kept.difference_update(last.reply.keys)  # if the reply is there, it is a summary
    _note_discarded_question(conversation, last, kept, profiles)
    conversation.last = earlier
    conversation.before_last = None
    question = next(iter(last.snapshot.last_keys(1)), 0)
    side_calls.note_reply(conversation, SideReply(last.caller, question, last.reply))


def _call_before_side_call(
    last: LastCall, earlier: LastCall | None, prompt: Prompt, caller: Profile, profiles: Profiles
) -> LastCall | None:
    """None if the last call still seems to be a main call."""
    last_caller = profiles[last.caller]
    if prompt.provider_holds_history:
        is_skipped = last.caller != caller.name and not names_reply_of(last, prompt)
        return earlier if is_skipped and not last_caller.answers else None
    if (caller.name == last.caller and last.snapshot.is_start_of(prompt)) or _is_history(last, prompt):
        return None
    is_the_chat = caller.answers or caller.instructions == profiles[(earlier or last).caller].instructions
    if is_the_chat and _came_back_as_a_summary(last, last_caller, prompt):
        callers.note_request_for_a_summary(profiles, last.inputs.opening)
        return earlier or _without_question(last)
    return earlier if earlier and _goes_on_from(earlier, last, prompt, caller) else None


def names_reply_of(last: LastCall, prompt: Prompt) -> bool:
    """Whether a chained request goes on from this call."""
    previous = prompt.request.previous_response_id
    return not previous or text_hash(previous) == last.reply.id_hash


def _is_history(last: LastCall, prompt: Prompt) -> bool:
    """The reply is there as an assistant message, after other dialogue than a long chat's first task."""
    stored = as_stored(last.reply, prompt.dialogue_newest_first())
    if not is_in(stored, prompt.dialogue_newest_first(), after_dialogue=True):
        return False
    first, second = [parsed.key for parsed in prompt.opening(2)]
    if second != stored.keys[-1]:
        return True
    asked = [message.key for message in last.snapshot.messages() if message.kind == USER]
    return len(asked) <= _MIN_SUMMARISED_REPLIES or first != asked[0] or first in asked[1:]


def _came_back_as_a_summary(last: LastCall, last_caller: Profile, prompt: Prompt) -> bool:
    """It was given a long chat, and its reply opens the next prompt without the question that it answered."""
    if not last.reply.phrases or count_runs(REPLY, last.snapshot.last(_RECENT)) == 0:
        return False
    phrases = opening_phrases(prompt)
    if not is_held(last.reply.phrases, phrases):
        return False
    messages = last.snapshot.messages()
    question_has_left = messages[-1].kind == USER and last.question and last.question not in phrases
    if not (question_has_left or _ends_with_the_apps_words(messages)):
        return False
    if not last_caller.answers:
        return True
    # A window may keep only the last reply. Then the prompt before was as short, or began like this one.
    return count_runs(REPLY, messages) >= _MIN_SUMMARISED_REPLIES and not last.trend.sliding


def _ends_with_the_apps_words(messages: Messages) -> bool:
    kinds = [message.kind for message in messages[-2:]]
    return kinds == [REPLY, SYSTEM] or (kinds == [RESULT, RESULT] and not messages[-1].counts.tool_blocks)


def _without_question(last: LastCall) -> LastCall:
    """A summariser that adds its request to the whole chat has shown us that chat as it stood."""
    messages = last.snapshot.messages()
    turns = count_runs(USER, messages)
    messages[-1].kind = CONTEXT
    return replace(
        last,
        turn=last.turn and last.turn - turns + count_runs(USER, messages),
        index=last.index and last.index - 1,
        snapshot=last.snapshot.with_messages(messages),
        inputs=Inputs(doubted=tuple([each for each in last.inputs.doubted if each.key != messages[-1].key])),
        reply=NO_REPLY,
    )


def _goes_on_from(earlier: LastCall, last: LastCall, prompt: Prompt, caller: Profile) -> bool:
    if caller.name == last.caller and caller.name != earlier.caller:
        return False
    if is_in(as_stored(last.reply, prompt.dialogue_newest_first()), prompt.dialogue_newest_first()):
        return False
    return is_in(as_stored(earlier.reply, prompt.dialogue_newest_first()), prompt.dialogue_newest_first())


def returned_side_reply(conversation: Conversation, prompt: Prompt, caller: Profile) -> SideReply | None:
    """What this caller was told in a side call, if it sends that back as history with a new turn."""
    for side in conversation.side.replies:
        if side.caller != caller.name or prompt.newest_input() is None:
            continue
        keys = [parsed.key for parsed in prompt.dialogue_newest_first()]
        stored = as_stored(side.reply, prompt.dialogue_newest_first()).keys[-1]
        if stored in keys and side.question in keys[keys.index(stored) :]:
            return side
    return None


def learn_from_main_call(
    conversation: Conversation, before: LastCall, caller: Profile, diff: Diff, profiles: Profiles
) -> None:
    last_caller = caller if before.caller == caller.name else profiles[before.caller]
    if diff.holds_reply and not last_caller.answers and count_runs(USER, diff.added):
        last_caller.answers = True
    if conversation.side.callers and (diff.holds_reply or diff.new_summary) and last_caller.answers:
        _go_on_without_side_replies(conversation, caller, profiles)
    if diff.turns_undone:
        if last_caller is not caller:
            last_caller.note_ignored()
        _note_discarded_question(
            conversation, before, {message.key for message in diff.whole or ()}, profiles
        )


def _go_on_without_side_replies(conversation: Conversation, caller: Profile, profiles: Profiles) -> None:
    for name in conversation.side.callers:
        if name != caller.name:
            profiles[name].note_ignored()
    own = (caller.name,) if caller.name in conversation.side.callers else ()
    conversation.side = replace(conversation.side, callers=own)


def _note_discarded_question(
    conversation: Conversation, last: LastCall, kept: Set[int], profiles: Profiles
) -> None:
    """Note the last question if it has left the history, and did not stay with its answer."""
    if not last.snapshot.length or not last.reply.keys:
        return
    (question,) = last.snapshot.last(1)
    if question.kind != USER or question.counts.tokens < _MIN_APP_QUESTION_TOKENS:
        return
    if kept.isdisjoint((question.key, *last.reply.keys)):
        callers.note_discarded(profiles, question.key, conversation.id)
