"""A tool call lacks its result, a result its call, or a message stands between them. Providers refuse it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from histwatch._findings._kind import Evidence, FindingKind
from histwatch._follow.snapshot import MessageSnapshot
from histwatch._measure.main_call import MainCall
from histwatch._measure.size.largest import number_of
from histwatch._model import Message
from histwatch._prompt.message import RESULT


@dataclass(frozen=True, slots=True)
class _OpenCall:
    position: int
    tool: str
    parted_by: int | None = None  # the position of the first other message after it


class BrokenToolPair(FindingKind[Evidence]):
    code = "broken_tool_pair"
    title = "A tool call and its result were parted"
    raised_when = (
        "A tool result lacks its call, a call lacks its result, or another message stands between them in "
        "an API that refuses that."
    )
    fix = "Cut the history between turns. After an interrupted run, answer its tool calls or remove them."
    urgency = 110

    def remember(self, call: MainCall, memory: Evidence | None) -> Evidence | None:
        """The first broken pair. The messages are read only if their counts show that there may be one."""
        counts = call.snapshot.counts
        if not counts.tool_blocks or call.provider_holds_history:
            return None
        changed = call.diff.whole or call.diff.added
        if memory or counts.pairing or _may_be_parted(call, changed):
            return _first_broken_pair(call)
        return None

    def check(self, call: MainCall, memory: Evidence | None) -> Iterator[Evidence]:
        if memory:
            yield memory


def _may_be_parted(call: MainCall, messages: Sequence[MessageSnapshot]) -> bool:
    if not call.prompt.request.results_follow_calls:
        return False
    open_calls = 0
    for message in messages:
        if open_calls and _parts_a_pair(call, message.kind == RESULT, message.counts.tool_blocks > 0):
            return True
        open_calls += message.counts.pairing
    return False


def _parts_a_pair(call: MainCall, is_result: bool, has_tool_blocks: bool) -> bool:
    """Chat completions also refuse a second message of calls. Some servers and logs join it to the first."""
    is_refused = call.prompt.request.api == "chat" and call.reply.error is not None
    return not is_result and (not has_tool_blocks or is_refused)


def _is_reference(message: Message) -> bool:
    """It only names an item that the provider has stored, and that item may be a tool call."""
    has_content = message.text or message.other_text or message.reasoning or message.tool_calls
    return message.role == "assistant" and message.opaque and not (has_content or message.is_compaction)


def _first_broken_pair(call: MainCall) -> Evidence | None:
    prompt = call.prompt
    open_calls: dict[str, _OpenCall] = {}
    seen: set[str] = set()
    has_reference = False
    for position in range(len(prompt.items)):
        message = prompt.at(position).message
        number = number_of(prompt, position)
        has_reference = has_reference or _is_reference(message)
        for result in message.tool_results:
            answered = open_calls.pop(result.call_id, None)
            if result.call_id not in seen and not has_reference:
                return Evidence(f"Message {number} is a tool result that has no call.", position=number)
            if answered and answered.parted_by and prompt.request.results_follow_calls:
                return _parted(answered)
        is_result = bool(message.tool_results)
        if message.role != "reasoning" and _parts_a_pair(call, is_result, bool(message.tool_calls)):
            open_calls = {
                id: _OpenCall(each.position, each.tool, each.parted_by or number)
                for id, each in open_calls.items()
            }
        for each in message.tool_calls:
            seen.add(each.id)
            if not each.is_async:
                open_calls[each.id] = _OpenCall(number, each.name)

    unanswered = next(iter(open_calls.values()), None)
    if unanswered is None:
        return None
    return Evidence(
        f"Message {unanswered.position} is a tool call ({unanswered.tool}) that has no result.",
        position=unanswered.position,
        tool=unanswered.tool,
    )


def _parted(call: _OpenCall) -> Evidence:
    return Evidence(
        f"Message {call.parted_by} stands between a tool call ({call.tool}) and its result.",
        position=call.parted_by,
        tool=call.tool,
        fix="While a tool runs, hold new messages back. Add them after its result.",
    )


KIND = BrokenToolPair()
