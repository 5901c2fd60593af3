"""What the terminal and the page both say about a comparison."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from histwatch._findings import comes_first
from histwatch._printable import counted, shortened
from histwatch._report import wording
from histwatch._report.compare import Comparison, Matched, Run
from histwatch._report.compare.fairness import turn_range
from histwatch._report.compare.findings import Change, FindingChange
from histwatch._report.runs import SIDE_CALLS
from histwatch._report.wording import Tone

PARTS = wording.PARTS | {SIDE_CALLS: "side calls"}
CHANGES: dict[Change, tuple[str, Tone]] = {
    "new": ("new", "bad"),
    "stayed": ("still there", "warn"),
    "gone": ("gone", "good"),
    "only_before": ("cannot tell", "neutral"),
    "only_after": ("maybe new", "warn"),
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


def headline(comparison: Comparison) -> str:
    if comparison.matched is None:
        return "These runs cannot be compared."
    percent = comparison.matched.increase_percent
    if abs(percent) <= _SAME:
        return "Input tokens per turn stayed the same."
    if not comparison.matched.before.input_tokens:
        return "Input tokens per turn rose from 0."
    return f"Input tokens per turn {'rose' if percent > 0 else 'fell'} by {abs(percent):,.0f}%."


def explanation(comparison: Comparison) -> str:
    """The sentence after the headline."""
    if comparison.obstacle:
        return comparison.obstacle
    sentences = []
    if comparison.matched and _is_smaller_but_dearer(comparison.matched):
        sentences.append("But the cost per turn rose.")
    for change, opening in _OPENINGS.items():
        found = [each.latest.finding for each in comparison.findings if each.change == change]
        if found:
            sentences.append(f"{opening}: {', '.join(shortened(finding.code) for finding in found)}.")
    if not comparison.after.totals.findings:
        sentences.append("The run after has no finding.")
    return " ".join(sentences)


def _is_smaller_but_dearer(matched: Matched) -> bool:
    """As when a sliding window makes the provider's cache useless."""
    before = matched.before.cost
    after = matched.after.cost
    if before is None or after is None:
        return False
    return matched.increase_percent <= _SAME and after > before * (1 + _SAME / 100)


def tone(comparison: Comparison) -> Tone:
    """Fewer tokens are not good news if they come with a new finding."""
    if comparison.matched is None:
        return "neutral"
    new = [each.latest.finding.code for each in comparison.findings if not each.conversations_before]
    if any(map(comes_first, new)):
        return "bad"
    percent = comparison.matched.increase_percent
    if new or percent > _SAME or _is_smaller_but_dearer(comparison.matched):
        return "warn"
    return "good" if percent < -_SAME else "neutral"


def scope(matched: Matched) -> str:
    return f"Over {turn_range(matched.turns)}, which both runs have"


def main_rows(matched: Matched) -> list[Row]:
    before = matched.before
    after = matched.after
    return [
        _row("input tokens per turn", before.input_tokens, after.input_tokens),
        _row("peak tokens", before.peak_tokens, after.peak_tokens),
        _row("cost per 1,000 turns", _thousand(before.cost), _thousand(after.cost), wording.money),
        _row("time per call", before.latency_ms, after.latency_ms, _duration, is_judged=False),
    ]


def other_rows(matched: Matched) -> list[Row]:
    before = matched.before
    after = matched.after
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
        _growth_row(matched),
        Row("shape", before.shape, after.shape),
    ]


def _growth_row(matched: Matched) -> Row:
    before = matched.before
    after = matched.after
    row = _row("growth per turn", before.slope, after.slope, lambda tokens: f"{round(tokens):+,}")
    if (before.shape == "sawtooth") != (after.shape == "sawtooth"):
        return Row(row.label, row.before, row.after)  # only one of the two is taken back by compactions
    return row


def part_rows(matched: Matched) -> dict[str, Row]:
    """By the part's name. It is empty if the parts of either run are not known."""
    before = matched.before.parts
    after = matched.after.parts
    if before is None or after is None:
        return {}
    small = _SMALL_SHARE * matched.before.input_tokens
    return {
        part: _row(label, before[part], after[part], is_judged=abs(after[part] - before[part]) > small)
        for part, label in PARTS.items()
        if round(before[part]) or round(after[part])
    }


def whole_rows(before: Run, after: Run) -> list[Row]:
    """These have no change, because the runs may differ in length."""
    figures: dict[str, Callable[[Run], str]] = {
        "conversations": lambda run: f"{run.totals.conversations:,}",
        "turns": lambda run: f"{run.turn_count:,}",
        "calls": lambda run: f"{run.totals.calls:,}",
        "input tokens": lambda run: f"{run.totals.input_tokens:,}",
        "largest prompt": lambda run: f"{run.largest_prompt:,}",
        "cost": lambda run: wording.money(None if run.totals.unpriced_calls else run.totals.cost),
    }
    return [Row(label, figure(before), figure(after)) for label, figure in figures.items()]


def notes(comparison: Comparison) -> list[str]:
    """How to read the figures, and why one is missing."""
    matched = comparison.matched
    if matched is None:
        return []
    said = []
    if "sawtooth" in (matched.before.shape, matched.after.shape):
        said.append("For the shape sawtooth, the growth is the rise between two compactions.")
    if not part_rows(matched):
        said.append("The parts are not compared, because a source has token totals but no text.")
    totals = (comparison.before.totals, comparison.after.totals)
    if matched.before.cost is None or matched.after.cost is None:
        said += filter(None, map(wording.how_to_price, totals))
    else:
        prices = "your prices, or else list prices" if totals[0].has_given_prices else "list prices"
        said.append(f"Cost is at {prices}, after the caching that the provider reported.")
    return list(dict.fromkeys(said))


def old_finding(change: FindingChange) -> str:
    """Of a finding that only the run before has. It needs no advice."""
    return wording.finding_title(replace(change.latest.finding, stopped=True))


def finding_note(change: FindingChange, comparison: Comparison) -> str:
    """How often it was found, and why it may be no change. It is empty if there is nothing to add."""
    before = comparison.before.totals.conversations
    after = comparison.after.totals.conversations
    sentences = []
    if before > 1 or after > 1:
        sentences.append(
            f"In {change.conversations_before:,} of {counted(before, 'conversation')} before, and in "
            f"{change.conversations_after:,} of {after:,} after."
        )
    if change.change in ("only_before", "only_after"):
        other = "after" if change.change == "only_before" else "before"
        sentences.append(f"The run {other} does not have the turns at which it was found.")
    return " ".join(sentences)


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


def _thousand(cost: float | None) -> float | None:
    return None if cost is None else 1000 * cost


def _duration(ms: float) -> str:
    return f"{ms:,.0f} ms"
