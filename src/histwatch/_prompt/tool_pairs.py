"""Match the tool calls of a history with their results, for the remedies and for the findings."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from histwatch._model import Message, ToolCall


@dataclass(frozen=True, slots=True)
class Called:
    """A tool call, and the position of its message."""

    position: int
    call: ToolCall


@dataclass(slots=True)
class Pairs:
    """Messages are named by their positions in the history."""

    last_result: dict[int, int] = field(default_factory=dict)  # for each message that calls tools
    caller: dict[int, int] = field(default_factory=dict)  # for each message with results
    unpaired: set[int] = field(default_factory=set)  # has a call with no result, or a result with no call

    answered: list[tuple[Called, int]] = field(default_factory=list)  # each call, and its first result
    unanswered: list[Called] = field(default_factory=list)  # at the end, and the provider needs a result
    never_called: list[int] = field(default_factory=list)  # results whose call is surely nowhere before them


def pair_calls(messages: Sequence[Message]) -> Pairs:
    matcher = _Matcher()
    for position, message in enumerate(messages):
        matcher.add(position, message)
    return matcher.finish()


class _Matcher:
    def __init__(self) -> None:
        self._pairs = Pairs()
        self._waiting: dict[str, Called] = {}  # the calls that have no result yet, by id
        self._just_answered: dict[str, int] = {}  # the positions of those that this run of results answered
        self._called_ids: set[str] = set()
        self._has_reference = False
        self._hidden_call: int | None = None

    def add(self, position: int, message: Message) -> None:
        if not message.tool_results:
            self._just_answered.clear()
            self._hidden_call = position if _may_hide_a_call(message) else None
        if _is_reference(message):
            self._has_reference = True
        for call in message.tool_calls:
            self._add_call(position, call)
        for result in message.tool_results:
            self._add_result(position, result.call_id)

    def finish(self) -> Pairs:
        for called in self._waiting.values():
            if not called.call.is_async:
                self._pairs.unanswered.append(called)
                self._pairs.unpaired.add(called.position)
        return self._pairs

    def _add_call(self, position: int, call: ToolCall) -> None:
        # Real logs reuse ids. The next result answers the newer call, so the older call never gets one.
        earlier = self._waiting.get(call.id)
        if earlier and earlier.position != position:
            self._pairs.unpaired.add(earlier.position)
        self._waiting[call.id] = Called(position, call)
        self._called_ids.add(call.id)

    def _add_result(self, position: int, call_id: str) -> None:
        if call_id not in self._called_ids and not self._has_reference:
            self._pairs.never_called.append(position)
        caller = self._take_caller(position, call_id)
        if caller is None:
            self._pairs.unpaired.add(position)
            return
        self._pairs.last_result[caller] = position
        self._pairs.caller[position] = max(caller, self._pairs.caller.get(position, caller))
        self._just_answered[call_id] = caller

    def _take_caller(self, position: int, call_id: str) -> int | None:
        if called := self._waiting.pop(call_id, None):
            self._pairs.answered.append((called, position))
            return called.position
        # Some servers give the same id to all the parallel calls of one reply.
        if call_id in self._just_answered:
            return self._just_answered[call_id]
        return self._hidden_call


def _may_hide_a_call(message: Message) -> bool:
    """We cannot read a reference to a stored item, or a hosted tool's work. Either may be any call."""
    if message.text or message.tool_calls:
        return False
    return message.role == "assistant" and message.opaque


def _is_reference(message: Message) -> bool:
    """It only names an item that the provider has stored, so any later result may answer it."""
    return _may_hide_a_call(message) and not (
        message.other_text or message.reasoning or message.is_compaction
    )
