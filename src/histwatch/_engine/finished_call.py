"""A call that has ended, on its way from the client to the analysis."""

from dataclasses import dataclass

from opentelemetry.context import Context

from histwatch._model import Reply, Request, Scope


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
