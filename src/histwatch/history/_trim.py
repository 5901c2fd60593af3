"""Drop the oldest turns of a history that has outgrown its budget."""

from collections.abc import Callable, Sequence
from typing import Any

from histwatch.history._sizing import Sized, default_budget, measure, ready_counter, required_limit
from histwatch.history._steps import group
from histwatch.history._window import Window
from histwatch.history._wire import check_arguments, to_request

Pin = Callable[[Any], bool]


class BudgetError(ValueError):
    """What must stay in a request is larger than its budget, by `excess` tokens."""

    excess: int


def trim(
    messages: Sequence[Any],
    *,
    model: str,
    budget: int | None = None,
    tools: Sequence[Any] | None = None,
    pin: Pin | None = None,
    **request: Any,
) -> list[Any]:
    """A new list of the same messages, less the oldest turns if the request would pass its budget.

    System messages, the newest user message, the newest step and what is pinned stay. A tool call never
    parts from its results or its reasoning; one that already has is left out. Cuts are rare and deep, and
    fall in the same place whether this is given the full history or its own last result.

    Args:
        messages: openai chat, Responses, Anthropic or LangChain messages.
        model: The model that they will be sent to.
        budget: The most input tokens that the whole request may take. By default 80% of the model's
            window (60% if its vocabulary is not at hand), less the output that the request reserves.
        tools: The tools that will be sent.
        pin: Says of each message whether it must stay.
        **request: The call's other arguments that take up the window, such as `system`, `instructions`,
            `response_format` and `max_tokens`.

    Raises:
        BudgetError: What must stay does not fit.
        ValueError: No budget was given, and the model's window is unknown.
    """
    check_arguments(request)
    if budget is not None and (type(budget) is not int or budget < 1):
        raise ValueError(f"budget must be a whole number of tokens above 0, not {budget!r}")
    parsed = to_request(messages, model, tools, request)
    sized = measure(parsed, ready_counter(parsed))
    budget = budget or default_budget(required_limit(model, "budget"), sized.counter, parsed.max_output)
    return [messages[i] for i in kept_positions(sized, budget, pins(messages, pin))]


def pins(messages: Sequence[Any], pin: Pin | None) -> list[bool]:
    return [bool(pin and pin(message)) for message in messages]


def kept_positions(sized: Sized, budget: int, pinned: Sequence[bool]) -> list[int]:
    """Replay the history from its start, cutting as it would have been cut call by call."""
    steps, window = group(sized, pinned, to_send=True), Window()
    dropped = {gone.positions[0] for step in steps for gone in window.add(step, budget - sized.fixed)}
    kept = [i for step in steps if step.positions[0] not in dropped for i in step.positions]
    if sized.fixed + window.tokens > budget:
        raise _too_large(sized, kept, budget)
    return kept


def _too_large(sized: Sized, kept: Sequence[int], budget: int) -> BudgetError:
    needed = sized.fixed + sum(sized.sizes[i] for i in kept)
    tokens, largest = max(
        [
            (sized.fixed, "the tools and instructions beside the messages"),
            *((sized.sizes[i], f"message {i + 1} ({sized.messages[i].role})") for i in kept),
        ]
    )
    error = BudgetError(
        f"What must stay takes {needed:,} tokens, {needed - budget:,} more than the budget of {budget:,}. "
        f"The largest part is {largest}, at {tokens:,} tokens. Shorten it, or raise the budget."
    )
    error.excess = needed - budget
    return error
