"""Find the conversation that a request continues, when nobody gives its id."""

from collections.abc import Iterable, Sequence
from itertools import islice
from typing import Protocol

from histwatch._follow import common_text, quoting
from histwatch._follow.joining import COMPARED_MESSAGES, Strength, match_strength
from histwatch._hashing import text_hash, value_hash
from histwatch._prompt.message import REPLY, ParsedMessage
from histwatch._prompt.phrases import phrases_of_reply
from histwatch._prompt.prompt import Prompt
from histwatch._state.conversation import Conversation, Key
from histwatch._state.profile import Profiles
from histwatch._state.snapshot import Snapshot

_ENDING_KEYS = 3  # the messages that make a prompt's ending
_MAX_LOOKBACK = 96  # messages that other workers may have served since this one saw the conversation

# To search every long reply for phrases would hold up an event loop.
# So an older long reply is looked up only by its own hash and by the messages before it.
_ALWAYS_SEARCHED_MESSAGES = 4
_MAX_SEARCHED_CHARS = 3_000


class Conversations(Protocol):
    """What can be asked of a store."""

    def named(self, id: str, curve: str | None = None) -> Conversation | None: ...

    def linked(self, link: int) -> Sequence[Conversation]:
        """The conversations that have a link, oldest first."""

    def expect(self, links: Iterable[int]) -> None:
        """These links are about to be asked for. A store on another machine reads them all at once."""


def ending_of(snapshot: Snapshot) -> int:
    return value_hash(snapshot.last_keys(_ENDING_KEYS))


def all_links(conversation: Conversation) -> set[int]:
    """Every hash under which the store should find a conversation."""
    links: set[int] = set()
    for side in conversation.side.replies:
        links.update(side.reply.phrases[:1], side.reply.phrases[-1:])
    last = conversation.last
    if last is None:
        return links
    links.update(last.links.endings, last.reply.phrases[:2], last.links.exchanges.last_phrases())
    for stored in last.links.stored_replies:
        links.add(stored.id_hash)
    if last.reply.keys:
        links.add(last.reply.keys[-1])
        links.add(_reply_link(last.reply.keys[-1], last.system.prompt.digest))
    return links


def _reply_link(reply_key: int, system_digest: int) -> int:
    """With the system prompt, this tells apart many users who all got the same fixed reply."""
    return reply_key ^ system_digest


def likely_links(prompt: Prompt) -> list[int]:
    """Those that `find` asks for if the call is a usual one."""
    if previous := prompt.request.previous_response_id:
        return [text_hash(previous)]
    position = prompt.last_reply_position()
    if position is None:
        newest = _RecentDialogue(prompt).read(_ENDING_KEYS)
        return [_ending(newest, 0), *quoting.phrases_of(prompt).all]
    reply_key = prompt.at(position).key
    return [_reply_link(reply_key, prompt.system_digest), reply_key]


def find(store: Conversations, profiles: Profiles, prompt: Prompt) -> Conversation | None:
    previous = prompt.request.previous_response_id
    if not previous:
        return _search(store, profiles, prompt)
    if named := store.linked(text_hash(previous)):
        return named[0]
    # Another worker got that reply. Some apps also send the history, which can still show the conversation.
    found = _search(store, profiles, prompt) if prompt.has_reply() else None
    if found and found.last and common_text.is_a_greeting(found.last):
        return None  # leave it for the user whose next request names its reply
    return found


def _search(store: Conversations, profiles: Profiles, prompt: Prompt) -> Conversation | None:
    """The strongest evidence is first."""
    return (
        _by_extension(store, prompt)
        or _by_dialogue(store, profiles, prompt)
        or _by_quotes(store, profiles, prompt)
    )


def _by_extension(store: Conversations, prompt: Prompt) -> Conversation | None:
    """The prompt is a conversation's last prompt or its end, its reply, and something new. Most are."""
    position = prompt.last_reply_position()
    if position is None:
        return None
    found = store.linked(_reply_link(prompt.at(position).key, prompt.system_digest))
    for conversation in found:
        last = conversation.last
        if last and 0 < last.snapshot.length <= position and last.snapshot.is_start_of(prompt):
            return conversation
    if len(found) == 1 and (last := found[0].last) and not common_text.has_a_stock_reply(last):
        return found[0] if last.snapshot.slid_by(prompt) == last.snapshot.length - position > 0 else None
    return None


def _by_dialogue(store: Conversations, profiles: Profiles, prompt: Prompt) -> Conversation | None:
    """Go back through the dialogue, and stop at the first reply that leads to a good match."""
    dialogue = _RecentDialogue(prompt)
    tried: set[Key] = set()
    best: Conversation | None = None
    best_strength: Strength | None = None
    is_tie = False

    for age in range(_MAX_LOOKBACK):
        recent = dialogue.read(age + 1 + _ENDING_KEYS)
        if age >= len(recent):
            break
        links = _links_at(recent, age)
        store.expect(links)
        for link in links:
            for candidate in store.linked(link):
                if candidate.key in tried:
                    continue
                tried.add(candidate.key)
                oldest_first = dialogue.read(age + COMPARED_MESSAGES)[::-1]
                strength = _strength(candidate, profiles, oldest_first, prompt)
                if strength and (best_strength is None or strength > best_strength):
                    best = candidate
                    best_strength = strength
                    is_tie = False
                elif strength and strength == best_strength:
                    is_tie = not strength.follows_exactly  # of chats that are equal so far, any will do
        if best and best_strength and recent[age].kind == REPLY and not _may_be_a_step(best, best_strength):
            break
    return None if is_tie else best


def _may_be_a_step(found: Conversation, strength: Strength) -> bool:
    """A call with no history wrote the reply, as when it words a tool's result. The chat may be older."""
    return not (strength.follows_exactly or found.last is None or found.last.has_history)


def _strength(
    candidate: Conversation, profiles: Profiles, dialogue: Sequence[ParsedMessage], prompt: Prompt
) -> Strength | None:
    last = candidate.last
    if last is None:
        return None
    strength = match_strength(last, profiles[last.caller], dialogue, prompt)
    earlier = candidate.before_last  # the last call may have been a side call
    if strength is None and earlier and not common_text.is_a_greeting(earlier):
        return match_strength(earlier, profiles[earlier.caller], dialogue, prompt)
    return strength


class _RecentDialogue:
    """A prompt's dialogue, newest first. It is parsed only as far back as it is needed."""

    def __init__(self, prompt: Prompt) -> None:
        self._unread = prompt.dialogue_newest_first()
        self._read: list[ParsedMessage] = []

    def read(self, at_least: int) -> list[ParsedMessage]:
        self._read += islice(self._unread, max(at_least - len(self._read), 0))
        return self._read


def _links_at(newest_first: Sequence[ParsedMessage], age: int) -> list[int]:
    """The links that a conversation would have if its last call had ended at this message."""
    links = []
    if age == 0:  # a retry
        links.append(_ending(newest_first, 0))
    parsed = newest_first[age]
    if parsed.kind != REPLY:
        return links
    links += [parsed.key, _ending(newest_first, age + 1)]
    if age < _ALWAYS_SEARCHED_MESSAGES or len(parsed.message.text) < _MAX_SEARCHED_CHARS:
        links += phrases_of_reply([parsed.message])[-1:]
    return links


def _ending(newest_first: Sequence[ParsedMessage], age: int) -> int:
    return value_hash([parsed.key for parsed in newest_first[age : age + _ENDING_KEYS]])


def _by_quotes(store: Conversations, profiles: Profiles, prompt: Prompt) -> Conversation | None:
    """The conversation of whose words the prompt holds the most. In a tie it is none."""
    phrases = quoting.phrases_of(prompt)
    store.expect(phrases.all)
    candidates = {found.key: found for phrase in phrases.all for found in store.linked(phrase)}
    strengths = {key: quoting.strength(found, profiles, prompt, phrases) for key, found in candidates.items()}
    most = max(strengths.values(), default=0)
    leaders = [key for key, strength in strengths.items() if strength == most]
    return candidates[leaders[0]] if most and len(leaders) == 1 else None
