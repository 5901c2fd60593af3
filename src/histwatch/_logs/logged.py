"""A call as another tool logged it, before it is analysed."""

from dataclasses import dataclass, field, replace

from histwatch._formats import usage
from histwatch._model import Reply, Request, Server


@dataclass(slots=True, eq=False)
class LoggedCall:
    request: Request | None  # None if the log does not hold all the messages
    reply: Reply = field(default_factory=Reply)
    model: str | None = None  # for a call with no request
    provider: str | None = None
    server: Server | None = None
    conversation: str | None = None  # None leaves it to the text
    follows: "LoggedCall | None" = None  # an earlier call that is known to be of the same conversation
    started_ns: int = 0
    duration_ns: int = 0
    agent: str | None = None
    side: bool | None = None  # None leaves it to the text
    trace: str | None = None  # joins calls that have neither text nor a conversation
    # If set, the request has the whole transcript, and only so many of its items were sent. A list of
    # its own for each call would take memory by the square of the transcript's length.
    items_sent: int | None = None


def as_summary(text: str) -> str:
    """Without the tag, the call after a compaction would look like the start of a new chat."""
    return f"<conversation_summary>\n{text}\n</conversation_summary>"


def with_usage(
    reply: Reply,
    *,
    input: int | None,
    output: int | None,
    cached: int | None = None,
    written: int | None = None,
    reasoning: int | None = None,
) -> Reply:
    """Counts that came with the provider's own body are kept, because a tool's copy can leave things out."""
    if reply.input_tokens:
        return reply
    # Some tools copy Anthropic's input count, which leaves out the cache. `inclusive` sees that.
    read = usage.inclusive(
        {
            "input_tokens": input,
            "output_tokens": output,
            "input_tokens_details": {"cached_tokens": cached, "cache_write_tokens": written},
            "output_tokens_details": {"reasoning_tokens": reasoning},
        }
    )
    return replace(
        reply,
        input_tokens=read.input_tokens,
        output_tokens=read.output_tokens,
        cached_tokens=read.cached_tokens,
        cache_written_tokens=read.cache_written_tokens,
        reasoning_tokens=read.reasoning_tokens,
    )
