"""Joins calls into conversations, and knows what each one's calls show."""

import math
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from operator import attrgetter

from msgspec.structs import replace

from histwatch._findings import codes_with, comes_first, urgency
from histwatch._logs.options import label_of
from histwatch._measure.replay import is_partial, replay
from histwatch._record import MAX_BLOCKS, CallRecord, Growth, Parts, Shape
from histwatch._report import prices
from histwatch._report.bill import Bill, resent_tokens_of
from histwatch._report.coverage import Coverage
from histwatch._report.large_messages import LargeMessage, large_messages_of
from histwatch._report.problems import Problem, Sighting, problems_of, worst_first
from histwatch._report.wording import MAIN_CURVE, Tone

ALARMING_STATUSES = ("overflow", "near_limit")  # the worst first
_CLOCK_TOKENS = 8  # by which the same system prompt may differ from run to run


def prompt_parts(call: CallRecord) -> Parts:
    """Without the provider's further passes, as for a hosted search, which are in the part `other`."""
    passes = call.input_tokens - call.prompt_size
    return replace(call.parts, other=max(call.parts.other - passes, 0)) if passes else call.parts


def has_parts(call: CallRecord) -> bool:
    """A log without text gives only the total, which is then all in the part `other`."""
    return call.parts.other < call.input_tokens


@dataclass(frozen=True)
class Charges:
    """What one curve was billed."""

    main: Bill
    side: Bill
    costs: Sequence[float | None]  # of each main call, and then of each side call


@dataclass(eq=False)
class Conversation:
    """A report ranks and judges all conversations by the values here, without going back to their calls."""

    id: str
    calls: Sequence[CallRecord]  # the main calls, in order; at least one
    side_calls: Sequence[CallRecord] = ()
    rejoined: bool = False  # no single process saw every call, so the report worked out the growth again
    agents: Sequence["Conversation"] = ()  # those that have a history of their own, under the same id
    curve: str | None = None  # the agent's name, if this is one of them

    def __post_init__(self) -> None:
        calls = self.calls
        self.last = calls[-1]
        self.started_ns = calls[0].started_ns
        sizes = [call.prompt_size for call in calls]
        self.peak_tokens = max(sizes)
        self.tokens_sent = sum(sizes)
        self.compactions = sum([call.compaction is not None for call in calls])
        self.has_parts = any(map(has_parts, calls))
        self.was_ever_refused = "overflow" in [call.status for call in calls]
        # If the last call failed, it may have no growth of its own.
        known = (call.growth for call in reversed(calls) if call.growth.per_call is not None)
        self.growth = next(known, self.last.growth)

    @property
    def curves(self) -> list["Conversation"]:
        return [self, *self.agents]

    @property
    def curves_worst_first(self) -> list["Conversation"]:
        """The first stands for the conversation in tables."""
        if not self.agents:
            return [self]

        def rank(curve: Conversation) -> tuple[bool, bool, float]:
            has_worst = any(finding is self.all_findings[0] for finding in curve.findings)
            return (not has_worst, not curve.at_the_limit, curve.distance_to_limit)

        return sorted(self.curves, key=rank)

    def name_of(self, curve: "Conversation") -> str:
        """The label `agent`, if it tells this curve from the others. It is empty if there are no others."""
        if not self.agents:
            return ""
        label = label_of(curve.last, "agent")
        taken = [label_of(other.last, "agent") for other in self.curves if other is not curve]
        if label and label not in taken:
            return label
        return curve.curve or MAIN_CURVE

    @property
    def all_calls(self) -> list[CallRecord]:
        return [call for curve in self.curves for call in (*curve.calls, *curve.side_calls)]

    @cached_property
    def findings(self) -> list[Problem]:
        """The worst first."""
        return problems_of(self.calls, bounded=self.bounded, rejoined=self.rejoined)

    @cached_property
    def all_findings(self) -> list[Problem]:
        """Those of every curve, the worst first."""
        findings = [finding for curve in self.curves for finding in curve.findings]
        return worst_first(findings, lambda finding: [finding])

    def sightings(self) -> Iterator[Sighting]:
        """Each time that one of `all_findings` was raised."""
        for curve in self.curves:
            codes = {problem.code for problem in curve.findings}
            for call in curve.calls:
                yield from (Sighting(call, finding) for finding in call.findings if finding.code in codes)

    @property
    def tone(self) -> Tone:
        if any(curve.at_the_limit for curve in self.curves):
            return "bad"
        if self.all_findings:
            return "bad" if any(finding.is_urgent for finding in self.all_findings) else "warn"
        return "good" if self.bounded and not self.has_unknown_status else "neutral"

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
        return self.last.status in ALARMING_STATUSES

    @property
    def is_over_limit(self) -> bool:
        return self.last.window_limit is not None and self.last.prompt_size > self.last.window_limit

    @property
    def is_at_risk(self) -> bool:
        """It is at the model's limit, or a finding says that it is on its way there."""
        on_its_way = codes_with("not bounded")
        return self.at_the_limit or any(
            each.code in on_its_way and not each.stopped for each in self.findings
        )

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

    @property
    def grows_without_known_limit(self) -> bool:
        """A watermark that histwatch has only learnt does not count."""
        climbs = self.growth.unbounded or (self.last.status == "growing" and not self.last.watermark)
        return climbs and self.last.window_limit is None

    @cached_property
    def largest(self) -> list[LargeMessage]:
        """The largest messages, largest first."""
        by_size = sorted(large_messages_of(self.calls), key=lambda message: -message.block.tokens)
        return by_size[:MAX_BLOCKS]

    @cached_property
    def charges(self) -> Charges:
        main = Bill()
        side = Bill()
        costs = list(map(main.add_call, self.calls, resent_tokens_of(self.calls)))
        costs += map(side.add_call, self.side_calls)
        return Charges(main, side, costs)

    @cached_property
    def cost(self) -> float | None:
        """US dollars, side calls included. None unless every call has a price."""
        return prices.sum_if_known(self.charges.costs)

    @property
    def cost_with_agents(self) -> float | None:
        return prices.sum_if_known([curve.cost for curve in self.curves])

    def put_away(self, calls: Sequence[CallRecord], side_calls: Sequence[CallRecord]) -> None:
        """Keep only the summary. The two sequences stand in for the calls, and read them again on demand."""
        self.all_findings, self.cost  # noqa: B018  Each is kept once it has been worked out.
        self.calls = calls
        self.side_calls = side_calls
        vars(self).pop("charges", None)


class Conversations(list[Conversation]):
    """Conversations, and the side calls that belong to none of them."""

    def __init__(self) -> None:
        self.stray_side_calls: list[CallRecord] = []
        self.coverage = Coverage()

    @property
    def all_calls(self) -> list[CallRecord]:
        return [call for conversation in self for call in conversation.all_calls] + self.stray_side_calls

    def join(self, records: Iterable[CallRecord], side_callers: Container[str | None]) -> None:
        """Add the calls of one id. Of all other calls, only the callers that made a side call are needed."""
        # A worker takes a caller's first calls for main calls, until it sees that their replies are not kept.
        calls = [
            _as_side_call(call) if call.kind == "main" and call.caller in side_callers else call
            for call in records
        ]
        calls.sort(key=attrgetter("started_ns"))  # the sort is stable, so a chat log keeps its order
        _correct_single_calls(calls)
        for number, run in enumerate(_split_at_restarts(calls), 1):
            name = calls[0].conversation_id + (f" ({number})" if number > 1 else "")
            curves = [_curve(name, curve, each) for curve, each in _by_curve(run).items()]
            side_calls = [call for call in run if call.kind == "side"]
            if not curves:
                self.stray_side_calls += side_calls
                continue
            main = curves[0]
            main.curve = None
            main.side_calls = side_calls
            main.agents = curves[1:]
            self.append(main)
            self.coverage.add([curve.calls for curve in curves])

    def sort_worst_first(self) -> None:
        self.sort(key=_worst_first)


def group(records: Iterable[CallRecord]) -> Conversations:
    """The worst comes first."""
    by_id: defaultdict[str, list[CallRecord]] = defaultdict(list)
    side_callers = set()
    for record in records:
        by_id[record.conversation_id].append(record)
        if record.kind == "side" and record.caller:
            side_callers.add(record.caller)
    conversations = Conversations()
    for calls in by_id.values():
        conversations.join(calls, side_callers)
    conversations.sort_worst_first()
    return conversations


def _as_side_call(record: CallRecord) -> CallRecord:
    return replace(record, kind="side", growth=Growth(), forecast=None, compaction=None, findings=())


def _by_curve(calls: list[CallRecord]) -> dict[str | None, list[CallRecord]]:
    """The main calls. Each worker gives the main curve to the agent that it meets first."""
    main = [call for call in calls if call.kind == "main"]
    named = {call.curve for call in main if call.curve}
    if main and not named:
        return {None: main}
    by_curve: defaultdict[str | None, list[CallRecord]] = defaultdict(list)
    for call in main:
        agent = label_of(call, "agent") or call.caller
        by_curve[call.curve or (agent if agent in named else None)].append(call)
    return by_curve


def _curve(name: str, curve: str | None, calls: list[CallRecord]) -> Conversation:
    # A worker learns only at an agent's second call that it has its own history. Its curve starts there.
    starts_late = curve and [(call.call, call.curve) for call in calls[:2]] == [(1, None), (2, curve)]
    if is_partial(calls[1:] if starts_late else calls):
        return Conversation(name, replay(calls), rejoined=True, curve=curve)
    return Conversation(name, calls, curve=curve)


def _correct_single_calls(calls: list[CallRecord]) -> None:
    """Find the side calls of a caller that no worker saw often enough to know it."""
    if not any(map(attrgetter("caller"), calls)):
        return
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
            if call.call == 1 and first and had_history and _is_opening(call, first):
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
    return not call.parts.history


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
        ALARMING_STATUSES.index(conversation.last.status) if conversation.at_the_limit else math.inf,
        not going_on,
        -sum(finding.cost or 0 for finding in going_on),
        -sum(finding.wasted_tokens or 0 for finding in going_on),
        urgency(findings[0].code) if findings else math.inf,
        conversation.distance_to_limit,
        not conversation.growth.unbounded,
        -conversation.last.input_tokens,
    )
