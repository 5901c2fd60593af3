"""pydantic-ai: the run context has the conversation's id, which the messages carry from run to run."""

import sys
from collections import OrderedDict
from collections.abc import Callable
from typing import Any

from histwatch._guard import Guard
from histwatch._integrations.patching import Integration, Patch
from histwatch._integrations.scoping import Arguments, Keywords, argument
from histwatch._model import Scope
from histwatch._scope import id_text

_OWNER = "pydantic-ai"
_MAX_RUNS = 4096  # far more than run at once in one process
_READING = Guard("reading a pydantic-ai run")

_nested: OrderedDict[str, Scope] = OrderedDict()  # by run id: runs that a tool or history processor started
_made_up: OrderedDict[str, Scope] = OrderedDict()  # by conversation id: those that may last only one run


def _probe() -> Scope | None:
    run = sys.modules["pydantic_ai._run_context"].get_current_run_context()
    if run is None:
        return None
    name = id_text(run.conversation_id)
    scope = _nested.get(run.run_id) or _made_up.get(run.conversation_id)
    scope = scope or Scope(name, "framework" if name else "inferred", _OWNER)
    return scope._replace(side=True) if run.tool_name else scope


def _note(runs: OrderedDict[str, Scope], key: str, scope: Scope) -> None:
    runs[key] = scope
    if len(runs) > _MAX_RUNS:
        runs.popitem(last=False)


def _resolve_run_id(wrapped: Callable[..., Any], _: Any, args: Arguments, kwargs: Keywords) -> Any:
    run_id = wrapped(*args, **kwargs)
    with _READING:
        if caller := _probe():
            _note(_nested, run_id, caller._replace(side=True))
    return run_id


def _resolve_conversation_id(wrapped: Callable[..., Any], _: Any, args: Arguments, kwargs: Keywords) -> Any:
    """An app that rebuilds its history from its own store gets a new id each turn, which names nothing."""
    name = wrapped(*args, **kwargs)
    with _READING:
        given, history = argument(args, kwargs, 0, "explicit"), argument(args, kwargs, 1, "message_history")
        if given is None and history and not any(m.conversation_id for m in reversed(history)):
            _note(_made_up, name, Scope(owner=_OWNER))
    return name


INTEGRATION = Integration(
    name=_OWNER,
    distribution="pydantic-ai-slim",
    patches=(
        Patch("pydantic_ai", "_agent_graph.resolve_run_id", _resolve_run_id),
        Patch("pydantic_ai", "_agent_graph.resolve_conversation_id", _resolve_conversation_id),
    ),
    probe=_probe,
    module="pydantic_ai",
    unwatched=("models that use neither the openai nor the anthropic package", "realtime sessions"),
)
