"""What happens inside each Python process that `histwatch run` starts."""

import os

from histwatch._cli.run import CALLS_FILE
from histwatch._engine import runtime as _runtime
from histwatch._guard import Guard
from histwatch._instrument import instrument
from histwatch._record import CallRecord
from histwatch._sinks import recording

_COPYING = Guard("keeping a call for the summary of histwatch run")


def instrument_process(folder: str) -> None:
    """Instrument. The summary gets each call, even if --record or the app names another file."""
    path = os.path.join(folder, CALLS_FILE)

    def copy(record: CallRecord) -> None:
        if _runtime.current().settings.record != path and os.path.isdir(folder):
            with _COPYING:
                recording.append(path, record)

    with Guard("starting under histwatch run"):  # this runs inside the app's import statement
        instrument()
        _runtime.current().listeners.append(copy)
