"""Build a Reply from the bytes of an HTTP response. They come in pieces of any size, decompressed."""

import json
import struct
from collections.abc import Callable, Iterator
from typing import Any, Protocol

import msgspec

from histwatch._guard import ours
from histwatch._model import Reply

MAX_BYTES = 32 * 1024 * 1024  # of one event or one whole reply; a generated image takes a few million


class Unreadable(ValueError):
    """The bytes are not in this framing, or an event is too large to keep."""


class Framing(Protocol):
    def events(self, data: bytes) -> Iterator[object]:
        """The events that these bytes complete, as plain data. Empty bytes say that the stream has ended."""


def decoded(data: bytes | bytearray) -> Any:
    """JSON as plain data, or None."""
    try:
        return msgspec.json.decode(data)
    except ours(msgspec.DecodeError, ValueError, RecursionError):
        pass
    try:  # Python's own parser also takes NaN and half of a surrogate pair, as the clients do
        return json.loads(data.decode(errors="replace"))
    except ours(ValueError, RecursionError):
        return None


class _Lines:
    def __init__(self) -> None:
        self._unfinished = bytearray()

    def completed_by(self, data: bytes) -> list[bytearray]:
        self._unfinished += data
        if len(self._unfinished) > MAX_BYTES:
            raise Unreadable
        if data and b"\n" not in data:
            return []
        lines = self._unfinished.split(b"\n")
        self._unfinished = lines.pop() if data else bytearray()
        return lines


class JsonLines:
    def __init__(self) -> None:
        self._lines = _Lines()

    def events(self, data: bytes) -> Iterator[object]:
        for line in self._lines.completed_by(data):
            if (event := decoded(line)) is not None:
                yield event


class ServerSentEvents:
    """Every provider puts an event's JSON on one line, and repeats the event's name inside it."""

    def __init__(self) -> None:
        self._lines = _Lines()

    def events(self, data: bytes) -> Iterator[object]:
        for line in self._lines.completed_by(data):
            if line.startswith(b"data:") and (event := decoded(line[5:])) is not None:
                yield event


class AwsEventStream:
    """Amazon's binary frames. An event is given as botocore gives it: `{its type: its payload}`."""

    _PRELUDE = struct.Struct(">III")  # the frame's length, its headers' length, and a checksum
    _CHECKSUM_BYTES = 4

    def __init__(self) -> None:
        self._unread = bytearray()

    def events(self, data: bytes) -> Iterator[object]:
        self._unread += data
        while len(self._unread) >= self._PRELUDE.size:
            length, headers_length, _ = self._PRELUDE.unpack_from(self._unread)
            payload_start = self._PRELUDE.size + headers_length
            if not payload_start + self._CHECKSUM_BYTES <= length <= MAX_BYTES:
                raise Unreadable
            if len(self._unread) < length:
                return
            headers = self._unread[self._PRELUDE.size : payload_start]
            payload = self._unread[payload_start : length - self._CHECKSUM_BYTES]
            del self._unread[:length]
            kind = _aws_header(headers, b":event-type") or _aws_header(headers, b":exception-type")
            yield {kind: decoded(payload)}


def _aws_header(headers: bytearray, name: bytes) -> str:
    """A text header is its name, the type 7, two bytes of length, and the text."""
    rest = headers.partition(name + b"\x07")[2]
    length = int.from_bytes(rest[:2], "big")
    return rest[2 : 2 + length].decode(errors="replace")


BY_CONTENT_TYPE: dict[str, Callable[[], Framing]] = {
    "text/event-stream": ServerSentEvents,
    "application/x-ndjson": JsonLines,
    "application/vnd.amazon.eventstream": AwsEventStream,
}


class Events(Protocol):
    """Builds a Reply from the decoded events of a stream. It keeps none of the stream's own objects."""

    has_content: bool = False  # some text, reasoning or tool call has come
    is_whole: bool = False  # the model has finished, and only the usage may follow

    def feed(self, event: object) -> bool:
        """Take the next event, as plain data or a client's model. True when it is known to be the last."""

    def reply(self) -> Reply:
        """The reply so far."""


class Reader(Protocol):
    """It never raises on bad bytes, and keeps at most `MAX_BYTES` of them."""

    @property
    def events(self) -> Events | None:
        """None unless the response is a stream."""

    def feed(self, data: bytes) -> bool:
        """Take the next decompressed bytes. True when no more are needed."""

    def reply(self) -> Reply:
        """Call it once, when the response has ended or the app has stopped reading."""


class Whole:
    """A response that is one document. `parse` gets it as plain data, or as text if it is not JSON."""

    events = None

    def __init__(self, parse: Callable[[object], Reply]) -> None:
        self._parse = parse
        self._data = bytearray()

    def feed(self, data: bytes) -> bool:
        if len(self._data) + len(data) > MAX_BYTES:
            return True
        self._data += data
        return False

    def reply(self) -> Reply:
        body = decoded(self._data)
        return self._parse(self._data.decode(errors="replace") if body is None else body)


class Streamed:
    def __init__(self, frames: Framing, events: Events) -> None:
        self._frames = frames
        self.events = events
        self._is_done = False

    def feed(self, data: bytes) -> bool:
        if data:
            self._read(data)
        return self._is_done

    def reply(self) -> Reply:
        self._read(b"")
        return self.events.reply()

    def _read(self, data: bytes) -> None:
        if self._is_done:
            return
        try:
            self._is_done = any(map(self.events.feed, self._frames.events(data)))
        except Unreadable:
            self._is_done = True
