"""A conversation's findings over all of its calls: where each was, what it wasted, and whether it stopped."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import TypeVar

from histwatch._findings import KINDS, comes_first, evidence_of, urgency
from histwatch._model import CallSite
from histwatch._printable import shortened
from histwatch._record import CallRecord, Finding
from histwatch._report import prices, wording

_Item = TypeVar("_Item")


@dataclass(frozen=True)
class Sighting:
    call: CallRecord
    finding: Finding


@dataclass(frozen=True)
class Problem:
    """One finding, on every call that raised it. If it has stopped, its words are in the past tense."""

    first: Sighting
    latest: Sighting
    stopped: bool
    wasted_tokens: int | None  # None if it wastes no tokens, or the recording does not say
    cost: float | None  # US dollars for the wasted tokens; None if there are none, or a price is not known

    @property
    def code(self) -> str:
        return self.latest.finding.code

    @property
    def topic(self) -> str | None:
        return self.latest.finding.topic

    @property
    def title(self) -> str:
        kind = KINDS.get(self.code)
        if kind is None:  # a code from a later release
            return self.code
        return kind.title_at(self.latest.call, self.stopped)

    @property
    def evidence(self) -> str:
        evidence = evidence_of(self.latest.finding, self.stopped)
        return f"{evidence} {self._ending()}".lstrip() if self.stopped else evidence

    def _ending(self) -> str:
        if self.first_turn is None:
            return "It has stopped."
        if self.first_turn == self.last_turn:
            return f"It happened at turn {self.first_turn}, and has stopped."
        return f"It happened from turn {self.first_turn} to turn {self.last_turn}, and has stopped."

    @property
    def fix(self) -> str:
        return self.latest.finding.fix

    @property
    def first_turn(self) -> int | None:
        return self.first.call.turn

    @property
    def last_turn(self) -> int | None:
        return self.latest.call.turn

    @property
    def position(self) -> int | None:
        """Of the message, in the prompt of `last_turn`."""
        return self.latest.finding.position

    @property
    def tool(self) -> str | None:
        return self.latest.finding.tool

    @property
    def site(self) -> CallSite | None:
        return self.latest.call.site

    @property
    def is_urgent(self) -> bool:
        """It harms users, and has not stopped."""
        return comes_first(self.code) and not self.stopped

    @property
    def heading(self) -> str:
        """The title as a sentence. It is empty for a code from a later release."""
        return f"{wording.capital(self.title)}." if self.code in KINDS else ""

    @property
    def facts(self) -> str:
        """What it has wasted, and where it is."""
        facts = []
        if self.wasted_tokens:
            so_far = "" if self.stopped else " so far"
            facts.append(f"Wasted{so_far}: {wording.waste(self.wasted_tokens, self.cost)}.")
        if place := self._place():
            facts.append(f"Where: {place}.")
        if self.site:
            facts.append(f"Called from {wording.site(self.site)}.")
        return " ".join(facts)

    def _place(self) -> str:
        """Such as "turns 3 to 9, message 7, tool search"."""
        places = []
        if self.first_turn is not None and self.last_turn is not None:
            places.append(wording.turn_range(self.first_turn, self.last_turn))
        if self.position is not None:
            places.append(f"message {self.position:,}")
        if self.tool:
            places.append(f"tool {shortened(self.tool, 64)}")
        return ", ".join(places)


def _cost(call: CallRecord, finding: Finding) -> float | None:
    """How much less the call would have cost without the problem."""
    rates = prices.rates_of(call, call.input_tokens)
    if rates is None:
        return None
    cached = min(call.cached_tokens or 0, call.input_tokens)
    wasted = min(finding.wasted_tokens or 0, call.input_tokens)
    kind = KINDS.get(finding.code)
    if kind and kind.loses_cache:
        return min(wasted, call.input_tokens - cached) * max(rates.input - rates.cached, 0.0)
    # The wasted tokens are taken to be cached as often as the rest. A smaller input may have lower rates.
    needed = call.input_tokens - wasted
    without = prices.of_call(call, needed, cached * needed // max(call.input_tokens, 1), 0)
    paid = prices.of_call(call, call.input_tokens, cached, 0)
    if paid is None or without is None:
        return None
    return max(paid - without, 0.0)


def problems_of(calls: Sequence[CallRecord], *, bounded: bool, rejoined: bool) -> list[Problem]:
    """The problems of one conversation's main calls, worst first."""
    sightings: defaultdict[tuple[str, str | None], list[Sighting]] = defaultdict(list)
    served = [call for call in calls if call.window_limit is None and call.token_source == "reported"]
    for call in calls:
        for finding in call.findings:
            if not _rests_on_a_wrong_limit(finding, call, served):
                sightings[finding.code, finding.topic].append(Sighting(call, finding))
    problems = [
        _problem(seen, stopped=_has_stopped(seen[-1], calls, rejoined))
        for (code, _), seen in sightings.items()
        if not (bounded and code in KINDS and KINDS[code].ends_when_bounded)
    ]
    return worst_first(problems, lambda problem: [problem])


def _rests_on_a_wrong_limit(finding: Finding, call: CallRecord, served: Sequence[CallRecord]) -> bool:
    """`served` are the calls that were answered with no known limit. A larger one has disproved ours."""
    if not (served and call.window_limit and finding.code in KINDS and "limit" in KINDS[finding.code].needs):
        return False
    return not call.error and any(
        other.model == call.model and other.prompt_size > call.window_limit for other in served
    )


def _problem(sightings: Sequence[Sighting], stopped: bool) -> Problem:
    wasteful = [each for each in sightings if each.finding.wasted_tokens and prices.is_billed(each.call)]
    return Problem(
        first=sightings[0],
        latest=sightings[-1],
        stopped=stopped,
        wasted_tokens=sum(each.finding.wasted_tokens or 0 for each in wasteful) or None,
        cost=prices.sum_if_known([_cost(each.call, each.finding) for each in wasteful]),
    )


def _has_stopped(latest: Sighting, calls: Sequence[CallRecord], rejoined: bool) -> bool:
    """A later turn was answered, and would have raised the finding if the problem were still there."""
    kind = KINDS.get(latest.finding.code)
    if kind is None or kind.shown_by == "an event":
        return False
    if latest.finding.wasted_tokens is None and not comes_first(kind.code):
        return False  # earlier releases raised such a finding only on the call where it began or grew
    if rejoined and kind.shown_by == "calls in a row":
        return False  # the later worker may not have seen enough of them
    answered = next((call for call in reversed(calls) if not call.error), None)
    if answered is None or answered.started_ns < latest.call.started_ns:
        return False
    if answered.turn is None or latest.call.turn is None:
        return answered is not latest.call
    return answered.turn > latest.call.turn


def worst_first(items: Iterable[_Item], problems_in: Callable[[_Item], Sequence[Problem]]) -> list[_Item]:
    """Order items that each stand for the problems of one code, in one conversation or in many.

    Privacy, lost instructions and refusals come first. The rest are ordered by money, or by tokens if one
    of them has no price.
    """
    listed = [(item, problems_in(item)) for item in items]
    all_priced = all(
        problem.cost is not None for _, problems in listed for problem in problems if problem.wasted_tokens
    )

    def rank(problems: Sequence[Problem]) -> tuple[float, ...]:
        code = problems[0].code
        if comes_first(code):
            return (0, urgency(code))
        waste = sum((problem.cost if all_priced else problem.wasted_tokens) or 0 for problem in problems)
        return (1, -waste, urgency(code))

    return [item for item, _ in sorted(listed, key=lambda entry: rank(entry[1]))]
