"""Whether a call is a side call, such as a summariser, a memory keeper or a router. Only this file decides.

A side call is one whose reply does not come back as a reply. Where the request does not show that, the call
is taken for a main call, and `hindsight` takes it back later. Evidence comes first here, and wording last.
"""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from msgspec.structs import replace

from histwatch._follow import callers
from histwatch._follow.linking import Conversations
from histwatch._follow.quoting import is_delegated
from histwatch._follow.side_wording import (
    keeps_memories,
    last_message_asks_for_side_work,
    system_prompt_asks_for_side_work,
)
from histwatch._follow.summaries import opening_phrases
from histwatch._hashing import text_hashes
from histwatch._prompt.message import REPLY, RESULT, SYSTEM, USER
from histwatch._prompt.phrases import is_held, phrases_in
from histwatch._prompt.pieces import sentences_of
from histwatch._prompt.prompt import Prompt
from histwatch._state.conversation import Conversation, LastCall, SideReply
from histwatch._state.profile import Profile, Profiles
from histwatch._state.snapshot import count_runs

if TYPE_CHECKING:
    from histwatch._follow.compare import ComparedCall

_MAX_KEPT = 4  # side callers and side replies that one conversation remembers
_MIN_APP_REQUEST_CHARS = 200  # a user who asks for a summary writes less

# With only totals, a side call is below this share of the calls before and after it.
_SMALL_SHARE = 0.5
_MAX_SMALL_IN_A_ROW = 3


def is_known(conversation: Conversation, prompt: Prompt, caller: Profile, profiles: Profiles) -> bool:
    """Earlier calls have shown that it is a side call, so there is no need to compare it with the chat."""
    if caller.is_side or prompt.request.is_compaction:
        return True
    newest = prompt.last()
    if newest is None:
        return False
    if newest.kind == RESULT and not newest.shape:  # a sub-agent or a memory keeper goes on with its tools
        loop = conversation.side.loop
        return loop is not None and caller.name in conversation.side.callers and loop.is_start_of(prompt)
    is_a_request = newest.kind in (USER, SYSTEM, RESULT) and bool(profiles.discarded_in)
    return is_a_request and callers.is_app_question(profiles, newest, conversation)


def is_side_call(
    call: "ComparedCall", conversation: Conversation, profiles: Profiles, others: Conversations
) -> bool:
    """`call` has been compared with the chat as if it were a main call."""
    if call.provider_holds_history:
        return False
    if call.before is None:
        return _at_first_sight(call.prompt, call.caller) or _quotes_a_chat(call, profiles, others)
    if _forces_a_new_tool(call, call.before) or _drops_the_system_prompt(call, call.before, conversation):
        return True
    if call.system_diff.other_opening:
        return _with_other_instructions(call, call.before, profiles[call.before.caller])
    return _with_the_chats_instructions(call, call.before)


def _at_first_sight(prompt: Prompt, caller: Profile) -> bool:
    """With no earlier call to compare with, only the words can tell."""
    if caller.answers and prompt.system:
        return False
    if _is_an_agent(prompt):
        return keeps_memories(prompt)
    if prompt.system:
        return not prompt.has_reply() and system_prompt_asks_for_side_work(prompt)
    if _last_kinds(prompt) == [REPLY, SYSTEM]:
        return True  # It has nothing to answer, and its only instruction is about what came before.
    min_chars = _MIN_APP_REQUEST_CHARS if prompt.has_reply() else 0
    return last_message_asks_for_side_work(prompt, min_chars)


def _quotes_a_chat(call: "ComparedCall", profiles: Profiles, others: Conversations) -> bool:
    """Its one message has most of a reply to another caller, though too little to say whose chat it is."""
    prompt = call.prompt
    if call.caller.answers or len(prompt.items) != 1 or len(profiles.by_name) < 2 or _is_an_agent(prompt):
        return False
    phrases = set(phrases_in(prompt.message(0).text))
    others.expect(phrases)
    for chat in (found.last for phrase in phrases for found in others.linked(phrase)):
        if chat and chat.caller != call.caller.name and prompt.system_digest != chat.system.prompt.digest:
            held = phrases.intersection(chat.reply.phrases)
            if len(held) > 1 and 2 * len(held) > len(chat.reply.phrases):
                return True
    return False


def _forces_a_new_tool(call: "ComparedCall", last: LastCall) -> bool:
    """The chat leaves the model free. This call has one tool, which the chat did not offer."""
    if not call.prompt.request.forces_tool or last.forced_tool or not last.has_history:
        return False
    if call.caller.answers and call.caller.name != last.caller:
        return False
    return len(call.tools.shares) == 1 and call.tools.shares.keys().isdisjoint(last.size.tool_names)


def _drops_the_system_prompt(call: "ComparedCall", last: LastCall, conversation: Conversation) -> bool:
    """Its instruction comes last. An app that has only trimmed its system prompt away ends as before."""
    prompt = call.prompt
    if prompt.system or not last.system.prompt.counts.tokens or call.caller.answers or not prompt.has_reply():
        return False
    if last.had_tools and not prompt.request.tools:
        return True
    if _has_the_instructions_later(prompt, last):
        return False
    kinds = _last_kinds(prompt)
    ends_as_before = kinds == [message.kind for message in last.snapshot.last(2)]
    if not ends_as_before and (kinds[-1] == SYSTEM or (kinds == [USER, USER] and not call.diff.removed)):
        return True
    request = phrases_in(prompt.message(len(prompt.items) - 1).text)  # it may ask to extend the last summary
    return kinds[-1] != RESULT and any(
        is_held(side.reply.phrases, request) for side in conversation.side.replies
    )


def _has_the_instructions_later(prompt: Prompt, last: LastCall) -> bool:
    """Some apps repeat their system prompt on every turn, so a window can cut off the leading copy."""
    known = set(last.system.prompt.instruction_hashes)
    for message in map(prompt.message, reversed(range(len(prompt.items)))):
        if message.role != "system":
            continue
        if 2 * len(known.intersection(text_hashes(sentences_of(message.text)))) > len(known):
            return True
    return False


def _with_the_chats_instructions(call: "ComparedCall", last: LastCall) -> bool:
    prompt = call.prompt
    waits_for_a_tool = last.had_tools and last.reply.calls_tools  # then no new chat is due
    is_bare = not (prompt.request.tools or call.diff.related or _has_new_summary(call))
    if is_bare and (waits_for_a_tool or not prompt.system) and last.has_history and not prompt.has_reply():
        return True  # It stands alone, in a conversation whose calls do send history.
    if _is_given_a_transcript(call, last):
        return True
    if _is_an_agent(prompt):
        return False
    # A user may ask for a summary too, so the call must also differ from the main calls in another way.
    other_tools = last.had_tools != bool(prompt.request.tools)
    leaves_the_dialogue = not prompt.system and (call.diff.rewound or not call.diff.related)
    differs = other_tools or leaves_the_dialogue or _ends_with(prompt, SYSTEM)
    return differs and last_message_asks_for_side_work(prompt)


def _is_given_a_transcript(call: "ComparedCall", last: LastCall) -> bool:
    """The chat sends its turns as messages. This call quotes them, and has no new turn to answer."""
    if call.quoted.count < 2 or call.diff.related or call.prompt.has_reply():
        return False
    if count_runs(USER, last.snapshot.messages()) < 2 or last.reply.calls_tools:
        return False
    if not call.quoted.text_after.strip():
        return True
    newest = call.prompt.newest_input()
    return newest is not None and not is_held(last.reply.phrases, phrases_in(newest.message.text))


def _with_other_instructions(call: "ComparedCall", last: LastCall, last_caller: Profile) -> bool:
    """It is a side call, or a handoff to another agent."""
    prompt = call.prompt
    diff = call.diff
    last_was_a_chat = last_caller.answers or last.has_history
    if diff.related and _ends_with(prompt, REPLY):
        return True  # It has nothing to answer, and only looks back.
    if call.caller.answers and not last_was_a_chat:
        return False
    if not diff.holds_reply and is_delegated(prompt, last):
        return True
    if call.caller.answers and (diff.related or not last.reply.calls_tools):
        return False  # Its replies have come back before, and it is not being used as a sub-agent.
    if diff.rewound and diff.turns_undone > 0 and prompt.has_reply() and not count_runs(REPLY, diff.added):
        return True  # A summariser is given the part that is about to leave. A handoff gets the newest part.
    if _asks_for_side_work(prompt):
        return True
    if not prompt.system and _has_new_summary(call) and len(prompt.items) > 1 and _ends_with(prompt, USER):
        return False  # The app's summary has replaced the system prompt too.
    if _carries_the_history(call, last):
        return False
    return last_was_a_chat or not _follows_a_router(call, last)


def _asks_for_side_work(prompt: Prompt) -> bool:
    if _is_an_agent(prompt):
        return keeps_memories(prompt)
    return system_prompt_asks_for_side_work(prompt) or last_message_asks_for_side_work(prompt)


def _carries_the_history(call: "ComparedCall", last: LastCall) -> bool:
    """The history is there as messages, or a summary stands for it."""
    if _has_new_summary(call) and (call.prompt.request.tools or last.reply.calls_tools):
        return True
    if call.diff.related and call.prompt.has_input_after_a_reply():
        return True
    return call.diff.holds_reply or count_runs(USER, call.diff.whole or call.diff.added) > 1


def _follows_a_router(call: "ComparedCall", last: LastCall) -> bool:
    """Neither call has history. A router's reply is a word, and a title or a keeper quotes the chat."""
    if not last.reply.phrases:
        return True
    if last.index != 1 or is_held(last.reply.phrases, opening_phrases(call.prompt)):
        return False
    return bool(call.prompt.request.tools) and not last.had_tools


def _is_an_agent(prompt: Prompt) -> bool:
    """A library forces one tool to get structured output. Free use of tools shows an agent."""
    return bool(prompt.request.tools) and not prompt.request.forces_tool


def _has_new_summary(call: "ComparedCall") -> bool:
    return call.diff.new_summary or call.summary_in_system_prompt


def _last_kinds(prompt: Prompt) -> list[int]:
    return [prompt.at(position).kind for position in range(len(prompt.items))[-2:]]


def _ends_with(prompt: Prompt, kind: int) -> bool:
    newest = prompt.last()
    return newest is not None and newest.kind == kind


def were_side_calls(before: LastCall, call: "ComparedCall", profiles: Profiles) -> bool:
    """The calls so far had no history and other instructions, and nothing of them is in this prompt."""
    if before.has_history or not call.system_diff.other_opening or profiles[before.caller].answers:
        return False
    if call.provider_holds_history or call.diff.holds_reply or call.diff.new_summary or call.quoted.count:
        return False
    return call.caller.name != before.caller and (before.index == 1 or call.prompt.has_reply())


def may_prove_to_be_side(call: "ComparedCall") -> bool:
    """The next call will show it, by going on from this call or from the one before."""
    if call.provider_holds_history or call.before is None:
        return False
    is_unproven = not call.caller.answers and call.caller.name != call.before.caller
    return is_unproven or call.diff.rewound or not call.diff.related


def by_totals(totals: Sequence[int]) -> Iterator[bool]:
    """For a log with no text: a side call is small, and the curve then goes on from where it was."""
    last_main = 0
    for position, total in enumerate(totals):
        small = _SMALL_SHARE * last_main
        following = totals[position + 1 : position + 1 + _MAX_SMALL_IN_A_ROW]
        next_large = next((later for later in following if later >= small), 0)
        is_side = total < small and next_large >= last_main
        if not is_side:
            last_main = total
        yield is_side


def note_caller(conversation: Conversation, caller: str) -> None:
    side = conversation.side
    if caller not in side.callers:
        conversation.side = replace(side, callers=(*side.callers, caller)[-_MAX_KEPT:])


def note_reply(conversation: Conversation, reply: SideReply) -> None:
    others = [each for each in conversation.side.replies if each.caller != reply.caller]
    conversation.side = replace(conversation.side, replies=(*others, reply)[-_MAX_KEPT:])


def note_side_call(conversation: Conversation, call: "ComparedCall") -> None:
    note_caller(conversation, call.caller.name)
    if call.said.keys:
        asked = (parsed.key for parsed in call.prompt.dialogue_newest_first() if parsed.kind == USER)
        note_reply(conversation, SideReply(call.caller.name, next(asked, 0), call.said))
    waits_for_tools = call.said.calls_tools and call.snapshot.length > 0
    conversation.side = replace(conversation.side, loop=call.snapshot if waits_for_tools else None)


def note_main_call(conversation: Conversation) -> None:
    if conversation.side.loop:
        conversation.side = replace(conversation.side, loop=None)
