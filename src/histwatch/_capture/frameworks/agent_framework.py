"""Microsoft Agent Framework: the session given to a run names its conversation."""

import dataclasses
from collections.abc import Callable
from typing import Any

from histwatch import _scope
from histwatch._capture import site
from histwatch._capture.frameworks import mark_summary
from histwatch._capture.patching import Arguments, Integration, Keywords, Patch
from histwatch._capture.scoping import argument, as_entry, as_side_call, run_scope, scoped, side_call_in
from histwatch._guard import Guard
from histwatch._model import Scope

_OWNER = "agent-framework"
_AGENTS = "agent_framework._agents"
_COMPACTION = "agent_framework._compaction"
_READING = Guard("following an Agent Framework stream")


def _scope_of(agent: Any, _args: Arguments, kwargs: Keywords) -> Scope:
    return run_scope(_OWNER, getattr(kwargs.get("session"), "session_id", None), agent.name)


_whole_run = scoped(_scope_of)


def _run(wrapped: Callable[..., Any], agent: Any, args: Arguments, kwargs: Keywords) -> Any:
    if not kwargs.get("stream"):
        return _whole_run(wrapped, agent, args, kwargs)
    stream = wrapped(*args, **kwargs)  # it does its work only when it is read
    with _READING:
        scope = dataclasses.replace(_scope_of(agent, args, kwargs), site=site.app_line())
        stream.with_pull_context_manager(lambda: _scope.entered(scope))
    return stream


@scoped
def _providers(agent: Any, args: Arguments, kwargs: Keywords) -> Scope:
    """Context providers recall, store and compact. After a stream, they run outside its scope."""
    if _scope.current().owner == _OWNER:
        return Scope(side=True)
    return side_call_in(_scope_of(agent, args, kwargs))


@scoped
def _stored_history(_: Any, args: Arguments, kwargs: Keywords) -> None:
    _mark_summaries(argument(args, kwargs, 0, "context")["session_messages"])


@scoped
def _just_compacted(_: Any, args: Arguments, kwargs: Keywords) -> None:
    _mark_summaries(argument(args, kwargs, 0, "messages"))


def _mark_summaries(messages: list[Any]) -> None:
    for message in messages:
        if (message.message_id or "").startswith("summary_"):
            mark_summary(message.text)


INTEGRATION = Integration(
    name=_OWNER,
    distribution="agent-framework-core",
    patches=(
        Patch(_AGENTS, "Agent.run", as_entry),
        Patch(_AGENTS, "RawAgent.run", _run),
        Patch(_AGENTS, "RawAgent._prepare_session_and_messages", _providers),
        Patch(_AGENTS, "RawAgent._call_chat_client", _stored_history),
        Patch(_AGENTS, "BaseAgent._run_after_providers", _providers),
        Patch(_COMPACTION, "SummarizationStrategy.__call__", as_side_call),
        Patch(_COMPACTION, "project_included_messages", _just_compacted),
        Patch("agent_framework._tools", "FunctionTool.invoke", as_side_call),
    ),
)
