"""The report in a terminal. Everything is built as Text, so that rich reads no data as markup."""

import io
from collections.abc import Mapping, Sequence

from rich import box
from rich.console import Console, Group, RenderableType
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from histwatch._printable import counted, printable, shortened
from histwatch._report import wording
from histwatch._report.agents import agent_name, curves_worst_first, worst_curve
from histwatch._report.conversations import Conversation
from histwatch._report.parts import prompt_parts
from histwatch._report.problems import Problem
from histwatch._report.short_ids import short_ids
from histwatch._report.summary import Summary
from histwatch._report.totals import Groups, ToolTotal, Totals
from histwatch._report.verdict import Verdict
from histwatch._report.views.drawing import Pen
from histwatch._report.what_if import WhatIf

MAX_WIDTH = 110
_SHOWN_IN_FULL = 5  # conversations
_SHOWN_AS_ROWS = 15
_CURVES_SHOWN = 4  # of each conversation
_GROUPS_SHOWN = 30
_TOOLS_SHOWN = 8
_ID_WIDTH = 44
_ROW_ID_WIDTH = 22
_WHOLE_ID_WIDTH = 300  # so that it can be copied into --conversation
_CURVE_HEIGHT = 6
_INDENT = 2
_LABEL_WIDTH = 11
_DETAILS = ("history", "called at", "labels", "time")  # the rows that a small screen goes without
TONES = {"good": "green", "warn": "yellow", "bad": "red", "neutral": "default"}

Section = list[RenderableType]


def print_report(summary: Summary, console: Console) -> None:
    """The worst conversations in full, the next ones as rows of a table, and the totals."""
    width = min(console.width, MAX_WIDTH)
    pen = Pen(console)
    worst = summary.conversations[:_SHOWN_IN_FULL]
    rest = summary.conversations[_SHOWN_IN_FULL:]
    sections = []
    for conversation in worst:
        for curve in curves_worst_first(conversation)[:_CURVES_SHOWN]:
            sections.append(describe(curve, pen, width, _CURVE_HEIGHT, agent=agent_name(curve, conversation)))
        if (hidden := len(conversation.curves) - _CURVES_SHOWN) > 0:
            sections.append([Text(f"It has {counted(hidden, 'more agent')}. See --html or --json.", "dim")])
    names = short_ids((conversation.id for conversation in summary.conversations), _ID_WIDTH)
    if rest:
        sections.append(_rows(rest, pen))
    sections.append(_totals(summary.totals))
    if summary.groups:
        sections.append(_groups(summary.groups))
    if summary.totals.tools:
        sections.append(_tools(summary.totals.tools))
    if rest and summary.totals.findings:
        sections.append(_findings(summary.totals, names))
    if summary.what_if:
        sections.append(_what_if(summary.what_if))
    sections.append(_verdict(summary.verdict, names))  # last, where the reader's eyes are
    print_sections(sections, console)


def print_sections(sections: Sequence[Section], console: Console) -> None:
    tolerate_any_text(console)
    width = min(console.width, MAX_WIDTH)
    for section in sections:
        console.print()
        for line in console.render_lines(Group(*section), console.options.update(width=width), pad=False):
            text = Text.assemble(*((segment.text, segment.style or "") for segment in line))
            text.rstrip()  # tables pad their cells, and the spaces wrap badly when the text is pasted
            console.print(text, soft_wrap=True)


def tolerate_any_text(console: Console) -> None:
    """Print a character that the terminal's encoding lacks as an escape, instead of failing."""
    if isinstance(console.file, io.TextIOWrapper) and console.file.errors != "backslashreplace":
        console.file.reconfigure(errors="backslashreplace")


def describe(
    conversation: Conversation,
    pen: Pen,
    width: int,
    height: int,
    agent: str = "",
    against_limit: bool = False,
    is_brief: bool = False,
) -> Section:
    """One conversation. With `against_limit`, the bar's full width is the limit and not the last call."""
    last = conversation.last
    bar_width = max(width - _INDENT - _LABEL_WIDTH - 1, 10)
    facts = {
        "shape": _shape(conversation),
        "growth": _growth(conversation),
        "outlook": _outlook(conversation),
        "history": Text(f"kept by {wording.manager(conversation)}"),
        "called at": Text(wording.site(last.site) if last.site else ""),
        "labels": Text(", ".join(wording.label(*pair) for pair in (last.labels or {}).items())),
        "last call": _size(conversation),
        "": _parts(conversation, pen, bar_width, against_limit),
        "time": Text(wording.first_token_trend(conversation)),
    }
    if is_brief:
        facts = {label: text for label, text in facts.items() if label not in _DETAILS}
    lines: Section = [*pen.curve(conversation.calls, width - _INDENT, height), _labelled(facts)]
    lines += [_labelled({"finding": finding_text(finding)}) for finding in conversation.findings]
    return [_title(conversation, agent), *map(indented, lines)]


def _parts(conversation: Conversation, pen: Pen, width: int, against_limit: bool) -> Text:
    if note := wording.parts_note(conversation):
        return Text(note)
    last = conversation.last
    parts = prompt_parts(last)
    whole = last.prompt_size
    legend = pen.legend(parts, width)
    if against_limit:
        is_limit = last.window_limit is not None and last.window_limit >= whole
        whole = max(whole, last.window_limit or 0)
        legend.append(
            f"\nThe whole bar is {'the limit' if is_limit else 'this call'}: {whole:,} tokens.", "dim"
        )
    return Text("\n").join([pen.bar(parts, whole, width), legend])


def _title(conversation: Conversation, agent: str) -> Text:
    details = [shortened(conversation.last.model)]
    if agent:
        details.insert(0, f"agent {shortened(agent)}")
    if conversation.last.turn is not None:
        details.append(f"turn {conversation.last.turn:,}")
    calls = counted(len(conversation.calls), "call")
    if conversation.side_calls:
        calls += f" + {counted(len(conversation.side_calls), 'side call')}"
    details.append(calls)
    if conversation.rejoined:
        details.append(wording.REJOINED)
    return Text.assemble(
        (shortened(conversation.id, _WHOLE_ID_WIDTH), "bold"), (f"  {', '.join(details)}", "dim")
    )


def _shape(conversation: Conversation) -> Text:
    text = Text(f"{conversation.shape}: {wording.SHAPES[conversation.shape]}")
    if conversation.shape == "sawtooth":
        text.append(f" ({counted(conversation.compactions, 'time')})")
    return text


def _growth(conversation: Conversation) -> Text:
    phrases = (wording.slope(conversation), wording.growing_part(conversation))
    return Text(", mostly ".join(filter(None, phrases)))


def _outlook(conversation: Conversation) -> Text:
    outlook = wording.outlook(conversation)
    style = f"bold {TONES[wording.tone(conversation)]}"
    return Text.assemble((outlook.headline, style), f". {outlook.detail} {outlook.arithmetic}")


def _size(conversation: Conversation) -> Text:
    last = conversation.last
    text = Text(f"{last.prompt_size:,} tokens ({last.token_source})")
    if last.message_count:
        text.append(f" in {counted(last.message_count, 'message')}")
    if share := wording.share_of_limit(conversation):
        text.append(f", {share}")
    return text


def finding_text(finding: Problem, where: str = "") -> Text:
    text = Text.assemble(
        (shortened(finding.code), "bold" if finding.stopped else "bold yellow"),
        f"{where}: {printable(finding.evidence)} ",
        (printable(finding.fix), "italic"),
        overflow="fold",
    )
    if facts := wording.finding_facts(finding):
        text.append(f"\n{facts}")
    return text


def _verdict(verdict: Verdict, names: Mapping[str, str]) -> Section:
    advice = verdict.explanation
    if total := verdict.first_fix:
        advice = f"First fix {shortened(total.finding.code)} in {names[total.worst.id]}."
    rest = " ".join(filter(None, (verdict.others, advice)))
    return [Text.assemble((verdict.headline, f"bold {TONES[verdict.tone]}"), f" {rest}")]


def _rows(conversations: Sequence[Conversation], pen: Pen) -> Section:
    table = table_of(left=("conversation", "curve", "shape"), right=("tokens", "turns left", "findings"))
    shown = conversations[:_SHOWN_AS_ROWS]
    names = short_ids((conversation.id for conversation in shown), _ROW_ID_WIDTH)
    for conversation in shown:
        curve = worst_curve(conversation)
        cells = (
            names[conversation.id],
            pen.sparkline(curve.calls, 10),
            curve.shape,
            f"{curve.last.prompt_size:,}",
            "-" if curve.turns_left is None else f"{curve.turns_left:,}",
            str(len(conversation.all_findings) or "-"),
        )
        table.add_row(*map(Text, cells))
    heading = f"{counted(len(conversations), 'more conversation')}, worst first"
    more = _more(len(conversations) - _SHOWN_AS_ROWS, "--html, --json or --conversation")
    return [Text(heading, "bold"), indented(table), *more]


def _totals(totals: Totals) -> Section:
    rows = {"input": f"{totals.input_tokens:,} tokens"}
    if totals.has_parts:
        resent = wording.share(totals.history_share)
        rows["input"] += f"; {totals.resent_tokens:,} ({resent} of them) were resent history"
    if totals.conversations > 1:
        rows["shapes"] = ", ".join(f"{number:,} {shape}" for shape, number in totals.shapes.most_common())
    if totals.side_calls:
        rows["side calls"] = f"{totals.side_calls:,}, with {totals.side_input_tokens:,} input tokens"
        if totals.side_cost is not None:
            rows["side calls"] += f", for {wording.money(totals.side_cost)}"
    if totals.cost is not None:
        rows["cost"] = f"{wording.money(totals.cost)} {wording.price_basis(totals)}"
    rows["cache"] = wording.cache_use(totals)
    rows["no price"] = wording.how_to_price(totals)
    rows["note"] = " ".join(wording.source_notes(totals))
    conversations = counted(totals.conversations, "conversation")
    heading = f"Total: {conversations}, {counted(totals.calls, 'call')}"
    return [Text(heading, "bold"), indented(_labelled({label: Text(text) for label, text in rows.items()}))]


def _groups(groups: Groups) -> Section:
    headings = ("conversations", "calls", "input tokens", "largest call", "with findings", "cost")
    table = table_of(left=("value",), right=headings)
    shown = groups.rows[:_GROUPS_SHOWN]
    names = short_ids((row.value for row in shown if row.value is not None), _ROW_ID_WIDTH)
    for row in shown:
        numbers = (row.conversations, row.calls, row.input_tokens, row.peak_tokens, row.with_findings)
        name = wording.NO_LABEL if row.value is None else names[row.value]
        table.add_row(Text(name), *(f"{number:,}" for number in numbers), wording.cost_of_group(row))
    heading = Text(f"By {shortened(groups.key)}, the most input first", "bold")
    return [heading, indented(table), *_more(len(groups.rows) - len(shown), "--json")]


def _tools(tools: Sequence[ToolTotal]) -> Section:
    table = table_of(left=("tool",), right=("times called", "result tokens", "schema tokens"))
    for tool in tools[:_TOOLS_SHOWN]:
        numbers = (tool.times_called, tool.result_tokens, tool.schema_tokens)
        table.add_row(Text(shortened(tool.name, 64)), *(f"{number:,}" for number in numbers))
    heading = Text("Tokens by tool, counted each time that they were sent", "bold")
    section = [heading, indented(table), *_more(len(tools) - _TOOLS_SHOWN, "--html or --json")]
    if unused := wording.unused_tools(tools):
        section.append(indented(Text(unused)))
    return section


def _more(hidden: int, options: str) -> Section:
    if hidden <= 0:
        return []
    return [
        indented(Text(f"and {hidden:,} more. To see them, run `histwatch report` with {options}.", "dim"))
    ]


def _findings(totals: Totals, names: Mapping[str, str]) -> Section:
    section: Section = [Text("Findings, worst first", "bold")]
    for total in totals.findings:
        where = f" in {names[total.worst.id]}"
        if total.conversations > 1:
            wasting = (
                f", wasting {wording.waste(total.wasted_tokens, total.cost)}" if total.wasted_tokens else ""
            )
            where = f" in {total.conversations:,} conversations{wasting}. In {names[total.worst.id]}"
        section.append(indented(finding_text(total.finding, where)))
    return section


def _what_if(what_if: WhatIf) -> Section:
    heading = Text(f"What if history were shortened at {wording.watermarks(what_if)}?", "bold")
    advice = indented(Text.assemble((what_if.advice.action, "bold"), f" {what_if.advice.reason}"))
    if not what_if.is_reached:
        return [heading, advice]
    table = table_of(left=("policy",), right=("peak tokens", "total tokens", "cached", "cost"))
    for outcome in (what_if.recorded, *what_if.outcomes):
        table.add_row(
            outcome.policy,
            f"{outcome.peak_tokens:,}",
            f"{outcome.total_tokens:,}",
            f"{outcome.cached_tokens:,}",
            wording.money(outcome.cost),
        )
    notes = " ".join([*what_if.caveats, "The page and --json describe each policy."])
    return [heading, advice, indented(table), indented(Text(notes, "dim"))]


def indented(item: RenderableType) -> RenderableType:
    return Padding(item, (0, 0, 0, _INDENT), expand=False)


def _labelled(rows: Mapping[str, Text]) -> Table:
    grid = Table.grid()
    grid.add_column(style="dim", width=_LABEL_WIDTH, no_wrap=True, overflow="crop")
    grid.add_column(overflow="fold")
    for label, text in rows.items():
        if text:
            grid.add_row(label, text)
    return grid


def table_of(left: Sequence[str], right: Sequence[str]) -> Table:
    """A table with these headings, of columns that are aligned to the left and to the right."""
    table = Table(
        box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, header_style="dim", padding=(0, 1, 0, 0)
    )
    for heading in left:
        table.add_column(heading, justify="left", overflow="fold")
    for heading in right:
        table.add_column(heading, justify="right", overflow="fold")
    return table
