"""A provider's usage, in any of its spellings, as the token fields of a Reply."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from histwatch._formats.values import count, elements, fields


class Usage(NamedTuple):
    """In the order of Reply's fields."""

    input_tokens: int | None = None
    output_tokens: int | None = None
    cached_tokens: int | None = None
    reasoning_tokens: int | None = None


def inclusive(value: object) -> Usage:
    """Usage whose input count includes cached tokens: OpenAI's APIs, their imitators, and LangChain."""
    usage = fields(value)
    total = count(usage.get("prompt_tokens") or usage.get("input_tokens"))
    output = count(_first(usage, "completion_tokens", "output_tokens"))
    if not total:  # servers that do not count send zeros
        return Usage(None, output or None)
    sent = usage.get("prompt_tokens_details") or usage.get("input_tokens_details")
    made = usage.get("completion_tokens_details") or usage.get("output_tokens_details")
    cached = _first(fields(sent or usage.get("input_token_details")), "cached_tokens", "cache_read")
    if cached is None:  # DeepSeek, Mistral, Together
        cached = _first(usage, "prompt_cache_hit_tokens", "num_cached_tokens", "cached_tokens")
    reasoning = _first(fields(made or usage.get("output_token_details")), "reasoning_tokens", "reasoning")
    return Usage(total, output, count(cached), count(reasoning))


def additive(value: object) -> Usage:
    """Anthropic's usage, whose input count leaves out what was read from the cache or written to it."""
    usage = fields(value)
    # Server tools make several passes, which the totals add up. The last pass has the context's size.
    passes = [one for one in map(fields, elements(usage.get("iterations"))) if one.get("type") == "message"]
    last = passes[-1] if passes else usage
    fresh, cached = count(last.get("input_tokens")), count(last.get("cache_read_input_tokens"))
    written = count(last.get("cache_creation_input_tokens"))
    total = 0 if fresh is None else fresh + (cached or 0) + (written or 0)
    output = count(usage.get("output_tokens"))
    if not total:
        return Usage(None, output or None)
    return Usage(
        total, output, cached, count(fields(usage.get("output_tokens_details")).get("thinking_tokens"))
    )


def _first(holder: Mapping[str, Any], *keys: str) -> object:
    for key in keys:
        if (value := holder.get(key)) is not None:
            return value
    return None
