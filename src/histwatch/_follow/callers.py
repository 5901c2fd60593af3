"""Learn what an app's callers do from the words that they are given."""

from histwatch._hashing import text_hash
from histwatch._prompt.message import ParsedMessage
from histwatch._prompt.observation import Observation
from histwatch._prompt.phrases import first_phrase
from histwatch._state.profile import TIMES_IGNORED, Asked, Profile, Profiles
from histwatch._values import keep

_MAX_REMEMBERED = 1_024
_OPENING_CHARS = 48  # an app may add to its request from one time to the next
_EVERYWHERE = ""  # no conversation has this id


def note_input(profiles: Profiles, caller: Profile, seen: Observation) -> None:
    """A router or a memory keeper is given the user's words alone, just before or after the chat is."""
    if len(profiles.by_name) < 2:
        return
    prompt = seen.prompt
    newest = prompt.newest_input()
    if newest is None:
        return
    if seen.question:
        caller.inputs += 1
    is_in_chat = caller.answers or prompt.provider_holds_history or prompt.has_input_after_a_reply()
    phrases = {seen.question}
    if is_in_chat:  # the chat may add its own text after the user's words
        phrases.add(first_phrase(newest.message.text))
    for phrase in phrases:
        if phrase:
            _note_phrase(profiles, Asked(caller.name, is_in_chat), phrase)


def _note_phrase(profiles: Profiles, asked: Asked, phrase: int) -> None:
    other = profiles.recent_inputs.get(phrase)
    if other and other.caller != asked.caller and other.is_in_chat != asked.is_in_chat:
        asked, alone = (asked, other) if asked.is_in_chat else (other, asked)
        profiles[alone.caller].times_ignored += TIMES_IGNORED  # no handoff looks like this, so once is enough
    keep(profiles.recent_inputs, phrase, asked, _MAX_REMEMBERED)


def opening_of(request: ParsedMessage) -> int:
    return text_hash(request.message.text[:_OPENING_CHARS])


def note_discarded(profiles: Profiles, question: int, conversation: str) -> None:
    """Once, that may be a user's edit. If the same words come again, the app asks them on the side."""
    is_first = profiles.discarded_in.get(question) in (None, conversation)
    keep(profiles.discarded_in, question, conversation if is_first else _EVERYWHERE, _MAX_REMEMBERED)


def is_app_question(profiles: Profiles, question: int, conversation: str) -> bool:
    return profiles.discarded_in.get(question) in (conversation, _EVERYWHERE)


def forget_question(profiles: Profiles, question: int) -> None:
    profiles.discarded_in.pop(question, None)
