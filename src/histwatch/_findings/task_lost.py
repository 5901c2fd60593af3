"""A cut inside a tool loop has removed the user's request, so the model works on without its task."""

from itertools import zip_longest

from histwatch._findings._kind import Evidence, FindingKind, Values
from histwatch._measure.main_call import MainCall
from histwatch._prompt.message import REPLY, RESULT, USER
from histwatch._state.conversation import LastCall

# Text this short is a stock sentence or an error, if it stands for this much.
_MAX_STOCK_TOKENS = 32
_MIN_REPLACED_TOKENS = 1_000

_REMOVED = (
    "Inside the tool loop of {when}, a cut removed {removed:,} tokens, with the user's request among them."
)


class TaskLost(FindingKind[None]):
    code = "task_lost"
    title = "The user's request was removed"
    raised_when = (
        "A cut inside a tool loop removes the user's newest message. Nothing takes its place, or at most "
        "32 tokens take the place of 1,000 or more."
    )
    templates = {
        "removed": _REMOVED + " Nothing took their place.",
        "replaced": _REMOVED + " Only {stand_in:,} token(s) took their place.",
    }
    fix = (
        "Keep the user's newest message when you cut inside a tool loop. If the summariser fails, keep the "
        "history as it is."
    )
    urgency = 30
    shown_by = "an event"
    looks_at = ("edit",)

    def check(self, call: MainCall, memory: None, found: list[Evidence]) -> None:
        before = call.before
        if before is None or call.diff.whole is None or call.provider_holds_history:
            return
        if not _goes_on_with_tools(call, before) or call.snapshot.counts.uncountable:
            return  # what cannot be counted may be the provider's own summary
        if before.size.shortened == "compacted":
            return  # the provider's summary stands in a reply, beside its tool calls
        if evidence := _loss(call, before):
            found.append(evidence)


def _goes_on_with_tools(call: MainCall, before: LastCall) -> bool:
    """The prompt ends with a tool's result. Or the model called a tool, and no user speaks after that."""
    newest = next(call.prompt.dialogue_newest_first(), None)
    if newest is None:
        return before.reply.calls_tools
    return newest.kind == RESULT


def _loss(call: MainCall, before: LastCall) -> Evidence | None:
    old = before.snapshot.messages()
    new = call.diff.whole or ()
    task: list[int] = []  # the newest run of user messages
    for previous, message in zip([None, *old], old, strict=False):
        if message.kind == USER:
            task = (
                [*task, message.key] if previous and previous.kind not in (REPLY, RESULT) else [message.key]
            )
    if not task or any(message.kind == USER and message.key in task for message in new):
        return None

    sent_before = {message.fingerprint for message in old}
    stand_in = max(call.system.prompt.counts.tokens - before.system.prompt.counts.tokens, 0)
    for message, following in zip_longest(new, new[1:]):
        calls_a_tool = message.kind == REPLY and following and following.kind == RESULT  # maybe as text
        is_tool_work = calls_a_tool or message.kind == RESULT or message.counts.tool_blocks
        if message.fingerprint not in sent_before and not is_tool_work:
            stand_in += message.counts.tokens
    kept = {message.fingerprint for message in new}
    removed = sum(message.counts.tokens for message in old if message.fingerprint not in kept)
    if stand_in > _MAX_STOCK_TOKENS or (stand_in and removed < _MIN_REPLACED_TOKENS):
        return None
    values: Values = {"turn": call.position.turn, "removed": removed, "stand_in": stand_in}
    return Evidence("replaced" if stand_in else "removed", values)


KIND = TaskLost()
