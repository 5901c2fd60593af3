"""A report or a comparison in a terminal. All data is given as Text, so that rich reads no markup in it."""

from collections.abc import Iterable, Mapping, Sequence

from rich.console import Console
from rich.table import Table
from rich.text import Text

from histwatch._printable import counted, printable, shortened
from histwatch._record import CallRecord
from histwatch._report import wording
from histwatch._report.bill import Bill
from histwatch._report.compare import METHOD, Comparison, Matched, Row
from histwatch._report.conversations import Conversation, prompt_parts
from histwatch._report.description import Description, describe
from histwatch._report.groups import Groups
from histwatch._report.problems import Problem
from histwatch._report.runs import Point
from histwatch._report.summary import Summary
from histwatch._report.totals import CostlyMessage, Totals
from histwatch._report.views.drawing import (
    INDENT,
    MAX_COLUMN_WIDTH,
    Pen,
    Section,
    indented,
    print_sections,
    table_of,
)
from histwatch._report.what_if import WhatIf
from histwatch._report.wording import short_ids

_SHOWN_IN_FULL = 5  # conversations
_SHOWN_AS_ROWS = 15
_CURVES_SHOWN = 4  # of each conversation
_GROUPS_SHOWN = 30
_TOOLS_SHOWN = 8
_ROW_ID_WIDTH = 22
_WHOLE_ID_WIDTH = 300  # so that it can be copied into --conversation
_CURVE_HEIGHT = 6
_TONES = {"good": "green", "warn": "yellow", "bad": "red", "neutral": "default"}
_LABEL_WIDTH = 11
_SERVICE_LABEL_WIDTH = 16
_DAYS_SHOWN = 31
_DAY_BAR_WIDTH = 20
_MESSAGES_SHOWN = 5
_SEE_THE_METHOD = "The page and --json say what each row assumes."
_BESIDE_CURVE = 12  # in a comparison, the columns that the indent and a curve's name take
_DETAILS = ("history", "called at", "labels", "time")  # the rows that a small screen goes without


def print_report(summary: Summary, console: Console) -> None:
    """The verdict on the whole service, where the money went, and then the worst conversations."""
    pen = Pen(console)
    totals = summary.totals
    rest = summary.conversations[_SHOWN_IN_FULL:]
    sections: list[Section] = [[Text(gap, "yellow")] for gap in summary.gaps]
    sections += [_verdict(summary), _service(summary)]
    if len(summary.days.rows) > 1:
        sections.append(_days(summary.days.rows, pen))
    if totals.findings:
        sections.append(_findings(totals, summary.names))
    if summary.what_if and summary.what_if.has_rows:
        sections.append(_what_if(summary.what_if, summary.where_history_grows))
    if summary.groups:
        sections.append(_groups(summary.groups))
    if totals.messages:
        sections.append(_messages(totals.messages))
    if totals.tools:
        sections.append(_tools(totals))
    told = [total.finding for total in totals.findings]
    for conversation in summary.conversations[:_SHOWN_IN_FULL]:
        curves = describe(conversation)
        sections += [curve_section(curve, pen, told=told) for curve in curves[:_CURVES_SHOWN]]
        if (hidden := len(curves) - _CURVES_SHOWN) > 0:
            sections.append([Text(f"It has {counted(hidden, 'more curve')}. See --html or --json.", "dim")])
    if rest:
        sections.append(_rows(rest, pen))
    print_sections(sections, console)


def curve_section(
    said: Description,
    pen: Pen,
    height: int = _CURVE_HEIGHT,
    *,
    against_limit: bool = False,
    is_brief: bool = False,
    told: Sequence[Problem] = (),
) -> Section:
    """With `against_limit`, the bar's full width is the limit and not the last call.

    The findings in `told` stand above, so they are only named.
    """
    curve = said.curve
    outlook = said.outlook
    headline = (outlook.headline, f"bold {_TONES[curve.tone]}")
    facts: dict[str, str | Text] = {
        "shape": said.shape,
        "growth": ", mostly ".join(filter(None, (said.slope, said.growing_part))),
        "outlook": Text.assemble(headline, f". {outlook.detail} {outlook.arithmetic}"),
        "history": said.manager and f"kept by {said.manager}",
        "called at": said.site,
        "labels": ", ".join(wording.label(*pair) for pair in (curve.last.labels or {}).items()),
        "last call": said.last_size,
        "": said.parts_note or _parts(curve.last, pen, against_limit),
        "time": said.first_token_trend,
    }
    if is_brief:
        facts = {label: text for label, text in facts.items() if label not in _DETAILS}
    lines: Section = [*pen.curve(curve.calls, pen.width - INDENT, height), _labelled(facts)]
    codes_told = []
    for finding in curve.findings:
        if any(finding is each for each in told):
            codes_told.append(shortened(finding.code))
        else:
            lines.append(_labelled({"finding": _finding_text(finding)}))
    if codes_told:
        lines.append(_labelled({"finding": f"{', '.join(codes_told)}: see the top causes above"}))
    return [_title(said), *map(indented, lines)]


def _parts(call: CallRecord, pen: Pen, against_limit: bool) -> Text:
    width = max(pen.width - INDENT - _LABEL_WIDTH - 1, 10)
    parts = prompt_parts(call)
    whole = call.prompt_size
    legend = pen.legend(parts, width)
    if against_limit:
        whole = max(whole, call.window_limit or 0)
        what = "the limit" if whole == call.window_limit else "this call"
        legend.append(f"\nThe whole bar is {what}: {whole:,} tokens.", "dim")
    return Text("\n").join([pen.bar(parts, whole, width), legend])


def _title(said: Description) -> Text:
    turn = said.curve.last.turn
    details = (
        wording.curve(said.agent) if said.agent else "",
        said.model,
        "" if turn is None else f"turn {turn:,}",
        " + ".join(said.calls),
        said.rejoined,
    )
    name = shortened(said.curve.id, _WHOLE_ID_WIDTH)
    return Text.assemble((name, "bold"), (f"  {', '.join(filter(None, details))}", "dim"))


def _finding_text(finding: Problem, where: str = "") -> Text:
    text = Text.assemble(
        (shortened(finding.code), "bold" if finding.stopped else "bold yellow"),
        f"{where}: {printable(finding.evidence)} ",
        (printable(finding.fix), "italic"),
        overflow="fold",
    )
    if facts := finding.facts:
        text.append(f"\n{facts}")
    return text


def _verdict(summary: Summary) -> Section:
    verdict = summary.verdict
    rest = verdict.sentences
    if total := verdict.first_fix:
        rest = (
            f"{rest} First fix {shortened(total.finding.code)} in {summary.names[total.worst.id]}.".lstrip()
        )
    return [
        Text.assemble((verdict.headline, f"bold {_TONES[verdict.tone]}"), f" {rest}"),
        *(Text.assemble((each.headline, "bold"), f" {each.cause}") for each in summary.other_regressions),
    ]


def _rows(conversations: Sequence[Conversation], pen: Pen) -> Section:
    table = table_of(left=("conversation", "curve", "shape"), right=("tokens", "turns left", "findings"))
    shown = conversations[:_SHOWN_AS_ROWS]
    names = short_ids((conversation.id for conversation in shown), _ROW_ID_WIDTH)
    for conversation in shown:
        curve = conversation.curves_worst_first[0]
        cells = (
            names[conversation.id],
            pen.sparkline(curve.calls, 10),
            curve.shape,
            f"{curve.last.prompt_size:,}",
            "over" if curve.is_over_limit else "-" if curve.turns_left is None else f"{curve.turns_left:,}",
            str(len(conversation.all_findings) or "-"),
        )
        table.add_row(*map(Text, cells))
    heading = f"{counted(len(conversations), 'more conversation')}, worst first"
    more = _more(len(conversations) - _SHOWN_AS_ROWS, "--html, --json or --conversation")
    return [Text(heading, "bold"), indented(table), *more]


def _service(summary: Summary) -> Section:
    totals = summary.totals
    rows: dict[str, str | Text] = {
        tile.label.lower(): Text.assemble((f"{tile.value}.", "bold"), f" {tile.note}")
        for tile in summary.service_tiles
    }
    if totals.conversations > 1:
        rows["the prompt"] = wording.shapes(totals.shapes)
    if totals.side.calls:
        price = "" if totals.side.cost is None else f", for {wording.money(totals.side.cost)}"
        rows["side calls"] = f"{totals.side.calls:,}, with {totals.side.input_tokens:,} input tokens{price}"
    rows["cache"] = totals.cache_use
    rows["prices"] = totals.price_note
    rows["note"] = " ".join(totals.source_notes)
    heading = f"Total: {counted(totals.conversations, 'conversation')}, {counted(totals.calls, 'call')}"
    return [Text(heading, "bold"), indented(_labelled(rows, _SERVICE_LABEL_WIDTH))]


def _days(days: Mapping[str, Bill], pen: Pen) -> Section:
    shown = list(days.items())[-_DAYS_SHOWN:]
    top = max(bill.size for _, bill in shown)
    table = table_of(left=("day", ""), right=("calls", "input tokens", "cost"))
    for day, bill in shown:
        bar = pen.levels([top], top) * round(_DAY_BAR_WIDTH * bill.size / top) if top else ""
        table.add_row(day, bar, f"{bill.calls:,}", wording.amount(bill.input_tokens), bill.cost_in_words)
    return [Text("Cost by day, in UTC", "bold"), indented(table), *_more(len(days) - len(shown), "--json")]


def _messages(messages: Sequence[CostlyMessage]) -> Section:
    shown = messages[:_MESSAGES_SHOWN]
    names = short_ids({each.conversation_id for each in shown}, _ROW_ID_WIDTH)
    table = table_of(left=("message", "conversation"), right=("turn", "tokens", "calls", "in all"))
    for each in shown:
        message = each.message
        numbers = (message.turn, message.block.tokens, message.calls, message.tokens_sent)
        cells = ("-" if number is None else wording.amount(number) for number in numbers)
        table.add_row(Text(each.name), Text(names[each.conversation_id]), *cells)
    heading = Text("The costliest messages: tokens times the calls known to carry them", "bold")
    return [heading, indented(table)]


def _groups(groups: Groups) -> Section:
    headings = ("conversations", "calls", "input tokens", "largest call", "with findings", "cost")
    table = table_of(left=("value",), right=headings)
    shown = groups.rows[:_GROUPS_SHOWN]
    names = short_ids((row.value for row in shown if row.value is not None), _ROW_ID_WIDTH)
    for row in shown:
        numbers = (row.conversations, row.calls, row.input_tokens, row.peak_tokens, row.with_findings)
        name = (
            ("(unknown)" if groups.is_built_in else "(no label)") if row.value is None else names[row.value]
        )
        table.add_row(Text(name), *(f"{number:,}" for number in numbers), row.cost_in_words)
    heading = Text(f"By {shortened(groups.key)}, the costliest first", "bold")
    return [heading, indented(table), *_more(len(groups.rows) - len(shown), "--json")]


def _tools(totals: Totals) -> Section:
    tools = totals.tools
    table = table_of(left=("tool",), right=("times called", "result tokens", "schema tokens"))
    for tool in tools[:_TOOLS_SHOWN]:
        numbers = (tool.times_called, tool.result_tokens, tool.schema_tokens)
        table.add_row(Text(shortened(tool.name, 64)), *(f"{number:,}" for number in numbers))
    heading = Text("Tokens by tool, counted each time that they were sent", "bold")
    section = [heading, indented(table), *_more(len(tools) - _TOOLS_SHOWN, "--html or --json")]
    if unused := totals.unused_tools:
        section.append(indented(Text(unused)))
    return section


def _more(hidden: int, options: str) -> Section:
    if hidden <= 0:
        return []
    return [
        indented(Text(f"and {hidden:,} more. To see them, run `histwatch report` with {options}.", "dim"))
    ]


def _findings(totals: Totals, names: Mapping[str, str]) -> Section:
    section: Section = [Text("Top causes, worst first", "bold")]
    for total in totals.findings:
        where = f" in {names[total.worst.id]}" if totals.conversations > 1 else ""
        if total.conversations > 1:
            wasting = (
                f", wasting {wording.waste(total.wasted_tokens, total.cost)}" if total.wasted_tokens else ""
            )
            where = f" in {total.conversations:,} conversations{wasting}. In {names[total.worst.id]}"
        text = _finding_text(total.finding, where)
        section.append(indented(text.append(f" {total.other_sites}") if total.other_sites else text))
    return section


def _what_if(what_if: WhatIf, where: str) -> Section:
    heading = Text(f"What if history were shortened at {what_if.watermarks_in_words}?", "bold")
    advice = Text.assemble((what_if.advice.action, "bold"), f" {what_if.advice.reason} {where}")
    table = table_of(left=("policy",), right=("peak tokens", "total tokens", "cached", "cost", "saving"))
    for outcome in what_if.rows:
        tokens = (outcome.peak_tokens, outcome.total_tokens, outcome.cached_tokens)
        saving = wording.saving(what_if.saving_of(outcome))
        table.add_row(outcome.policy, *map(wording.amount, tokens), wording.money(outcome.cost), saving)
    sizes = what_if.other_watermarks
    others = f"Some conversations are shortened at {sizes} tokens instead. " if sizes else ""
    notes = " ".join(filter(None, (what_if.caveats[0], what_if.sample_note, others + _SEE_THE_METHOD)))
    return [heading, indented(advice), indented(table), indented(Text(notes, "dim"))]


def _labelled(rows: Mapping[str, str | Text], width: int = _LABEL_WIDTH) -> Table:
    grid = Table.grid()
    grid.add_column(style="dim", width=width, no_wrap=True, overflow="crop")
    grid.add_column(overflow="fold")
    for label, text in rows.items():
        if text:
            grid.add_row(label, Text(text) if isinstance(text, str) else text)
    return grid


def print_comparison(comparison: Comparison, console: Console) -> None:
    whole = _side_by_side(comparison.whole_rows, with_change=False)
    sections: list[Section] = [
        [Text(f"Before: {comparison.before.name}"), Text(f"After:  {comparison.after.name}")],
        [Text("The whole runs", "bold"), indented(whole)],
    ]
    if comparison.matched:
        sections.append(_both_curves(comparison, Pen(console)))
        sections += _figures(comparison.matched, comparison.notes)
    if comparison.findings:
        sections.append(_finding_changes(comparison))
    if comparison.cautions:
        sections.append(
            [Text("Take care", "bold yellow"), *(indented(Text(each)) for each in comparison.cautions)]
        )
    headline = (comparison.headline, f"bold {_TONES[comparison.tone]}")
    sections.append([Text.assemble(headline, f" {comparison.explanation}")])
    print_sections(sections, console)


def _both_curves(comparison: Comparison, pen: Pen) -> Section:
    """Both have the same scale, and the same turn is in the same column."""
    curves = comparison.curves
    points = curves["before"] + curves["after"]
    first = min(point.number for point in points)
    last = max(point.number for point in points)
    top = max(point.tokens for point in points)
    room = max(pen.width - _BESIDE_CURVE, 2)
    span = last - first + 1
    columns = min(span, room)
    column_width = min(MAX_COLUMN_WIDTH, room // columns)
    heading = f"Prompt size from {comparison.unit} {first:,} to {last:,}; the highest bar is {top:,} tokens"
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
    figures = _side_by_side([*matched.main_rows, *matched.other_rows])
    sections: list[Section] = [
        [
            Text(matched.scope, "bold"),
            indented(figures),
            indented(Text(" ".join([METHOD, *notes]), "dim")),
        ]
    ]
    if parts := matched.part_rows:
        sections.append(
            [Text("Input tokens per turn, by part", "bold"), indented(_side_by_side(parts.values()))]
        )
    return sections


def _side_by_side(rows: Iterable[Row], with_change: bool = True) -> Table:
    table = table_of(left=("",), right=("before", "after", "change") if with_change else ("before", "after"))
    for row in rows:
        change = [Text(row.change, _TONES[row.tone])] if with_change else []
        table.add_row(row.label, row.before, row.after, *change)
    return table


def _finding_changes(comparison: Comparison) -> Section:
    grid = Table.grid(padding=(0, 2, 0, 0))
    grid.add_column(no_wrap=True)
    grid.add_column(overflow="fold")
    for each in comparison.findings:
        finding = each.latest.finding
        if each.conversations_after:
            text = _finding_text(finding)
        else:
            text = Text.assemble((printable(finding.code), "bold"), f": {each.past_heading}")
        if note := each.note:
            text.append(f"\n{note}", "dim")
        grid.add_row(Text(each.label, f"bold {_TONES[each.tone]}"), text)
    return [Text("Findings", "bold"), indented(grid)]
