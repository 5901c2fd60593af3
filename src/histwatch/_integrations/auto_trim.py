"""The `auto_trim` setting: the only code that alters a call."""

import copy
from typing import Any

from histwatch import _scope
from histwatch._guard import Guard, say_once
from histwatch._model import Request
from histwatch._recorder import Call, Recorder
from histwatch._tokens.counter import counter_for
from histwatch.history._sizing import default_budget, measure
from histwatch.history._trim import BudgetError, kept_positions


def trimmed_call(request: Request, options: Any, recorder: Recorder) -> tuple[Call, Any] | None:
    """The call as trimmed and the client's options for it, or None to send the request as it is."""
    with Guard("trimming a request"):
        scope = _scope.current()
        if result := _trimmed(request, recorder, bool(scope.side)):
            items, removed = result
            key = "input" if request.api == "responses" else "messages"
            holder = "extra_json" if key in (options.extra_json or ()) else "json_data"
            options = copy.copy(options)
            setattr(options, holder, {**getattr(options, holder), key: items})
            return Call(request._replace(items=items), scope._replace(trimmed_tokens=removed)), options
    return None


def _trimmed(request: Request, recorder: Recorder, side: bool) -> tuple[list[Any], int] | None:
    """The items to send instead, and the tokens that this removes."""
    if side:
        return None  # what a summariser is not shown would be lost for good
    if request.previous_response_id or request.server_conversation:
        return None  # the provider holds the history
    limit = recorder.analyzer.limit_for(request.model, request.server)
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
