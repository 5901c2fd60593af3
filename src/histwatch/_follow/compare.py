"""Compare a call with its conversation's last call: what changed, and whether it is a side call."""

from msgspec import Struct

from histwatch._follow import callers, examples, hindsight, side_calls
from histwatch._follow.diff import Diff, after_a_reply, after_a_slide, diff_from, first_diff, whole_prompt
from histwatch._follow.linking import Conversations
from histwatch._follow.quoting import NONE_QUOTED, QuotedReplies, quoted_replies
from histwatch._follow.retries import is_retry
from histwatch._follow.summaries import system_prompt_holds
from histwatch._follow.system_diff import UNCHANGED, SystemDiff, take_system_diff
from histwatch._model import Reply
from histwatch._prompt.message import REPLY, SYSTEM
from histwatch._prompt.observation import Observation, Tools
from histwatch._prompt.prompt import Prompt
from histwatch._prompt.reply import ReplySnapshot
from histwatch._state.conversation import Conversation, LastCall, SystemSnapshot
from histwatch._state.profile import Profile, Profiles
from histwatch._state.snapshot import EMPTY, Snapshot


class ComparedCall(Struct):
    prompt: Prompt
    reply: Reply
    said: ReplySnapshot  # of the reply
    tools: Tools
    caller: Profile
    provider_holds_history: bool  # then the prompt has only what is new

    is_side: bool
    before: LastCall | None  # None for a first call and for a side call
    system: SystemSnapshot
    system_diff: SystemDiff
    snapshot: Snapshot
    diff: Diff
    quoted: QuotedReplies
    summary_in_system_prompt: bool  # it has changed, and holds what a side call wrote
    system_changed: bool
    counter_changed: bool  # then this call's counts cannot be compared with the last call's


def compare(
    conversation: Conversation, profiles: Profiles, caller: Profile, seen: Observation, others: Conversations
) -> ComparedCall:
    """It corrects `conversation` where the call shows that an earlier one was misread."""
    examples.learn_from_input(conversation, profiles, seen)
    callers.note_input(profiles, caller, seen)
    last = conversation.last
    if last and (changes := _usual_changes(conversation, last, profiles, caller, seen)):
        call = _main_call(conversation, caller, seen, last, changes)
        hindsight.learn_from_main_call(conversation, last, caller, call.diff, profiles)
        return call
    return _compare_with_care(conversation, profiles, caller, seen, others)


def _usual_changes(
    conversation: Conversation, last: LastCall, profiles: Profiles, caller: Profile, seen: Observation
) -> tuple[Snapshot, Diff] | None:
    """The snapshot and diff of a call that adds the last reply and one message. None for any other call."""
    prompt = seen.prompt
    earlier = last.snapshot
    position = len(prompt.items) - 2  # of the reply
    if not 0 < position <= earlier.length or prompt.system_digest != last.system.prompt.digest:
        return None
    if caller.name != last.caller or not caller.answers or prompt.examples_length != last.examples_length:
        return None
    if seen.scope.side or prompt.provider_holds_history or prompt.counter.name != earlier.counter:
        return None
    if (prompt.at(position).key,) != last.reply.keys or prompt.at(position + 1).kind in (REPLY, SYSTEM):
        return None
    if side_calls.is_known(conversation, prompt, caller, profiles):
        return None
    if position == earlier.length:
        return after_a_reply(last, prompt, seen.reply) if earlier.is_start_of(prompt) else None
    return None if conversation.side.replies else after_a_slide(last, prompt, seen.reply)


def _compare_with_care(
    conversation: Conversation, profiles: Profiles, caller: Profile, seen: Observation, others: Conversations
) -> ComparedCall:
    prompt = seen.prompt
    if seen.scope.side:
        return _side_call(conversation, caller, seen)
    examples.learn(prompt, caller, profiles, conversation.last)
    if returned := hindsight.returned_side_reply(conversation, prompt, caller):
        caller.answers = True
        callers.forget_question(profiles, returned.question, prompt)
    may_be_side = seen.scope.side is None  # the app or its framework has not said
    if may_be_side and side_calls.is_known(conversation, prompt, caller, profiles):
        return _side_call(conversation, caller, seen)

    hindsight.take_back_last_call(conversation, prompt, caller, profiles)
    before = conversation.last and examples.corrected(conversation.last, prompt)
    call = _main_call(conversation, caller, seen, before)
    if before and (corrected := examples.without_passing_reply(before, call.diff)):
        before = corrected
        call = _main_call(conversation, caller, seen, before)
    if may_be_side and side_calls.is_side_call(call, conversation, profiles, others):
        return _side_call(conversation, caller, seen)
    if before is None:
        return call
    if side_calls.were_side_calls(before, call, profiles):
        side_calls.note_caller(conversation, before.caller)
        return _main_call(conversation, caller, seen, before=None)
    if call.provider_holds_history and not before.links.stored_replies and before.caller != caller.name:
        profiles[before.caller].note_ignored()  # the chain cannot hold its reply
    hindsight.learn_from_main_call(conversation, before, caller, call.diff, profiles)
    return call


def _main_call(
    conversation: Conversation,
    caller: Profile,
    seen: Observation,
    before: LastCall | None,
    changes: tuple[Snapshot, Diff] | None = None,
) -> ComparedCall:
    prompt = seen.prompt
    written = conversation.side.replies
    system_changed = before is not None and before.system.prompt.digest != prompt.system_digest
    counter_changed = before is not None and before.snapshot.counter != prompt.counter.name
    has_summary = (before is None or system_changed) and system_prompt_holds(prompt, written)
    if before is None:
        system = SystemSnapshot.first(seen.system_prompts.read(prompt))
        system_diff = UNCHANGED
        quoted = NONE_QUOTED
    else:
        system, system_diff = take_system_diff(before.system, counter_changed, prompt, seen.system_prompts)
        if seen.scope.agent != before.agent and system_diff is not UNCHANGED:
            system = SystemSnapshot.first(system.prompt)  # another agent's instructions are not state
        quoted = quoted_replies(prompt, before.links.exchanges)

    if changes:
        snapshot, diff = changes
    elif prompt.provider_holds_history:
        snapshot, diff = _what_is_new(prompt, before)
    elif before is None:
        snapshot, diff = first_diff(prompt, written)
    else:
        snapshot, diff = diff_from(before, prompt, written, has_summary)
    return ComparedCall(
        prompt=prompt,
        reply=seen.reply,
        said=seen.said,
        tools=seen.tools,
        caller=caller,
        provider_holds_history=prompt.provider_holds_history,
        is_side=False,
        before=before,
        system=system,
        system_diff=system_diff,
        snapshot=snapshot,
        diff=diff,
        quoted=quoted,
        summary_in_system_prompt=has_summary,
        system_changed=system_changed,
        counter_changed=counter_changed,
    )


def _what_is_new(prompt: Prompt, before: LastCall | None) -> tuple[Snapshot, Diff]:
    """For a prompt whose history the provider holds."""
    if before is None:
        return whole_prompt(EMPTY, prompt)
    follows = hindsight.names_reply_of(before, prompt)
    is_sent_again = is_retry(before, prompt)
    if is_sent_again:
        answers_a_tool_call = before.snapshot.counts.tool_result > 0
    else:
        answers_a_tool_call = follows and before.reply.calls_tools and not before.reply.failed
    if answers_a_tool_call and prompt.request.history == "chained":
        prompt.take_start_as_result()
    snapshot, diff = whole_prompt(EMPTY, prompt)
    diff.holds_reply = follows
    diff.is_retry = is_sent_again
    return snapshot, diff


def _side_call(conversation: Conversation, caller: Profile, seen: Observation) -> ComparedCall:
    prompt = seen.prompt
    snapshot, diff = whole_prompt(conversation.side.loop or EMPTY, prompt)
    return ComparedCall(
        prompt=prompt,
        reply=seen.reply,
        said=seen.said,
        tools=seen.tools,
        caller=caller,
        provider_holds_history=prompt.provider_holds_history,
        is_side=True,
        before=None,
        system=SystemSnapshot.first(seen.system_prompts.read(prompt)),
        system_diff=UNCHANGED,
        snapshot=snapshot,
        diff=diff,
        quoted=NONE_QUOTED,
        summary_in_system_prompt=False,
        system_changed=False,
        counter_changed=False,
    )
