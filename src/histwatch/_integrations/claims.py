"""One record for a call that several layers see: each layer claims it from the one around it."""

import contextlib
from contextvars import ContextVar


class Slot:
    """Held open, with `with`, by an outer layer, which records the call only if no inner layer claims it."""

    __slots__ = ("_token", "claimed")

    def __init__(self) -> None:
        self.claimed = False

    def __enter__(self) -> None:
        self._token = _open.set(self)

    def __exit__(self, *_: object) -> None:
        with contextlib.suppress(ValueError, RuntimeError):  # the collector closed us from another context
            _open.reset(self._token)


_open: ContextVar[Slot | None] = ContextVar("histwatch_slot", default=None)


def claim() -> None:
    if slot := _open.get():
        slot.claimed = True
