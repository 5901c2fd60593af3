"""Servers and job runners whose processes can end with no exit hooks. Each file flushes before that.

The app often calls instrument() in code that the server loads, when the server's main function is running
already. So each patch is on something that is looked up after the app's code has run.
"""

import sys
from collections.abc import Iterator
from types import FrameType

from histwatch._engine import runtime as _runtime
from histwatch._guard import Guard

_FLUSHING = Guard("flushing before the process ends")


def flush(*, is_job: bool, is_last: bool) -> None:
    """See `Runtime.flush_before_end`."""
    with _FLUSHING:
        _runtime.current().flush_before_end(is_job, is_last)


def callers() -> Iterator[str]:
    """The functions on the stack, as "module.function", from the innermost. Ours and wrapt's are left out."""
    frame: FrameType | None = sys._getframe()
    while frame:
        module = str(frame.f_globals.get("__name__"))
        if not module.startswith(("histwatch.", "wrapt.")):
            yield f"{module}.{frame.f_code.co_name}"
        frame = frame.f_back
