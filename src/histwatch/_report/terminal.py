"""The report as a terminal shows it. All is built as Text, so that no data is read as markup."""

import io
from collections.abc import Sequence
from typing import TYPE_CHECKING

from rich import box
from rich.console import Console, Group, RenderableType
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from histwatch._printable import printable
from histwatch._report import drawing, wording
from histwatch._report.conversations import Conversation, Conversations
from histwatch._report.totals import Totals, add_up

if TYPE_CHECKING:
    from histwatch._report.what_if import WhatIf

_IN_FULL = 5  # conversations; the rest get a row each
_ROWS = 15
_CURVE_HEIGHT = 6
MAX_WIDTH = 110
_TONES = {"good": "green", "warn": "yellow", "bad": "red", "neutral": "default"}


def print_report(conversations: Conversations, console: Console, what_if: "WhatIf | None" = None) -> None:
    """The worst conversations in full, the next as rows of a table, and what they all add up to."""
    tolerate_any_text(console)
    width, plain = min(console.width, MAX_WIDTH), console.options.ascii_only
    totals = add_up(conversations)
    blocks = [describe(c, console, width, _CURVE_HEIGHT) for c in conversations[:_IN_FULL]]
    if rest := conversations[_IN_FULL:]:
        blocks.append(_rows(rest, plain))
    blocks.append(_totals(totals, len(conversations)))
    if rest and totals.findings:
        blocks.append(_findings(totals))
    if what_if:
        blocks.append(_what_if(what_if))
    for block in blocks:
        console.print()
        for line in console.render_lines(Group(*block), console.options.update(width=width), pad=False):
            text = Text.assemble(*((segment.text, segment.style or "") for segment in line))
            text.rstrip()  # tables pad their cells, which wraps badly when pasted
            console.print(text, soft_wrap=True)


def tolerate_any_text(console: Console) -> None:
    """An id that the terminal's encoding lacks is spelled out rather than fatal."""
    if isinstance(console.file, io.TextIOWrapper) and console.file.errors != "backslashreplace":
        console.file.reconfigure(errors="backslashreplace")


def describe(
    conversation: Conversation, console: Console, width: int, height: int, against_limit: bool = False
) -> list[RenderableType]:
    """One conversation: its curve, the breakdown of its latest call, its outlook and its findings."""
    last, pen = conversation.last, drawing.Pen.of(console)
    length = wording.count(len(conversation.calls), "call")
    if conversation.side_calls:
        length += f" + {wording.count(len(conversation.side_calls), 'side call')}"
    if conversation.rejoined:
        length += ", joined from several partial views"
    turn = "" if last.turn is None else f"turn {last.turn:,}, "
    title = Text.assemble(
        (wording.name(conversation.id), "bold"), (f"  {wording.name(last.model)}, {turn}{length}", "dim")
    )
    shape = f"{conversation.shape}: {wording.SHAPES[conversation.shape]}"
    if conversation.shape == "sawtooth":
        shape += f" ({wording.count(conversation.compactions, 'time')})"
    growth = ", mostly ".join(filter(None, (wording.slope(conversation), wording.growing_part(conversation))))
    left, why = wording.outlook(conversation)
    messages = wording.count(last.message_count, "message")
    size = f"{last.input_tokens:,} tokens ({last.token_source}) in {messages}"
    if last.window_limit:
        size += f", {wording.share(last.input_tokens / last.window_limit)} of {last.window_limit:,}"
    whole = max(last.input_tokens, (against_limit and last.window_limit) or 0)
    bar_width = max(width - 14, 10)
    facts = _labelled(
        ("shape", Text(shape)),
        ("growth", Text(growth)),
        ("outlook", Text.assemble((left, f"bold {_TONES[wording.tone(conversation)]}"), f". {why}")),
        ("kept by", Text(f"{wording.manager(conversation)} (mode {last.mode})")),
        ("last call", Text(size)),
        ("", pen.bar(last.parts, whole, bar_width)),
        ("", pen.legend(last.parts, bar_width)),
    )
    lines: list[RenderableType] = [*pen.curve(conversation.calls, width - 2, height), facts]
    for finding in conversation.findings:
        evidence, fix = printable(finding.evidence), printable(finding.fix)
        text = Text.assemble((wording.name(finding.code), "bold yellow"), f": {evidence} ", (fix, "italic"))
        lines.append(_labelled(("finding", text)))
    return [title, *map(_indented, lines)]


def _indented(item: RenderableType) -> RenderableType:
    return Padding(item, (0, 0, 0, 2), expand=False)


def _labelled(*rows: tuple[str, Text]) -> Table:
    grid = Table.grid()
    grid.add_column(style="dim", width=11, no_wrap=True, overflow="crop")
    grid.add_column(overflow="fold")
    for label, text in rows:
        if text:
            grid.add_row(label, text)
    return grid


def _table(left: Sequence[str], right: Sequence[str]) -> Table:
    table = Table(
        box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, header_style="dim", padding=(0, 1, 0, 0)
    )
    for heading in (*left, *right):
        table.add_column(heading, justify="left" if heading in left else "right", overflow="fold")
    return table


def _rows(rest: Sequence[Conversation], plain: bool) -> list[RenderableType]:
    table = _table(("conversation", "curve", "shape"), ("tokens", "turns left", "findings"))
    for c in rest[:_ROWS]:
        left = "-" if c.turns_left is None else f"{c.turns_left:,}"
        cells = (wording.name(c.id, 22), drawing.sparkline(c.calls, 10, plain), c.shape)
        table.add_row(*map(Text, (*cells, f"{c.last.input_tokens:,}", left, str(len(c.findings) or "-"))))
    lines = [Text(f"{wording.count(len(rest), 'more conversation')}, worst first", "bold"), _indented(table)]
    if len(rest) > _ROWS:
        more = f"and {len(rest) - _ROWS:,} more: see `histwatch report` with --html, --json or --conversation"
        lines.append(_indented(Text(more, "dim")))
    return lines


def _totals(totals: Totals, conversations: int) -> list[RenderableType]:
    side = cost = ""
    if totals.side_calls:
        side = f"{totals.side_calls:,}, with {totals.side_input_tokens:,} input tokens"
        side += "" if totals.side_cost is None else f", for {wording.money(totals.side_cost)}"
    if totals.cost is not None:
        cost = f"{wording.money(totals.cost)} {wording.price_basis(totals)}"
    resent = (
        f"{totals.input_tokens:,} tokens, of which {wording.share(totals.history_share)} was resent history"
    )
    shapes = ", ".join(f"{number:,} {shape}" for shape, number in totals.shapes.most_common())
    rows = (
        ("input", resent),
        ("shapes", shapes if conversations > 1 else ""),
        ("side calls", side),
        ("cost", cost),
        ("note", wording.REPLAYED if totals.replayed else ""),
    )
    return [
        Text(
            f"In all: {wording.count(conversations, 'conversation')}, {wording.count(totals.calls, 'call')}",
            "bold",
        ),
        _indented(_labelled(*((label, Text(text)) for label, text in rows))),
    ]


def _findings(totals: Totals) -> list[RenderableType]:
    lines: list[RenderableType] = [Text("Findings, most urgent first", "bold")]
    for finding, worst, number in totals.findings:
        where = f" in {wording.count(number, 'conversation')}, such as {wording.name(worst.id)}: "
        text = Text.assemble(
            (wording.name(finding.code), "bold yellow"),
            f"{where}{printable(finding.evidence)} ",
            (printable(finding.fix), "italic"),
            overflow="fold",
        )
        lines.append(_indented(text))
    return lines


def _what_if(what_if: "WhatIf") -> list[RenderableType]:
    table = _table(("policy",), ("peak tokens", "total tokens", "cached", "cost, if cached"))
    for outcome in what_if.outcomes:
        tokens = (f"{n:,}" for n in (outcome.peak_tokens, outcome.total_tokens, outcome.cached_tokens))
        table.add_row(outcome.policy, *tokens, wording.money(outcome.cost))
    notes = Text(" ".join(what_if.assumptions), "dim")
    return [
        Text(f"What if, at a watermark of {what_if.watermark:,} tokens", "bold"),
        _indented(table),
        _indented(notes),
    ]
