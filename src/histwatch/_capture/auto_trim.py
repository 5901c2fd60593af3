"""The `auto_trim` setting: the only code that alters a call."""

import copy
from dataclasses import dataclass
from typing import Any

from histwatch import _scope
from histwatch._engine.runtime import Runtime
from histwatch._formats import Format
from histwatch._guard import Guard, say_once
from histwatch._model import Request
from histwatch._tokens.counter import counter_for
from histwatch.history._sizing import default_budget, measure
from histwatch.history._trim import BudgetError, trimmed


@dataclass(frozen=True, slots=True)
class Trimmed:
    """What to send in place of the app's request."""

    options: Any  # a copy of the client's request options
    removed_tokens: int


@dataclass(frozen=True, slots=True)
class _Kept:
    request: Request
    removed_tokens: int


def trim(request: Request, wire_format: Format, options: Any, runtime: Runtime) -> Trimmed | None:
    """None means: send the request as it is."""
    with Guard("trimming a request"):
        if _scope.current().side:
            return None  # history that a summariser does not see would be missing from its summary
        if request.is_compaction:
            return None  # the same holds for the provider's own summariser
        if request.history != "resent":
            return None  # the provider holds the history
        if kept := _items_that_fit(request, runtime):
            return Trimmed(_with_history(options, wire_format, list(kept.request.items)), kept.removed_tokens)
    return None


def _with_history(options: Any, wire_format: Format, items: list[Any]) -> Any:
    """The app's `extra_body` wins over the rest of the body, so a history given there is replaced there."""
    holder = "extra_json" if wire_format.history_key in (options.extra_json or ()) else "json_data"
    options = copy.copy(options)
    setattr(options, holder, wire_format.with_items(getattr(options, holder), items))
    return options


def _items_that_fit(request: Request, runtime: Runtime) -> _Kept | None:
    limit = runtime.analyzer.limit_for(request.model, request.server)
    if limit is None:
        return None
    counter = counter_for(request.model, request.api, runtime.settings.tokenizer)
    sized = measure(request, counter)
    usual_budget = default_budget(limit, counter, request.max_output)
    room = limit.room(request.max_output)
    # The provider can shorten the history as the app asked only if we let it grow to that size.
    if request.provider_watermark and request.provider_watermark <= room:
        usual_budget = room
    if sized.total <= usual_budget:
        return None
    # If the usual budget cannot be met, trim to the limit itself, so that the provider accepts the call.
    # Even a history that fits the limit can hold thinking that was signed for an earlier, trimmed call.
    for budget in (usual_budget, room):
        try:
            kept = trimmed(sized, budget, [False] * len(request.items))
        except BudgetError as error:
            say_once(
                ("auto_trim", request.model), "auto_trim cannot bring a call within its budget. %s", error
            )
            continue
        if list(map(id, kept.request.items)) == list(map(id, request.items)):
            return None
        return _Kept(request=kept.request, removed_tokens=max(sized.total - kept.total, 0))
    return None
