"""CrewAI: a conversational flow has a session. Any other flow's id lasts one run, so it is not used."""

import weakref
from typing import Any

from histwatch._capture.frameworks import lookup
from histwatch._capture.patching import Arguments, Integration, Keywords, Patch
from histwatch._capture.scoping import as_entry, as_side_call, optional_argument, run_scope, scoped
from histwatch._guard import Guard
from histwatch._model import Scope

_OWNER = "crewai"
_MEMORY = "crewai.memory.unified_memory"
_EXECUTOR = "crewai.agents.agent_executor"
_KNOWLEDGE = "crewai.knowledge.knowledge"
_COPYING = Guard("reading a CrewAI agent's role")

_roles_of_copies: dict[object, object] = {}  # by the id of the copy


@scoped
def _flow(flow: Any, args: Arguments, kwargs: Keywords) -> Scope | None:
    if not hasattr(flow, "handle_turn") or not flow._is_conversational_enabled():
        return None
    inputs = optional_argument(args, kwargs, 0, "inputs") or {}
    return run_scope(_OWNER, inputs.get("id") or flow.flow_id)


@scoped
def _agent(executor: Any, *_: Any) -> Scope | None:
    return run_scope(_OWNER, agent=_written_role(executor.agent))


def _written_role(agent: Any) -> object:
    """CrewAI fills a run's inputs into a role such as "{topic} Researcher". They must not become a label."""
    inherited = _roles_of_copies.get(getattr(agent, "id", None))
    return inherited or getattr(agent, "_original_role", None) or getattr(agent, "role", None)


def _copy(wrapped: Any, agent: Any, args: Arguments, kwargs: Keywords) -> Any:
    """The copy of an agent that has run knows only the filled role."""
    copy = wrapped(*args, **kwargs)
    with _COPYING:
        if (role := _written_role(agent)) != agent.role:
            _roles_of_copies[copy.id] = role
            weakref.finalize(copy, _roles_of_copies.pop, copy.id, None)
    return copy


_recall = lookup("memory", lambda matches: (match.record.content for match in matches))
_query = lookup("retrieval", lambda chunks: (chunk["content"] for chunk in chunks))

_SIDE_CALLERS = (
    ("crewai.agent.core", "Agent._get_knowledge_search_query"),
    ("crewai.flow.conversational_mixin", "_ConversationalMixin._call_router_llm"),
    ("crewai.flow.runtime", "Flow._collapse_to_outcome"),
    ("crewai.llms.context_window", "_summarize_chunks"),
    ("crewai.tasks.llm_guardrail", "LLMGuardrail.__call__"),
    (_EXECUTOR, "AgentExecutor._execute_single_native_tool_call"),
    (_MEMORY, "Memory._encode_batch"),
    (_MEMORY, "Memory.extract_memories"),
)

INTEGRATION = Integration(
    name=_OWNER,
    distribution="crewai",
    patches=(
        Patch("crewai", "flow.runtime.Flow.kickoff_async", _flow),
        Patch("crewai", "flow.runtime.Flow.kickoff", as_entry),
        Patch("crewai.utilities.streaming", "create_frame_generator", as_entry),
        Patch(_EXECUTOR, "AgentExecutor.invoke", _agent),
        Patch(_EXECUTOR, "AgentExecutor.invoke_async", _agent),
        Patch("crewai.agents.agent_builder.base_agent", "BaseAgent.copy", _copy),
        Patch(_MEMORY, "Memory.recall", _recall),
        Patch(_KNOWLEDGE, "Knowledge.query", _query),
        Patch(_KNOWLEDGE, "Knowledge.aquery", _query),
        *(Patch(module, target, as_side_call) for module, target in _SIDE_CALLERS),
    ),
)
