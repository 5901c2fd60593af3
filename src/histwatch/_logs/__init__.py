"""Reads calls from files and from Jaeger. The kind of a file is told from its content, not its name."""

import os
import sys
from collections.abc import Sequence

from rich.progress import Progress

from histwatch._logs.options import Filters, OnRequest, Options, Warn, without_repeats
from histwatch._logs.reader import Reader
from histwatch._printable import counted, printable
from histwatch._record import UNKNOWN, CallRecord

Location = str | os.PathLike[str]  # a file, a folder, or the address of Jaeger's UI

_NO_FILTERS = Filters()


def print_warning(message: str) -> None:
    print(f"histwatch: warning: {printable(message)}", file=sys.stderr)


def read_calls(
    locations: Location | Sequence[Location],
    filters: Filters = _NO_FILTERS,
    *,
    model: str | None = None,
    warn: Warn = print_warning,
    progress: Progress | None = None,
    on_request: OnRequest | None = None,
) -> list[CallRecord]:
    """The calls in one location or several. `model` is for logs that name none.

    A ValueError or OSError names the location and the cause. Finding no call is such an error.
    """
    if isinstance(locations, str | os.PathLike):
        locations = [locations]
    names = [os.fspath(location) for location in locations]
    reader = Reader(Options(filters, model, on_request), warn, progress)
    chosen = list(reader.calls(names))
    calls = without_repeats(chosen)
    warn_of_uncounted(len(chosen) - len(calls), sum(call.kind == UNKNOWN for call in calls), warn)
    return calls


def warn_of_uncounted(repeats: int, of_unknown_kind: int, warn: Warn) -> None:
    if repeats:
        warn(f"{counted(repeats, 'call')} appeared more than once; each is counted once")
    if of_unknown_kind:
        warn(
            f"the curves leave out {counted(of_unknown_kind, 'call')} of a kind that this release does not "
            "know; upgrade histwatch"
        )
