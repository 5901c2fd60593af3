"""A call that has ended, on its way from the client to the analysis.

The app may change its messages once the call returns. So a queue takes the content out of the call, keeps
a copy, and gives that back later.
"""

from dataclasses import dataclass, replace
from typing import Any

from opentelemetry.context import Context

from histwatch._formats import Format, readers
from histwatch._guard import report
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

    def take_content(self) -> Any:
        request = self.request
        self.request = replace(request, items=(), tools=(), output_schema=None)
        return [request.items, request.tools, request.output_schema]

    def restore_content(self, content: Any) -> None:
        request = self.request
        request.items, request.tools, request.output_schema = content

    def parsed(self) -> "FinishedCall":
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
    body: Any
    reply: bytes
    scope: Scope
    parent: Context
    started_ns: int
    duration_ns: int

    def take_content(self) -> Any:
        content = [self.body, self.reply]  # the reply too, because it counts toward the queue's size
        self.body = None
        self.reply = b""
        return content

    def restore_content(self, content: Any) -> None:
        self.body, self.reply = content

    def parsed(self) -> FinishedCall:
        request = self.endpoint.request(self.body)
        try:
            reply = self.endpoint.wire_format.parse_reply(readers.decoded(self.reply))
        except Exception as error:  # the request is still worth a record
            report("reading a reply", error)
            reply = Reply()
        return FinishedCall(request, reply, self.scope, self.parent, self.started_ns, self.duration_ns)


EndedCall = FinishedCall | NotedCall
