"""Find the conversation of a call whose only id is one that the app gave to OpenTelemetry.

Such an id says less than ours. Sampling can hide it on some turns, a session can end in the middle of a chat,
and one session can hold several chats. So the id names the conversation, and the prompt still has a say.
"""

import os

from msgspec.structs import replace

from histwatch._follow import linking
from histwatch._model import OuterId
from histwatch._prompt.observation import Observation
from histwatch._state.conversation import Conversation, LastCall
from histwatch._state.profile import Profiles


def conversation_under(
    outer: OuterId, store: linking.Conversations, profiles: Profiles, seen: Observation
) -> Conversation:
    prompt = seen.prompt
    if outer.source == "session" and (held_as := prompt.request.server_conversation):
        return store.named(outer.id, held_as) or Conversation(outer.id, outer.source, curve=held_as)
    named = store.named(outer.id)
    if named and outer.source == "context":
        return named
    found = linking.find(store, profiles, prompt)
    if found and found.id == outer.id:
        return found
    # With no earlier reply, the match may be another user who opens with the same words.
    if found and (prompt.has_reply() or prompt.request.previous_response_id):
        if found.source in ("explicit", "framework"):
            return found
        return replace(found, id=outer.id, source=outer.source, curve=_new_curve() if named else None)
    if named and named.last and _is_another_chat(named.last, profiles, seen):
        return Conversation(outer.id, outer.source, curve=_new_curve())
    return named or Conversation(outer.id, outer.source)


def _is_another_chat(last: LastCall, profiles: Profiles, seen: Observation) -> bool:
    """Of a call that continues no chat. From any other caller, it is most likely a side call."""
    if seen.scope.side or (seen.caller != last.caller and not profiles[seen.caller].answers):
        return False
    # An app that stores no replies sends its last prompt again, with only a question added.
    return seen.prompt.has_reply() or not last.snapshot.is_start_of(seen.prompt)


def _new_curve() -> str:
    return f"chat-{os.urandom(4).hex()}"
