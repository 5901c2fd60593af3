"""Files and Jaeger addresses -> calls. What a file holds is told from its content."""

import os
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, BinaryIO

from rich.progress import Progress

from histwatch._model import CallRecord
from histwatch._report import jaeger, json_values, spans, wording
from histwatch._report.filters import Filters
from histwatch._report.json_values import Warn
from histwatch._settings import Settings
from histwatch._sinks import recording

Source = str | os.PathLike[str]

_UNKNOWN_KIND = 'not a histwatch recording, a Jaeger or OTLP export, or a chat log with "messages"'


def print_warning(message: str) -> None:
    print(f"histwatch: warning: {wording.printable(message)}", file=sys.stderr)


def read(
    source: Source | Sequence[Source],
    filters: Filters = Filters(),  # noqa: B008 (it is immutable)
    *,
    model: str | None = None,
    warn: Warn = print_warning,
    progress: Progress | None = None,
) -> list[CallRecord]:
    """The calls in one source or several. `model` is for chat logs that name none.

    A ValueError or OSError names the source and the cause. Finding no call is such an error.
    """
    names = [os.fspath(s) for s in ([source] if isinstance(source, str | os.PathLike) else source)]
    reader = Reader(filters, model)
    found: list[CallRecord] = []
    for name in names:
        is_url = name.lower().startswith(("http://", "https://"))
        label = jaeger.printable(name) if is_url else name
        warn_of_source = partial(_warn_of, label, warn)
        try:
            if is_url:
                found += jaeger.read(name, filters, warn_of_source)
                continue
            with open(name, "rb", buffering=0) as file:
                size = os.fstat(file.fileno()).st_size
                shown = progress.wrap_file(file, size, description="Reading") if progress and size else file
                found += reader.read(shown, warn_of_source)
        except ValueError as error:
            raise ValueError(f"{label}: {error}") from None
    calls = _without_repeats(list(filter(filters.keep, found)), warn)
    if not calls:
        raise ValueError(_nothing_found(names, filters, len(found)))
    return calls


class Reader:
    """Turns the JSON values of files into calls."""

    def __init__(self, filters: Filters, model: str | None = None) -> None:
        self._filters, self._model = filters, model
        self._log_ids: Counter[str] = Counter()

    def read(self, file: BinaryIO, warn: Warn) -> Iterator[CallRecord]:
        for line, value in json_values.read(file, warn):
            if isinstance(value, list) and value and isinstance(value[0], dict) and "role" in value[0]:
                value = {"messages": value}  # a bare list of messages
            is_list = isinstance(value, list)
            for position, item in enumerate(value if is_list else [value], 1):
                try:
                    yield from self._calls(item, warn)
                except ValueError as error:
                    raise ValueError(
                        f"line {line}{f', item {position}' if is_list else ''}: {error}"
                    ) from None

    def _calls(self, value: Any, warn: Warn) -> Iterator[CallRecord]:
        if not isinstance(value, dict):
            raise ValueError(_UNKNOWN_KIND)
        if "histwatch" in value:
            yield recording.from_json(value)
        elif "messages" in value:
            from histwatch._report import chat_logs  # it brings the tokenizer

            if self._filters.since_ns is not None or self._filters.until_ns is not None:
                raise ValueError("a chat log has no times for --since or --until to choose by")
            name = self._name_log(value.get("id"), warn)
            if self._filters.conversation in (None, name):
                yield from chat_logs.replay(value, name, self._model, Settings.from_environment())
        elif spans.is_export(value):
            yield from spans.read(value, self._filters.service)
        elif not value.keys() & {"resourceMetrics", "resourceLogs"}:  # a Collector's file may hold all three
            raise ValueError(_UNKNOWN_KIND)

    def _name_log(self, given: object, warn: Warn) -> str:
        name = f"chat-{self._log_ids.total() + 1}" if given in (None, "") else str(given)
        self._log_ids[name] += 1
        if (times := self._log_ids[name]) == 1:
            return name
        if times == 2:
            warn(f"several logs have the id {wording.name(name)}; each is shown as its own conversation")
        return f"{name} ({times})"


def _warn_of(label: str, warn: Warn, message: str) -> None:
    warn(f"{label}: {message}")


def _without_repeats(calls: list[CallRecord], warn: Warn) -> list[CallRecord]:
    """Sources may overlap. Times are compared in microseconds, which is all that Jaeger keeps."""
    unique = {
        (c.conversation_id, c.started_ns // 1000 or -i, c.call, c.kind, c.input_tokens): c
        for i, c in enumerate(calls)
    }
    if repeats := len(calls) - len(unique):
        warn(f"{wording.count(repeats, 'call')} appeared more than once; each is counted once")
    return list(unique.values())


def _nothing_found(names: list[str], filters: Filters, before_filters: int) -> str:
    where = ", ".join(jaeger.printable(name) if "://" in name else name for name in names)
    if before_filters or filters._replace(max_traces=0) != Filters(max_traces=0):
        return f"{where}: no call matches the filters"
    if "://" in where:
        return (
            f"{where}: no histwatch span in the last {jaeger.DEFAULT_DAYS} days; --since looks further back"
        )
    return f"{where}: no calls in it; it is empty, or holds no span of histwatch's"
