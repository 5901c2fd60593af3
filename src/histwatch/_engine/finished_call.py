"""A call that has ended, on its way from the client to the analysis.

The app may change its messages once the call returns. So a queue first calls `pack`, which keeps a copy
of them and gives its size in bytes. Whoever analyses the call then asks for it `parsed`.
"""

import marshal
from dataclasses import dataclass, replace
from typing import Any

from opentelemetry.context import Context

from histwatch._formats import Format, readers
from histwatch._guard import ours, report
from histwatch._model import Reply, Request, Scope, Server


@dataclass(slots=True)
class FinishedCall:
    """All that the analysis and the sinks need to know about a call. Any thread can record it."""

    request: Request
    reply: Reply
    scope: Scope
    parent: Context  # the OpenTelemetry context in which the call began
    started_ns: int
    duration_ns: int
    first_token_ns: int | None = None  # after the start
    _packed: object = None

    def pack(self) -> int:
        request = self.request
        self._packed, size = _packed([request.items, request.tools, request.output_schema])
        self.request = replace(request, items=(), tools=(), output_schema=None)
        return size

    def parsed(self) -> "FinishedCall":
        if self._packed is not None:
            request = self.request
            request.items, request.tools, request.output_schema = _unpacked(self._packed)
            self._packed = None
        return self


@dataclass(frozen=True, slots=True)
class Endpoint:
    """Where a client sends a call."""

    wire_format: Format
    provider: str
    server: Server
    path: str

    def request(self, body: Any) -> Request:
        return self.wire_format.parse_request(body, self.provider, self.server, self.path)


@dataclass(slots=True)
class NotedCall:
    """A call that was answered in one piece. It is parsed by the thread that analyses it."""

    endpoint: Endpoint
    body: dict[str, Any]
    sent: bytes | None  # the body as JSON, if the HTTP library has it in that form
    reply: bytes
    scope: Scope
    parent: Context
    started_ns: int
    duration_ns: int
    _packed: object = None

    def pack(self) -> int:
        """The bytes that were sent are a copy already. Only the model may have moved from them to the URL."""
        if self.sent:
            self.body = {"model": self.body.get("model")}
            self._packed = self.sent
            size = len(self.sent)
        else:
            self._packed, size = _packed(self.body)
            self.body = {}
        return size + len(self.reply)

    def parsed(self) -> FinishedCall:
        body = self.body
        if self._packed is not None:
            body = readers.decoded(self.sent) | body if self.sent else _unpacked(self._packed)
        request = self.endpoint.request(body)
        try:
            reply = self.endpoint.wire_format.parse_reply(readers.decoded(self.reply))
        except Exception as error:  # the request is still worth a record
            report("reading a reply", error)
            reply = Reply()
        return FinishedCall(request, reply, self.scope, self.parent, self.started_ns, self.duration_ns)


EndedCall = FinishedCall | NotedCall


def _packed(content: Any) -> tuple[object, int]:
    try:
        packed = marshal.dumps(content)  # for plain data, this is the quickest deep copy
    except ours(ValueError):
        return _containers_copied(content), _text_size(content)
    return packed, len(packed)


def _unpacked(packed: object) -> Any:
    return marshal.loads(packed) if isinstance(packed, bytes) else packed


def _containers_copied(value: Any) -> Any:
    """Lists and dicts are copied. Other objects, such as enums, are shared."""
    if isinstance(value, dict):
        return {key: _containers_copied(inner) for key, inner in value.items()}
    if isinstance(value, list | tuple):
        return [_containers_copied(inner) for inner in value]
    return value


def _text_size(value: Any) -> int:
    if isinstance(value, dict):
        return sum(map(_text_size, value.values()))
    if isinstance(value, list | tuple):
        return sum(map(_text_size, value))
    return len(value) if isinstance(value, str | bytes) else 0
