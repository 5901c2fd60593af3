"""Hands each JSON value of a file to the source that recognises it."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, groupby
from typing import Any, BinaryIO

from histwatch._logs import files, sources
from histwatch._logs.options import Options, Warn
from histwatch._logs.source import Reading, Source
from histwatch._record import CallRecord


class NotALog(ValueError):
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
    """Reads the files of one report. `reading.finish` then gives the calls that are still waiting."""

    def __init__(self, options: Options) -> None:
        self.reading = Reading(options)
        self._filters = options.filters
        self._sources = [source_class(self.reading) for source_class in sources.find_all()]
        self._latest = _Recognised(None, None, line=0)  # the value that an error is about

    def read(self, file: BinaryIO, warn: Warn) -> Iterator[CallRecord]:
        is_log = False
        try:
            for source, run in groupby(self._recognise_all(file, warn), key=lambda found: found.source):
                is_log = is_log or source is not None
                yield from self._read_run(source, run, warn)
        except ValueError as error:
            raise (error if is_log else NotALog(error)) from None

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
