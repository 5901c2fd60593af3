"""A provider's usage, in any of its spellings, as the token fields of a Reply."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, get_args

from msgspec import structs

from histwatch._formats.values import count, elements, fields, name, snake_fields, string
from histwatch._model import Billing, Message, Reply, Tier

# Grok on Azure counts about 160 tokens of its own instructions as cached, but not as input.
_MAX_UNBILLED_PREFIX = 256
_REPLY_PASSES = ("message", "fallback_message")

# The standard tier has many names, and is left out. Vertex AI has the longer ones.
_TIERS: dict[str, Tier] = {
    prefix + tier: tier for tier in get_args(Tier) if tier != "unknown" for prefix in ("", "on_demand_")
} | {"provisioned_throughput": "reserved"}
_PLAIN = Billing()
# The details that have their own price, in OpenAI's and LangChain's names.
_INPUT_DETAILS = ("audio_tokens", "audio", "ephemeral_1h_input_tokens")
_OUTPUT_DETAILS = ("audio_tokens", "audio", "image_tokens")


@dataclass(slots=True)
class Usage:
    input_tokens: int | None = None
    output_tokens: int | None = None
    cached_tokens: int | None = None
    reasoning_tokens: int | None = None
    cache_written_tokens: int | None = None
    billed_input_tokens: int | None = None
    billed_cached_tokens: int | None = None
    billing: Billing | None = None

    def plus(self, other: "Usage") -> "Usage":
        return Usage(
            input_tokens=_sum(self.input_tokens, other.input_tokens),
            output_tokens=_sum(self.output_tokens, other.output_tokens),
            cached_tokens=_sum(self.cached_tokens, other.cached_tokens),
            reasoning_tokens=_sum(self.reasoning_tokens, other.reasoning_tokens),
            cache_written_tokens=_sum(self.cache_written_tokens, other.cache_written_tokens),
            billing=other.billing or self.billing,  # a stream gives these details once
        )

    def in_tier(self, word: object) -> "Usage":
        """`word` is a wire value. Only a known one is kept."""
        tier = _TIERS.get(word.lower()) if isinstance(word, str) else None
        return self.billed_for(tier=tier) if tier else self

    def with_media(self, sent: object, cached: object, output: object) -> "Usage":
        """Each is one of Google's lists of tokens by modality."""
        return self.billed_for(
            input_audio_tokens=_of_modality(sent, "audio"),
            cached_audio_tokens=_of_modality(cached, "audio"),
            output_audio_tokens=_of_modality(output, "audio"),
            output_image_tokens=_of_modality(output, "image"),
        )

    def billed_for(self, **details: Any) -> "Usage":
        """With these fields of Billing. A plain call, which has only zeros, keeps None."""
        known = {key: value for key, value in details.items() if value}
        return replace(self, billing=structs.replace(self.billing or _PLAIN, **known)) if known else self

    def as_sum_of_passes(self) -> "Usage":
        """For a call that ran a hosted tool. Nothing changes if the passes are already known."""
        if self.billed_input_tokens is not None:
            return self
        return replace(self, billed_input_tokens=self.input_tokens, billed_cached_tokens=self.cached_tokens)

    def reply(
        self, messages: tuple[Message, ...], *, model: object, id: object, finish_reasons: tuple[str, ...]
    ) -> Reply:
        """A reply with this usage. `model` and `id` are wire values, and are checked here."""
        return Reply(
            messages=messages,
            model=name(model),
            id=name(id),
            input_tokens=self.input_tokens,
            output_tokens=self.output_tokens,
            cached_tokens=self.cached_tokens,
            reasoning_tokens=self.reasoning_tokens,
            cache_written_tokens=self.cache_written_tokens,
            billed_input_tokens=self.billed_input_tokens,
            billed_cached_tokens=self.billed_cached_tokens,
            billing=self.billing,
            finish_reasons=finish_reasons,
        )


def inclusive(value: object, model: object = None) -> Usage:
    """Usage whose input count includes cached tokens: OpenAI's APIs, their imitators, and LangChain."""
    usage = fields(value)
    total = count(usage.get("prompt_tokens") or usage.get("input_tokens"))
    output = count(_first(usage, "completion_tokens", "output_tokens"))
    if not total:  # A server that does not count sends zeros.
        return Usage(output_tokens=output or None)
    input_details = _details(usage, "prompt_tokens_details", "input_tokens_details", "input_token_details")
    output_details = _details(
        usage, "completion_tokens_details", "output_tokens_details", "output_token_details"
    )
    cached = _first(input_details, "cached_tokens", "cache_read")
    if cached is None:  # DeepSeek, Mistral, Together and gateways to Claude each have their own name for it.
        cached = _first(
            usage, "prompt_cache_hit_tokens", "num_cached_tokens", "cached_tokens", "cache_read_input_tokens"
        )
    written = _first(input_details, "cache_write_tokens", "cache_creation", "cache_creation_input_tokens")
    if written is None:
        written = usage.get("cache_creation_input_tokens")
    read = Usage(
        input_tokens=total,
        output_tokens=output,
        cached_tokens=count(cached),
        cache_written_tokens=count(written),
        reasoning_tokens=count(_first(output_details, "reasoning_tokens", "reasoning")),
    )
    grand_total = count(usage.get("total_tokens"))
    if read.cached_tokens or read.cache_written_tokens:
        read.input_tokens = total + _left_out(read, grand_total)
    if any(map(input_details.get, _INPUT_DETAILS)) or any(map(output_details.get, _OUTPUT_DETAILS)):
        read = _with_details(read, input_details, output_details)
    if grand_total and grand_total != total + (output or 0):
        _add_what_is_counted_apart(read, grand_total, string(model))
    return read.as_sum_of_passes().billed_for(searches=_searches(usage)) if _ran_hosted_tool(usage) else read


def _add_what_is_counted_apart(read: Usage, grand_total: int, model: str) -> None:
    """Some providers bill tokens that are in neither the input's count nor the output's."""
    unexplained = grand_total - (read.input_tokens or 0) - (read.output_tokens or 0)
    if unexplained <= 0:
        return
    if read.billing and unexplained == read.billing.input_audio_tokens:  # Mistral
        read.billed_input_tokens = _sum(read.input_tokens, unexplained)
    # xAI names the reasoning. Gemini's chat API does not.
    elif unexplained == read.reasoning_tokens or (not read.reasoning_tokens and "gemini" in model):
        read.reasoning_tokens = unexplained
        read.output_tokens = _sum(read.output_tokens, unexplained)


def _with_details(read: Usage, sent: Mapping[str, Any], output: Mapping[str, Any]) -> Usage:
    return read.billed_for(
        input_audio_tokens=count(_first(sent, "audio_tokens", "audio")),
        cached_audio_tokens=count(fields(sent.get("cached_tokens_details")).get("audio_tokens")),
        hour_written_tokens=count(sent.get("ephemeral_1h_input_tokens")),
        output_audio_tokens=count(_first(output, "audio_tokens", "audio")),
        output_image_tokens=count(output.get("image_tokens")),
    )


def _left_out(read: Usage, grand_total: int | None) -> int:
    """Some gateways pass on Anthropic's input count under OpenAI's name. Their own figures show it."""
    total = read.input_tokens or 0
    cached = read.cached_tokens or 0
    written = read.cache_written_tokens or 0
    if cached > total + _MAX_UNBILLED_PREFIX:
        return cached + written
    # xAI counts reasoning beside the output, so there the grand total is larger for another reason.
    unexplained = (grand_total or 0) - total - (read.output_tokens or 0)
    if unexplained == cached + written and unexplained != read.reasoning_tokens:
        return cached + written
    return written if written > total else 0


def additive(value: object) -> Usage:
    """Anthropic's usage, whose input count leaves out what was read from the cache or written to it."""
    usage = fields(value)
    passes = [fields(one) for one in elements(usage.get("iterations"))]
    replies = [_one_pass(one) for one in passes if one.get("type") in _REPLY_PASSES]
    compactions = [_one_pass(one) for one in passes if one.get("type") == "compaction"]
    totals = _one_pass(usage)

    # The totals add up the passes of a reply, and leave out compactions. The last pass has the prompt's size.
    read = replace(replies[-1] if replies else totals, output_tokens=totals.output_tokens)
    read.reasoning_tokens = count(fields(usage.get("output_tokens_details")).get("thinking_tokens"))
    if compactions or len(replies) > 1:
        billed = _added_up([*(replies or [totals]), *compactions])
        read.billed_input_tokens = billed.input_tokens
        read.billed_cached_tokens = billed.cached_tokens
        read.output_tokens = _added_up([totals, *compactions]).output_tokens
    hour_written = count(fields(usage.get("cache_creation")).get("ephemeral_1h_input_tokens"))
    read = read.billed_for(hour_written_tokens=hour_written, searches=_searches(usage))
    read = read.in_tier(usage.get("service_tier")).in_tier(usage.get("speed"))
    return read.as_sum_of_passes() if _ran_hosted_tool(usage) and not replies else read


def _one_pass(usage: Mapping[str, Any]) -> Usage:
    fresh = count(usage.get("input_tokens"))
    cached = count(usage.get("cache_read_input_tokens"))
    written = count(usage.get("cache_creation_input_tokens"))
    total = 0 if fresh is None else fresh + (cached or 0) + (written or 0)
    output = count(usage.get("output_tokens"))
    if not total:
        return Usage(output_tokens=output or None)
    return Usage(input_tokens=total, output_tokens=output, cached_tokens=cached, cache_written_tokens=written)


def _added_up(passes: Sequence[Usage]) -> Usage:
    return functools.reduce(Usage.plus, passes)


def _ran_hosted_tool(usage: Mapping[str, Any]) -> bool:
    uses = usage.get("server_tool_use")
    return bool(uses) and any(map(count, fields(uses).values()))


def _searches(usage: Mapping[str, Any]) -> int | None:
    return count(fields(usage.get("server_tool_use")).get("web_search_requests"))


def _of_modality(details: object, modality: str) -> int | None:
    for entry in map(snake_fields, elements(details)):
        if string(entry.get("modality")).lower() == modality:
            return count(_first(entry, "token_count", "tokens"))
    return None


def _first(holder: Mapping[str, Any], *keys: str) -> object:
    for key in keys:
        if (value := holder.get(key)) is not None:
            return value
    return None


def _details(usage: Mapping[str, Any], *keys: str) -> Mapping[str, Any]:
    for key in keys:
        if details := usage.get(key):
            return fields(details)
    return {}


def _sum(first: int | None, second: int | None) -> int | None:
    return first if second is None else second + (first or 0)
