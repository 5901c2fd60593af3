"""A cut has removed the user's request, so the model works on without its task."""

from itertools import zip_longest

from histwatch._findings._kind import Evidence, FindingKind, Values
from histwatch._measure.main_call import MainCall
from histwatch._prompt.message import REPLY, RESULT, SYSTEM, USER
from histwatch._state.conversation import LastCall

# Text this short is a stock sentence or an error, if it stands for this much.
_MAX_STOCK_TOKENS = 32
_MIN_REPLACED_TOKENS = 1_000

_FRAMING_TOKENS = 8  # that a message with a summary adds to the instructions

_REMOVED = (
    "Inside the tool loop of {when}, a cut removed {removed:,} tokens, with the user's request among them."
)


class TaskLost(FindingKind[bool]):
    """Raised when a cut inside a tool loop removes the user's newest message.

    Nothing takes its place, or at most 32 tokens take the place of 1,000 or more. Or a cut or a summary at
    the start of a turn leaves no question in the prompt, under the same instructions.
    """

    code = "task_lost"
    title = "The user's request was removed"
    templates = {
        "removed": _REMOVED + " Nothing took their place.",
        "replaced": _REMOVED + " Only {stand_in:,} token(s) took their place.",
        "no question": "At {when}, the history was cut, and no question was left for the model to answer.",
    }
    fix = (
        "Keep the user's newest message when you cut or summarise. If the summariser fails, keep the history "
        "as it is."
    )
    urgency = 30
    shown_by = "an event"
    looks_at = ("first call", "edit")

    def check(self, call: MainCall, memory: bool | None, found: list[Evidence]) -> bool | None:
        """It remembers that the model spoke first, so a prompt with no question may start a new chat."""
        before = call.before
        if call.provider_holds_history:
            return None
        if before is None:
            return True if call.prompt.newest_input() is None else None
        if call.diff.whole is None or call.snapshot.counts.uncountable:
            return memory  # what cannot be counted may be the provider's own summary
        if before.size.shortened == "compacted":
            return memory  # the provider's summary stands in a reply, beside its tool calls
        if _goes_on_with_tools(call, before):
            if evidence := _loss(call, before):
                found.append(evidence)
        elif call.cut and (call.cut.summarised or not memory) and _has_no_question(call, before):
            found.append(Evidence("no question", {"turn": call.position.turn}))
        return memory


def _has_no_question(call: MainCall, before: LastCall) -> bool:
    """The last prompt had one. This one has only the old instructions, a summary, and answered turns."""
    old = before.snapshot.messages()
    new = call.diff.whole or ()
    if all(message.kind != USER for message in old) or call.size.tool_names != before.size.tool_names:
        return False
    if _has_new_instructions(call, before):
        return False  # a voice agent starts its next stage like this
    newest = next(call.prompt.dialogue_newest_first(), None)
    if newest is not None:
        ends_with_the_last_reply = call.diff.holds_reply and new[-1].kind == REPLY
        return ends_with_the_last_reply and call.cut is not None and call.cut.summarised
    texts = [call.prompt.message(at).text for at, message in enumerate(new) if message.kind != SYSTEM]
    return not any(map(_may_hold_a_question, texts))


def _has_new_instructions(call: MainCall, before: LastCall) -> bool:
    if call.system_diff.replaced:
        return True
    if call.summary_in_system_prompt:  # with no heading, it reads as instructions
        return False
    earlier = before.system.prompt.counts.system + before.snapshot.counts.system
    now = call.system.prompt.counts.system + call.snapshot.counts.system
    return abs(now - earlier) > _FRAMING_TOKENS


def _may_hold_a_question(block: str) -> bool:
    """An app may write the question after a summary, in one message."""
    paragraphs = [
        line for line in block.splitlines() if len(line.strip()) > 1 and line.strip()[-1] not in ":：>"
    ]
    return len(paragraphs) > 1 or block.rstrip().endswith(("?", "？"))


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
