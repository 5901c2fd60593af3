"""Goes through files, folders and addresses, and hands each JSON value to the source that recognises it."""

import io
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, groupby, islice
from typing import Any, BinaryIO

from rich.progress import Progress

from histwatch._logs import files, jaeger_api, sources
from histwatch._logs.options import Filters, Options, Warn
from histwatch._logs.source import Reading, Source
from histwatch._logs.sources.recording import RecordedLines
from histwatch._printable import counted, printable_url
from histwatch._record import CallRecord
from histwatch._sinks.prompts_file import is_prompts_file


class _NotALog(ValueError):
    """Nothing shows that the file was meant as a log: even its first value is of no known kind."""


@dataclass(slots=True)
class _Recognised:
    source: Source | None  # None if no source knows the value
    value: Any
    line: int
    item: int | None = None  # from 1, if the value is in a list

    @property
    def place(self) -> str:
        if self.item is None:
            return f"line {self.line}"
        return f"line {self.line}, item {self.item}"


class Reader:
    """Reads the locations of one report. A call is handed on as soon as its source has it."""

    def __init__(self, options: Options, warn: Warn, progress: Progress | None = None) -> None:
        self._reading = Reading(options)
        self._filters = options.filters
        self._warn = warn
        self._progress = progress
        self._sources = [source_class(self._reading) for source_class in sources.find_all()]
        self._latest = _Recognised(None, None, line=0)  # the value that an error is about

    def calls(self, names: Sequence[str]) -> Iterator[CallRecord]:
        """Those that the filters keep. If there is none, a ValueError says why."""
        is_any_kept = False
        timeless = 0
        keep = self._filters.keep
        for call in self._all_calls(names):
            if not call.started_ns:
                timeless += 1
            if keep(call):
                is_any_kept = True
                yield call
        if self._filters.has_period and timeless:
            calls = counted(timeless, "call")
            raise ValueError(f"the log has no time for {calls}; leave out --since and --until to read it")
        if not is_any_kept:
            raise ValueError(f"{', '.join(map(_shown, names))}: {self._why_nothing(names)}")

    def _why_nothing(self, names: Sequence[str]) -> str:
        if self._filters != Filters(max_traces=self._filters.max_traces):
            return "no call matches the filters"
        if any(map(_is_url, names)):
            days = jaeger_api.DEFAULT_DAYS
            return f"no span of a model call in the last {days} days; use --since to look further back"
        return "no calls in it; it is empty, or holds no model call with its messages or its input tokens"

    def _all_calls(self, names: Sequence[str]) -> Iterator[CallRecord]:
        for name in names:
            yield from self._read_folder(name) if os.path.isdir(name) else self._read_one(name)
        yield from self._reading.finish(self._warn)

    def _read_folder(self, folder: str) -> Iterator[CallRecord]:
        """A folder of logs often holds other files too."""
        skipped = []
        for path in files.in_folder(folder):
            try:
                yield from self._read_one(path)
            except _NotALog as error:
                skipped.append(error)
        if skipped:
            self._warn(f"skipped {counted(len(skipped), 'file')} in {folder}; the first is {skipped[0]}")

    def _read_one(self, name: str) -> Iterator[CallRecord]:
        def warn(message: str) -> None:
            self._warn(f"{_shown(name)}: {message}")

        try:
            if _is_url(name):
                yield from jaeger_api.read(name, self._filters, self._reading.spans, warn)
            elif is_prompts_file(name):
                raise _NotALog(
                    "it is a prompts file, which holds only prompt text; name the recording instead"
                )
            else:
                with files.opened(name, self._progress) as file:
                    yield from self.read(file, warn)
        except ValueError as error:
            kind = _NotALog if isinstance(error, _NotALog) else ValueError
            raise kind(f"{_shown(name)}: {error}") from None

    def read(self, file: BinaryIO, warn: Warn) -> Iterator[CallRecord]:
        """The calls of one file, but for those that must wait for later files."""
        if self._filters.service:
            yield from self._read_values(file, warn)
            return
        recorded = RecordedLines(file, warn)
        yield from recorded.calls()
        if rest := recorded.rest():
            yield from islice(self._read_values(io.BufferedReader(rest), warn), recorded.calls_repeated, None)

    def _read_values(self, file: BinaryIO, warn: Warn) -> Iterator[CallRecord]:
        is_log = False
        try:
            for source, run in groupby(self._recognise_all(file, warn), key=lambda found: found.source):
                is_log = is_log or source is not None
                yield from self._read_run(source, run, warn)
        except ValueError as error:
            raise (error if is_log else _NotALog(error)) from None

    def _read_run(
        self, source: Source | None, run: Iterator[_Recognised], warn: Warn
    ) -> Iterator[CallRecord]:
        values = self._values_of(run)
        first = next(values)
        try:
            yield from self._usable(source).read(chain([first], values), warn)
        except files.BadJson:  # it names its own line
            raise
        except ValueError as error:
            raise ValueError(f"{self._latest.place}: {error}") from None

    def _values_of(self, run: Iterator[_Recognised]) -> Iterator[Any]:
        for found in run:
            self._latest = found
            yield found.value

    def _recognise_all(self, file: BinaryIO, warn: Warn) -> Iterator[_Recognised]:
        source = None
        for line, value in files.read(file, warn):
            source = self._source_of(value, source)
            if source is None and isinstance(value, list):
                for position, item in enumerate(value, 1):
                    source = self._source_of(item, source)
                    yield _Recognised(source, item, line, position)
            else:
                yield _Recognised(source, value, line)

    def _source_of(self, value: Any, last: Source | None) -> Source | None:
        if last and last.goes_on_with(value):
            return last
        for source in self._sources:
            if source.recognises(value):
                return source
        return None

    def _usable(self, source: Source | None) -> Source:
        if source is None:
            kinds = list(dict.fromkeys(known.description for known in self._sources))
            raise ValueError(f"not {', '.join(kinds[:-1])} or {kinds[-1]}")
        if self._filters.service and not source.has_services:
            raise ValueError("only spans have a service; leave out --service to read this file")
        if self._filters.has_period and not source.has_times:
            raise ValueError(f"{source.description} has no times; leave out --since and --until to read it")
        return source


def _is_url(name: str) -> bool:
    return name.lower().startswith(("http://", "https://"))


def _shown(name: str) -> str:
    """An address is shown without its password."""
    return printable_url(name) if _is_url(name) else name
