"""AutoGen AgentChat: a team is a conversation, and so is the model context of an agent that works alone."""

import uuid
import weakref
from typing import Any

from histwatch._capture import site
from histwatch._capture.frameworks import lookup
from histwatch._capture.patching import Arguments, Integration, Keywords, Patch
from histwatch._capture.scoping import (
    as_entry,
    as_side_call,
    object_id,
    object_ids,
    run_scope,
    scoped,
    with_own_history,
)
from histwatch._model import Scope

_OWNER = "autogen"
_AGENT = "autogen_agentchat.agents"

_team_ids: weakref.WeakKeyDictionary[Any, str] = weakref.WeakKeyDictionary()  # by a member's model context


def _is_new(context: Any) -> bool:
    return not any(message.type == "AssistantMessage" for message in context._messages)


@scoped
def _team_run(team: Any, *_: Any) -> Scope:
    contexts = [member.model_context for member in team._participants if hasattr(member, "model_context")]
    if all(map(_is_new, contexts)):
        _team_ids.update(dict.fromkeys(contexts, uuid.uuid4().hex))
    return Scope(site=site.app_line())


@scoped
def _turn(agent: Any, _args: Arguments, _kwargs: Keywords) -> Scope | None:
    """A context that arrives with replies in it has no id: web servers rebuild one for every request."""
    context = agent.model_context
    if team_id := _team_ids.get(context):
        return with_own_history(run_scope(_OWNER, team_id, agent.name))
    if _is_new(context):
        object_ids.pop(context, None)
        object_id(context)
    return run_scope(_OWNER, object_ids.get(context), agent.name)


@scoped
def _replace_messages(context: Any, _args: Arguments, _kwargs: Keywords) -> None:
    """The context may now hold someone else's conversation."""
    object_ids.pop(context, None)
    _team_ids.pop(context, None)


_recall = lookup("memory", lambda events: (memory.content for event in events for memory in event.content))

INTEGRATION = Integration(
    name=_OWNER,
    distribution="autogen-agentchat",
    patches=(
        Patch(_AGENT, "BaseChatAgent.run", as_entry),
        Patch("autogen_agentchat.teams", "BaseGroupChat.run", as_entry),
        Patch("autogen_agentchat.teams", "BaseGroupChat.run_stream", _team_run),
        Patch(_AGENT, "AssistantAgent.on_messages_stream", _turn),
        Patch(_AGENT, "AssistantAgent._update_model_context_with_memory", _recall),
        Patch(_AGENT, "AssistantAgent._execute_tool_call", as_side_call),
        Patch("autogen_core.model_context", "ChatCompletionContext.load_state", _replace_messages),
        Patch("autogen_core.model_context", "ChatCompletionContext.clear", _replace_messages),
        Patch(
            "autogen_agentchat.teams",
            "_group_chat._selector_group_chat.SelectorGroupChatManager._select_speaker",
            as_side_call,
        ),
    ),
)
