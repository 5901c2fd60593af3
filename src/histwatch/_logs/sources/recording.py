"""histwatch's own recording."""

import io
import json
from collections.abc import Iterator
from functools import partial
from typing import Any, BinaryIO

from histwatch._logs import files
from histwatch._logs.options import Warn
from histwatch._logs.source import Source
from histwatch._record import CallRecord, codec

_START = b'{"histwatch"'
_LONGEST_LINE = 2**20  # a recorded call has a few thousand bytes


class Recording(Source):
    description = "a histwatch recording"
    order = 0  # a later release may add any key to a line, also one by which another source is recognised

    def recognises(self, value: Any) -> bool:
        return isinstance(value, dict) and "histwatch" in value

    def read(self, values: Iterator[Any], warn: Warn) -> Iterator[CallRecord]:
        return map(codec.from_json, values)


class RecordedLines:
    """Reads the recorded calls that a file starts with, four times as fast as by way of JSON values.

    It stops at a line of any other kind, and leaves that line and all others to the usual way.
    """

    def __init__(self, file: BinaryIO, warn: Warn) -> None:
        self._file = file
        self._warn = warn
        self._head = b""
        self.calls_repeated = 0  # at the start of the rest

    def calls(self) -> Iterator[CallRecord]:
        last_call = b""
        for number, line in enumerate(iter(partial(self._file.readline, _LONGEST_LINE), b""), 1):
            try:
                call = codec.from_line(line) if line.startswith(_START) else None
            except ValueError:
                call = None
            if call is not None:
                last_call = line
                yield call
            elif last_call and _is_cut(line):
                self._warn(f"line {number} is cut off, and was skipped")
            else:
                # The usual way must see that the file is a log, and must give each line its own number.
                self._head = (last_call + b"\n" * (number - 2) if last_call else b"") + line
                self.calls_repeated = 1 if last_call else 0
                return

    def rest(self) -> io.RawIOBase | None:
        """None if `calls` has read the whole file."""
        return _Joined(self._head, self._file) if self._head else None


def _is_cut(line: bytes) -> bool:
    text = line.decode(errors="replace").strip()
    if len(line) == _LONGEST_LINE or not files.is_cut_record(text):
        return False
    try:
        json.loads(text)
    except (ValueError, RecursionError) as error:
        return isinstance(error, json.JSONDecodeError)
    return False


class _Joined(io.RawIOBase):
    """Some bytes, and then what is left of a file."""

    def __init__(self, head: bytes, file: BinaryIO) -> None:
        self._head = io.BytesIO(head)
        self._file = file

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._head.read(len(buffer)) or self._file.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)


SOURCE = Recording
