"""CrewAI: a conversational flow has a session. Any other flow's id lasts one run, so it is not used."""

from collections.abc import Callable
from typing import Any

from histwatch import _scope
from histwatch._guard import Guard
from histwatch._integrations.patching import Integration, Patch
from histwatch._integrations.scoping import Arguments, Keywords, as_side_call, run_scope, scoped
from histwatch._model import MarkKind, Scope

_OWNER = "crewai"
_MEMORY = "crewai.memory.unified_memory"
_EXECUTOR = "crewai.agents.agent_executor"
_KNOWLEDGE = "crewai.knowledge.knowledge"
_READING = Guard("reading what CrewAI retrieved")


@scoped
def _flow(flow: Any, args: Arguments, kwargs: Keywords) -> Scope | None:
    if not hasattr(flow, "handle_turn") or not flow._is_conversational_enabled():
        return None
    inputs = (args[0] if args else kwargs.get("inputs")) or {}
    return run_scope(_OWNER, inputs.get("id") or flow.flow_id)


@scoped
def _agent(*_: Any) -> Scope | None:
    return run_scope(_OWNER)


def _note(results: Any, text_of: Callable[[Any], str], kind: MarkKind) -> Any:
    with _READING:
        for result in results:
            _scope.marks.add_returned(text_of(result), kind)
    return results


def _recall(wrapped: Callable[..., Any], _: Any, args: Arguments, kwargs: Keywords) -> Any:
    with _scope.side_call():  # a deep recall asks the model to rewrite the query
        return _note(wrapped(*args, **kwargs), lambda match: match.record.content, "memory")


def _query(wrapped: Callable[..., Any], _: Any, args: Arguments, kwargs: Keywords) -> Any:
    return _note(wrapped(*args, **kwargs), lambda chunk: chunk["content"], "retrieval")


async def _aquery(wrapped: Callable[..., Any], _: Any, args: Arguments, kwargs: Keywords) -> Any:
    return _note(await wrapped(*args, **kwargs), lambda chunk: chunk["content"], "retrieval")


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
        Patch("crewai.flow.runtime", "Flow.kickoff_async", _flow),
        Patch(_EXECUTOR, "AgentExecutor.invoke", _agent),
        Patch(_EXECUTOR, "AgentExecutor.invoke_async", _agent),
        Patch(_MEMORY, "Memory.recall", _recall),
        Patch(_KNOWLEDGE, "Knowledge.query", _query),
        Patch(_KNOWLEDGE, "Knowledge.aquery", _aquery),
        *(Patch(module, target, as_side_call) for module, target in _SIDE_CALLERS),
    ),
    unwatched=("models that use neither the openai nor the anthropic package",),
)
