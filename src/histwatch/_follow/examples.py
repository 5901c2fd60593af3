"""Messages that the app wrote itself, such as examples and heartbeats. They are no turns."""

from itertools import pairwise, takewhile

from msgspec.structs import replace

from histwatch._follow.diff import Diff
from histwatch._hashing import value_hash
from histwatch._prompt.message import CONTEXT, DIALOGUE, REPLY, RESULT, USER, ParsedMessage
from histwatch._prompt.observation import Observation
from histwatch._prompt.phrases import last_phrase
from histwatch._prompt.prompt import MAX_EXAMPLE_MESSAGES, Prompt
from histwatch._state.conversation import Conversation, LastCall
from histwatch._state.profile import Profile, Profiles
from histwatch._state.snapshot import MessageSnapshot, count_runs, dialogue_of
from histwatch._values import keep

_MAX_EXAMPLES = 1_024
_MAX_SHAPES = 256
_MAX_FORMS = _MAX_SHAPES // 2  # they share a table with the shapes


def learn(prompt: Prompt, caller: Profile, profiles: Profiles, last: LastCall | None) -> None:
    """Compare a new chat's opening with the last one's, and leave out the examples that this shows."""
    may_open_a_chat = last is None or (
        last.caller != caller.name and not last.has_history
    )  # as after a router
    if not may_open_a_chat or prompt.provider_holds_history or prompt.examples_length:
        return
    if caller.has_opened_a_chat:
        return
    dialogue = [parsed for parsed in prompt.opening(MAX_EXAMPLE_MESSAGES) if parsed.kind in DIALOGUE]
    if not _has_pair(dialogue):
        caller.has_opened_a_chat = True
        for key in [key for key, sender in profiles.examples.items() if sender == caller.name]:
            del profiles.examples[key]  # two chats opened alike, and we met both halfway
        return

    shared = _shared_replies(dialogue, caller.opening)
    caller.opening = tuple([parsed.key for parsed in dialogue])
    for key in shared:
        keep(profiles.examples, key, caller.name, _MAX_EXAMPLES)
    if shared:
        prompt.leave_out_examples(profiles.examples)


def _has_pair(dialogue: list[ParsedMessage]) -> bool:
    kinds = [parsed.kind for parsed in dialogue]
    return USER in kinds and REPLY in kinds[kinds.index(USER) :]


def _shared_replies(dialogue: list[ParsedMessage], earlier: tuple[int, ...]) -> list[int]:
    """The replies with which both chats open. The same history sent twice shows nothing."""
    known = set(earlier)
    shared = []
    end = 0
    for position, parsed in enumerate(dialogue):
        if parsed.kind != REPLY:
            continue
        if parsed.key not in known or parsed.message.tool_calls:
            break
        shared.append(parsed.key)
        end = position + 1
    if not _has_pair(dialogue[:end]):
        return []
    next_input = list(takewhile(lambda parsed: parsed.kind == USER, dialogue[end:]))
    if not next_input:
        return []
    chats_differ = any(parsed.key not in known for parsed in [*dialogue[:end], *next_input])
    return shared if chats_differ or not last_phrase(next_input[-1].message.text) else []


def learn_from_input(conversation: Conversation, profiles: Profiles, seen: Observation) -> None:
    """What answers a tool's result or data twice in the same shape is the app's. Its turns are taken back."""
    prompt = seen.prompt
    newest = prompt.last()
    if newest and newest.shape and newest.kind == USER:
        if _came_before(conversation, profiles, newest.shape, after=prompt.at(len(prompt.items) - 2).key):
            keep(profiles.app_texts, newest.shape, True, _MAX_SHAPES)
            prompt.read_shapes_again()
            seen.question = None
    elif newest and newest.answered_form and len(profiles.app_texts) < _MAX_FORMS:
        profiles.app_texts.setdefault(newest.answered_form, False)  # an app would answer every such reply
    if conversation.last and conversation.last.inputs.doubted:
        conversation.last = _without_app_texts(conversation.last, profiles)


def _came_before(conversation: Conversation, profiles: Profiles, shape: int, after: int) -> bool:
    """In another place, so not as a retry or an edit."""
    doubted = conversation.last.inputs.doubted if conversation.last else ()
    if any(each.shape == shape and each.after != after for each in doubted):
        return True
    place = value_hash((conversation.id, after))
    if len(profiles.shapes_seen_once) < _MAX_SHAPES:  # a full table stays as it is, which spares writes
        profiles.shapes_seen_once.setdefault(shape, place)
    return profiles.shapes_seen_once.get(shape, place) != place


def _without_app_texts(last: LastCall, profiles: Profiles) -> LastCall:
    proven = [each.key for each in last.inputs.doubted if each.shape in profiles.app_texts]
    if not proven:
        return last
    messages = last.snapshot.messages()
    for message in messages:
        if message.key in proven:
            message.kind = RESULT
    doubted = tuple([each for each in last.inputs.doubted if each.key not in proven])
    return replace(
        last,
        turn=last.turn and last.turn - len(proven),
        inputs=replace(last.inputs, doubted=doubted),
        snapshot=last.snapshot.with_messages(messages),
    )


def corrected(last: LastCall, prompt: Prompt) -> LastCall:
    """The last call, with its opening read as this prompt's is."""
    if prompt.examples_length == last.examples_length:
        return last
    messages = last.snapshot.messages()
    opening = messages[:MAX_EXAMPLE_MESSAGES]
    parsed = prompt.opening(MAX_EXAMPLE_MESSAGES)
    if prompt.examples_length > last.examples_length:
        examples = {each.key for each in parsed[: prompt.examples_length]}
        ends = [end for end, each in enumerate(opening, 1) if each.kind == REPLY and each.key in examples]
        for message in opening[: max(ends, default=0)]:
            if message.kind in DIALOGUE:
                message.kind = CONTEXT
    else:
        kinds = {each.key: each.kind for each in parsed if each.kind in DIALOGUE}
        for message in opening[: last.examples_length]:
            message.kind = kinds.get(message.key, message.kind)
    return replace(_read_again(last, messages), examples_length=prompt.examples_length)


def without_passing_reply(last: LastCall, diff: Diff) -> LastCall | None:
    """The last call, if its newest assistant message proves to be the app's own and no history.

    Apps send memory in that role, or answer their own block of open files with "Ok.".
    """
    if not (diff.holds_reply and diff.whole):
        return None
    added = dialogue_of(diff.added)
    added_replies = [message.key for message in added if message.kind == REPLY]
    if len(added_replies) <= len(last.reply.keys):
        return None
    messages = last.snapshot.messages()
    dialogue = dialogue_of(messages)
    position = max((at for at, message in enumerate(dialogue) if message.kind == REPLY), default=None)
    if position is None or position == len(dialogue) - 1:  # the diff knows a reply that the app began
        return None
    passing = dialogue[position]
    if any(message.key == passing.key for message in diff.whole[: -len(diff.added)]):
        return None
    has_moved = passing.key in added_replies[len(last.reply.keys) :]
    answers_nothing = position == 0 or dialogue[position - 1].kind == REPLY
    is_replaced = answers_nothing and any(a.kind == b.kind == REPLY for a, b in pairwise(added))
    if not (has_moved or is_replaced):
        return None
    was_not_counted = last.turn is not None and last.turn < count_runs(USER, messages)
    passing.kind = CONTEXT
    if was_not_counted:
        return replace(last, snapshot=last.snapshot.with_messages(messages))
    return _read_again(last, messages)


def _read_again(last: LastCall, messages: list[MessageSnapshot]) -> LastCall:
    """`messages` are those of the last call, some with another kind."""
    earlier = last.snapshot.messages()
    return replace(
        last,
        turn=last.turn and last.turn + count_runs(USER, messages) - count_runs(USER, earlier),
        index=last.index and last.index + count_runs(REPLY, messages) - count_runs(REPLY, earlier),
        snapshot=last.snapshot.with_messages(messages),
    )
