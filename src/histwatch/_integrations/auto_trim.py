"""The `auto_trim` setting: the one case in which histwatch alters a call."""

from typing import Any

from histwatch._guard import say_once
from histwatch._model import Request
from histwatch._recorder import Recorder
from histwatch._tokens.counter import counter_for
from histwatch.history._sizing import default_budget, measure
from histwatch.history._trim import BudgetError, kept_positions


def trimmed(request: Request, recorder: Recorder) -> tuple[list[Any], int] | None:
    """The items to send instead, and the tokens that this removes; None to send the call as it is."""
    if request.previous_response_id or request.server_conversation:
        return None  # the provider holds the history
    limit = recorder.analyzer.limit_for(request.model)
    if limit is None:
        return None
    counter = counter_for(request.model, request.api, recorder.settings.tokenizer)
    sized = measure(request, counter)
    # Where the budget is out of reach, it is still worth saving a call that the provider would refuse.
    for budget in (default_budget(limit, counter, request.max_output), limit.room(request.max_output)):
        if sized.total <= budget:
            return None
        try:
            kept = kept_positions(sized, budget, [False] * len(request.items))
        except BudgetError as error:
            say_once(
                ("auto_trim", request.model), "auto_trim cannot bring a call within its budget. %s", error
            )
        else:
            return [request.items[i] for i in kept], sum(sized.sizes) - sum(sized.sizes[i] for i in kept)
    return None
