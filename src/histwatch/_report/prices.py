"""What the report's calls cost: at the prices that the user gives, or else at list prices."""

import contextlib
import math
from collections.abc import Iterable, Iterator, Sequence

from histwatch._prices import Usage as Usage
from histwatch._prices import cost, list_rates
from histwatch._prices import is_billed as is_billed
from histwatch._prices import is_estimate as is_estimate
from histwatch._prices import usage_of as usage_of
from histwatch._prices.catalogue import Rates, is_installed
from histwatch._record import CallRecord

HOW_TO_INSTALL = "List prices are not installed. To see costs, run: pip install genai-prices"

_given: dict[str, Rates] = {}  # by model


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


def _read_option(option: str) -> tuple[str, Rates]:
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
    return model, Rates(input=per_input, cached=per_cached, written=per_written, output=per_output)


def available() -> bool:
    """Whether list prices are installed. If not, show HOW_TO_INSTALL."""
    return is_installed()


def rates_of(call: CallRecord, input_tokens: int) -> Rates | None:
    """For an input of this size, with this call's model. None if it has no price."""
    if _given and (rates := _given.get(call.response_model or call.model) or _given.get(call.model)):
        return rates
    return list_rates(call, input_tokens)


def as_recorded(call: CallRecord) -> float | None:
    """What the call cost. None if the price is not known."""
    if not is_billed(call):
        return 0.0
    return of_usage(call, usage_of(call))


def of_usage(call: CallRecord, usage: Usage) -> float | None:
    """What these tokens would cost in this call."""
    rates = rates_of(call, usage.input)
    return cost(rates, usage) if rates else None


def of_call(
    call: CallRecord, input_tokens: int, cached_tokens: int, output_tokens: int | None, written: int = 0
) -> float | None:
    return of_usage(call, Usage(input_tokens, cached_tokens, written, output_tokens))


def sum_if_known(values: Sequence[float | None]) -> float | None:
    """None if any value is unknown, or there is none."""
    known = [value for value in values if value is not None]
    return sum(known) if known and len(known) == len(values) else None


def plus(total: float | None, cost: float | None) -> float | None:
    """For a sum of the costs that are known. It is None until one is."""
    return total if cost is None else (total or 0.0) + cost
