"""The OpenAI Agents SDK: a run's session names its conversation."""

from typing import Any

from histwatch import _scope
from histwatch._capture.patching import Arguments, Integration, Keywords, Patch, Wrapper
from histwatch._capture.scoping import agent_name, argument, as_entry, as_side_call, run_scope, scoped
from histwatch._guard import suppress
from histwatch._model import Scope

_OWNER = "openai-agents"


@scoped
def _run(_runner: Any, _args: Arguments, kwargs: Keywords) -> Scope | None:
    session = kwargs.get("session")
    if session is None and _scope.current().owner == _OWNER:
        return Scope(side=True)  # a hook, or a session that summarises, started this run inside another
    session_id = None
    with suppress(ValueError):  # a session that OpenAI holds has no id until its first run
        session_id = None if session is None else session.session_id
    return run_scope(_OWNER, session_id)


@scoped
def _model_call(*_: Any) -> Scope | None:
    """In a session this is a main call, although after a handoff its request can look like a side call."""
    scope = _scope.current()
    return Scope(side=False) if scope.owner == _OWNER and scope.source == "framework" else None


def _speaker(position: int) -> Wrapper:
    """A wrapper for a step of a run, whose argument at this position says which agent takes it."""

    def find(_: Any, args: Arguments, kwargs: Keywords) -> Scope:
        return Scope(agent=agent_name(argument(args, kwargs, position, "bindings").public_agent.name))

    return scoped(find)


INTEGRATION = Integration(
    name=_OWNER,
    distribution="openai-agents",
    patches=(
        Patch("agents", "run.Runner.run", as_entry),
        Patch("agents", "run_internal.run_loop.get_new_response", _speaker(0)),
        Patch("agents", "run_internal.run_loop.run_single_turn_streamed", _speaker(1)),
        Patch("agents", "run.AgentRunner.run", _run),  # run_sync comes here too
        Patch("agents", "run.AgentRunner.run_streamed", _run),  # its task inherits the scope
        Patch("agents", "OpenAIResponsesModel._fetch_response", _model_call),
        Patch("agents", "OpenAIChatCompletionsModel._fetch_response", _model_call),
        Patch("agents", "InputGuardrail.run", as_side_call),
        Patch("agents", "OutputGuardrail.run", as_side_call),
        Patch("agents", "run_internal.tool_execution._invoke_function_tool_with_metadata", as_side_call),
    ),
    unwatched=("RealtimeRunner, which opens its own WebSocket",),
)
