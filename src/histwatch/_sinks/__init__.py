"""Where a CallRecord goes: spans, metrics, a recording and the log."""

from typing import TYPE_CHECKING, Protocol

from opentelemetry.context import Context

from histwatch._model import Reply, Request

if TYPE_CHECKING:
    from histwatch._record import CallRecord

SCOPE = "histwatch"  # the name of our tracer and meter
FLUSH_SECONDS = 3  # the longest that flushing delays the end of the process


class Sink(Protocol):
    def emit(self, record: "CallRecord", request: Request, reply: Reply, parent: Context) -> None:
        """Called from any thread, and from finalisers. It must not keep the request or the reply."""
