"""What conversations add up to: in all, by tool, by message and by kind of finding.

Each sum takes one conversation at a time, and keeps none of its calls.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from msgspec.structs import astuple

from histwatch._model import CallSite
from histwatch._printable import counted, shortened, some_of
from histwatch._record import PART_NAMES, CallRecord, Shape
from histwatch._report import prices, wording
from histwatch._report.bill import Bill
from histwatch._report.conversations import Conversation, Conversations
from histwatch._report.large_messages import LargeMessage, large_messages_of
from histwatch._report.problems import Problem, worst_first

_TOOLS_NAMED = 5
_SITES_NAMED = 3
_MESSAGES_KEPT = 10
_NOTABLE_MESSAGE = 300  # tokens: longer than most of what people and models say
_NOTABLE_SHARE = 0.2  # of all input


@dataclass(frozen=True)
class ToolTotal:
    """Tokens are counted each time that they were sent."""

    name: str
    schema_tokens: int
    result_tokens: int
    times_called: int

    @property
    def is_unused(self) -> bool:
        """A result shows a call that was made before the source begins."""
        return not self.times_called and not self.result_tokens


class Tools:
    def __init__(self, calls: Iterable[CallRecord] = ()) -> None:
        self._schemas: Counter[str] = Counter()
        self._results: Counter[str] = Counter()
        self._called: Counter[str] = Counter()
        for call in calls:
            self.add(call)

    def add(self, call: CallRecord) -> None:
        if call.tools:
            self._schemas.update(call.tools.schemas)
            self._results.update(call.tools.results)
            self._called.update(call.tools.called)

    def largest_first(self) -> list[ToolTotal]:
        return [
            ToolTotal(name, self._schemas[name], self._results[name], self._called[name])
            for name, _ in (self._schemas + self._results).most_common()
        ]


@dataclass(frozen=True)
class _Found:
    conversation: Conversation
    problem: Problem


@dataclass(frozen=True)
class FindingTotal:
    """One kind of finding, in all the conversations that have it."""

    finding: Problem  # the worst
    worst: Conversation  # the one that has `finding`
    conversations: int
    wasted_tokens: int
    cost: float | None  # of the wasted tokens; None unless all of them have a price
    sites: Sequence[CallSite]  # the one with the most waste first

    @property
    def other_sites(self) -> str:
        """The lines of code beside that of the worst. It is empty if there are none."""
        others = [wording.site(site) for site in self.sites if site != self.finding.site]
        return f"Also called from {some_of(others, _SITES_NAMED)}." if others else ""


@dataclass(frozen=True)
class CostlyMessage:
    conversation_id: str
    message: LargeMessage

    @property
    def name(self) -> str:
        return wording.message(self.message.block)


@dataclass
class Totals(Bill):
    """The bill is that of all calls, side calls included."""

    conversations: int = 0
    parts: Counter[str] = field(default_factory=Counter)  # of the main calls
    growing_sites: Counter[CallSite] = field(default_factory=Counter)  # resent tokens, where nothing is cut
    at_risk: int = 0  # conversations
    messages: list[CostlyMessage] = field(default_factory=list)  # the costliest first
    side: Bill = field(default_factory=Bill)
    has_chat_logs: bool = False
    has_parts: bool = False  # of any call
    calls_without_parts: int = 0
    shapes: Counter[Shape] = field(default_factory=Counter)
    _tools: Tools = field(default_factory=Tools)
    _found: list[_Found] = field(default_factory=list)

    def add(self, conversation: Conversation) -> None:
        self.conversations += 1
        self.shapes[conversation.shape] += 1
        self.has_chat_logs |= conversation.is_chat_log
        self._found += [_Found(conversation, problem) for problem in conversation.all_findings]
        if any(curve.is_at_risk for curve in conversation.curves):
            self.at_risk += 1
        for curve in conversation.curves:
            self._add_charges(curve)
            self._add_parts(curve.calls)
            self._add_messages(curve, conversation)

    def _add_charges(self, curve: Conversation) -> None:
        charges = curve.charges
        self.add_bill(charges.main)
        self.add_bill(charges.side)
        self.side.add_bill(charges.side)
        self.has_parts |= curve.has_parts
        if curve.last.site and not curve.bounded:
            self.growing_sites[curve.last.site] += charges.main.resent_tokens

    def _add_parts(self, calls: Sequence[CallRecord]) -> None:
        self.calls_without_parts += sum([0 < call.input_tokens <= call.parts.other for call in calls])
        billed = list(filter(prices.is_billed, calls))
        columns = zip(*[astuple(call.parts) for call in billed], strict=True)
        for part, column in zip(PART_NAMES, columns, strict=False):
            if tokens := sum(column):
                self.parts[part] += tokens
        for call in billed:
            if call.tools:
                self._tools.add(call)

    def _add_messages(self, curve: Conversation, conversation: Conversation) -> None:
        largest = max([call.largest[0].tokens for call in curve.calls if call.largest], default=0)
        is_full = len(self.messages) == _MESSAGES_KEPT
        least = self.messages[-1].message.tokens_sent if is_full else 0
        if largest < _NOTABLE_MESSAGE or largest * len(curve.calls) <= least:
            return
        for message in large_messages_of(curve.calls):
            if message.block.tokens >= _NOTABLE_MESSAGE and message.calls > 1:
                self.messages.append(CostlyMessage(conversation.id, message))
        self.messages.sort(key=lambda each: -each.message.tokens_sent)
        del self.messages[_MESSAGES_KEPT:]

    def add_side_call(self, call: CallRecord) -> None:
        self.add_call(call)
        self.side.add_call(call)

    @property
    def history_share(self) -> float:
        return self.resent_tokens / self.input_tokens if self.input_tokens else 0.0

    @property
    def history_cost_share(self) -> float | None:
        return self.resent_cost / self.cost if self.cost and self.has_parts else None

    @cached_property
    def tools(self) -> list[ToolTotal]:
        return self._tools.largest_first()

    @cached_property
    def findings(self) -> list[FindingTotal]:
        """The worst first."""
        by_code: defaultdict[str, list[_Found]] = defaultdict(list)
        for found in self._found:
            by_code[found.problem.code].append(found)
        kinds = worst_first(by_code.values(), lambda kind: [found.problem for found in kind])
        return [_finding_total(kind) for kind in kinds]

    @property
    def unused_tools(self) -> str:
        """It is empty if every tool was used."""
        unused = [tool for tool in self.tools if tool.is_unused]
        if not unused:
            return ""
        names = some_of([shortened(tool.name, 64) for tool in unused], _TOOLS_NAMED)
        tokens = sum(tool.schema_tokens for tool in unused)
        return f"Sent but never used: {names}. That took {counted(tokens, 'token')}."

    @property
    def source_notes(self) -> list[str]:
        notes = [wording.CHAT_LOG_NOTE] if self.has_chat_logs else []
        if self.calls_without_parts:
            calls = counted(self.calls_without_parts, "call")
            notes.append(f"The parts of {calls} are unknown, {wording.NO_TEXT}")
        elif self.parts["other"] > _NOTABLE_SHARE * self.input_tokens:
            other = wording.share(self.parts["other"] / self.input_tokens)
            notes.append(
                f'The part "other" is {other} of all input. The provider counted it, but its text is not in '
                "the source or cannot be counted. Logs often leave out the system prompt and the tools."
            )
        return notes


def add_up(conversations: Conversations) -> Totals:
    totals = Totals()
    for conversation in conversations:
        totals.add(conversation)
    for call in conversations.stray_side_calls:
        totals.add_side_call(call)
    return totals


def _finding_total(kind: Sequence[_Found]) -> FindingTotal:
    going_on = [found for found in kind if not found.problem.stopped]
    worst = worst_first(going_on or kind, lambda found: [found.problem])[0]
    wasteful = [found.problem for found in kind if found.problem.wasted_tokens]
    sites: Counter[CallSite] = Counter()
    for found in kind:
        if found.problem.site:
            sites[found.problem.site] += found.problem.wasted_tokens or 1
    return FindingTotal(
        finding=worst.problem,
        worst=worst.conversation,
        conversations=len({found.conversation.id for found in kind}),
        wasted_tokens=sum(problem.wasted_tokens or 0 for problem in wasteful),
        cost=prices.sum_if_known([problem.cost for problem in wasteful]),
        sites=[site for site, _ in sites.most_common()],
    )
