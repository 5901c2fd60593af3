"""What conversations add up to: in all, by tool, and by the value of a label.

Each sum takes one conversation at a time, and keeps none of its calls.
"""

import shlex
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from histwatch._logs.options import label_of, label_pairs, why_no_label
from histwatch._printable import counted, shortened, some_of
from histwatch._record import PART_NAMES, CallRecord, Shape
from histwatch._report import prices, wording
from histwatch._report.conversations import Conversation, Conversations, has_parts
from histwatch._report.problems import Problem, worst_first

_TOOLS_NAMED = 5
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


@dataclass
class Bill:
    """Tokens and money leave out the failed calls that were not billed."""

    calls: int = 0
    input_tokens: int = 0
    cached_tokens: int = 0
    cache_written_tokens: int = 0
    output_tokens: int = 0
    cost: float | None = None  # US dollars, for the calls that have a price; None if none has
    cache_write_cost: float | None = None  # it is part of `cost`
    unpriced_calls: int = 0
    unpriced_models: set[str] = field(default_factory=set)

    def add_call(self, call: CallRecord) -> None:
        self.calls += 1
        if not prices.is_billed(call):
            return
        usage = prices.usage_of(call)
        self.input_tokens += usage.input
        self.cached_tokens += usage.cached
        self.cache_written_tokens += usage.written
        self.output_tokens += usage.output or 0
        if usage.written:
            self.cache_write_cost = prices.plus(self.cache_write_cost, prices.of_cache_writes(call))
        cost = prices.of_usage(call, usage)
        self.cost = prices.plus(self.cost, cost)
        if cost is None:
            self.unpriced_calls += 1
            if prices.priced_model(call) is None:
                self.unpriced_models.add(call.model)

    @property
    def price_basis(self) -> str:
        basis = f"at {prices.basis()}"
        if not self.cached_tokens:
            basis += ", with no cached tokens reported"
        if self.unpriced_calls:
            calls = counted(self.unpriced_calls, "call")
            basis += f"; this leaves out {calls} whose price or usage is not known"
        return basis

    @property
    def how_to_price(self) -> str:
        """It is empty if every call has a price."""
        if self.unpriced_models:
            model = shortened(min(self.unpriced_models), 60)
            others = len(self.unpriced_models) - 1
            models = f"{model} and {counted(others, 'other model')}" if others else model
            return (
                f"No price is known for {models}. Give one in US dollars for a million tokens: "
                f"--price {shlex.quote(f'{model}=INPUT,OUTPUT')}."
            )
        if self.unpriced_calls:
            advice = 'For chat streams, set stream_options={"include_usage": True}.'
            return f"Some calls reported no usage. {advice}"
        return ""

    @property
    def cache_use(self) -> str:
        """It is empty if no call used the provider's cache."""
        if not self.cached_tokens and not self.cache_written_tokens:
            return ""
        text = f"{self.cached_tokens:,} input tokens were read from the provider's cache"
        if self.cache_written_tokens:
            text += f", and {self.cache_written_tokens:,} were written to it"
            if self.cache_write_cost is not None:
                text += f". The writes cost {wording.money(self.cache_write_cost)}"
        return f"{text}."


@dataclass
class Totals(Bill):
    """The bill is that of all calls, side calls included."""

    conversations: int = 0
    parts: Counter[str] = field(default_factory=Counter)  # of the main calls
    resent_tokens: int = 0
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
        for curve in conversation.curves:
            self.has_parts |= curve.has_parts
            self.resent_tokens += curve.resent_tokens
            for call in curve.calls:
                self._add_main_call(call)
        for call in conversation.side_calls:
            self.add_side_call(call)

    def _add_main_call(self, call: CallRecord) -> None:
        self.add_call(call)
        if call.input_tokens and not has_parts(call):
            self.calls_without_parts += 1
        if prices.is_billed(call):
            self._tools.add(call)
            for part in PART_NAMES:
                self.parts[part] += getattr(call.parts, part)

    def add_side_call(self, call: CallRecord) -> None:
        self.add_call(call)
        self.side.add_call(call)

    @property
    def history_share(self) -> float:
        return self.resent_tokens / self.input_tokens if self.input_tokens else 0.0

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
    return FindingTotal(
        finding=worst.problem,
        worst=worst.conversation,
        conversations=len({found.conversation.id for found in kind}),
        wasted_tokens=sum(problem.wasted_tokens or 0 for problem in wasteful),
        cost=prices.sum_if_known([problem.cost for problem in wasteful]),
    )


@dataclass
class Group(Bill):
    value: str | None = None  # None for the calls without the label
    conversations: int = 0  # one whose label changes is in several groups
    with_findings: int = 0  # conversations with a finding on a call of this group
    peak_tokens: int = 0

    @property
    def cost_in_words(self) -> str:
        """Such as "$1.20+", where some calls have no price."""
        return wording.money(self.cost) + ("+" if self.cost is not None and self.unpriced_calls else "")


class Groups:
    def __init__(self, key: str) -> None:
        self.key = key
        self._by_value: dict[str | None, Group] = {}

    def add(self, conversation: Conversation) -> None:
        for value in {self.add_call(call) for call in conversation.all_calls}:
            self._by_value[value].conversations += 1
        for value in {label_of(sighting.call, self.key) for sighting in conversation.sightings()}:
            self._by_value[value].with_findings += 1

    def add_call(self, call: CallRecord) -> str | None:
        """Returns the value of its group."""
        value = label_of(call, self.key)
        if value not in self._by_value:
            self._by_value[value] = Group(value=value)
        group = self._by_value[value]
        group.add_call(call)
        group.peak_tokens = max(group.peak_tokens, call.prompt_size)
        return value

    @property
    def rows(self) -> list[Group]:
        """The most input first."""
        return sorted(self._by_value.values(), key=lambda row: -row.input_tokens)


def group_by(key: str, conversations: Conversations) -> Groups:
    """A ValueError says so if no call has the label."""
    groups = Groups(key)
    for call in conversations.stray_side_calls:
        groups.add_call(call)
    for conversation in conversations:
        groups.add(conversation)
    if all(row.value is None for row in groups.rows):
        raise ValueError(f"--by: {why_no_label(label_pairs(conversations.all_calls), key)}")
    return groups
