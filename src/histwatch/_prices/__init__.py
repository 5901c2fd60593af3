"""What a call costs, in US dollars. The report and the cost counter both come here."""

from msgspec import Struct

from histwatch._model import Billing
from histwatch._prices.catalogue import Rates, Tariff, catalogue
from histwatch._record import CallRecord

# The parts in the usual order of a prompt, and then the reply.
COST_PARTS = (
    "tool_schemas", "system", "memory", "state", "history", "retrieval", "current", "other", "output",
)  # fmt: skip

_PLAIN = Billing()
_VOICE_APIS = ("realtime", "gemini_live")


class Usage(Struct, gc=False):
    """The tokens that a call is billed for."""

    input: int  # with those read from the cache and written to it
    cached: int = 0
    written: int = 0
    output: int | None = 0  # None where it was neither reported nor counted


def is_billed(call: CallRecord) -> bool:
    """A call that failed and reported no usage was not paid for."""
    if call.token_source == "reported":
        return True
    return not call.error and call.status != "overflow"


def usage_of(call: CallRecord) -> Usage:
    return Usage(
        call.billed_input_tokens or call.input_tokens,
        call.billed_cached_tokens or call.cached_tokens or 0,
        call.cache_written_tokens or 0,
        call.counted_output_tokens if call.output_tokens is None else call.output_tokens,
    )


def is_estimate(call: CallRecord) -> bool:
    """Whether the cost rests on our own count, or on a price that may not be the call's."""
    has_own_count = call.output_tokens is None or call.counted_output_tokens is not None
    if has_own_count or call.token_source != "reported":
        return is_billed(call)
    if call.billing is None:
        return call.api in _VOICE_APIS  # with no count of its audio, it is priced as text
    if call.billing.tier is None:
        return False
    tariff = catalogue.tariff(call, call.input_tokens)
    return tariff is not None and tariff.lacks_tier


def list_rates(call: CallRecord, input_tokens: int) -> Rates | None:
    """For an input of this size with this call's model, host, tier and time. None if there is no price."""
    tariff = catalogue.tariff(call, input_tokens)
    if tariff is None:
        return None
    if call.billing or (call.reasoning_tokens and tariff.reasoning != tariff.text.output):
        return _blended(tariff, call)
    return tariff.text


def _blended(tariff: Tariff, call: CallRecord) -> Rates:
    """The mean rates of this call's mix of tokens.

    If a quarter of the input is audio at $32 and the rest is text at $4, an input token costs $11. So a
    what-if that sends fewer tokens keeps the mix.
    """
    billing = call.billing or _PLAIN
    text = tariff.text
    usage = usage_of(call)
    fresh = max(usage.input - usage.cached - usage.written, 0)
    audio = billing.input_audio_tokens or 0
    cached_audio = max(billing.cached_audio_tokens or 0, audio - fresh)  # not every API reports it
    return Rates(
        input=_mean(text.input, fresh, (tariff.input_audio, max(audio - cached_audio, 0))),
        cached=_mean(text.cached, usage.cached, (tariff.cached_audio, cached_audio)),
        written=_mean(text.written, usage.written, (tariff.hour_written, billing.hour_written_tokens)),
        output=_mean(
            text.output,
            usage.output or 0,
            (tariff.output_audio, billing.output_audio_tokens),
            (tariff.output_image, billing.output_image_tokens),
            (tariff.reasoning, call.reasoning_tokens),
        ),
        call=text.call + tariff.search * (billing.searches or 0),
    )


def _mean(usual: float, total: int, *others: tuple[float, int | None]) -> float:
    """Of `total` tokens, some have other rates. Each of `others` is such a rate and its tokens."""
    mean = usual
    left = total
    for rate, tokens in others:
        if tokens and left:
            mean += (rate - usual) * min(tokens, left) / total
            left -= min(tokens, left)
    return mean


def cost(rates: Rates, usage: Usage) -> float | None:
    """None if the output is not known."""
    if usage.output is None:
        return None
    cached, written, fresh = _input_by_rate(usage)
    return (
        rates.call
        + rates.cached * cached
        + rates.written * written
        + rates.input * fresh
        + rates.output * usage.output
    )


def _input_by_rate(usage: Usage) -> tuple[int, int, int]:
    """The tokens read from the cache, those written to it, and the rest."""
    if not usage.cached and not usage.written:
        return 0, 0, usage.input
    cached = min(usage.cached, usage.input)
    written = min(usage.written, usage.input - cached)
    return cached, written, usage.input - cached - written


def cost_by_part(call: CallRecord, rates: Rates, usage: Usage) -> list[float]:
    """In the order of COST_PARTS. They add up to `cost`.

    A cache holds the start of a prompt, so the first parts get its rates. Fees and a hosted tool's further
    passes go to `other`.
    """
    parts = call.parts
    sizes = (
        parts.tool_schemas, parts.system, parts.memory, parts.state,
        parts.history, parts.retrieval, parts.current,
    )  # fmt: skip
    cached, written, fresh = _input_by_rate(usage)
    costs = []
    for tokens in sizes:
        amount = tokens * rates.input
        if tokens and (cached or written):
            own_cached = min(tokens, cached)
            own_written = min(tokens - own_cached, written)
            cached -= own_cached
            written -= own_written
            tokens -= own_cached + own_written
            amount = own_cached * rates.cached + own_written * rates.written + tokens * rates.input
        fresh -= tokens
        costs.append(amount)
    costs.append(rates.call + cached * rates.cached + written * rates.written + max(fresh, 0) * rates.input)
    costs.append((usage.output or 0) * rates.output)
    return costs
