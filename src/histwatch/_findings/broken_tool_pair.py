"""A tool call lacks its result, a result its call, or a message stands between them. Providers refuse it."""

from bisect import bisect_right
from collections.abc import Sequence

from histwatch._findings._kind import Evidence, FindingKind, Values
from histwatch._measure.blocks import number_of
from histwatch._measure.main_call import MainCall
from histwatch._model import Message
from histwatch._prompt.message import RESULT
from histwatch._prompt.tool_pairs import Called, Pairs, pair_calls
from histwatch._state.snapshot import MessageSnapshot

_HOLD_BACK = "While a tool runs, hold new messages back. Add them after its result."
_RESULTS_FIRST = "Put the tool results first in their message, and any text after them."


class BrokenToolPair(FindingKind[bool]):
    """Raised when a tool result lacks its call, a call lacks its result, or another message stands between
    them in an API that refuses that.

    Or text stands before a result in one message, which Claude refuses.
    """

    code = "broken_tool_pair"
    title = "A tool call has no result, or a result has no call"
    past_title = "A tool call had no result, or a result had no call"
    templates = {
        "no call": "Message {position} [is|was] a tool result that [has|had] no call.",
        "no result": "Message {position} [is|was] a tool call< ({tool})> that [has|had] no result.",
        "parted": "Message {position} [stands|stood] between a tool call< ({tool})> and its result.",
        "late": "Message {position} [has|had] other content before the result of a tool call< ({tool})>.",
    }
    fix = "Cut the history between turns. After an interrupted run, answer its tool calls or remove them."
    urgency = 110
    looks_at = ("tools used",)

    def check(self, call: MainCall, memory: bool | None, found: list[Evidence]) -> bool | None:
        """It remembers that a pair is broken. The messages are read only if there may be one."""
        counts = call.snapshot.counts
        if not counts.tool_blocks or call.provider_holds_history:
            return None
        changed = call.diff.whole or call.diff.added
        may_be_broken = memory or counts.pairing or _may_be_parted(call, changed) or _may_be_late(call)
        if may_be_broken and (evidence := _first_broken_pair(call)):
            found.append(evidence)
            return True
        return None


def _may_be_parted(call: MainCall, messages: Sequence[MessageSnapshot]) -> bool:
    if not call.prompt.request.results_follow_calls:
        return False
    open_calls = 0
    for message in messages:
        if open_calls and _parts_a_pair(call, message.kind == RESULT, message.counts.tool_blocks > 0):
            return True
        open_calls += message.counts.pairing
    return False


def _may_be_late(call: MainCall) -> bool:
    added = call.diff.added
    for position, message in enumerate(added, len(call.prompt.items) - len(added)):
        if message.kind == RESULT and _has_late_result(call.prompt.message(position)):
            return True
    return False


def _has_late_result(message: Message) -> bool:
    """Other content stands before it. If any result is late, the last one is."""
    return bool(message.tool_results) and message.tool_results[-1].is_late


def _parts_a_pair(call: MainCall, is_result: bool, has_tool_blocks: bool) -> bool:
    """Chat completions also refuse a second message of calls. Some servers and logs join it to the first."""
    is_refused = call.prompt.request.api == "chat" and call.reply.error is not None
    return not is_result and (not has_tool_blocks or is_refused)


def _first_broken_pair(call: MainCall) -> Evidence | None:
    prompt = call.prompt
    messages = [prompt.at(position).message for position in range(len(prompt.items))]
    pairs = pair_calls(messages)
    end = pairs.never_called[0] if pairs.never_called else len(messages)
    if parted := _first_parted(call, messages[:end], pairs):
        return parted
    if pairs.never_called:
        number = number_of(prompt, end)
        return Evidence("no call", {"position": number}, position=number)
    if not pairs.unanswered:
        return _first_late(call, messages)
    number = number_of(prompt, pairs.unanswered[0].position)
    tool = _tool_name(call, pairs.unanswered[0])
    return Evidence("no result", {"position": number, "tool": tool}, position=number, tool=tool)


def _first_parted(call: MainCall, messages: Sequence[Message], pairs: Pairs) -> Evidence | None:
    """The first of these messages that stands between a call and a result among them."""
    if not call.prompt.request.results_follow_calls:
        return None
    parting = [
        position
        for position, message in enumerate(messages)
        if message.role != "reasoning"
        and _parts_a_pair(call, bool(message.tool_results), bool(message.tool_calls))
    ]
    for called, result in pairs.answered:
        following = bisect_right(parting, called.position)
        if called.call.is_async or following == len(parting):
            continue
        if parting[following] < result < len(messages):
            number = number_of(call.prompt, parting[following])
            tool = _tool_name(call, called)
            values: Values = {"position": number, "tool": tool}
            return Evidence("parted", values, position=number, tool=tool, fix=_HOLD_BACK)
    return None


def _first_late(call: MainCall, messages: Sequence[Message]) -> Evidence | None:
    request = call.prompt.request
    if request.api == "converse" and "claude" not in request.model and not call.reply.error:
        return None  # Bedrock leaves this rule to the model's maker
    for position, message in enumerate(messages):
        if _has_late_result(message):
            number = number_of(call.prompt, position)
            tool = call.prompt.tool_name(position)
            values: Values = {"position": number, "tool": tool}
            return Evidence("late", values, position=number, tool=tool, fix=_RESULTS_FIRST)
    return None


def _tool_name(call: MainCall, called: Called) -> str | None:
    """The model may have made the name up, so it is given only if it is one that is safe to emit."""
    safe_names = (call.prompt.tool_name(called.position), *call.size.tool_names)
    return next((name for name in safe_names if name == called.call.name), None)


KIND = BrokenToolPair()
