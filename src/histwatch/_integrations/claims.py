"""One record for a call that several layers see: the innermost layer claims it from those around it."""

from contextvars import ContextVar


class Slot:
    """Opened by an outer layer, which records the call only if no inner layer has claimed it."""

    __slots__ = ("claimed",)

    def __init__(self) -> None:
        self.claimed = False


open_slot: ContextVar[Slot | None] = ContextVar("histwatch_slot", default=None)


def claim() -> None:
    if slot := open_slot.get():
        slot.claimed = True
