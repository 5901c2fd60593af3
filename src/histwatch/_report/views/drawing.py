"""What terminal views are made of: sections, tables, curves and bars, with or without colour and Unicode."""

import io
import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from rich import box
from rich.console import Console, Group, RenderableType
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from histwatch._record import CallRecord, Parts
from histwatch._report.wording import COLOURS, PARTS

Section = list[RenderableType]

_MAX_WIDTH = 110
INDENT = 2
_LETTERS = dict(zip(PARTS, "STMVRHN?", strict=True))  # they tell the parts apart where there is no colour
MAX_COLUMN_WIDTH = 3
_MIN_MARGIN = 9  # puts the curve in line with the text below it


@dataclass(frozen=True)
class _Glyphs:
    levels: str  # a cell that is filled to 0, 1, ... 8 eighths
    y_axis: str
    corner: str
    x_axis: str
    unused: str


_UNICODE = _Glyphs(levels=" ▁▂▃▄▅▆▇█", y_axis="│", corner="└", x_axis="─", unused="·")
_ASCII = _Glyphs(levels=" ..::||##", y_axis="|", corner="+", x_axis="-", unused=".")


class Pen:
    """Draws with the characters and colours that a terminal has."""

    def __init__(self, console: Console) -> None:
        self.width = min(console.width, _MAX_WIDTH)
        self._glyphs = _ASCII if console.options.ascii_only else _UNICODE
        self._has_colour = console.color_system is not None and not console.no_color

    def sparkline(self, calls: Sequence[CallRecord], width: int) -> str:
        sizes = [call.prompt_size for call in peak_calls(calls, width)]
        return self.levels(sizes, max(*sizes, 1))

    def levels(self, sizes: Sequence[float], top: float) -> str:
        """A character for each size. One of size `top` is full."""
        return "".join(self._glyphs.levels[max(1, round(8 * size / top))] for size in sizes)

    def curve(self, calls: Sequence[CallRecord], width: int, height: int) -> list[Text]:
        """A column for each call, stacked by part. Tokens go up, and turns go to the right."""
        top = max(1, *(call.prompt_size for call in calls))
        margin = max(len(f"{top:,}"), _MIN_MARGIN)
        room = max(width - margin - 2, 2)
        shown = peak_calls(calls, room)
        column_width = min(MAX_COLUMN_WIDTH, room // len(shown))
        lines = []
        for row in reversed(range(height)):
            label = f"{top:,}" if row == height - 1 else ""
            line = Text(no_wrap=True, overflow="crop")
            line.append(f"{label:>{margin}} {self._glyphs.y_axis}", "dim")
            for call in shown:
                eighths = min(8, max(0, round(8 * (call.prompt_size / top * height - row))))
                middle = (row + eighths / 16) * top / height  # of the cell's filled area, in tokens
                if row == 0:  # even the smallest call is visible
                    eighths = max(eighths, 1)
                line.append(
                    self._glyphs.levels[eighths] * column_width, COLOURS[_part_at(call.parts, middle)]
                )
            line.rstrip()
            lines.append(line)
        axis = self._x_axis(calls, column_width * len(shown))
        lines.append(Text(f"{0:>{margin}} {self._glyphs.corner}{axis}", "dim", no_wrap=True, overflow="crop"))
        return lines

    def _x_axis(self, calls: Sequence[CallRecord], width: int) -> str:
        if len(calls) == 1:
            return "call 1"
        first_turn = calls[0].turn
        last_turn = calls[-1].turn
        if first_turn is None or last_turn is None or first_turn == last_turn:
            start = "call 1"
            end = f"call {len(calls):,}"
        else:
            start = f"turn {first_turn:,}"
            end = f"turn {last_turn:,}"
        rule = self._glyphs.x_axis * max(1, width - len(start) - len(end) - 2)
        return f"{start} {rule} {end}"

    def bar(self, parts: Parts, whole: int, width: int) -> Text:
        """The parts side by side, where `width` characters stand for `whole` tokens."""
        bar = Text(no_wrap=True, overflow="crop")
        tokens = 0
        for part in PARTS:
            tokens += getattr(parts, part)
            end = min(width, math.floor(width * tokens / max(whole, 1) + 0.5))
            bar.append(self._swatch(part) * (end - len(bar)), COLOURS[part])
        return bar.append(self._glyphs.unused * (width - len(bar)), "dim")

    def legend(self, parts: Parts, width: int) -> Text:
        lines: list[Text] = []
        for part, label in PARTS.items():
            tokens = getattr(parts, part)
            if not tokens:
                continue
            entry = Text.assemble((self._swatch(part), COLOURS[part]), f" {label} {tokens:,}")
            if lines and len(lines[-1]) + 2 + len(entry) <= width:
                lines[-1].append("  ").append(entry)
            else:
                lines.append(entry)
        return Text("\n").join(lines)

    def _swatch(self, part: str) -> str:
        return "█" if self._has_colour and self._glyphs is _UNICODE else _LETTERS[part]


def _part_at(parts: Parts, tokens: float) -> str:
    """The part that is this many tokens up the stack, or the top one if the stack is lower."""
    found = "other"
    for part in PARTS:
        if size := getattr(parts, part):
            found = part
            tokens -= size
            if tokens < 0:
                break
    return found


def peak_indexes(calls: Sequence[CallRecord], most: int) -> list[int]:
    """At most `most` indexes: the largest call of each equal stretch, and the last call."""
    if len(calls) <= most:
        return list(range(len(calls)))
    last = len(calls) - 1
    edges = [number * last // (most - 1) for number in range(most)]
    peaks = [max(range(start, end), key=lambda i: calls[i].prompt_size) for start, end in pairwise(edges)]
    return [*peaks, last]


def peak_calls(calls: Sequence[CallRecord], most: int) -> list[CallRecord]:
    return [calls[index] for index in peak_indexes(calls, most)]


def print_sections(sections: Sequence[Section], console: Console) -> None:
    tolerate_any_text(console)
    width = min(console.width, _MAX_WIDTH)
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


def indented(item: RenderableType) -> RenderableType:
    return Padding(item, (0, 0, 0, INDENT), expand=False)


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
