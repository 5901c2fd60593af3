"""pydantic-ai: the run context has the conversation's id, which the messages carry from run to run."""

import dataclasses
import sys
from collections.abc import Callable
from typing import Any

from histwatch._cache import Cache
from histwatch._capture import site
from histwatch._capture.patching import Arguments, Integration, Keywords, Patch
from histwatch._capture.scoping import agent_name, argument, as_entry, framework_scope, side_call_in
from histwatch._guard import Guard
from histwatch._model import CallSite, Scope
from histwatch._scope import id_text

_OWNER = "pydantic-ai"
_MAX_RUNS = 4096  # far more than run at once in one process
_READING = Guard("reading a pydantic-ai run")

# By run id: the scopes of runs that a tool or a history processor started.
_nested: Cache[str, Scope] = Cache(_MAX_RUNS)
# By conversation id: the scopes to use where pydantic-ai made up an id that may last only one run.
_made_up: Cache[str, Scope] = Cache(_MAX_RUNS)
# By run id. `Agent.run` must not be wrapped, because pydantic-ai names an agent from its caller's frame.
_entered_at: Cache[str, CallSite] = Cache(_MAX_RUNS)


def _probe() -> Scope | None:
    run = sys.modules["pydantic_ai._run_context"].get_current_run_context()
    if run is None:
        return None
    scope = _nested.get(run.run_id) or _made_up.get(run.conversation_id)
    if scope is None:
        scope = framework_scope(_OWNER, id_text(run.conversation_id))
    agent = agent_name(getattr(getattr(run, "agent", None), "name", None))
    scope = dataclasses.replace(scope, agent=agent, site=_entered_at.get(run.run_id) or scope.site)
    return side_call_in(scope) if run.tool_name else scope


def _resolve_run_id(wrapped: Callable[..., Any], _: Any, args: Arguments, kwargs: Keywords) -> Any:
    run_id = wrapped(*args, **kwargs)
    with _READING:
        if line := site.app_line():
            _entered_at.put(run_id, line)
        if caller := _probe():
            _nested.put(run_id, side_call_in(caller))
    return run_id


def _resolve_conversation_id(wrapped: Callable[..., Any], _: Any, args: Arguments, kwargs: Keywords) -> Any:
    """An app that rebuilds its history from its own store gets a new id each turn. Ignore such an id."""
    name = wrapped(*args, **kwargs)
    with _READING:
        given = argument(args, kwargs, 0, "explicit")
        history = argument(args, kwargs, 1, "message_history")
        if given is None and history and not any(m.conversation_id for m in reversed(history)):
            _made_up.put(name, Scope(owner=_OWNER))
    return name


INTEGRATION = Integration(
    name=_OWNER,
    distribution="pydantic-ai-slim",
    patches=(
        Patch("pydantic_ai", "_utils.run_until_complete", as_entry, optional=True),
        Patch("pydantic_ai", "_agent_graph.resolve_run_id", _resolve_run_id),
        Patch("pydantic_ai", "_agent_graph.resolve_conversation_id", _resolve_conversation_id),
    ),
    probe=_probe,
    module="pydantic_ai",
    unwatched=("realtime sessions",),
)
