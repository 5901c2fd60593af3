"""All that is said of two runs side by side. The terminal, the JSON and the page only draw it."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from histwatch._findings import comes_first
from histwatch._printable import counted, shortened
from histwatch._report import prices, wording
from histwatch._report.fairness import cautions_on, obstacle_to, span_of
from histwatch._report.runs import (
    SIDE_CALLS,
    Figures,
    Point,
    Run,
    Unit,
    Weights,
    curve_of,
    figures_of,
    weights_of,
)
from histwatch._report.totals import FindingTotal
from histwatch._report.wording import Tone

# `only_before` and `only_after` mean that the other run lacks the turns at which a finding was raised.
Change = Literal["new", "only_after", "stayed", "only_before", "gone"]

_PARTS = wording.PARTS | {SIDE_CALLS: "side calls"}
# In the order in which findings are listed.
_CHANGES: dict[Change, tuple[str, Tone]] = {
    "new": ("new", "bad"),
    "only_after": ("maybe new", "warn"),
    "stayed": ("still there", "warn"),
    "only_before": ("cannot tell", "neutral"),
    "gone": ("gone", "good"),
}
METHOD = (
    "A turn's tokens are those of all its calls. Each turn is set against the turn of the same number, so a "
    "run gains nothing from shorter or fewer conversations. The peak is the largest prompt of an average "
    "conversation, and the time is that of the median call."
)
_OPENINGS: dict[Change, str] = {
    "new": "New findings",
    "only_after": "Findings that may be new",
    "stayed": "Findings that are still there",
    "gone": "Findings that are gone",
}
_UNKNOWN = "unknown"
_SMALL_SHARE = 0.02  # of the input; a part that changes by less is not marked as better or worse
_SAME = 0.5  # percent; a smaller change would be shown as 0%


@dataclass(frozen=True)
class Row:
    label: str
    before: str
    after: str
    change: str = ""
    tone: Tone = "neutral"


@dataclass(frozen=True)
class FindingChange:
    change: Change
    label: str
    tone: Tone
    latest: FindingTotal  # from the run after, if that has it
    conversations_before: int
    conversations_after: int
    note: str  # how often it was found, and why it may be no change; it may be empty

    @property
    def past_heading(self) -> str:
        """For a finding that only the run before has. It needs no advice."""
        return replace(self.latest.finding, stopped=True).heading


@dataclass(frozen=True)
class Matched:
    """The figures of both runs, over the turns that both have."""

    turns: Weights
    before: Figures
    after: Figures

    @property
    def increase_percent(self) -> float:
        """Of the input tokens per turn. It is negative for a fall."""
        if not self.before.input_tokens:
            return math.inf if self.after.input_tokens else 0.0
        # Rounded, so that the error of a sum cannot fail two equal runs.
        return round(100 * (self.after.input_tokens / self.before.input_tokens - 1), 6) + 0.0

    @property
    def is_smaller_but_dearer(self) -> bool:
        """As when a sliding window makes the provider's cache useless."""
        before = self.before.cost
        after = self.after.cost
        if before is None or after is None:
            return False
        return self.increase_percent <= _SAME and after > before * (1 + _SAME / 100)

    @property
    def scope(self) -> str:
        return f"Over {span_of(self.turns)}, which both runs have"

    @property
    def main_rows(self) -> list[Row]:
        before = self.before
        after = self.after
        return [
            _row("input tokens per turn", before.input_tokens, after.input_tokens),
            _row("peak tokens", before.peak_tokens, after.peak_tokens),
            _row("cost per 1,000 turns", _thousand(before.cost), _thousand(after.cost), wording.money),
            _row("time per call", before.latency_ms, after.latency_ms, _duration, is_judged=False),
        ]

    @property
    def other_rows(self) -> list[Row]:
        before = self.before
        after = self.after
        rows = []
        if before.first_token_ms is not None or after.first_token_ms is not None:
            times = (before.first_token_ms, after.first_token_ms)
            rows.append(_row("time to first token", *times, _duration, is_judged=False))
        if before.cached_tokens or after.cached_tokens:
            rows.append(
                _row("cached tokens per turn", before.cached_tokens, after.cached_tokens, is_judged=False)
            )
        return [
            *rows,
            _row("output tokens per turn", before.output_tokens, after.output_tokens, is_judged=False),
            _row("calls per turn", before.calls, after.calls, "{:,.2f}".format, is_judged=False),
            self._growth_row,
            Row("shape", before.shape, after.shape),
        ]

    @property
    def _growth_row(self) -> Row:
        before = self.before
        after = self.after
        row = _row("growth per turn", before.slope, after.slope, lambda tokens: f"{round(tokens):+,}")
        if (before.shape == "sawtooth") != (after.shape == "sawtooth"):
            return Row(row.label, row.before, row.after)  # only one of the two is taken back by compactions
        return row

    @property
    def part_rows(self) -> dict[str, Row]:
        """By the part's name. It is empty if the parts of either run are not known."""
        before = self.before.parts
        after = self.after.parts
        if before is None or after is None:
            return {}
        small = _SMALL_SHARE * self.before.input_tokens
        return {
            part: _row(label, before[part], after[part], is_judged=abs(after[part] - before[part]) > small)
            for part, label in _PARTS.items()
            if round(before[part]) or round(after[part])
        }


@dataclass(frozen=True)
class Comparison:
    before: Run
    after: Run
    matched: Matched | None  # None if the runs cannot be compared
    obstacle: str | None  # why not
    findings: Sequence[FindingChange]  # what is new comes first
    cautions: Sequence[str]  # what the figures leave out, and what else may explain a difference
    warnings: Sequence[str]  # about the sources

    @property
    def headline(self) -> str:
        if self.matched is None:
            return "These runs cannot be compared."
        percent = self.matched.increase_percent
        if abs(percent) <= _SAME:
            return "Input tokens per turn stayed the same."
        if not self.matched.before.input_tokens:
            return "Input tokens per turn rose from 0."
        return f"Input tokens per turn {'rose' if percent > 0 else 'fell'} by {abs(percent):,.0f}%."

    @property
    def explanation(self) -> str:
        """The sentence after the headline."""
        if self.obstacle:
            return self.obstacle
        sentences = []
        if self.matched and self.matched.is_smaller_but_dearer:
            sentences.append("But the cost per turn rose.")
        for change, opening in _OPENINGS.items():
            found = [each.latest.finding for each in self.findings if each.change == change]
            if found:
                sentences.append(f"{opening}: {', '.join(shortened(finding.code) for finding in found)}.")
        if not self.after.totals.findings:
            sentences.append("The run after has no finding.")
        return " ".join(sentences)

    @property
    def tone(self) -> Tone:
        """Fewer tokens are not good news if they come with a new finding."""
        if self.matched is None:
            return "neutral"
        new = [each.latest.finding.code for each in self.findings if not each.conversations_before]
        if any(map(comes_first, new)):
            return "bad"
        percent = self.matched.increase_percent
        if new or percent > _SAME or self.matched.is_smaller_but_dearer:
            return "warn"
        return "good" if percent < -_SAME else "neutral"

    @property
    def notes(self) -> list[str]:
        """How to read the figures, and why one is missing."""
        matched = self.matched
        if matched is None:
            return []
        said = []
        if "sawtooth" in (matched.before.shape, matched.after.shape):
            said.append("For the shape sawtooth, the growth is the rise between two compactions.")
        if not matched.part_rows:
            said.append("The parts are not compared, because a source has token totals but no text.")
        if matched.before.cost is None or matched.after.cost is None:
            said += filter(None, (self.before.totals.how_to_price, self.after.totals.how_to_price))
        else:
            said.append(f"Cost is at {prices.basis()}, after the caching that the provider reported.")
        return list(dict.fromkeys(said))

    @property
    def whole_rows(self) -> list[Row]:
        """These have no change, because the runs may differ in length."""
        figures: dict[str, Callable[[Run], str]] = {
            "conversations": lambda run: f"{run.totals.conversations:,}",
            "turns": lambda run: f"{run.turn_count:,}",
            "calls": lambda run: f"{run.totals.calls:,}",
            "input tokens": lambda run: f"{run.totals.input_tokens:,}",
            "largest prompt": lambda run: f"{run.largest_prompt:,}",
            "cost": lambda run: wording.money(None if run.totals.unpriced_calls else run.totals.cost),
        }
        return [Row(label, figure(self.before), figure(self.after)) for label, figure in figures.items()]

    @property
    def unit(self) -> Unit:
        """An agent that works alone makes all its calls in one turn, so its curve is drawn by call."""
        return "call" if len(self.before.turns) <= 1 and len(self.after.turns) <= 1 else "turn"

    @property
    def curves(self) -> dict[str, list[Point]]:
        return {"before": curve_of(self.before, self.unit), "after": curve_of(self.after, self.unit)}

    @property
    def limit(self) -> int | None:
        """None unless it is that of every conversation in both runs."""
        return _only(
            {each.last.window_limit for run in (self.before, self.after) for each in run.conversations}
        )

    @property
    def watermark(self) -> int | None:
        """None unless it is that of every conversation in the run after."""
        return _only({each.last.watermark for each in self.after.conversations})


def compare(before: Run, after: Run, warnings: Sequence[str] = ()) -> Comparison:
    weights = weights_of(before, after)
    obstacle = obstacle_to(before, after, weights)
    matched = None if obstacle else Matched(weights, figures_of(before, weights), figures_of(after, weights))
    cautions = [] if obstacle else cautions_on(before, after, weights)
    return Comparison(before, after, matched, obstacle, _finding_changes(before, after), cautions, warnings)


def _finding_changes(before: Run, after: Run) -> list[FindingChange]:
    earlier = {total.finding.code: total for total in before.totals.findings}
    later = {total.finding.code: total for total in after.totals.findings}
    changes = []
    for code in later | earlier:
        change: Change
        if code in earlier and code in later:
            change = "stayed"
        elif code in later:
            change = "new" if _could_show(code, found_in=after, other=before) else "only_after"
        else:
            change = "gone" if _could_show(code, found_in=before, other=after) else "only_before"
        in_before = earlier[code].conversations if code in earlier else 0
        in_after = later[code].conversations if code in later else 0
        notes = []
        if before.totals.conversations > 1 or after.totals.conversations > 1:
            notes.append(
                f"In {in_before:,} of {counted(before.totals.conversations, 'conversation')} before, and in "
                f"{in_after:,} of {after.totals.conversations:,} after."
            )
        if change in ("only_before", "only_after"):
            other = "after" if change == "only_before" else "before"
            notes.append(f"The run {other} does not have the turns at which it was found.")
        label, tone = _CHANGES[change]
        latest = later.get(code) or earlier[code]
        changes.append(FindingChange(change, label, tone, latest, in_before, in_after, " ".join(notes)))
    return sorted(changes, key=lambda each: list(_CHANGES).index(each.change))


def _could_show(code: str, found_in: Run, other: Run) -> bool:
    """Whether the other run has a turn at which the finding was raised."""
    sightings = (each for conversation in found_in.conversations for each in conversation.sightings())
    raised_at = {sighting.call.turn for sighting in sightings if sighting.finding.code == code}
    return any(call.turn in raised_at for call in other.calls if call.kind == "main")


def _row(
    label: str,
    before: float | None,
    after: float | None,
    shown: Callable[[float], str] = "{:,.0f}".format,
    is_judged: bool = True,
) -> Row:
    """With `is_judged`, a fall is marked as good and a rise as bad."""
    if before is None or after is None:
        return Row(
            label, _UNKNOWN if before is None else shown(before), _UNKNOWN if after is None else shown(after)
        )
    if shown(before) == shown(after):
        return Row(label, shown(before), shown(after), "same")
    if shown(before) == shown(0):
        change = "new"
    else:
        percent = 100 * (after / before - 1)
        if abs(percent) <= _SAME:
            return Row(label, shown(before), shown(after), "<1%")
        change = f"{percent:+,.0f}%"
    tone: Tone = "good" if after < before else "warn"
    return Row(label, shown(before), shown(after), change, tone if is_judged else "neutral")


def _only(values: set[int | None]) -> int | None:
    return next(iter(values)) if len(values) == 1 else None


def _thousand(cost: float | None) -> float | None:
    return None if cost is None else 1000 * cost


def _duration(ms: float) -> str:
    return f"{ms:,.0f} ms"
