"""LangChain and LangGraph: a run's config names its conversation."""

import dataclasses
import sys
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any

from histwatch import _scope
from histwatch._capture.frameworks import lookup, printed
from histwatch._capture.patching import Arguments, Integration, Keywords, Patch
from histwatch._capture.scoping import (
    as_entry,
    as_side_call,
    framework_scope,
    optional_argument,
    scoped,
    side_call_in,
)
from histwatch._model import Scope

_CONFIG = "langchain_core.runnables.config"
_MODELS = "langchain_core.language_models.chat_models"
_RUNNABLES = "langchain_core.runnables.base"
_SIDE_SOURCES = ("summarization", "tool_selection", "tool_emulation")  # langchain 1.7's middleware
_PREBUILT_NODES = ("model", "agent")  # of create_agent and create_react_agent
_PREBUILT_GRAPHS = ("langchain_create_agent", "deepagents")
# A larger item is data, which no app pastes whole, and printing it would cost more than the lookup.
_MAX_VALUES = 200
_MAX_PRINTED_CHARS = 20_000


def _scope_of(config: object) -> Scope | None:
    if not isinstance(config, Mapping):
        return None
    values = config.get("configurable") or {}
    name = _scope.id_text(values.get("thread_id")) or _scope.id_text(values.get("session_id"))
    owner = _owner(values)
    metadata = config.get("metadata") or {}
    if metadata.get("lc_source") in _SIDE_SOURCES:
        return side_call_in(framework_scope(owner, name, _agent(metadata)))
    if name or owner:
        return framework_scope(owner, name, _agent(metadata))
    return None


def _agent(metadata: Mapping[str, Any]) -> object:
    """The agent's own name, or else the graph's node."""
    if name := metadata.get("lc_agent_name"):
        return name
    node = metadata.get("langgraph_node")
    path = str(metadata.get("langgraph_checkpoint_ns") or "").split("|")  # "node:id" for each nested graph
    if node in _PREBUILT_NODES and len(path) > 1:  # the node that holds a prebuilt agent says more
        return path[-2].partition(":")[0]
    if metadata.get("ls_integration") in _PREBUILT_GRAPHS:
        return None  # its node is always "model", which names nothing in the app
    return node


def _owner(configurable: Mapping[str, Any]) -> str | None:
    if "__pregel_task_id" in configurable:
        return "langgraph"
    if "message_history" in configurable:  # set by RunnableWithMessageHistory
        return "langchain"
    return None


def _running() -> Scope | None:
    return _scope_of(sys.modules[_CONFIG].var_child_runnable_config.get())


@scoped
def _generate(_model: Any, _args: Arguments, kwargs: Keywords) -> Scope | None:
    """Middleware hands its config straight to the model, past the context variable."""
    return _scope_of({"metadata": kwargs.get("metadata")})


@scoped
def _graph_run(graph: Any, args: Arguments, kwargs: Keywords) -> Scope:
    config = optional_argument(args, kwargs, 1, "config")
    scope = _scope_of(config) or _scope_of(graph.config) or Scope()
    return dataclasses.replace(scope, owner="langgraph")


def _stored(found: Any) -> Iterator[object]:
    """The texts of what a store found: a list of items, one item, or None."""
    if not found:
        return
    items = found if isinstance(found, list) else [found]
    for item in items:
        values = _nested_values(item.value)
        characters = sum(len(value) for value in values if isinstance(value, str))
        if len(values) < _MAX_VALUES and characters < _MAX_PRINTED_CHARS:
            yield from printed(item.value)
        yield from values


def _nested_values(outermost: object) -> list[object]:
    values = [outermost]
    for value in values:  # the list grows while it is read
        if isinstance(value, dict | list | tuple):
            inside = value.values() if isinstance(value, dict) else value
            values += islice(inside, _MAX_VALUES - len(values))
    return values


_recall = lookup("memory", _stored)
_retrieve = lookup("retrieval", lambda documents: (getattr(each, "page_content", None) for each in documents))

# These go on in tasks or threads of their own.
_ENTRIES = (
    (_MODELS, "BaseChatModel.ainvoke"),
    *(
        (_RUNNABLES, f"Runnable.{name}")
        for name in ("astream_events", "batch", "abatch", "batch_as_completed", "abatch_as_completed")
    ),
    *((_RUNNABLES, f"RunnableSequence.{name}") for name in ("ainvoke", "astream", "abatch")),
    *((_RUNNABLES, f"RunnableParallel.{name}") for name in ("invoke", "ainvoke", "stream", "astream")),
    *(("langgraph.pregel", f"Pregel.{name}") for name in ("ainvoke", "stream", "astream")),
)

INTEGRATION = Integration(
    name="langgraph",
    distribution="langchain-core",
    patches=(
        *(Patch(_MODELS, f"BaseChatModel.{name}", _generate) for name in ("generate", "agenerate")),
        *(Patch("langchain_core.tools.base", f"BaseTool.{name}", as_side_call) for name in ("run", "arun")),
        *(
            Patch("langchain_core.retrievers", f"BaseRetriever.{name}", _retrieve)
            for name in ("invoke", "ainvoke")
        ),
        *(
            Patch(module, f"{store}.{name}", _recall)
            for module, store in (
                ("langgraph.store.base", "BaseStore"),
                ("langgraph.store.base.batch", "AsyncBatchedBaseStore"),
            )
            for name in ("get", "aget", "search", "asearch")
        ),
        *(Patch(module, target, as_entry) for module, target in _ENTRIES),
        # Before Python 3.11, LangGraph cannot hand its config to the tasks that it starts.
        *([Patch("langgraph.pregel", "Pregel.astream", _graph_run)] if sys.version_info < (3, 11) else []),
    ),
    probe=_running,
    module=_CONFIG,
    unwatched=("documents read straight from a vector store, with no retriever",),
)
