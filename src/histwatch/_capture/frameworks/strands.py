"""Strands Agents: a session is a conversation. With no session, an agent's list of messages is one."""

from typing import Any

from histwatch import _scope
from histwatch._capture.frameworks import mark_summary
from histwatch._capture.patching import Arguments, Integration, Keywords, Patch
from histwatch._capture.scoping import (
    argument,
    as_entry,
    as_side_call,
    framework_scope,
    history_id,
    outermost_run_scope,
    run_scope,
    scoped,
    side_call_in,
    with_own_history,
)
from histwatch._model import Scope

_OWNER = "strands"
_AGENT = "strands.agent.agent"
_DEFAULT_NAME = "Strands Agents"
_DEFAULT_ID = "default"


def _conversation_id(agent: Any) -> object:
    if session_id := getattr(agent._session_manager, "session_id", None):
        return session_id
    if _scope.current().source == "framework":  # a graph's session, or another framework's, holds this run
        return None
    is_new = not any(message["role"] == "assistant" for message in agent.messages)
    return history_id(agent, agent.messages, is_new, first_id=agent.session_id)


def _name(agent: Any) -> object:
    """Agents that share a session must differ in their ids, and need no names."""
    if agent.name != _DEFAULT_NAME:
        return agent.name
    return None if agent.agent_id == _DEFAULT_ID else agent.agent_id


@scoped
def _run(agent: Any, *_: Any) -> Scope:
    return with_own_history(outermost_run_scope(_OWNER, _conversation_id(agent), _name(agent)))


@scoped
def _summarise(_manager: Any, args: Arguments, kwargs: Keywords) -> Scope:
    """The app can ask for a summary between runs."""
    agent = argument(args, kwargs, 1, "agent")
    return side_call_in(run_scope(_OWNER, _conversation_id(agent), _name(agent)))


@scoped
def _node(graph: Any, args: Arguments, kwargs: Keywords) -> Scope:
    """The agents in a graph cannot have a session, but the graph can."""
    session_id = _scope.id_text(getattr(graph.session_manager, "session_id", None))
    return framework_scope(None, session_id, argument(args, kwargs, 0, "node").node_id)


@scoped
def _model_call(proxy: Any, *_: Any) -> Scope:
    """Only the agent's own loop gives the proxy an agent. Summarisers and memory extractors do not."""
    if proxy._agent is None:
        return Scope(side=True)
    if summary := getattr(proxy._agent.conversation_manager, "_summary_message", None):
        for block in summary["content"]:
            mark_summary(block.get("text"))
    return Scope(side=False)


INTEGRATION = Integration(
    name=_OWNER,
    distribution="strands-agents",
    patches=(
        Patch(_AGENT, "Agent.__call__", as_entry),
        Patch(_AGENT, "Agent.invoke_async", as_entry),
        Patch(_AGENT, "Agent.stream_async", _run),
        *(
            Patch(f"strands.multiagent.{team.lower()}", f"{team}.{name}", as_entry)
            for team in ("Graph", "Swarm")
            for name in ("__call__", "invoke_async", "stream_async")
        ),
        Patch("strands.multiagent.graph", "Graph._execute_node", _node),
        Patch("strands.models._model_proxy", "ModelProxy.stream", _model_call),
        Patch("strands.tools.executors._executor", "ToolExecutor._stream", as_side_call),
        Patch(
            "strands.agent.conversation_manager.summarizing_conversation_manager",
            "SummarizingConversationManager._generate_summary",
            _summarise,
        ),
    ),
)
