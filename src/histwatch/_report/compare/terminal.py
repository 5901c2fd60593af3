"""A comparison in a terminal. Everything is built as Text, so that rich reads no data as markup."""

from collections.abc import Iterable, Sequence

from rich.console import Console
from rich.table import Table
from rich.text import Text

from histwatch._printable import printable
from histwatch._report.compare import Comparison, Matched, words
from histwatch._report.runs import Point, curve_of, unit_of
from histwatch._report.views.drawing import Pen
from histwatch._report.views.terminal import (
    MAX_WIDTH,
    TONES,
    Section,
    finding_text,
    indented,
    print_sections,
    table_of,
    tolerate_any_text,
)

_BESIDE_CURVE = 12  # the columns that the indent and a curve's name take
_MAX_COLUMN_WIDTH = 3


def print_comparison(comparison: Comparison, console: Console) -> None:
    tolerate_any_text(console)
    whole = _table(words.whole_rows(comparison.before, comparison.after), with_change=False)
    sections: list[Section] = [
        [Text(f"Before: {comparison.before.name}"), Text(f"After:  {comparison.after.name}")],
        [Text("The whole runs", "bold"), indented(whole)],
    ]
    if comparison.matched:
        sections.append(_curves(comparison, console))
        sections += _figures(comparison.matched, words.notes(comparison))
    if comparison.findings:
        sections.append(_findings(comparison))
    if comparison.cautions:
        sections.append(
            [Text("Take care", "bold yellow"), *(indented(Text(each)) for each in comparison.cautions)]
        )
    headline = (words.headline(comparison), f"bold {TONES[words.tone(comparison)]}")
    sections.append([Text.assemble(headline, f" {words.explanation(comparison)}")])
    print_sections(sections, console)


def _curves(comparison: Comparison, console: Console) -> Section:
    """Both have the same scale, and the same turn is in the same column."""
    unit = unit_of(comparison.before, comparison.after)
    curves = {"before": curve_of(comparison.before, unit), "after": curve_of(comparison.after, unit)}
    points = curves["before"] + curves["after"]
    first = min(point.number for point in points)
    last = max(point.number for point in points)
    top = max(point.tokens for point in points)
    room = max(min(console.width, MAX_WIDTH) - _BESIDE_CURVE, 2)
    span = last - first + 1
    columns = min(span, room)
    column_width = min(_MAX_COLUMN_WIDTH, room // columns)
    pen = Pen(console)
    heading = f"Prompt size from {unit} {first:,} to {last:,}; the highest bar is {top:,} tokens"
    section: Section = [Text(heading, "bold")]
    for name, curve in curves.items():
        sizes = _by_column(curve, first, span, columns)
        bars = "".join((pen.levels([size], top) if size else " ") * column_width for size in sizes)
        section.append(indented(Text.assemble((f"{name:8}", "dim"), bars)))
    return section


def _by_column(curve: Sequence[Point], first: int, span: int, columns: int) -> list[int]:
    """The largest size in each column, or 0 where the run has none."""
    sizes = [0] * columns
    for point in curve:
        column = (point.number - first) * columns // span
        sizes[column] = max(sizes[column], point.tokens)
    return sizes


def _figures(matched: Matched, notes: Sequence[str]) -> list[Section]:
    figures = _table([*words.main_rows(matched), *words.other_rows(matched)])
    sections: list[Section] = [
        [
            Text(words.scope(matched), "bold"),
            indented(figures),
            indented(Text(" ".join([words.METHOD, *notes]), "dim")),
        ]
    ]
    if parts := words.part_rows(matched):
        sections.append([Text("Input tokens per turn, by part", "bold"), indented(_table(parts.values()))])
    return sections


def _table(rows: Iterable[words.Row], with_change: bool = True) -> Table:
    table = table_of(left=("",), right=("before", "after", "change") if with_change else ("before", "after"))
    for row in rows:
        change = [Text(row.change, TONES[row.tone])] if with_change else []
        table.add_row(row.label, row.before, row.after, *change)
    return table


def _findings(comparison: Comparison) -> Section:
    grid = Table.grid(padding=(0, 2, 0, 0))
    grid.add_column(no_wrap=True)
    grid.add_column(overflow="fold")
    for each in comparison.findings:
        label, tone = words.CHANGES[each.change]
        finding = each.latest.finding
        if each.conversations_after:
            text = finding_text(finding)
        else:
            text = Text.assemble((printable(finding.code), "bold"), f": {words.old_finding(each)}")
        if note := words.finding_note(each, comparison):
            text.append(f"\n{note}", "dim")
        grid.add_row(Text(label, f"bold {TONES[tone]}"), text)
    return [Text("Findings", "bold"), indented(grid)]
