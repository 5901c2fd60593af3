"""Remove the oldest turns of a history that is larger than its budget."""

from collections.abc import Callable, Sequence
from typing import Any

from histwatch.history._mending import mend, with_valid_reasoning
from histwatch.history._plan import Trimmer
from histwatch.history._sizing import (
    Sized,
    check_arguments,
    default_budget,
    measure,
    ready_counter,
    required_limit,
    to_request,
)
from histwatch.history._steps import all_steps

Pin = Callable[[Any], bool]


class BudgetError(ValueError):
    """The parts of a request that cannot be removed are `excess` tokens above its budget."""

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
    """A new list of the same messages, without the oldest turns if the request is above its budget.

    System messages, the newest user message, the newest tool results and pinned messages stay. A tool call
    stays or leaves together with its results and its reasoning. An old call with no result is left out.
    So is signed thinking that the cut has made invalid.

    A trim removes a lot at once, so that trims are rare. You get the same messages whether you pass the
    full history, or the last result with the new messages added.

    Args:
        messages: The history, in any provider's format or as LangChain's messages.
        model: The model that they will be sent to.
        budget: The most input tokens that the whole request may take. By default 80% of the model's
            limit (60% if its tokens can only be estimated), minus the output that the request reserves.
        tools: The tools that will be sent.
        pin: A function that returns True for a message that must stay.
        **request: The call's other arguments that use tokens, such as `system`, `instructions`,
            `response_format` and `max_tokens`.

    Raises:
        BudgetError: What must stay does not fit.
        ValueError: No budget was given, and the model's limit is unknown.
    """
    check_arguments(request)
    if budget is not None:
        _check_budget(budget)
    parsed = to_request(messages, model, tools, request)
    sized = measure(parsed, ready_counter(parsed))
    if budget is None:
        budget = default_budget(required_limit(model, "budget"), sized.counter, parsed.max_output)
    return list(trimmed(sized, budget, pins(messages, pin)).request.items)


def pins(messages: Sequence[Any], pin: Pin | None) -> list[bool]:
    if not pin:
        return [False] * len(messages)
    return [bool(pin(message)) for message in messages]


def trimmed(sized: Sized, budget: int, pinned: Sequence[bool]) -> Sized:
    mended = mend(sized, pinned, may_remove=True)
    items = mended.sized.request.items
    kept = _kept_positions(mended.sized, budget, mended.pinned)
    return with_valid_reasoning(sized, [items[position] for position in kept])


def _kept_positions(sized: Sized, budget: int, pinned: Sequence[bool]) -> list[int]:
    """Replay the history from its start, and trim it as it would have been trimmed call by call."""
    room = budget - sized.fixed
    trimmer = Trimmer()
    kept: set[int] = set()
    for step in all_steps(sized, pinned):
        kept.update(step.positions)
        for removed in trimmer.add(step, room):
            kept.difference_update(removed.positions)
    if trimmer.tokens > room:
        raise _budget_error(sized, kept, budget)
    return sorted(kept)


def _check_budget(budget: object) -> None:
    # `isinstance` would accept True and False.
    if type(budget) is not int or budget < 1:
        raise ValueError(f"budget must be a whole number of tokens above 0, not {budget!r}")


def _budget_error(sized: Sized, kept: set[int], budget: int) -> BudgetError:
    tokens_by_name = {"the tools and instructions": sized.fixed}
    for position in sorted(kept):
        name = f"message {position + 1} ({sized.messages[position].role})"
        tokens_by_name[name] = sized.sizes[position]
    needed = sum(tokens_by_name.values())
    excess = needed - budget
    largest = max(tokens_by_name, key=lambda name: tokens_by_name[name])
    error = BudgetError(
        f"The parts of the request that cannot be removed take {needed:,} tokens, {excess:,} more than the "
        f"budget of {budget:,}. The largest is {largest}, with {tokens_by_name[largest]:,} tokens. "
        "Shorten it, or raise the budget."
    )
    error.excess = excess
    return error
