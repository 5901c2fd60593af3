"""Google ADK: a session is a conversation, whichever of its agents is speaking."""

import hashlib
import re
from typing import Any

from histwatch._cache import Cache
from histwatch._capture.frameworks import mark_returned, mark_summary
from histwatch._capture.patching import Arguments, Integration, Keywords, Patch
from histwatch._capture.scoping import (
    agent_name,
    argument,
    as_entry,
    as_side_call,
    object_id,
    outermost_run_scope,
    scoped,
)
from histwatch._model import Scope

_OWNER = "google-adk"
_RUNNERS = "google.adk.runners"
_FLOWS = "google.adk.flows.llm_flows"
_PLACEHOLDER = re.compile(r"\{\s*([\w:]+)\??\s*\}")
_MAX_SESSIONS = 10_000  # as many as histwatch follows by default

_first_users: Cache[tuple[str, str], str] = Cache(_MAX_SESSIONS)  # by session service and session id


def _conversation_id(runner: Any, user: str, session: str) -> str:
    """A session's id is unique only for its user. If a second user has the same one, it gets a suffix."""
    digest = hashlib.sha256(repr((runner.app_name, user)).encode()).hexdigest()[:8]
    key = (object_id(runner.session_service), session)
    first = _first_users.get(key) or digest
    _first_users.put(key, first)
    return session if digest == first else f"{session}-{digest}"


@scoped
def _run(runner: Any, _args: Arguments, kwargs: Keywords) -> Scope:
    if session := kwargs.get("session"):  # the older way to call run_live
        name = _conversation_id(runner, session.user_id, session.id)
    else:
        name = _conversation_id(runner, kwargs.get("user_id", ""), kwargs.get("session_id", ""))
    return outermost_run_scope(_OWNER, name)


@scoped
def _live_agent(_flow: Any, args: Arguments, kwargs: Keywords) -> Scope:
    return Scope(agent=agent_name(argument(args, kwargs, 0, "invocation_context").agent.name))


@scoped
def _model_call(_flow: Any, args: Arguments, kwargs: Keywords) -> Scope:
    """This is a main call, although after a transfer its request can look like a side call."""
    context = argument(args, kwargs, 0, "invocation_context")
    for event in context.session.events:
        if compaction := event.actions.compaction:
            for part in compaction.compacted_content.parts or ():
                mark_summary(part.text)
    return Scope(side=False, agent=agent_name(context.agent.name))


@scoped
def _fill_instruction(_: Any, args: Arguments, kwargs: Keywords) -> None:
    """State whose key starts with "user:" outlives the session, so it is memory."""
    template = argument(args, kwargs, 0, "template")
    state = argument(args, kwargs, 1, "readonly_context").state
    for key in _PLACEHOLDER.findall(template):
        if key in state:
            mark_returned([str(state[key])], "memory" if key.startswith("user:") else "state")


INTEGRATION = Integration(
    name=_OWNER,
    distribution="google-adk",
    patches=(
        Patch(_RUNNERS, "Runner.run", as_entry),
        Patch(_RUNNERS, "Runner.run_async", _run),
        Patch(_RUNNERS, "Runner.run_live", _run),
        Patch(f"{_FLOWS}.base_llm_flow", "BaseLlmFlow.run_live", _live_agent),
        Patch(f"{_FLOWS}.base_llm_flow", "BaseLlmFlow._call_llm_async", _model_call),
        Patch(f"{_FLOWS}.base_llm_flow", "BaseLlmFlow._handle_before_model_callback", as_side_call),
        Patch(f"{_FLOWS}.base_llm_flow", "BaseLlmFlow._handle_after_model_callback", as_side_call),
        Patch(f"{_FLOWS}.prompt._instructions_utils", "_render_with_regex", _fill_instruction),
        Patch(f"{_FLOWS}.tools._caller", "_call_tool_async", as_side_call),
        Patch(
            "google.adk.apps.llm_event_summarizer", "LlmEventSummarizer.maybe_summarize_events", as_side_call
        ),
    ),
)
