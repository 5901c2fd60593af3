"""Tell a side call, such as a summariser, a memory keeper or a router, from a main call.

The first rule in RULES that fits a call decides. Evidence comes first, and wording last.
"""

from collections.abc import Callable
from dataclasses import dataclass

from histwatch._follow.callers import Caller, Callers
from histwatch._follow.diff import Diff
from histwatch._follow.last_call import LastCall
from histwatch._follow.quote_rules import is_delegated
from histwatch._follow.quotes import QuotedReplies, is_held, phrases_in, question_of
from histwatch._follow.side_wording import (
    keeps_memories,
    last_message_asks_for_side_work,
    system_prompt_asks_for_side_work,
)
from histwatch._follow.snapshot import count_runs
from histwatch._follow.store import Conversation
from histwatch._follow.stored_reply import ReplySnapshot
from histwatch._follow.summaries import opening_phrases
from histwatch._prompt.message import REPLY, RESULT, SYSTEM, USER
from histwatch._prompt.prompt import Prompt

_MIN_APP_REQUEST_CHARS = 200  # a user who asks for a summary writes less


def is_known_side_call(conversation: Conversation, prompt: Prompt, caller: Caller, callers: Callers) -> bool:
    """Earlier calls have shown it, so there is no need to compare it with the chat."""
    if caller.is_side or prompt.request.is_compaction:
        return True
    newest = prompt.last()
    if newest is None:
        return False
    if newest.kind == RESULT:  # a sub-agent or a memory keeper goes on with its tools
        loop = conversation.side_snapshot
        return caller in conversation.side_callers and loop.length > 0 and loop.is_start_of(prompt)
    return newest.kind == USER and callers.is_app_question(newest.key, conversation.id)


def is_side_at_first_sight(prompt: Prompt, caller: Caller) -> bool:
    """With no earlier call to compare with, only the words can tell."""
    if caller.answers and prompt.system:
        return False
    # A library forces one tool to get structured output. Free use of tools shows an agent.
    if prompt.request.tools and not prompt.request.forces_tool:
        return keeps_memories(prompt)
    if prompt.system:
        return not prompt.has_reply() and system_prompt_asks_for_side_work(prompt)
    min_chars = _MIN_APP_REQUEST_CHARS if prompt.has_reply() else 0
    return last_message_asks_for_side_work(prompt, min_chars)


@dataclass(slots=True)
class Candidate:
    """A call, beside the last main call of its conversation."""

    prompt: Prompt
    reply: ReplySnapshot
    caller: Caller
    last: LastCall
    diff: Diff
    quoted: QuotedReplies
    has_summary: bool  # a new one, in a message or in the system prompt

    @property
    def turns(self) -> int:
        return count_runs(USER, self.diff.whole or self.diff.added)

    @property
    def repeats_the_question(self) -> bool:
        question = question_of(self.prompt)
        if question is None:
            return False
        return question == self.last.question if self.last.question else self.diff.related

    def ends_with(self, kind: int) -> bool:
        newest = self.prompt.last()
        return newest is not None and newest.kind == kind


# Rules for a call that has the chat's own instructions.


def stands_alone(call: Candidate) -> bool:
    """It has no system prompt and no history, in a conversation whose calls do send history."""
    if call.diff.related or call.has_summary or call.prompt.system or call.prompt.request.tools:
        return False
    return not call.prompt.has_reply() and call.last.has_history


def is_given_a_transcript(call: Candidate) -> bool:
    """The chat sends its turns as messages. This call quotes them, and has no new turn to answer."""
    if call.quoted.count < 2 or call.diff.related or call.prompt.has_reply():
        return False
    if count_runs(USER, call.last.snapshot.messages()) < 2 or call.last.reply.calls_tools:
        return False
    if not call.quoted.text_after.strip() or last_message_asks_for_side_work(call.prompt):
        return True
    newest = call.prompt.newest_input()
    return newest is not None and not is_held(call.last.reply.phrases, phrases_in(newest.message.text))


def differs_and_asks_for_side_work(call: Candidate) -> bool:
    """A user may ask for a summary too, so the call must also differ from the main calls in another way."""
    prompt = call.prompt
    if prompt.request.tools and not prompt.request.forces_tool:
        return False
    other_tools = call.last.had_tools != bool(prompt.request.tools)
    leaves_the_dialogue = not prompt.system and (call.diff.rewound or not call.diff.related)
    if other_tools or leaves_the_dialogue or call.ends_with(SYSTEM):
        return last_message_asks_for_side_work(prompt)
    return False


# Rules for a call with other instructions. It is a side call, or a handoff to another agent.


def has_nothing_to_answer(call: Candidate) -> bool:
    """It ends with the chat's reply, so it only looks back."""
    return call.diff.related and call.ends_with(REPLY)


def follows_a_stranger(call: Candidate) -> bool:
    """This caller's replies have come back as history, and the last caller has never sent any."""
    return call.caller.answers and not (call.last.caller.answers or call.last.has_history)


def works_on_a_delegated_task(call: Candidate) -> bool:
    """Its input is an argument of the tool call that the chat has just made."""
    return not call.diff.holds_reply and is_delegated(call.prompt, call.last)


def is_by_an_agent_that_answers(call: Candidate) -> bool:
    """This caller's replies have come back as history before. It may serve as a sub-agent too."""
    return call.caller.answers and not (call.last.reply.calls_tools and not call.diff.related)


def replays_only_older_turns(call: Candidate) -> bool:
    """A summariser is given the part that is about to leave. A handoff is given the newest part."""
    goes_back = call.diff.rewound and call.diff.turns_undone > 0
    return goes_back and call.prompt.has_reply() and count_runs(REPLY, call.diff.added) == 0


def lost_its_instructions_to_a_summary(call: Candidate) -> bool:
    """The app's summary has replaced all messages, the system prompt too, and the user's input follows."""
    prompt = call.prompt
    if prompt.system or not call.has_summary or len(prompt.items) < 2 or not call.ends_with(USER):
        return False
    return not last_message_asks_for_side_work(prompt)


def asks_for_side_work(call: Candidate) -> bool:
    prompt = call.prompt
    if prompt.request.tools and not prompt.request.forces_tool:
        return keeps_memories(prompt)
    return system_prompt_asks_for_side_work(prompt) or last_message_asks_for_side_work(prompt)


def carries_the_history(call: Candidate) -> bool:
    """The history is there as messages, or a summary stands for it."""
    if call.has_summary and (call.prompt.request.tools or call.last.reply.calls_tools):
        return True
    if call.diff.related and call.prompt.has_earlier_turn():
        return True
    return call.turns > 1 or call.diff.holds_reply


def was_handed_the_question(call: Candidate) -> bool:
    """The first agent called a tool on the first turn, and the second gets the user's own words."""
    return call.last.reply.calls_tools and not call.last.has_history and call.repeats_the_question


def follows_a_possible_router(call: Candidate) -> bool:
    """Neither call has history. A router's reply is a word, and a title or a keeper quotes the chat."""
    last = call.last
    if last.caller.answers or last.has_history:
        return False
    if last.reply.phrases and is_held(last.reply.phrases, opening_phrases(call.prompt)):
        return False
    if not last.reply.phrases:
        return True
    gains_tools = bool(call.prompt.request.tools) and not last.had_tools
    return last.index == 1 and (gains_tools or (bool(call.reply.phrases) and call.repeats_the_question))


def has_no_history(call: Candidate) -> bool:
    return True


Rule = tuple[Callable[[Candidate], bool], bool]  # a test, and whether a call that passes it is a side call

SAME_INSTRUCTIONS: list[Rule] = [
    (stands_alone, True),
    (is_given_a_transcript, True),
    (differs_and_asks_for_side_work, True),
]
OTHER_INSTRUCTIONS: list[Rule] = [
    (has_nothing_to_answer, True),
    (follows_a_stranger, False),
    (works_on_a_delegated_task, True),
    (is_by_an_agent_that_answers, False),
    (replays_only_older_turns, True),
    (lost_its_instructions_to_a_summary, False),
    (asks_for_side_work, True),
    (carries_the_history, False),
    (was_handed_the_question, False),
    (follows_a_possible_router, False),
    (has_no_history, True),
]


def is_side_call(call: Candidate, other_instructions: bool) -> bool:
    for fits, is_side in OTHER_INSTRUCTIONS if other_instructions else SAME_INSTRUCTIONS:
        if fits(call):
            return is_side
    return False
