"""A main call with all that has been worked out about it. Findings are checked against this."""

from histwatch._follow.compare import ComparedCall
from histwatch._follow.sharing import SharedTurns
from histwatch._follow.turns import Position
from histwatch._measure.forecast import Outlook
from histwatch._measure.room import Room
from histwatch._model import Scope
from histwatch._state.curve import Cut, Size, Trend


class MainCall(ComparedCall):
    position: Position
    size: Size
    room: Room | None  # None if the model's limit is not known
    watermark: int | None  # in tokens
    cut: Cut | None  # the compaction at this call
    trend: Trend
    outlook: Outlook
    scope: Scope
    shared: SharedTurns | None = None  # turns that belong to another conversation
