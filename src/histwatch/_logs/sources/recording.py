"""histwatch's own recording."""

from collections.abc import Iterator
from typing import Any

from histwatch._logs.options import Warn
from histwatch._logs.source import Source
from histwatch._record import CallRecord, codec


class Recording(Source):
    description = "a histwatch recording"
    order = 0  # a later release may add any key to a line, also one by which another source is recognised

    def recognises(self, value: Any) -> bool:
        return isinstance(value, dict) and "histwatch" in value

    def read(self, values: Iterator[Any], warn: Warn) -> Iterator[CallRecord]:
        return map(codec.from_json, values)


SOURCE = Recording
