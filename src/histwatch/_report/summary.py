"""All that a report says. The terminal, the JSON and the page only draw it."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timezone
from functools import cached_property

from histwatch._printable import counted
from histwatch._report import what_if, wording
from histwatch._report.conversations import Conversations
from histwatch._report.description import Description, outlook_of
from histwatch._report.totals import Groups, Totals, add_up, group_by
from histwatch._report.verdict import Verdict, verdict_on
from histwatch._report.what_if import WhatIf
from histwatch._report.wording import capital

_ID_WIDTH = 44  # a UUID stays whole


@dataclass(frozen=True)
class Tile:
    label: str
    value: str
    note: str


@dataclass(frozen=True)
class Summary:
    """Nothing here reads a conversation's calls. A view reads those of the conversations that it draws."""

    conversations: Conversations  # worst first
    totals: Totals
    groups: Groups | None
    what_if: WhatIf | None
    warnings: Sequence[str]  # about the sources

    @cached_property
    def verdict(self) -> Verdict:
        return verdict_on(self.conversations, self.totals)

    @cached_property
    def names(self) -> dict[str, str]:
        """The short form of each id."""
        return wording.short_ids((conversation.id for conversation in self.conversations), _ID_WIDTH)

    @property
    def period(self) -> str:
        """It is empty if no call has a time."""
        times = [ns for each in self.conversations for ns in (each.started_ns, each.last.started_ns) if ns]
        if not times:
            return ""
        first = _minute(min(times))
        last = _minute(max(times))
        return f"{first} UTC" if first == last else f"{first} to {last} UTC"

    @property
    def tiles(self) -> list[Tile]:
        """Each gives what is most common, but the growth and the turns left are those of the worst case."""
        worst = [Description(conversation.curves_worst_first[0]) for conversation in self.conversations]
        return [_manager_tile(worst), _shape_tile(worst), _growth_tile(worst), self._turns_left_tile()]

    def _turns_left_tile(self) -> Tile:
        curves = [curve for conversation in self.conversations for curve in conversation.curves]
        without_limit = [curve for curve in curves if curve.grows_without_known_limit]
        worst = min(curves, key=lambda curve: curve.distance_to_limit)
        if without_limit and worst.calls_left is None:
            worst = without_limit[0]
        outlook = outlook_of(worst)
        note = outlook.detail
        if len(self.conversations) > 1:
            note += f" Worst case: {self.names[worst.id]}."
        if without_limit and worst is not without_limit[0]:
            note += f" Left out: {counted(len(without_limit), 'conversation')} with no known limit."
        return Tile("Turns left", capital(outlook.headline.removesuffix(" left")), note)


def summarise(
    conversations: Conversations,
    *,
    with_what_if: bool = False,
    watermark: int | None = None,
    by: str | None = None,
    warnings: Sequence[str] = (),
) -> Summary:
    """`watermark` is the input size at which the what-if's policies act. `by` is the key of a label."""
    groups = group_by(by, conversations) if by is not None else None
    curves = [curve.calls for conversation in conversations for curve in conversation.curves]
    policies = what_if.compare(curves, watermark) if with_what_if else None
    return Summary(conversations, add_up(conversations), groups, policies, warnings)


def _minute(time_ns: int) -> str:
    return f"{datetime.fromtimestamp(time_ns // 10**9, timezone.utc):%Y-%m-%d %H:%M}"


def _in_so_many(number: int, total: int) -> str:
    return f" In {wording.so_many(number, total)}." if total > 1 else ""


def _manager_tile(curves: Sequence[Description]) -> Tile:
    manager, number = Counter(each.manager for each in curves).most_common(1)[0]
    example = next(each for each in curves if each.manager == manager)
    value = manager if example.has_named_manager else capital(manager)  # a package keeps its spelling
    note = f'Spans show this as mode "{example.curve.last.mode}".'
    return Tile("Who keeps the history", value, note + _in_so_many(number, len(curves)))


def _shape_tile(curves: Sequence[Description]) -> Tile:
    shapes = Counter(each.curve.shape for each in curves)
    if len(shapes) > 1:
        del shapes["unknown"]
    shape, number = shapes.most_common(1)[0]
    if number <= shapes.total() / 2:
        return Tile("The shape", "Mixed", f"{wording.tally(shapes.most_common())}.")
    note = f"{capital(wording.SHAPES[shape])}."
    return Tile("The shape", capital(shape), note + _in_so_many(number, len(curves)))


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
