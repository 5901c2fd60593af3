"""What a call costs, at the user's prices or the list prices in genai-prices. Nothing is downloaded."""

import contextlib
import importlib.util
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import cache, lru_cache

from histwatch._record import CallRecord

# OpenTelemetry's names for providers, where genai-prices uses another name.
_PROVIDER_IDS = {"azure.ai.openai": "azure", "aws.bedrock": "aws", "mistral_ai": "mistral", "x_ai": "x-ai"}


@dataclass(frozen=True, slots=True)
class _Tier:
    """Prices in US dollars, for inputs of `start` tokens or more."""

    start: int
    per_call: float
    per_input: float
    per_cached: float
    per_written: float
    per_output: float


@dataclass(slots=True)
class Usage:
    """The tokens that a call is billed for."""

    input: int  # with those read from the cache and written to it
    cached: int = 0
    written: int = 0
    output: int | None = 0  # None where it is not known, as in a stream that reports no usage


_given: dict[str, _Tier] = {}  # by model


@contextlib.contextmanager
def given(options: Iterable[str]) -> Iterator[None]:
    """Inside the block, the prices of these `--price` options come before the list prices."""
    _given.update([_read_option(option) for option in options])
    try:
        yield
    finally:
        _given.clear()


def basis() -> str:
    return "your prices, or else list prices" if _given else "list prices"


def _read_option(option: str) -> tuple[str, _Tier]:
    model, _, numbers = option.rpartition("=")
    try:
        rates = [float(number) / 1e6 for number in numbers.split(",")]
    except ValueError:
        rates = []
    if not model or not 2 <= len(rates) <= 4 or not all(0 <= rate < math.inf for rate in rates):
        raise ValueError(
            "--price must be MODEL=INPUT,OUTPUT in US dollars for a million tokens, such as "
            f"my-model=0.5,1.5, not {option!r}"
        )
    rates += [rates[0]] * (4 - len(rates))  # without a price of their own, cached tokens cost as input does
    per_input, per_output, per_cached, per_written = rates
    return model, _Tier(
        start=0,
        per_call=0.0,
        per_input=per_input,
        per_cached=per_cached,
        per_written=per_written,
        per_output=per_output,
    )


@cache
def available() -> bool:
    return importlib.util.find_spec("genai_prices") is not None


def is_billed(call: CallRecord) -> bool:
    """A call that failed and reported no usage was not paid for."""
    if call.token_source == "reported":
        return True
    return not call.error and call.status != "overflow"


def as_recorded(call: CallRecord) -> float | None:
    """What the call cost. None if the price is not known."""
    if not is_billed(call):
        return 0.0
    return of_usage(call, usage_of(call))


def sum_if_known(values: Sequence[float | None]) -> float | None:
    """None if any value is unknown, or there is none."""
    known = [value for value in values if value is not None]
    return sum(known) if known and len(known) == len(values) else None


def plus(total: float | None, cost: float | None) -> float | None:
    """For a sum of the costs that are known. It is None until one is."""
    return total if cost is None else (total or 0.0) + cost


def usage_of(call: CallRecord) -> Usage:
    return Usage(
        input=call.billed_input_tokens or call.input_tokens,
        cached=call.billed_cached_tokens or call.cached_tokens or 0,
        written=call.cache_written_tokens or 0,
        output=call.output_tokens,
    )


def of_usage(call: CallRecord, usage: Usage) -> float | None:
    return of_call(call, usage.input, usage.cached, usage.output, usage.written)


def of_call(
    call: CallRecord, input_tokens: int, cached_tokens: int, output_tokens: int | None, written: int = 0
) -> float | None:
    """What these tokens would cost with this call's model."""
    model = priced_model(call)
    if model is None or output_tokens is None:
        return None
    return cost(model, call.provider, input_tokens, cached_tokens, output_tokens, written)


def of_cache_writes(call: CallRecord) -> float | None:
    """The part of the call's cost that paid for the tokens written to the cache."""
    model = priced_model(call)
    tier = _tier(model, call.provider, call.input_tokens) if model is not None else None
    return tier.per_written * (call.cache_written_tokens or 0) if tier else None


def priced_model(call: CallRecord) -> str | None:
    """The name under which the call's model has a price."""
    names = (call.response_model or call.model, call.model)
    for name in names:
        if name in _given:
            return name
    for name in names:
        if _tiers(name, call.provider):
            return name
    return None


def cost(
    model: str, provider: str, input_tokens: int, cached_tokens: int, output_tokens: int, written: int = 0
) -> float | None:
    """US dollars for one call, whose input includes the tokens read from the cache and written to it."""
    tier = _tier(model, provider, input_tokens)
    if tier is None:
        return None
    cached = min(cached_tokens, input_tokens)
    written = min(written, input_tokens - cached)
    return (
        tier.per_call
        + tier.per_input * (input_tokens - cached - written)
        + tier.per_cached * cached
        + tier.per_written * written
        + tier.per_output * output_tokens
    )


def _tier(model: str, provider: str, input_tokens: int) -> _Tier | None:
    if model in _given:
        return _given[model]
    for tier in _tiers(model, provider):
        if input_tokens >= tier.start:
            return tier
    return None


@lru_cache(maxsize=1024)
def _tiers(model: str, provider: str) -> list[_Tier]:
    """The tier for the largest inputs comes first."""
    if not available():
        return []
    # A compatible server is recorded as "openai" whoever runs it, so the model's name is also tried alone.
    for provider_id in (_PROVIDER_IDS.get(provider, provider), None):
        try:
            return _look_up(model, provider_id)
        except (LookupError, ValueError):
            continue
    return []


def _look_up(model: str, provider_id: str | None) -> list[_Tier]:
    """genai-prices takes 0.2 ms for each call. Its prices are linear within a tier, so ask once a tier."""
    import genai_prices

    def price(sent: int, cached: int = 0, written: int = 0, output: int = 0) -> Decimal:
        usage = genai_prices.Usage(
            input_tokens=sent, cache_read_tokens=cached, cache_write_tokens=written, output_tokens=output
        )
        return genai_prices.calc_price(usage, model, provider_id=provider_id).total_price

    one_token = genai_prices.calc_price(genai_prices.Usage(input_tokens=1), model, provider_id=provider_id)
    rates = vars(one_token.model_price).values()
    if not any(rates):  # the model is listed, but with no price
        raise LookupError(model)
    starts = {0}
    for rate in rates:
        starts.update(tier.start + 1 for tier in getattr(rate, "tiers", ()))
    tiers = []
    for start in sorted(starts, reverse=True):
        sent = max(start, 1)  # an input of no tokens cannot have a cached one
        base = price(sent)
        per_input = price(sent + 1) - base
        tier = _Tier(
            start=start,
            per_call=float(base - per_input * sent),
            per_input=float(per_input),
            per_cached=float(price(sent, cached=1) - base + per_input),
            per_written=float(price(sent, written=1) - base + per_input),
            per_output=float(price(sent, output=1) - base),
        )
        tiers.append(tier)
    return tiers
