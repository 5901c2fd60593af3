"""Calls added up by the value of a label, or by day, model or line of code, and the values that cost more.

A late turn costs more than an early one. So a value is set against the others turn by turn, as in `compare`.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date, timedelta
from functools import cached_property, lru_cache
from operator import add, mul, sub

from msgspec.structs import astuple

from histwatch._logs.options import label_of
from histwatch._printable import shortened
from histwatch._record import PART_NAMES, CallRecord
from histwatch._report import prices, wording
from histwatch._report.bill import Bill
from histwatch._report.conversations import Conversation

RELEASE = "release"  # the values of this label follow one another in time
DAY_NS = 86_400 * 10**9

_MUCH_MORE = 1.5  # times; the same code differs by less than this from one group of users to another
_LARGER_PROMPT = 1.2  # times
_CHARTED_DAYS = 366
_FEWEST_TURNS = 5  # on each side of a comparison


@lru_cache(maxsize=1024)
def day_named(number: int) -> str:
    """In UTC."""
    return (date(1970, 1, 1) + timedelta(number)).isoformat()


_BUILT_IN: dict[str, Callable[[CallRecord], str | None]] = {
    "day": lambda call: day_named(call.started_ns // DAY_NS) if call.started_ns else None,
    "model": lambda call: call.model,
    "site": lambda call: f"{call.site.file}:{call.site.line}" if call.site else None,
}
BUILT_IN_KEYS = tuple(_BUILT_IN)


@dataclass(slots=True)
class _Turns:
    """The sum of some turns that have the same number."""

    count: int = 0
    cost: float = 0.0
    parts: tuple[int, ...] = (0,) * len(PART_NAMES)

    def plus(self, other: "_Turns") -> "_Turns":
        parts = tuple(map(add, self.parts, other.parts))
        return _Turns(self.count + other.count, self.cost + other.cost, parts)

    def minus(self, other: "_Turns") -> "_Turns":
        parts = tuple(map(sub, self.parts, other.parts))
        return _Turns(self.count - other.count, self.cost - other.cost, parts)


@dataclass
class Group(Bill):
    value: str | None = None  # None for the calls without the label
    conversations: int = 0  # one whose label changes is in several groups
    with_findings: int = 0  # conversations with a finding on a call of this group
    peak_tokens: int = 0
    first_ns: int = 0
    turns: defaultdict[int, _Turns] = field(default_factory=lambda: defaultdict(_Turns))  # by number

    def add_turns(self, calls: Iterable[tuple[CallRecord, float | None]]) -> None:
        """The calls of one conversation, with their costs."""
        seen = set()
        for call, cost in calls:
            if call.turn is None or (not cost and not prices.is_billed(call)):
                continue
            turns = self.turns[call.turn]
            turns.cost += cost or 0.0
            if call.kind == "main":
                turns.parts = tuple(map(add, turns.parts, astuple(call.parts)))
            seen.add(call.turn)
        for number in seen:
            self.turns[number].count += 1


@dataclass(frozen=True)
class Regression:
    key: str
    value: str
    baseline: str | None  # the value that it is set against; None for all the others
    times: float
    is_money: bool  # else it is measured in input tokens, because some calls have no price
    part: str | None  # the one that grew most; None if the prompts are no larger
    part_before: int  # tokens a turn
    part_after: int
    extra_cost: float | None  # of the turns that were compared, above what the others paid for such turns
    extra_tokens: int
    has_ended: bool = False  # a later release is cheaper again

    @property
    def headline(self) -> str:
        key = shortened(self.key, 40)
        others = "the others" if self.baseline is None else f"{key} {shortened(self.baseline, 60)}"
        verb = "costs" if self.is_money else "sends"
        if self.has_ended:
            verb = "cost" if self.is_money else "sent"
        subject = f"{wording.capital(key)} {shortened(self.value, 60)}"
        return f"{subject} {verb} {self.times:.1f} times as much as {others} for the same turns."

    @property
    def cause(self) -> str:
        if self.part is None:
            return "Its prompts are no larger, so look at its model, its use of the cache and its output."
        return (
            f"The part that grew is {wording.PARTS[self.part]}: {self.part_after:,} tokens a turn "
            f"instead of {self.part_before:,}."
        )


class Groups:
    """If any call has the label `key`, the groups are its values. Otherwise a built-in key is used."""

    def __init__(self, key: str) -> None:
        self.key = key
        self._labelled: dict[str | None, Group] = {}
        self._built_in: dict[str | None, Group] = {}
        self._has_label = False

    def add(self, conversation: Conversation) -> None:
        calls = conversation.all_calls
        for groups, value_of in self._readings(calls):
            values = list(map(value_of, calls))
            costs = [cost for curve in conversation.curves for cost in curve.charges.costs]
            by_value = defaultdict(list)
            for value, call, cost in zip(values, calls, costs, strict=True):
                by_value[value].append((call, cost))
            for value, priced in by_value.items():
                group = _group_for(value, [call for call, _ in priced], groups)
                group.conversations += 1
                group.add_turns(priced)
                if len(by_value) == 1:
                    add_whole(conversation, group)
                else:
                    for call, _ in priced:
                        group.add_call(call)
            for value in {value_of(sighting.call) for sighting in conversation.sightings()}:
                groups[value].with_findings += 1

    def add_stray(self, call: CallRecord) -> None:
        for groups, value_of in self._readings([call]):
            _group_for(value_of(call), [call], groups).add_call(call)

    def _readings(
        self, calls: Sequence[CallRecord]
    ) -> Iterator[tuple[dict[str | None, Group], Callable[[CallRecord], str | None]]]:
        """Until a call has the label, it is not known which of the two ways will be shown."""
        self._has_label = self._has_label or has_label(calls, self.key)
        yield self._labelled, lambda call: label_of(call, self.key)
        if self.is_built_in:
            yield self._built_in, _BUILT_IN[self.key]

    @property
    def is_built_in(self) -> bool:
        return not self._has_label and self.key in _BUILT_IN

    def value_of(self, call: CallRecord) -> str | None:
        return _BUILT_IN[self.key](call) if self.is_built_in else label_of(call, self.key)

    @cached_property
    def rows(self) -> list[Group]:
        """The costliest first."""
        groups = self._built_in if self.is_built_in else self._labelled
        return sorted(groups.values(), key=lambda row: (-(row.cost or 0), -row.input_tokens))

    @cached_property
    def regressions(self) -> list[Regression]:
        """The worst first."""
        rows = [row for row in self.rows if row.value is not None]
        found = list(_among_releases(rows) if self.key == RELEASE else _against_the_rest(self.key, rows))
        return sorted(found, key=lambda each: (each.has_ended, -each.times))


def has_label(calls: Iterable[CallRecord], key: str) -> bool:
    return any(key in call.labels for call in calls if call.labels)


def add_whole(conversation: Conversation, bill: Bill) -> None:
    for curve in conversation.curves:
        bill.add_bill(curve.charges.main)
        bill.add_bill(curve.charges.side)


def _group_for(value: str | None, calls: Sequence[CallRecord], groups: dict[str | None, Group]) -> Group:
    if value not in groups:
        groups[value] = Group(value=value, first_ns=calls[0].started_ns)
    group = groups[value]
    group.first_ns = min(group.first_ns, calls[0].started_ns)
    group.peak_tokens = max(group.peak_tokens, *[call.prompt_size for call in calls])
    return group


def _against_the_rest(key: str, rows: Sequence[Group]) -> Iterator[Regression]:
    whole: defaultdict[int, _Turns] = defaultdict(_Turns)
    for row in rows:
        for number, turns in row.turns.items():
            whole[number] = whole[number].plus(turns)
    is_money = not any(row.unpriced_calls for row in rows)
    for row in rows:
        rest = {number: whole[number].minus(turns) for number, turns in row.turns.items()}
        if found := _compared(key, row, rest, None, is_money):
            yield found


def _among_releases(rows: Sequence[Group]) -> Iterator[Regression]:
    """Each release against the one before it. It has ended if the newest release is much cheaper."""

    def compared(row: Group, other: Group) -> Regression | None:
        is_money = not row.unpriced_calls and not other.unpriced_calls
        return _compared(RELEASE, row, other.turns, other.value, is_money)

    judged = [row for row in rows if sum(turns.count for turns in row.turns.values()) >= _FEWEST_TURNS]
    in_order = sorted(judged, key=lambda row: row.first_ns)
    for index, row in enumerate(in_order):
        cheaper_again = compared(row, in_order[-1])
        found = compared(row, in_order[index - 1]) if index else cheaper_again
        if found:
            yield replace(found, has_ended=cheaper_again is not None)


def _compared(
    key: str, row: Group, others: Mapping[int, _Turns], baseline: str | None, is_money: bool
) -> Regression | None:
    """A turn's number weighs as many turns as the side with fewer has."""
    pairs = [
        (own, other) for number, own in row.turns.items() if (other := others.get(number)) and other.count
    ]
    weights = [min(own.count, other.count) for own, other in pairs]
    if row.value is None or sum(weights) < _FEWEST_TURNS:
        return None
    cost_after, parts_after = _average([own for own, _ in pairs], weights)
    cost_before, parts_before = _average([other for _, other in pairs], weights)
    after, before = (cost_after, cost_before) if is_money else (sum(parts_after), sum(parts_before))
    if not before or after / before < _MUCH_MORE:
        return None
    grew = max(range(len(PART_NAMES)), key=lambda index: parts_after[index] - parts_before[index])
    is_larger = sum(parts_after) >= _LARGER_PROMPT * sum(parts_before)
    extra_cost = sum(own.cost - own.count * other.cost / other.count for own, other in pairs)
    extra_tokens = sum(sum(own.parts) - own.count * sum(other.parts) / other.count for own, other in pairs)
    return Regression(
        key=key,
        value=row.value,
        baseline=baseline,
        times=after / before,
        is_money=is_money,
        part=PART_NAMES[grew] if is_larger else None,
        part_before=round(parts_before[grew]),
        part_after=round(parts_after[grew]),
        extra_cost=extra_cost if is_money else None,
        extra_tokens=max(round(extra_tokens), 0),
    )


def _average(turns: Sequence[_Turns], weights: Sequence[int]) -> tuple[float, list[float]]:
    """The cost and the parts of an average turn."""
    total = sum(weights)
    shares = [weight / total / each.count for each, weight in zip(turns, weights, strict=True)]
    columns = zip(*[each.parts for each in turns], strict=True)
    cost = sum(map(mul, [each.cost for each in turns], shares))
    return cost, [sum(map(mul, column, shares)) for column in columns]


class Days:
    """The bill of each day in UTC, and the time that the calls span."""

    def __init__(self) -> None:
        self._bills: defaultdict[int, Bill] = defaultdict(Bill)
        self.first_ns = 0
        self.last_ns = 0

    def add(self, conversation: Conversation) -> None:
        calls = conversation.all_calls
        times = [call.started_ns for call in calls]
        first = min(times)
        last = max(times)
        if first and first // DAY_NS == last // DAY_NS:
            self._span(first, last)
            add_whole(conversation, self._bills[first // DAY_NS])
            return
        for call in calls:
            self.add_call(call)

    def add_call(self, call: CallRecord) -> None:
        if call.started_ns:
            self._span(call.started_ns, call.started_ns)
            self._bills[call.started_ns // DAY_NS].add_call(call)

    def _span(self, first_ns: int, last_ns: int) -> None:
        self.first_ns = min(self.first_ns or first_ns, first_ns)
        self.last_ns = max(self.last_ns, last_ns)

    @property
    def rows(self) -> dict[str, Bill]:
        """In the order of time."""
        return {day_named(number): self._bills[number] for number in sorted(self._bills)}

    @property
    def calendar(self) -> dict[str, Bill]:
        """For a chart: the last days in order, with those that have no calls."""
        last = max(self._bills)
        numbers = range(max(min(self._bills), last - _CHARTED_DAYS + 1), last + 1)
        return {day_named(number): self._bills.get(number) or Bill(cost=0.0) for number in numbers}
