"""The OpenAI Agents SDK: a run's session names its conversation."""

import contextlib
from typing import Any

from histwatch._integrations.patching import Integration, Patch
from histwatch._integrations.scoping import Arguments, Keywords, as_side_call, run_scope, scoped
from histwatch._model import Scope

_OWNER = "openai-agents"


@scoped
def _run(_runner: Any, _args: Arguments, kwargs: Keywords) -> Scope | None:
    session, session_id = kwargs.get("session"), None
    with contextlib.suppress(ValueError):  # a session that OpenAI holds has no id until its first run
        session_id = None if session is None else session.session_id
    return run_scope(_OWNER, session_id)


INTEGRATION = Integration(
    name=_OWNER,
    distribution="openai-agents",
    patches=(
        Patch("agents.run", "AgentRunner.run", _run),  # run_sync comes here too
        Patch("agents.run", "AgentRunner.run_streamed", _run),  # its task inherits the scope
        Patch("agents.guardrail", "InputGuardrail.run", as_side_call),
        Patch("agents.guardrail", "OutputGuardrail.run", as_side_call),
        Patch("agents.run_internal.tool_execution", "_invoke_function_tool_with_metadata", as_side_call),
    ),
    unwatched=("RealtimeRunner, which opens its own WebSocket",),
)
