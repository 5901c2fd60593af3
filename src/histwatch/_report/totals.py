"""What all the conversations add up to: in all, by tool, and by the value of a label."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from operator import attrgetter

from histwatch._logs.options import label_of, why_no_label
from histwatch._record import PART_NAMES, CallRecord, Parts, Shape
from histwatch._report import prices
from histwatch._report.conversations import Conversation, Conversations
from histwatch._report.parts import has_parts
from histwatch._report.problems import Problem, worst_first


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


def add_up_tools(calls: Iterable[CallRecord]) -> list[ToolTotal]:
    """The tool with the most tokens comes first."""
    schemas: Counter[str] = Counter()
    results: Counter[str] = Counter()
    called: Counter[str] = Counter()
    for call in calls:
        if call.tools:
            schemas.update(call.tools.schemas)
            results.update(call.tools.results)
            called.update(call.tools.called)
    return [
        ToolTotal(name, schema_tokens=schemas[name], result_tokens=results[name], times_called=called[name])
        for name, _ in (schemas + results).most_common()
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


@dataclass(frozen=True)
class Totals:
    """Tokens and money leave out the failed calls that were not billed."""

    conversations: int
    calls: int  # side calls included
    input_tokens: int  # side calls included
    cached_tokens: int
    cache_written_tokens: int
    cache_write_cost: float | None  # what the written tokens cost; it is part of `cost`
    output_tokens: int
    parts: Parts  # of the main calls
    resent_tokens: int
    side_calls: int
    side_input_tokens: int
    cost: float | None  # US dollars, for the calls that have a price; None if none has
    side_cost: float | None
    unpriced_calls: int
    unpriced_models: list[str]
    has_given_prices: bool
    has_chat_logs: bool
    has_parts: bool  # False if no call's parts are known
    calls_without_parts: int
    tools: list[ToolTotal]  # the most tokens first
    shapes: Counter[Shape]
    findings: list[FindingTotal]  # the worst first

    @property
    def history_share(self) -> float:
        return self.resent_tokens / self.input_tokens if self.input_tokens else 0.0


def add_up(conversations: Conversations) -> Totals:
    main: list[CallRecord] = []
    side = list(conversations.stray_side_calls)
    curves = [curve for conversation in conversations for curve in conversation.curves]
    for curve in curves:
        main += curve.calls
        side += curve.side_calls
    billed_main = [call for call in main if prices.is_billed(call)]
    billed_side = [call for call in side if prices.is_billed(call)]
    billed = billed_main + billed_side
    side_costs = [prices.as_recorded(call) for call in billed_side]
    costs = [prices.as_recorded(call) for call in billed_main] + side_costs
    usages = [prices.usage_of(call) for call in billed]
    return Totals(
        conversations=len(conversations),
        calls=len(main) + len(side),
        input_tokens=sum(usage.input for usage in usages),
        cached_tokens=sum(usage.cached for usage in usages),
        cache_written_tokens=sum(call.cache_written_tokens or 0 for call in billed),
        cache_write_cost=prices.sum_of_known(
            [prices.of_cache_writes(call) for call in billed if call.cache_written_tokens]
        ),
        output_tokens=sum(call.output_tokens or 0 for call in billed),
        parts=_sum_parts(billed_main),
        resent_tokens=sum(curve.resent_tokens for curve in curves),
        side_calls=len(side),
        side_input_tokens=sum(call.input_tokens for call in billed_side),
        cost=prices.sum_of_known(costs),
        side_cost=prices.sum_of_known(side_costs),
        unpriced_calls=costs.count(None),
        unpriced_models=sorted({call.model for call in billed if prices.priced_model(call) is None}),
        has_given_prices=prices.any_given(),
        has_chat_logs=any(conversation.is_chat_log for conversation in conversations),
        has_parts=any(map(has_parts, main)),
        calls_without_parts=sum(not has_parts(call) for call in main if call.input_tokens),
        tools=add_up_tools(billed_main),
        shapes=Counter(conversation.shape for conversation in conversations),
        findings=_count_findings(conversations),
    )


def _sum_parts(calls: Sequence[CallRecord]) -> Parts:
    parts = [call.parts for call in calls]
    return Parts(**{name: sum(map(attrgetter(name), parts)) for name in PART_NAMES})


def _count_findings(conversations: Conversations) -> list[FindingTotal]:
    by_code: defaultdict[str, list[_Found]] = defaultdict(list)
    for conversation in conversations:  # the worst comes first
        for problem in conversation.all_findings:
            by_code[problem.code].append(_Found(conversation, problem))
    kinds = worst_first(by_code.values(), lambda kind: [found.problem for found in kind])
    return [_finding_total(kind) for kind in kinds]


def _finding_total(kind: Sequence[_Found]) -> FindingTotal:
    going_on = [found for found in kind if not found.problem.stopped]
    worst = worst_first(going_on or kind, lambda found: [found.problem])[0]
    wasteful = [found.problem for found in kind if found.problem.wasted_tokens]
    return FindingTotal(
        finding=worst.problem,
        worst=worst.conversation,
        conversations=len({found.conversation.id for found in kind}),
        wasted_tokens=sum(problem.wasted_tokens or 0 for problem in wasteful),
        cost=prices.sum_if_known([problem.cost for problem in wasteful]) if wasteful else None,
    )


@dataclass(frozen=True)
class Group:
    value: str | None  # None for the calls without the label
    conversations: int  # one whose label changes is in several groups
    with_findings: int  # conversations with a finding on a call of this group
    calls: int
    input_tokens: int
    peak_tokens: int
    cost: float | None  # US dollars, for the calls that have a price; None if none has
    unpriced_calls: int


@dataclass(frozen=True)
class Groups:
    key: str
    rows: list[Group]  # the most input first


def group_by(key: str, conversations: Conversations) -> Groups:
    """A ValueError says so if no call has the label."""
    calls: defaultdict[str | None, list[CallRecord]] = defaultdict(list)
    ids: defaultdict[str | None, set[str]] = defaultdict(set)
    ids_with_findings: defaultdict[str | None, set[str]] = defaultdict(set)
    for call in conversations.stray_side_calls:
        calls[label_of(call, key)].append(call)
    for conversation in conversations:
        for call in conversation.all_calls:
            value = label_of(call, key)
            calls[value].append(call)
            ids[value].add(conversation.id)
        for finding in conversation.all_findings:
            for sighting in finding.sightings:
                ids_with_findings[label_of(sighting.call, key)].add(conversation.id)
    if set(calls) == {None}:
        raise ValueError(f"--by: {why_no_label(calls[None], key)}")
    rows = [_add_up(value, calls[value], len(ids[value]), len(ids_with_findings[value])) for value in calls]
    return Groups(key, sorted(rows, key=lambda row: -row.input_tokens))


def _add_up(value: str | None, calls: list[CallRecord], conversations: int, with_findings: int) -> Group:
    costs = [prices.as_recorded(call) for call in calls if prices.is_billed(call)]
    return Group(
        value=value,
        conversations=conversations,
        with_findings=with_findings,
        calls=len(calls),
        input_tokens=sum(prices.usage_of(call).input for call in calls if prices.is_billed(call)),
        peak_tokens=max(call.prompt_size for call in calls),
        cost=prices.sum_of_known(costs),
        unpriced_calls=costs.count(None),
    )
