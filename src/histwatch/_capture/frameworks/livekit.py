"""LiveKit Agents: a session is a conversation, whichever of its agents is speaking."""

import sys
from typing import Any

from histwatch._capture.patching import Integration, Patch
from histwatch._capture.scoping import as_entry, framework_scope, object_id, scoped, side_call_in
from histwatch._capture.sockets import opens_connections
from histwatch._model import Scope

_OWNER = "livekit"


def _session() -> Scope:
    activity = sys.modules["livekit.agents.voice.agent_activity"]._AgentActivityContextVar.get(None)
    if activity is None:
        return Scope(owner=_OWNER)
    return framework_scope(_OWNER, object_id(activity.session), activity.agent.label)


@scoped
def _reply(*_: Any) -> Scope:
    return _session()


@scoped
def _side_call(*_: Any) -> Scope:
    return side_call_in(_session())


def _agent_now(session: Any) -> Scope:
    """A realtime connection can pass from one agent to the next."""
    return framework_scope(_OWNER, object_id(session), session.current_agent.label)


_start_activity = opens_connections(_agent_now, owner_of=lambda activity: activity.session)

INTEGRATION = Integration(
    name=_OWNER,
    distribution="livekit-agents",
    patches=(
        Patch("livekit.agents", "voice.generation._llm_inference_task", _reply),
        Patch("livekit.agents", "voice.agent_activity.AgentActivity._start_session", _start_activity),
        *(
            Patch("livekit.agents", f"voice.AgentSession.{name}", as_entry)
            for name in ("start", "generate_reply")
        ),
        Patch("livekit.agents", "llm.ChatContext._summarize", _side_call),
        Patch("livekit.agents.voice.keyterm_detection", "_detect_keyterms", _side_call, optional=True),
    ),
    unwatched=("OpenAI Live and Nova Sonic, whose sessions are in formats of their own",),
)
