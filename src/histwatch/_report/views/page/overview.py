"""The top of the page: four tiles for all the conversations."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from histwatch._printable import counted
from histwatch._report import wording
from histwatch._report.agents import worst_curve
from histwatch._report.conversations import Conversation
from histwatch._report.verdict import grows_without_known_limit
from histwatch._report.wording import capital


@dataclass(frozen=True)
class Tile:
    label: str
    value: str
    note: str


def tiles(conversations: Sequence[Conversation], names: Mapping[str, str]) -> list[Tile]:
    """Each tile gives what is most common, but the growth and the turns left are those of the worst case."""
    curves = [worst_curve(conversation) for conversation in conversations]
    return [
        _manager_tile(curves),
        _shape_tile(curves),
        _growth_tile(curves),
        _turns_left_tile(conversations, names),
    ]


def _in_so_many(number: int, total: int) -> str:
    return f" In {wording.so_many(number, total)}." if total > 1 else ""


def _manager_tile(conversations: Sequence[Conversation]) -> Tile:
    manager, number = Counter(map(wording.manager, conversations)).most_common(1)[0]
    example = next(conversation for conversation in conversations if wording.manager(conversation) == manager)
    # A package keeps its spelling.
    value = manager if wording.has_named_manager(example) else capital(manager)
    note = f'Spans show this as mode "{example.last.mode}".'
    return Tile("Who keeps the history", value, note + _in_so_many(number, len(conversations)))


def _shape_tile(conversations: Sequence[Conversation]) -> Tile:
    shapes = Counter(conversation.shape for conversation in conversations)
    if len(shapes) > 1:
        del shapes["unknown"]
    shape, number = shapes.most_common(1)[0]
    if number <= shapes.total() / 2:
        counts = ", ".join(f"{each:,} {name}" for name, each in shapes.most_common())
        return Tile("The shape", "Mixed", f"{counts}.")
    note = f"{capital(wording.SHAPES[shape])}."
    return Tile("The shape", capital(shape), note + _in_so_many(number, len(conversations)))


def _growth_tile(conversations: Sequence[Conversation]) -> Tile:
    label = "The part that grows"
    parts = Counter(filter(None, map(wording.growing_part, conversations)))
    if not parts and all(map(wording.parts_note, conversations)):
        return Tile(label, "Unknown", "The source has no text.")
    if not parts:
        return Tile(label, "None so far", "No conversation is growing.")
    part, number = parts.most_common(1)[0]
    growing = [conversation for conversation in conversations if wording.growing_part(conversation) == part]
    note = f"{'Up to ' if number > 1 else ''}{wording.slope(max(growing, key=_growth))}."
    return Tile(label, capital(part), note + _in_so_many(number, len(conversations)))


def _growth(conversation: Conversation) -> float:
    if conversation.growth.per_turn is not None:
        return conversation.growth.per_turn
    return conversation.growth.per_call or 0


def _turns_left_tile(conversations: Sequence[Conversation], names: Mapping[str, str]) -> Tile:
    curves = [curve for conversation in conversations for curve in conversation.curves]
    without_limit = list(filter(grows_without_known_limit, curves))
    worst = min(curves, key=lambda curve: curve.distance_to_limit)
    if without_limit and worst.calls_left is None:
        worst = without_limit[0]
    outlook = wording.outlook(worst)
    note = outlook.detail
    if len(conversations) > 1:
        note += f" Worst case: {names[worst.id]}."
    if without_limit and worst is not without_limit[0]:
        note += f" Left out: {counted(len(without_limit), 'conversation')} with no known limit."
    return Tile("Turns left", capital(outlook.headline.removesuffix(" left")), note)
