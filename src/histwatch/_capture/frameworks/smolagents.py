"""smolagents: an agent's memory is a conversation, until a run resets it."""

from collections.abc import Callable
from typing import Any

from histwatch import _scope
from histwatch._capture.patching import Arguments, Integration, Keywords, Patch
from histwatch._capture.scoping import (
    as_main_call,
    as_side_call,
    history_id,
    outermost_run_scope,
    scoped,
    side_call_in,
)
from histwatch._model import Scope

_OWNER = "smolagents"
_AGENTS = "smolagents.agents"


@scoped
def _run(agent: Any, *_: Any) -> Scope:
    steps = agent.memory.steps  # the new task is already in them
    return outermost_run_scope(_OWNER, history_id(agent, steps, is_new=len(steps) == 1), agent.name)


def _timeout(wrapped: Callable[..., Any], _: Any, args: Arguments, kwargs: Keywords) -> Any:
    """The model's code calls tools and managed agents in a thread, which does not inherit the run's scope."""
    in_thread = wrapped(*args, **kwargs)
    scope = _scope.current()
    if scope.owner != _OWNER:
        return in_thread

    def decorate(function: Callable[..., Any]) -> Any:
        def as_side_work(*args: Any, **kwargs: Any) -> Any:
            with _scope.entered(side_call_in(scope)):
                return function(*args, **kwargs)

        return in_thread(as_side_work)

    return decorate


INTEGRATION = Integration(
    name=_OWNER,
    distribution="smolagents",
    patches=(
        Patch(_AGENTS, "MultiStepAgent._run_stream", _run),
        Patch(_AGENTS, "MultiStepAgent._generate_planning_step", as_side_call),
        Patch(_AGENTS, "MultiStepAgent.provide_final_answer", as_side_call),
        Patch(_AGENTS, "ToolCallingAgent._step_stream", as_main_call),
        Patch(_AGENTS, "ToolCallingAgent.execute_tool_call", as_side_call),
        Patch(_AGENTS, "CodeAgent._step_stream", as_main_call),
        Patch("smolagents.local_python_executor", "LocalPythonExecutor.__call__", as_side_call),
        Patch("smolagents.local_python_executor", "timeout", _timeout),
    ),
)
