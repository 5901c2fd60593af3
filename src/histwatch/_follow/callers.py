"""Learn what an app's callers do from the words that they are given."""

from histwatch._hashing import text_hash
from histwatch._prompt.message import ParsedMessage
from histwatch._prompt.observation import Observation
from histwatch._prompt.phrases import first_phrase, phrases_in
from histwatch._prompt.prompt import Prompt
from histwatch._state.conversation import Conversation
from histwatch._state.profile import INPUTS_TO_DECIDE, TIMES_IGNORED, Asked, Profile, Profiles
from histwatch._values import keep

_MAX_REMEMBERED = 1_024
_OPENING_CHARS = 48  # an app may add to its request from one time to the next
_CLOSING_CHARS = 600
_CLOSING_PHRASES = 4
_ANY_CALLER = ""  # one count serves all callers
_EVERYWHERE = ""  # no conversation has this id


def note_input(profiles: Profiles, caller: Profile, seen: Observation) -> None:
    """A router or a memory keeper is given the user's words alone, just before or after the chat is.

    Words are noted only for a while after an undecided caller's call, because each is a write to the store.
    """
    prompt = seen.prompt
    if not caller.answers and caller.inputs < INPUTS_TO_DECIDE and (seen.question or _closing_words(prompt)):
        caller.inputs += 1
        profiles.inputs_to_note[_ANY_CALLER] = INPUTS_TO_DECIDE
    if not profiles.inputs_to_note or len(profiles.by_name) < 2:
        return
    newest = prompt.newest_input()
    if newest is None:
        return
    if left := profiles.inputs_to_note.pop(_ANY_CALLER) - 1:
        profiles.inputs_to_note[_ANY_CALLER] = left
    is_in_chat = caller.answers or prompt.provider_holds_history or prompt.has_input_after_a_reply()
    phrases = {seen.question}
    if is_in_chat:  # the chat may add its own text after the user's words
        phrases.add(first_phrase(newest.message.text))
    else:
        phrases.update(_closing_words(prompt))
    for phrase in phrases:
        if phrase:
            _note_phrase(profiles, Asked(caller.name, is_in_chat), phrase)


def _closing_words(prompt: Prompt) -> list[int]:
    """The last phrases of a lone message. The app's own text may follow the user's words."""
    if len(prompt.items) != 1:
        return []
    phrases = phrases_in(prompt.message(0).text[-_CLOSING_CHARS:])
    return phrases[1:][-_CLOSING_PHRASES:]  # two chats may put the same words before every question


def _note_phrase(profiles: Profiles, asked: Asked, phrase: int) -> None:
    other = profiles.recent_inputs.get(phrase)
    if other and other.caller != asked.caller and other.is_in_chat != asked.is_in_chat:
        asked, alone = (asked, other) if asked.is_in_chat else (other, asked)
        profiles[alone.caller].note_ignored(TIMES_IGNORED)  # no handoff looks like this, so once is enough
    keep(profiles.recent_inputs, phrase, asked, _MAX_REMEMBERED)


def opening_of(request: ParsedMessage) -> int:
    return text_hash(request.message.text[:_OPENING_CHARS])


def note_discarded(profiles: Profiles, question: int, conversation: str) -> None:
    """Once, that may be a user's edit. If the same words come again, the app asks them on the side."""
    is_first = profiles.discarded_in.get(question) in (None, conversation)
    keep(profiles.discarded_in, question, conversation if is_first else _EVERYWHERE, _MAX_REMEMBERED)


def note_request_for_a_summary(profiles: Profiles, opening: int) -> None:
    """No edit looks like this, so once is enough."""
    keep(profiles.discarded_in, opening, _EVERYWHERE, _MAX_REMEMBERED)


def is_app_question(profiles: Profiles, asked: ParsedMessage, conversation: Conversation) -> bool:
    if profiles.discarded_in.get(asked.key) in (conversation.id, _EVERYWHERE):
        return True
    opening = opening_of(asked)
    last = conversation.last  # if its input opened alike, the app puts those words before every question
    return opening in profiles.discarded_in and last is not None and last.inputs.opening != opening


def forget_question(profiles: Profiles, question: int, prompt: Prompt) -> None:
    """The answer to it has come back as history."""
    profiles.discarded_in.pop(question, None)
    if newest := prompt.newest_input():
        profiles.discarded_in.pop(opening_of(newest), None)
