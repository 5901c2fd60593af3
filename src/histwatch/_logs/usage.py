"""The token counts that a tracing tool copied from a provider's reply."""

from dataclasses import replace

from histwatch._formats import usage
from histwatch._model import Reply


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
