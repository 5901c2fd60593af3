"""Group calls into conversations, worst first."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from operator import attrgetter

from msgspec import structs

from histwatch._findings import codes_with, comes_first, urgency
from histwatch._measure.growth import is_partial, replay
from histwatch._record import Block, CallRecord, Growth, Shape
from histwatch._report import prices
from histwatch._report.problems import Problem, problems_of, worst_first

_ALARMING_STATUSES = ("overflow", "near_limit")  # the worst first
_CLOCK_TOKENS = 8  # by which the same system prompt may differ from run to run
_LARGEST_MESSAGES = 3  # a call records no more than this


@dataclass(frozen=True)
class LargeMessage:
    block: Block
    call_index: int  # of the call that first sent it, in `Conversation.calls`


@dataclass(frozen=True)
class Conversation:
    id: str
    calls: Sequence[CallRecord]  # the main calls, in order; at least one
    side_calls: Sequence[CallRecord] = ()
    rejoined: bool = False  # no single process saw every call, so the report worked out the growth again
    agents: Sequence["Conversation"] = ()  # those that have a history of their own, under the same id
    curve: str | None = None  # the agent's name, if this is one of them

    @property
    def curves(self) -> list["Conversation"]:
        return [self, *self.agents]

    @property
    def all_calls(self) -> list[CallRecord]:
        return [call for curve in self.curves for call in (*curve.calls, *curve.side_calls)]

    @cached_property
    def all_findings(self) -> list[Problem]:
        """Those of every curve, the worst first."""
        findings = [finding for curve in self.curves for finding in curve.findings]
        return worst_first(findings, lambda finding: [finding])

    @property
    def last(self) -> CallRecord:
        return self.calls[-1]

    @cached_property
    def growth(self) -> Growth:
        """The latest that is known. If the last call failed, it may have none of its own."""
        for call in reversed(self.calls):
            if call.growth.per_call is not None:
                return call.growth
        return self.last.growth

    @property
    def shape(self) -> Shape:
        return self.growth.shape

    @property
    def bounded(self) -> bool:
        """A sawtooth whose teeth climb is not."""
        return self.shape in ("flat", "sawtooth") and not self.growth.unbounded

    @property
    def is_chat_log(self) -> bool:
        """Only the calls made from a chat log have no times."""
        return not self.last.started_ns

    @property
    def refused(self) -> bool:
        """The provider refused the last call as too large."""
        return self.last.status == "overflow"

    @property
    def has_unknown_status(self) -> bool:
        """A later release recorded a status that this one does not know. It may mean anything."""
        return self.last.status == "unknown"

    @property
    def at_the_limit(self) -> bool:
        return self.last.status in _ALARMING_STATUSES

    @property
    def calls_left(self) -> int | None:
        if self.refused:
            return 0
        return self.last.forecast.calls_left if self.last.forecast else None

    @property
    def turns_left(self) -> int | None:
        if self.refused:
            return 0
        return self.last.forecast.turns_left if self.last.forecast else None

    @property
    def distance_to_limit(self) -> float:
        """For sorting: the turns left, or the calls left where there are no turns to count."""
        left = self.calls_left if self.turns_left is None else self.turns_left
        return math.inf if left is None else left

    @cached_property
    def peak_tokens(self) -> int:
        return max(call.prompt_size for call in self.calls)

    @cached_property
    def compactions(self) -> int:
        return sum(call.compaction is not None for call in self.calls)

    @cached_property
    def findings(self) -> list[Problem]:
        """The worst first."""
        return problems_of(self.calls, bounded=self.bounded, rejoined=self.rejoined)

    @cached_property
    def largest(self) -> list[LargeMessage]:
        """The largest messages, largest first."""
        # Trimming changes a message's position. So it is known by its size, role and tool, and by how many
        # such messages come before it in the same call.
        messages: dict[tuple[object, ...], LargeMessage] = {}
        for index, call in enumerate(self.calls):
            earlier: dict[object, int] = {}
            for block in call.largest:
                likeness = (block.tokens, block.role, block.tool)
                earlier[likeness] = earlier.get(likeness, 0) + 1
                identity = (likeness, earlier[likeness])
                if identity not in messages:
                    messages[identity] = LargeMessage(block, index)
        by_size = sorted(messages.values(), key=lambda message: -message.block.tokens)
        return by_size[:_LARGEST_MESSAGES]

    @cached_property
    def resent_tokens(self) -> int:
        """History that an earlier call had sent. The newest reply and tool results are not part of it."""
        tokens = 0
        first = self.calls[0]
        if first.call != 1 and prices.is_billed(first):  # the source starts in the middle of the conversation
            tokens += first.parts.history
        for before, call in pairwise(self.calls):
            if prices.is_billed(call):
                tokens += min(call.parts.history, before.parts.history + before.parts.current)
        return tokens

    @cached_property
    def cost(self) -> float | None:
        """US dollars, side calls included. None unless every call has a price."""
        costs = [prices.as_recorded(call) for call in (*self.calls, *self.side_calls)]
        if None in costs:
            return None
        return sum(cost or 0 for cost in costs)


class Conversations(list[Conversation]):
    """Conversations, and the side calls that belong to none of them."""

    stray_side_calls: Sequence[CallRecord] = ()


def group(records: Iterable[CallRecord]) -> Conversations:
    conversations = Conversations()
    strays = []
    for name, calls in _by_conversation(_with_side_calls_corrected(list(records))):
        curves = [_curve(name, curve, each) for curve, each in _by_curve(calls).items()]
        if not curves:
            strays += [call for call in calls if call.kind == "side"]
            continue
        side = [call for call in calls if call.kind == "side"]
        conversations.append(replace(curves[0], curve=None, side_calls=side, agents=curves[1:]))
    conversations.sort(key=_worst_first)
    conversations.stray_side_calls = strays
    return conversations


def _with_side_calls_corrected(records: list[CallRecord]) -> list[CallRecord]:
    """A worker takes a caller's first calls for main calls, until it sees that their replies are not kept."""
    side_callers = {record.caller for record in records if record.kind == "side" and record.caller}
    return [
        _as_side_call(record) if record.kind == "main" and record.caller in side_callers else record
        for record in records
    ]


def _as_side_call(record: CallRecord) -> CallRecord:
    return structs.replace(record, kind="side", growth=Growth(), forecast=None, compaction=None, findings=())


def _by_curve(calls: list[CallRecord]) -> dict[str | None, list[CallRecord]]:
    """The main calls. Each worker gives the main curve to the agent that it meets first."""
    main = [call for call in calls if call.kind == "main"]
    named = {call.curve for call in main if call.curve}
    by_curve: defaultdict[str | None, list[CallRecord]] = defaultdict(list)
    for call in main:
        agent = (call.labels or {}).get("agent") or call.caller
        by_curve[call.curve or (agent if agent in named else None)].append(call)
    return by_curve


def _curve(name: str, curve: str | None, calls: list[CallRecord]) -> Conversation:
    # A worker learns only at an agent's second call that it has its own history. Its curve starts there.
    starts_late = curve and [(call.call, call.curve) for call in calls[:2]] == [(1, None), (2, curve)]
    if is_partial(calls[1:] if starts_late else calls):
        return Conversation(name, replay(calls), rejoined=True, curve=curve)
    return Conversation(name, calls, curve=curve)


def _by_conversation(records: Iterable[CallRecord]) -> Iterator[tuple[str, list[CallRecord]]]:
    by_id: defaultdict[str, list[CallRecord]] = defaultdict(list)
    for record in records:
        by_id[record.conversation_id].append(record)
    for name, calls in by_id.items():
        calls.sort(key=attrgetter("started_ns"))  # the sort is stable, so a chat log keeps its order
        _correct_single_calls(calls)
        for number, run in enumerate(_split_at_restarts(calls), 1):
            yield (name if number == 1 else f"{name} ({number})"), run


def _correct_single_calls(calls: list[CallRecord]) -> None:
    """Find the side calls of a caller that no worker saw often enough to know it."""
    main = [index for index, call in enumerate(calls) if call.kind == "main" and call.curve is None]
    for before, index, after in zip(main, main[1:], main[2:], strict=False):
        call = calls[index]
        if call.caller in (None, calls[main[0]].caller, calls[after].caller):
            continue
        if _stands_alone(calls[before], call, calls[after]) or _was_taken_back(call, calls[after]):
            calls[index] = _as_side_call(call)


def _stands_alone(before: CallRecord, call: CallRecord, after: CallRecord) -> bool:
    return call.call == 1 and not call.parts.history and before.parts.history > 0 and after.parts.history > 0


def _was_taken_back(call: CallRecord, after: CallRecord) -> bool:
    """The same worker gave the next call this call's place on the curve."""
    earlier = call.growth.curve[:-1]
    return bool(earlier) and after.growth.curve[:-1] == earlier and after.call == call.call


def _split_at_restarts(calls: list[CallRecord]) -> list[list[CallRecord]]:
    """An id that starts again with no history, as when a test is run twice, is another conversation."""
    runs: list[list[CallRecord]] = [[]]
    had_history = False
    first = None
    for call in calls:
        if call.kind == "main" and call.curve is None:
            if first and had_history and _is_opening(call, first):
                runs.append([])
                first = None
            first = first or call
            had_history = call.parts.history > 0
        runs[-1].append(call)
    return runs


def _is_opening(call: CallRecord, first: CallRecord) -> bool:
    if call.mode == "C":  # the vendor holds the history, so it may exist although we see none
        return False
    if first.call == 1 and _carried_tokens(call) > _carried_tokens(first) + _CLOCK_TOKENS:
        return False  # the history has moved into memory, and this call's worker had not seen it
    return call.call == 1 and not call.parts.history


def _carried_tokens(call: CallRecord) -> int:
    return call.parts.system + call.parts.state + call.parts.memory


def _worst_first(conversation: Conversation) -> tuple[float, ...]:
    """In the order of findings: what harms users, then what wastes most."""
    findings = conversation.all_findings
    going_on = [finding for finding in findings if not finding.stopped]
    harms = [finding.code for finding in going_on if comes_first(finding.code)]
    if conversation.at_the_limit:
        harms += codes_with("at the limit")
    return (
        min(map(urgency, harms), default=math.inf),
        _ALARMING_STATUSES.index(conversation.last.status) if conversation.at_the_limit else math.inf,
        not going_on,
        -sum(finding.cost or 0 for finding in going_on),
        -sum(finding.wasted_tokens or 0 for finding in going_on),
        urgency(findings[0].code) if findings else math.inf,
        conversation.distance_to_limit,
        not conversation.growth.unbounded,
        -conversation.last.input_tokens,
    )
