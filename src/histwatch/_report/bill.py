"""What some calls were billed, and how much of that paid for history that had been sent before."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass

from histwatch._prices import Usage, cost, is_billed, is_estimate, usage_of
from histwatch._prices.catalogue import Rates
from histwatch._printable import counted, shortened
from histwatch._record import CallRecord
from histwatch._report import prices, wording

_TRIFLE = 1e-12  # US dollars a token


@dataclass
class Bill:
    """Tokens and money leave out the failed calls that were not billed."""

    calls: int = 0
    input_tokens: int = 0
    cached_tokens: int = 0
    cache_written_tokens: int = 0
    output_tokens: int = 0
    cost: float | None = None  # US dollars, for the calls that have a price; None if none has
    cache_write_cost: float | None = None  # it is part of `cost`
    resent_tokens: int = 0  # history that an earlier call had sent, as far as `add_call` was told
    resent_cost: float = 0.0  # it is part of `cost`
    estimated_calls: int = 0  # their cost rests on our own count, or on the standard price for another tier
    unpriced_calls: int = 0
    unpriced_models: frozenset[str] = frozenset()

    def add_call(self, call: CallRecord, resent_tokens: int = 0) -> float | None:
        """Returns what the call cost, or None if that is not known."""
        self.calls += 1
        if not is_billed(call):
            return 0.0
        usage = usage_of(call)
        self.input_tokens += usage.input
        self.cached_tokens += usage.cached
        self.cache_written_tokens += usage.written
        self.output_tokens += usage.output or 0
        self.resent_tokens += resent_tokens
        rates = prices.rates_of(call, usage.input)
        paid = cost(rates, usage) if rates else None
        if rates is None or paid is None:
            self.unpriced_calls += 1
            if rates is None:
                self.unpriced_models |= {call.model}
            return None
        self.cost = (self.cost or 0.0) + paid
        self.resent_cost += _cost_of_resent(call, resent_tokens, usage, rates)
        if usage.written:
            self.cache_write_cost = prices.plus(self.cache_write_cost, rates.written * usage.written)
        if is_estimate(call):
            self.estimated_calls += 1
        return paid

    def add_bill(self, other: "Bill") -> None:
        if not other.calls:
            return
        self.calls += other.calls
        self.input_tokens += other.input_tokens
        self.cached_tokens += other.cached_tokens
        self.cache_written_tokens += other.cache_written_tokens
        self.output_tokens += other.output_tokens
        self.cost = prices.plus(self.cost, other.cost)
        self.cache_write_cost = prices.plus(self.cache_write_cost, other.cache_write_cost)
        self.resent_tokens += other.resent_tokens
        self.resent_cost += other.resent_cost
        self.estimated_calls += other.estimated_calls
        self.unpriced_calls += other.unpriced_calls
        if other.unpriced_models:
            self.unpriced_models |= other.unpriced_models

    @property
    def cost_in_words(self) -> str:
        """Such as "$1.20+", where some calls have no price."""
        return wording.money(self.cost) + ("+" if self.cost is not None and self.unpriced_calls else "")

    @property
    def size(self) -> float:
        """For the length of a bar: the cost, or a trifle by the input where there is no price."""
        return self.input_tokens * _TRIFLE if self.cost is None else self.cost

    @property
    def price_note(self) -> str:
        basis = "" if self.cost is None else f"Costs are {self.price_basis}."
        return f"{basis} {self.how_to_price}".strip()

    @property
    def price_basis(self) -> str:
        basis = f"at {prices.basis()}"
        if not self.cached_tokens:
            basis += ", with no cached tokens reported"
        if self.unpriced_calls:
            calls = counted(self.unpriced_calls, "call")
            basis += f"; this leaves out {calls} whose price or usage is not known"
        return basis

    @property
    def how_to_price(self) -> str:
        """It is empty if every call has a price."""
        if self.unpriced_models and not prices.available():
            return prices.HOW_TO_INSTALL
        if self.unpriced_models:
            model = shortened(min(self.unpriced_models), 60)
            others = len(self.unpriced_models) - 1
            models = f"{model} and {counted(others, 'other model')}" if others else model
            return (
                f"No price is known for {models}. Give one in US dollars for a million tokens: "
                f"--price {shlex.quote(f'{model}=INPUT,OUTPUT')}."
            )
        if self.unpriced_calls:
            advice = 'For chat streams, set stream_options={"include_usage": True}.'
            return f"Some calls reported no usage. {advice}"
        return ""

    @property
    def cache_use(self) -> str:
        """It is empty if no call used the provider's cache."""
        if not self.cached_tokens and not self.cache_written_tokens:
            return ""
        text = f"{self.cached_tokens:,} input tokens were read from the provider's cache"
        if self.cache_written_tokens:
            text += f", and {self.cache_written_tokens:,} were written to it"
            if self.cache_write_cost is not None:
                text += f". The writes cost {wording.money(self.cache_write_cost)}"
        return f"{text}."


def resent_tokens_of(calls: Sequence[CallRecord]) -> list[int]:
    """For each main call of a curve: the history that an earlier call had sent.

    The newest reply and tool results are not part of it.
    """
    resent = []
    sent_before = 0
    next_number: int | None = 1
    for call in calls:
        parts = call.parts
        is_next = call.call == next_number
        # If the call before this one is not in the source, all of the history is taken to be resent.
        resent.append(sent_before if is_next and sent_before < parts.history else parts.history)
        sent_before = parts.history + parts.current
        next_number = None if call.call is None else call.call + 1
    return resent


def _cost_of_resent(call: CallRecord, tokens: int, usage: Usage, rates: Rates) -> float:
    """A cache holds the start of a prompt: first what stands before the history, then the resent history."""
    if not usage.cached and not usage.written:
        return tokens * rates.input
    parts = call.parts
    start = parts.tool_schemas + parts.system + parts.memory + parts.state
    cached = min(max(usage.cached - start, 0), tokens)
    written = min(max(usage.cached + usage.written - start, 0), tokens) - cached
    return cached * rates.cached + written * rates.written + (tokens - cached - written) * rates.input
