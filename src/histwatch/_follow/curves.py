"""An agent that keeps a history of its own has a curve of its own, under the conversation's id."""

from histwatch._follow.hindsight import returned_side_reply
from histwatch._follow.linking import Conversations
from histwatch._follow.summaries import opening_phrases
from histwatch._prompt.message import REPLY, USER
from histwatch._prompt.observation import Observation
from histwatch._prompt.phrases import is_held
from histwatch._prompt.prompt import Prompt
from histwatch._state.conversation import Conversation, LastCall
from histwatch._state.profile import Profiles


def curve_of(store: Conversations, profiles: Profiles, chat: Conversation, seen: Observation) -> Conversation:
    """The chat itself, or the curve of the agent that makes this call."""
    last = chat.last
    prompt = seen.prompt
    scope = seen.scope
    if last is None or seen.caller == last.caller or scope.side or prompt.provider_holds_history:
        return chat
    if scope.agent and scope.agent == last.agent:
        return chat
    name = scope.agent or seen.caller
    own = store.named(chat.id, name)
    if scope.own_history and scope.agent:
        return own or Conversation(chat.id, chat.source, curve=name)
    if own and own.last and own.last.snapshot.is_start_of(prompt):
        return own
    if not (own or _starts_a_history(chat, last, profiles, seen)) or _shares_history(last, prompt):
        return chat
    return own or Conversation(chat.id, chat.source, curve=name)


def _starts_a_history(chat: Conversation, last: LastCall, profiles: Profiles, seen: Observation) -> bool:
    if seen.scope.side is False and seen.scope.agent and last.agent:
        return not _takes_over(last, seen.prompt)
    if not (last.has_history or profiles[last.caller].answers):
        return False  # the chat's own calls may be side calls
    caller = profiles[seen.caller]
    if returned_side_reply(chat, seen.prompt, caller) is None:
        return False
    caller.answers = True
    return True


def _takes_over(last: LastCall, prompt: Prompt) -> bool:
    """A handoff gives the next agent the user's question, or the chat so far as text."""
    if not last.reply.calls_tools:
        return False
    questions = [message.key for message in last.snapshot.messages() if message.kind == USER]
    if any(parsed.key in questions[-1:] for parsed in prompt.dialogue_newest_first()):
        return True
    return last.question != 0 and is_held([last.question], opening_phrases(prompt))


def _shares_history(last: LastCall, prompt: Prompt) -> bool:
    replies = {message.key for message in last.snapshot.messages() if message.kind == REPLY}
    replies.update(last.reply.keys)
    return any(parsed.key in replies for parsed in prompt.dialogue_newest_first())
