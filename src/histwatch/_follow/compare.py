"""Compare a call with its conversation's last call: what changed, and whether it is a side call."""

from dataclasses import dataclass

from histwatch._follow import canned, hindsight, side_calls
from histwatch._follow.callers import Caller, Callers
from histwatch._follow.diff import Diff, take_diff
from histwatch._follow.last_call import LastCall
from histwatch._follow.quotes import NONE_QUOTED, QuotedReplies, quoted_replies
from histwatch._follow.snapshot import EMPTY, Snapshot
from histwatch._follow.store import Conversation
from histwatch._follow.stored_reply import NO_REPLY, ReplySnapshot, snapshot_reply
from histwatch._follow.summaries import system_prompt_holds
from histwatch._follow.system_diff import (
    UNCHANGED,
    SystemDiff,
    SystemSnapshot,
    take_system_diff,
)
from histwatch._model import Reply
from histwatch._prompt.prompt import Prompt
from histwatch._prompt.system_prompt import SystemPrompts


@dataclass(slots=True)
class ComparedCall:
    prompt: Prompt
    reply: Reply
    is_side: bool
    before: LastCall | None  # None for a first call and for a side call

    system: SystemSnapshot
    system_diff: SystemDiff
    snapshot: Snapshot
    diff: Diff
    quoted: QuotedReplies
    caller: Caller
    said: ReplySnapshot  # of this call's reply
    summary_in_system_prompt: bool  # it has changed, and holds what a side call wrote

    @property
    def provider_holds_history(self) -> bool:
        """Then the prompt has only what is new."""
        return self.prompt.request.history != "resent"

    @property
    def system_changed(self) -> bool:
        return self.before is not None and self.before.system_digest != self.prompt.system_digest

    @property
    def counter_changed(self) -> bool:
        """Then this call's counts cannot be compared with the last call's."""
        return self.before is not None and self.before.snapshot.counter is not self.prompt.counter

    @property
    def may_prove_to_be_side(self) -> bool:
        """The next call will show it, by going on from this call or from the one before."""
        if self.provider_holds_history:
            return False
        if self.before is None:
            return False
        is_unproven = not self.caller.answers and self.caller is not self.before.caller
        return is_unproven or self.diff.rewound or not self.diff.related


class Comparer:
    def __init__(self, reader: SystemPrompts, callers: Callers) -> None:
        self._reader = reader
        self._callers = callers

    def compare(
        self,
        prompt: Prompt,
        reply: Reply,
        conversation: Conversation,
        caller: Caller,
        declared_side: bool | None,
    ) -> ComparedCall:
        """`declared_side` is what the app or its framework says of the call, if anything."""
        if declared_side:
            return self._side_call(prompt, reply, conversation, caller)
        if returned := hindsight.returned_side_reply(conversation, prompt, caller):
            caller.answers = True
            self._callers.forget_question(returned.question)
        may_be_side = declared_side is None
        if may_be_side and side_calls.is_known_side_call(conversation, prompt, caller, self._callers):
            return self._side_call(prompt, reply, conversation, caller)

        hindsight.take_back_last_call(conversation, prompt, caller, self._callers)
        before = conversation.last and canned.corrected(conversation.last, prompt)
        call = self._main_call(prompt, reply, conversation, caller, before)
        if before and (corrected := canned.without_passing_reply(before, call.diff)):
            before = corrected
            call = self._main_call(prompt, reply, conversation, caller, before)
        if may_be_side and _is_side(call):
            return self._side_call(prompt, reply, conversation, caller)
        if before is None:
            return call
        if _was_no_chat(before, call):
            conversation.add_side_caller(before.caller)
            return self._main_call(prompt, reply, conversation, caller, before=None)
        if call.provider_holds_history and not before.links.stored_replies and before.caller is not caller:
            before.caller.times_ignored += 1  # the chain cannot hold its reply
        hindsight.learn_from_main_call(conversation, before, caller, call.diff, self._callers)
        return call

    def _main_call(
        self,
        prompt: Prompt,
        reply: Reply,
        conversation: Conversation,
        caller: Caller,
        before: LastCall | None,
    ) -> ComparedCall:
        written = conversation.side_replies
        system_is_new = before is None or before.system_digest != prompt.system_digest
        has_summary = system_is_new and system_prompt_holds(prompt, written)
        if before is None:
            system = SystemSnapshot.first(self._reader.read(prompt))
            system_diff = UNCHANGED
            quoted = NONE_QUOTED
        else:
            same_counter = before.snapshot.counter is prompt.counter
            system, system_diff = take_system_diff(before.system, same_counter, prompt, self._reader)
            if caller.agent != before.agent and system_diff is not UNCHANGED:
                system = SystemSnapshot.first(system.prompt)  # another agent's instructions are not state
            quoted = quoted_replies(prompt, before.links.exchanges)

        if prompt.request.history != "resent":
            follows = before is not None and hindsight.names_reply_of(before, prompt)
            if before and _answers_a_tool_call(prompt, before, follows):
                prompt.take_start_as_result()
            snapshot, diff = _whole_prompt(EMPTY, prompt)
            diff.holds_reply = follows
        elif before is None:
            snapshot, diff = take_diff(EMPTY, NO_REPLY, prompt, True, written)
        else:
            snapshot, diff = take_diff(
                before.snapshot, before.reply, prompt, (before.turn or 0) <= 1, written, has_summary
            )
        return ComparedCall(
            prompt=prompt,
            reply=reply,
            is_side=False,
            before=before,
            system=system,
            system_diff=system_diff,
            snapshot=snapshot,
            diff=diff,
            quoted=quoted,
            caller=caller,
            said=snapshot_reply(reply),
            summary_in_system_prompt=has_summary,
        )

    def _side_call(
        self, prompt: Prompt, reply: Reply, conversation: Conversation, caller: Caller
    ) -> ComparedCall:
        snapshot, diff = _whole_prompt(conversation.side_snapshot, prompt)
        return ComparedCall(
            prompt=prompt,
            reply=reply,
            is_side=True,
            before=None,
            system=SystemSnapshot.first(self._reader.read(prompt)),
            system_diff=UNCHANGED,
            snapshot=snapshot,
            diff=diff,
            quoted=NONE_QUOTED,
            caller=caller,
            said=snapshot_reply(reply),
            summary_in_system_prompt=False,
        )


def _answers_a_tool_call(prompt: Prompt, before: LastCall, follows: bool) -> bool:
    if prompt.request.history != "chained":
        return False
    if before.reply.failed:
        return before.snapshot.counts.tool_result > 0 and before.snapshot.is_start_of(prompt)
    return follows and before.reply.calls_tools


def _is_side(call: ComparedCall) -> bool:
    if call.provider_holds_history:
        return False
    if call.before is None:
        return side_calls.is_side_at_first_sight(call.prompt, call.caller)
    has_summary = call.diff.new_summary or call.summary_in_system_prompt
    candidate = side_calls.Candidate(
        call.prompt, call.said, call.caller, call.before, call.diff, call.quoted, has_summary
    )
    return side_calls.is_side_call(candidate, call.system_diff.other_opening)


def _was_no_chat(before: LastCall, call: ComparedCall) -> bool:
    """The calls so far had no history and other instructions, and nothing of them is in this prompt."""
    if before.has_history or before.caller.answers or not call.system_diff.other_opening:
        return False
    if call.provider_holds_history or call.diff.holds_reply or call.diff.new_summary or call.quoted.count:
        return False
    return call.caller is not before.caller and (before.index == 1 or call.prompt.has_reply())


def _whole_prompt(earlier: Snapshot, prompt: Prompt) -> tuple[Snapshot, Diff]:
    """For a prompt that stands by itself. `earlier` only saves counting the same messages again."""
    snapshot, diff = take_diff(earlier, NO_REPLY, prompt, first_turn=True)
    diff.whole = diff.whole or snapshot.messages()
    return snapshot, diff
