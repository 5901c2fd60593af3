"""Reads calls from files and from Jaeger. The kind of a file is told from its content, not its name."""

import os
import sys
from collections.abc import Sequence
from dataclasses import replace

from rich.progress import Progress

from histwatch._logs import files, jaeger_api
from histwatch._logs.options import (
    Filters,
    OnRequest,
    Options,
    Warn,
    label_of,
    why_no_label,
    without_repeats,
)
from histwatch._logs.reader import NotALog, Reader
from histwatch._printable import counted, printable, printable_url
from histwatch._record import UNKNOWN, CallRecord
from histwatch._sinks.prompts_file import is_prompts_file

__all__ = ["Filters", "Location", "Warn", "print_warning", "read_calls"]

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
    reader = Reader(Options(filters, model, on_request))
    found: list[CallRecord] = []
    for name in names:
        read = _read_folder if os.path.isdir(name) else _read_one
        found += read(name, reader, filters, warn, progress)
    found += reader.reading.finish(warn)
    if filters.has_period and (timeless := sum(not call.started_ns for call in found)):
        calls_in_words = counted(timeless, "call")
        raise ValueError(
            f"the log has no time for {calls_in_words}; leave out --since and --until to read it"
        )

    chosen = [call for call in found if filters.keep(call)]
    calls = without_repeats(chosen)
    if not calls:
        raise ValueError(_why_nothing_was_found(names, filters, found))
    if repeats := len(chosen) - len(calls):
        warn(f"{counted(repeats, 'call')} appeared more than once; each is counted once")
    if later := sum(call.kind == UNKNOWN for call in calls):
        warn(
            f"the curves leave out {counted(later, 'call')} of a kind that this release does not know; "
            "upgrade histwatch"
        )
    return calls


def _read_one(
    name: str, reader: Reader, filters: Filters, warn: Warn, progress: Progress | None
) -> list[CallRecord]:
    def warn_with_name(message: str) -> None:
        warn(f"{_shown(name)}: {message}")

    try:
        if _is_url(name):
            return jaeger_api.read(name, filters, reader.reading.spans, warn_with_name)
        if is_prompts_file(name):
            raise NotALog("it is a prompts file, which holds only prompt text; name the recording instead")
        with files.opened(name, progress) as file:
            return list(reader.read(file, warn_with_name))
    except ValueError as error:
        kind = NotALog if isinstance(error, NotALog) else ValueError
        raise kind(f"{_shown(name)}: {error}") from None


def _read_folder(
    folder: str, reader: Reader, filters: Filters, warn: Warn, progress: Progress | None
) -> list[CallRecord]:
    """A folder of logs often holds other files too."""
    calls = []
    skipped = []
    for path in files.in_folder(folder):
        try:
            calls += _read_one(path, reader, filters, warn, progress)
        except NotALog as error:
            skipped.append(error)
    if skipped:
        warn(f"skipped {counted(len(skipped), 'file')} in {folder}; the first is {skipped[0]}")
    return calls


def _is_url(name: str) -> bool:
    return name.lower().startswith(("http://", "https://"))


def _shown(name: str) -> str:
    """An address is shown without its password."""
    return printable_url(name) if _is_url(name) else name


def _why_nothing_was_found(names: list[str], filters: Filters, found: list[CallRecord]) -> str:
    where = ", ".join(map(_shown, names))
    for key, value in filters.labels:
        if found and not any(label_of(call, key) == value for call in found):
            return f"{where}: {why_no_label(found, key, value)}"
    if replace(filters, max_traces=_NO_FILTERS.max_traces) != _NO_FILTERS:
        return f"{where}: no call matches the filters"
    if any(map(_is_url, names)):
        days = jaeger_api.DEFAULT_DAYS
        return f"{where}: no span of a model call in the last {days} days; use --since to look further back"
    return (
        f"{where}: no calls in it; it is empty, or holds no model call with its messages or its input tokens"
    )
