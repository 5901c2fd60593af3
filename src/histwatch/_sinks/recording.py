"""The recording: one call a line, as versioned JSON, which several processes can append to at once."""

import errno
import os
from typing import Any

from opentelemetry.context import Context

from histwatch._findings import in_words
from histwatch._guard import ours, say_once
from histwatch._model import Reply, Request
from histwatch._record import CallRecord, codec


def to_json(record: CallRecord) -> dict[str, Any]:
    return codec.to_json(in_words(record))


def to_line(record: CallRecord) -> bytes:
    return codec.to_line(in_words(record))


def append(path: str, record: CallRecord) -> None:
    """Opens the file for each line. No lock or descriptor is kept, so forks and log rotation are safe."""
    line = to_line(record) + b"\n"
    with open(path, "a+b", buffering=0) as file:
        if file.seekable() and file.tell():
            file.seek(-1, os.SEEK_END)
            if file.read(1) != b"\n":  # a crash or a full disk cut the last line
                line = b"\n" + line
        # One write in append mode, so that the lines of different processes never mix.
        if file.write(line) != len(line):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


class RecordingSink:
    def __init__(self, path: str) -> None:
        self._path = path

    def emit(self, record: CallRecord, request: Request, reply: Reply, parent: Context) -> None:
        try:
            append(self._path, record)
        except ours(OSError) as error:
            say_once(
                ("recording", self._path),
                "histwatch cannot write to the recording %s (%s). Calls are left out of it until it can; "
                "the app is unaffected. This is logged once.",
                self._path,
                error.strerror,
            )
