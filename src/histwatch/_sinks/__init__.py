"""Where a CallRecord goes: spans, metrics, a recording and the log."""

import functools
import importlib.metadata
from typing import TYPE_CHECKING, Protocol

from opentelemetry.context import _SUPPRESS_INSTRUMENTATION_KEY, Context

from histwatch._guard import ours
from histwatch._model import Reply, Request

if TYPE_CHECKING:
    from histwatch._record import CallRecord

SCOPE = "histwatch"  # the name of our tracer and meter
FLUSH_SECONDS = 3  # the longest that flushing delays the end of the process
# The values of `gen_ai.operation.name` on the span of a call to a chat model.
CALL_OPERATIONS = ("chat", "generate_content", "text_completion")


@functools.cache
def scope_version() -> str | None:
    try:
        return importlib.metadata.version("histwatch")
    except ours(importlib.metadata.PackageNotFoundError):  # a bundler has left the metadata out
        return None


def suppresses(context: Context) -> bool:
    """Whether the context asks instrumentors to record nothing. The plain key is the older one."""
    return bool(context.get(_SUPPRESS_INSTRUMENTATION_KEY) or context.get("suppress_instrumentation"))


class Sink(Protocol):
    def emit(self, record: "CallRecord", request: Request, reply: Reply, parent: Context) -> None:
        """Called from any thread, and from finalisers. It must not keep the request or the reply."""
