"""All that a report says. The terminal, the JSON and the page only draw it."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timezone
from functools import cached_property

from histwatch._logs.options import label_pairs, why_no_label
from histwatch._printable import counted, shortened
from histwatch._report import what_if, wording
from histwatch._report.conversations import Conversation, Conversations
from histwatch._report.description import Description, outlook_of
from histwatch._report.groups import BUILT_IN_KEYS, DAY_NS, RELEASE, Days, Groups, Regression, has_label
from histwatch._report.totals import Totals
from histwatch._report.verdict import Verdict, verdict_on
from histwatch._report.what_if import WhatIf
from histwatch._report.wording import capital

_ID_WIDTH = 44  # a UUID stays whole
_MONTH_NS = 30 * DAY_NS
_SHORTEST_PERIOD_NS = 3_600 * 10**9  # a shorter recording is a trial, and its pace is not that of a service
_REGRESSIONS_NAMED = 3


@dataclass(frozen=True)
class Tile:
    label: str
    value: str
    note: str


@dataclass(frozen=True)
class Saving:
    """What the best single change would save. Changes remove the same tokens, so they cannot be added up."""

    tokens: int
    cost: float | None
    change: str  # such as "by fixing large_block"


@dataclass(frozen=True)
class Summary:
    """Nothing here reads a conversation's calls. A view reads those of the conversations that it draws."""

    conversations: Conversations  # worst first
    totals: Totals
    days: Days
    groups: Groups | None
    regressions: Sequence[Regression]  # those of releases first
    what_if: WhatIf | None
    warnings: Sequence[str]  # about the sources

    @cached_property
    def verdict(self) -> Verdict:
        return verdict_on(self.conversations, self.totals, self._costly_release)

    @property
    def _costly_release(self) -> Regression | None:
        """The worst of those that no later release has made cheaper again."""
        return next((each for each in self.regressions if each.key == RELEASE and not each.has_ended), None)

    @property
    def other_regressions(self) -> list[Regression]:
        """The worst of those that the headline does not name."""
        return [each for each in self.regressions[:_REGRESSIONS_NAMED] if each is not self.verdict.regression]

    @property
    def gaps(self) -> list[str]:
        """Why the figures are not those of the whole service."""
        return self.conversations.coverage.warnings

    @property
    def lacks_calls(self) -> bool:
        return self.conversations.coverage.missing_share > 0

    @cached_property
    def saving(self) -> Saving | None:
        savings = [
            Saving(total.wasted_tokens, total.cost, f"by fixing {shortened(total.finding.code)}")
            for total in self.totals.findings
            if total.wasted_tokens and not total.finding.stopped
        ]
        if self.what_if and (advised := self.what_if.advised) and self.what_if.saving_of(advised) > 0:
            recorded = self.what_if.recorded
            cost = None if recorded.cost is None or advised.cost is None else recorded.cost - advised.cost
            change = f"by shortening history at {self.what_if.watermark:,} tokens"
            savings.append(Saving(recorded.total_tokens - advised.total_tokens, cost, change))
        if release := self._costly_release:
            change = f"by undoing what made release {shortened(release.value, 60)} cost more"
            savings.append(Saving(release.extra_tokens, release.extra_cost, change))
        return max(savings, key=lambda each: (each.cost or 0, each.tokens), default=None)

    def in_a_month(self, dollars: float | None) -> float | None:
        """30 days at the pace of these calls. None if they are too few hours, or some are missing."""
        period_ns = self.days.last_ns - self.days.first_ns
        if dollars is None or period_ns < _SHORTEST_PERIOD_NS or self.lacks_calls:
            return None
        return dollars * _MONTH_NS / period_ns

    @property
    def service_tiles(self) -> list[Tile]:
        return [self._cost_tile(), self._resent_tile(), self._saving_tile(), self._risk_tile()]

    def _monthly(self, dollars: float | None) -> str:
        month = self.in_a_month(dollars)
        return "" if month is None else f" {wording.money(month)} a month at this rate."

    def _cost_tile(self) -> Tile:
        totals = self.totals
        replies = "" if totals.cost is None else ", and the replies"
        note = f"For {wording.tokens(totals.input_tokens)} of input{replies}.{self._monthly(totals.cost)}"
        value = capital(totals.cost_in_words)
        if totals.cost is not None and self.lacks_calls:
            value = f"At least {wording.money(totals.cost)}"
        elif totals.estimated_calls:
            value = f"About {totals.cost_in_words}"
            note += f" The cost of {counted(totals.estimated_calls, 'call')} is an estimate."
        return Tile("Cost", value, note)

    def _resent_tile(self) -> Tile:
        totals = self.totals
        label = "Resent history"
        if not totals.has_parts:
            return Tile(label, "Unknown", "The source has no text.")
        of_input = f"{wording.share(totals.history_share)} of the input"
        if totals.history_cost_share is None:
            return Tile(label, of_input, f"{wording.tokens(totals.resent_tokens)} had been sent before.")
        dollars = wording.money(totals.resent_cost)
        note = f"That is {dollars}, and {of_input}.{self._monthly(totals.resent_cost)}"
        return Tile(label, f"{wording.share(totals.history_cost_share)} of the cost", note)

    def _saving_tile(self) -> Tile:
        label = "Can be saved"
        saving = self.saving
        if saving is None and self.what_if and self.what_if.has_rows:
            return Tile(label, "Nothing found", "No other way to keep history would cost much less.")
        if saving is None and self.what_if:
            return Tile(label, "Nothing found", self.what_if.advice.reason)
        if saving is None:
            return Tile(label, "Nothing found", "No finding wastes tokens.")
        if saving.cost is None or not self.totals.cost:
            share = wording.share(saving.tokens / max(self.totals.input_tokens, 1))
            return Tile(label, wording.tokens(saving.tokens), f"{share} of the input, {saving.change}.")
        share = wording.share(saving.cost / self.totals.cost)
        note = f"{share} of the cost, {saving.change}.{self._monthly(saving.cost)}"
        return Tile(label, wording.money(saving.cost), note)

    def _risk_tile(self) -> Tile:
        label = "At risk"
        if not self.totals.at_risk:
            return Tile(label, "None", "No conversation is known to be heading for the model's limit.")
        value = f"{self.totals.at_risk:,} of {counted(self.totals.conversations, 'conversation')}"
        return Tile(label, value, "At the model's limit, or on the way there.")

    @property
    def where_history_grows(self) -> str:
        """The line of code to change, if a policy is advised."""
        if not (self.what_if and self.what_if.advised and self.totals.growing_sites):
            return ""
        ((site, _),) = self.totals.growing_sites.most_common(1)
        return f"The most history is resent from {wording.site(site)}."

    @cached_property
    def names(self) -> dict[str, str]:
        """The short form of each id."""
        return wording.short_ids((conversation.id for conversation in self.conversations), _ID_WIDTH)

    @property
    def period(self) -> str:
        """It is empty if no call has a time."""
        if not self.days.first_ns:
            return ""
        first = _minute(self.days.first_ns)
        last = _minute(self.days.last_ns)
        return f"{first} UTC" if first == last else f"{first} to {last} UTC"

    @property
    def tiles(self) -> list[Tile]:
        """Each gives what is most common, but the growth and the turns left are those of the worst case."""
        worst = [Description(conversation.curves_worst_first[0]) for conversation in self.conversations]
        return [_manager_tile(worst), _shape_tile(worst), _growth_tile(worst), self._turns_left_tile()]

    def _turns_left_tile(self) -> Tile:
        curves = [curve for conversation in self.conversations for curve in conversation.curves]
        without_limit = [curve for curve in curves if curve.grows_without_known_limit]
        worst = min(curves, key=lambda curve: (not curve.is_over_limit, curve.distance_to_limit))
        if without_limit and worst.calls_left is None and not worst.is_over_limit:
            worst = without_limit[0]
        outlook = outlook_of(worst)
        note = outlook.detail
        if len(self.conversations) > 1:
            note += f" Worst case: {self.names[worst.id]}."
        if without_limit and worst is not without_limit[0]:
            note += f" Left out: {counted(len(without_limit), 'conversation')} with no known limit."
        return Tile("Turns left", capital(outlook.headline.removesuffix(" left")), note.lstrip())


class Survey:
    """Adds up one conversation at a time, and keeps none of its calls."""

    def __init__(self, by: str | None = None) -> None:
        """`by` is the key of a label, or a built-in key."""
        self._totals = Totals()
        self._days = Days()
        self._releases = Groups(RELEASE)
        self._asked = None if by is None else self._releases if by == RELEASE else Groups(by)

    def add(self, conversation: Conversation) -> None:
        self._totals.add(conversation)
        self._days.add(conversation)
        if self._asked:
            self._asked.add(conversation)
        if self._asked is not self._releases and has_label(conversation.calls, RELEASE):
            self._releases.add(conversation)

    def summary(
        self,
        conversations: Conversations,
        *,
        with_what_if: bool = False,
        watermark: int | None = None,
        warnings: Sequence[str] = (),
    ) -> Summary:
        """Call it once, with all that was added. A ValueError says so if no call has a value to group by.

        `watermark` is the input size at which the what-if's policies act.
        """
        asked = self._asked
        for call in conversations.stray_side_calls:
            self._totals.add_side_call(call)
            self._days.add_call(call)
            if asked:
                asked.add_stray(call)
        if asked and all(row.value is None for row in asked.rows):
            raise ValueError(f"--by: {_why_no_value(asked.key, conversations)}")
        regressions = list(self._releases.regressions)
        if asked and asked is not self._releases:
            regressions += asked.regressions
        curves = [curve for conversation in conversations for curve in conversation.curves]
        policies = what_if.for_curves(curves, watermark) if with_what_if else None
        return Summary(conversations, self._totals, self._days, asked, regressions, policies, warnings)


def _why_no_value(key: str, conversations: Conversations) -> str:
    if key in BUILT_IN_KEYS:
        return f"the source does not give the {key} of any call"
    known = label_pairs(call for conversation in conversations for call in conversation.all_calls)
    return f"{why_no_label(known, key)}; --by also takes {', '.join(BUILT_IN_KEYS)}"


def summarise(
    conversations: Conversations,
    *,
    with_what_if: bool = False,
    watermark: int | None = None,
    by: str | None = None,
    warnings: Sequence[str] = (),
) -> Summary:
    """For conversations that are all in memory."""
    survey = Survey(by)
    for conversation in conversations:
        survey.add(conversation)
    return survey.summary(conversations, with_what_if=with_what_if, watermark=watermark, warnings=warnings)


def _minute(time_ns: int) -> str:
    return f"{datetime.fromtimestamp(time_ns // 10**9, timezone.utc):%Y-%m-%d %H:%M}"


def _in_so_many(number: int, total: int) -> str:
    return f" In {wording.so_many(number, total)}." if total > 1 else ""


def _manager_tile(curves: Sequence[Description]) -> Tile:
    label = "Who keeps the history"
    managers = Counter(each.manager for each in curves if each.manager)
    if not managers:
        return Tile(label, "Unknown", "A chat log does not show it.")
    manager, number = managers.most_common(1)[0]
    example = next(each for each in curves if each.manager == manager)
    value = manager if example.has_named_manager else capital(manager)  # a package keeps its spelling
    return Tile(label, value, "It decides what each call sends." + _in_so_many(number, len(curves)))


def _shape_tile(curves: Sequence[Description]) -> Tile:
    label = "The prompt"
    shapes = Counter(each.curve.shape for each in curves)
    if len(shapes) > 1:
        del shapes["unknown"]
    shape, number = shapes.most_common(1)[0]
    if number <= shapes.total() / 2:
        return Tile(label, "Differs by conversation", f"It {wording.shapes(shapes)}.")
    note = f"{capital(wording.SHAPES[shape])}."
    return Tile(label, capital(wording.PLAIN_SHAPES[shape]), note + _in_so_many(number, len(curves)))


def _growth_tile(curves: Sequence[Description]) -> Tile:
    label = "The part that grows"
    if not any(each.curve.has_parts for each in curves):
        return Tile(label, "Unknown", "The source has no text.")
    parts = Counter(each.growing_part for each in curves if each.growing_part)
    if not parts:
        return Tile(label, "None so far", "No conversation is growing.")
    part, number = parts.most_common(1)[0]
    fastest = max((each for each in curves if each.growing_part == part), key=lambda each: each.rate or 0)
    note = f"{'Up to ' if number > 1 else ''}{fastest.slope}."
    return Tile(label, capital(part), note + _in_so_many(number, len(curves)))
