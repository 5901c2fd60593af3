"""Agno: the session of an agent or a team is a conversation."""

from typing import Any

from histwatch import _scope
from histwatch._cache import Cache
from histwatch._capture.patching import Arguments, Integration, Keywords, Patch
from histwatch._capture.scoping import (
    argument,
    as_side_call,
    outermost_run_scope,
    run_scope,
    scoped,
    side_call_in,
    with_own_history,
)
from histwatch._model import Scope

_OWNER = "agno"
_MAX_WAITING = 4096  # far more than wait for a thread at once

# Agno keeps memories in a thread, which does not inherit the run's scope. By the id() of the run's messages.
_waiting: Cache[int, Scope] = Cache(_MAX_WAITING)


@scoped
def _run(_: Any, args: Arguments, kwargs: Keywords) -> Scope | None:
    agent = args[0] if args else kwargs.get("agent") or kwargs["team"]
    session_id = kwargs["run_context"].session_id
    has_history = kwargs.get("add_history_to_context") or agent.add_history_to_context
    if has_history and session_id == _scope.current().conversation_id:  # a team's member with its own history
        return with_own_history(run_scope(_OWNER, session_id, agent.name))
    if not has_history and session_id == agent.session_id:
        session_id = None  # Agno makes up one id for the agent, and the app may pass it any user's history.
    return outermost_run_scope(_OWNER, session_id, agent.name)


@scoped
def _model_call(_model: Any, _args: Arguments, kwargs: Keywords) -> Scope | None:
    """Only the call that answers the user gets both. Summarisers, parsers and memory keepers do not."""
    if _scope.current().owner != _OWNER:
        return None
    return Scope(side=not ("run_response" in kwargs and "tools" in kwargs))


@scoped
def _hand_to_thread(_: Any, args: Arguments, kwargs: Keywords) -> None:
    _waiting.put(id(argument(args, kwargs, 1, "run_messages")), _scope.current())


@scoped
def _in_thread(_: Any, args: Arguments, kwargs: Keywords) -> Scope:
    return side_call_in(_waiting.get(id(argument(args, kwargs, 1, "run_messages"))) or Scope())


INTEGRATION = Integration(
    name=_OWNER,
    distribution="agno",
    patches=(
        *(
            Patch(f"agno.{package}._run", f"{prefix}{name}", _run)
            for package in ("agent", "team")
            for prefix in ("_", "_a")
            for name in ("run", "run_stream", "continue_run", "continue_run_stream")
        ),
        *(
            Patch("agno.models.base", f"Model.{name}", _model_call)
            for name in ("response", "aresponse", "response_stream", "aresponse_stream")
        ),
        *(
            Patch(f"agno.{package}._managers", f"{prefix}{name}", wrapper)
            for package, prefix in (("agent", ""), ("team", "_"))
            for name, wrapper in (
                ("start_memory_future", _hand_to_thread),
                ("start_learning_future", _hand_to_thread),
                ("make_memories", _in_thread),
                ("process_learnings", _in_thread),
            )
        ),
        Patch("agno.tools.function", "FunctionCall.execute", as_side_call),
        Patch("agno.tools.function", "FunctionCall.aexecute", as_side_call),
    ),
)
