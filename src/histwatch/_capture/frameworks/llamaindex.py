"""LlamaIndex: the id that the app gave to a memory names its conversation."""

import weakref
from collections.abc import Callable, Iterator
from typing import Any

from histwatch._capture.frameworks import lookup
from histwatch._capture.patching import Arguments, Integration, Keywords, Patch
from histwatch._capture.scoping import (
    argument,
    as_entry,
    as_side_call,
    optional_argument,
    run_scope,
    scoped,
    side_call_in,
)
from histwatch._guard import Guard
from histwatch._model import Scope

_OWNER = "llamaindex"
_AGENTS = {"function_agent": "FunctionAgent", "react_agent": "ReActAgent", "codeact_agent": "CodeActAgent"}
_CONDENSING_ENGINES = {
    "condense_plus_context": "CondensePlusContextChatEngine",
    "condense_question": "CondenseQuestionChatEngine",
}
_ENGINES = {"simple": "SimpleChatEngine", "context": "ContextChatEngine", **_CONDENSING_ENGINES}
_DEFAULT_KEY = "chat_history"  # of every memory buffer that was given none
_READING = Guard("reading LlamaIndex's memory")

# Memories whose id LlamaIndex made up. Such an id does not name a conversation, because a server may build
# a memory for every request, or share one between users.
_unnamed: weakref.WeakValueDictionary[str, Any] = weakref.WeakValueDictionary()


def _new_memory(wrapped: Callable[..., Any], _: Any, args: Arguments, kwargs: Keywords) -> Any:
    memory = wrapped(*args, **kwargs)
    with _READING:
        if not optional_argument(args, kwargs, 0, "session_id"):
            _unnamed[memory.session_id] = memory
    return memory


def _scope_of(memory: Any, agent: object = None) -> Scope | None:
    memory = getattr(memory, "primary_memory", memory)
    if "session_id" in getattr(memory, "model_fields_set", ()):
        return run_scope(_OWNER, None if memory.session_id in _unnamed else memory.session_id, agent)
    key = getattr(memory, "chat_store_key", None)
    return run_scope(_OWNER, None if key == _DEFAULT_KEY else key, agent)


def _block_texts(blocks: dict[str, Any]) -> Iterator[object]:
    for content in blocks.values():
        if isinstance(content, str):
            yield content
        else:
            yield from (getattr(block, "text", None) for block in content)


@scoped
def _flush(memory: Any, _args: Arguments, _kwargs: Keywords) -> Scope:
    """Blocks extract facts from the messages that leave the memory."""
    return side_call_in(_scope_of(memory) or Scope())


def _patch(module: str, target: str, wrapper: Any) -> Patch:
    return Patch(f"llama_index.core.{module}", target, wrapper)


_step = scoped(lambda agent, args, kwargs: _scope_of(argument(args, kwargs, 3, "memory"), agent.name))
_chat = scoped(lambda engine, *_: _scope_of(engine._memory))
_retrieve = lookup("retrieval", lambda nodes: (getattr(each, "node", each).get_content() for each in nodes))
_summarise = lookup("summary", lambda message: [message.content])

INTEGRATION = Integration(
    name=_OWNER,
    distribution="llama-index-core",
    patches=(
        *(_patch(f"agent.workflow.{file}", f"{agent}.take_step", _step) for file, agent in _AGENTS.items()),
        _patch("agent.workflow.base_agent", "BaseWorkflowAgent.run", as_entry),
        _patch("agent.workflow.multi_agent_workflow", "AgentWorkflow.run", as_entry),
        _patch("agent.workflow.base_agent", "BaseWorkflowAgent._call_tool", as_side_call),
        _patch("agent.workflow.multi_agent_workflow", "AgentWorkflow._call_tool", as_side_call),
        *(
            _patch(f"chat_engine.{file}", f"{engine}.{name}", _chat)
            for file, engine in _ENGINES.items()
            for name in ("chat", "achat", "stream_chat", "astream_chat")
        ),
        *(
            _patch(f"chat_engine.{file}", f"{engine}.{name}", as_side_call)
            for file, engine in _CONDENSING_ENGINES.items()
            for name in ("_condense_question", "_acondense_question")
        ),
        _patch("memory.memory", "Memory.from_defaults", _new_memory),
        _patch("memory.memory", "Memory._manage_queue", _flush),
        _patch("memory.memory", "Memory._get_memory_blocks_content", lookup("memory", _block_texts)),
        _patch(
            "memory.chat_summary_memory_buffer",
            "ChatSummaryMemoryBuffer._summarize_oldest_chat_history",
            _summarise,
        ),
        _patch("base.base_retriever", "BaseRetriever.retrieve", _retrieve),
        _patch("base.base_retriever", "BaseRetriever.aretrieve", _retrieve),
    ),
)
