"""Save, resume and forget what a store holds of a user.

    owner:ada    "ref-1f… 9c…"     the names in her histories
    index:9c…    "ref-7a… 03…"     the names that a summary replaced, with the index of the summary before
    block:ref-…  a moved text
    summary:ada  her saved summary, which lists her last documents
    progress:done-…  a summary that workers share, with the name of the one before

So all of a user's texts can be reached from the user's key.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from histwatch._model import Message
from histwatch._prompt.tool_pairs import pair_calls
from histwatch.history._mending import mend, with_valid_reasoning
from histwatch.history._notes import MEMORY, end_of_context, is_context, is_receipt, note_items, note_text
from histwatch.history._progress import NAME_OPENING, PROGRESS, earlier_names, names_of_beginnings
from histwatch.history._sizing import Sized
from histwatch.history._stand_ins import (
    Appendix,
    block_key,
    key_facts_in,
    names_in,
    reference_for,
    references_in,
)
from histwatch.history._steps import groups_of, newest_compaction
from histwatch.history._store import Store, erase, renew, replace_if_unchanged, texts_of, under
from histwatch.history._summarizer import SummaryError, Transcript

# A save starts again only because another has finished, so this many can end at the same moment.
_MAX_ATTEMPTS = 100

_SUMMARY = "summary:"
_OWNER = "owner:"
_INDEX = "index:"
_SHORTEST_MOVED_TEXT = 100  # in characters; every placeholder is longer


class Saving:
    """One run of `save`. The caller summarises `begin()` and calls `finish`, until that returns True."""

    def __init__(self, sized: Sized, store: Store, key: str, appendix: Appendix, piece_tokens: int) -> None:
        self._sized = sized
        self._store = store
        self._store_key = summary_key(key)
        self._appendix = appendix
        self._piece_tokens = piece_tokens
        self._said = [
            message
            for position, message in enumerate(sized.messages)
            if not is_context(message) and not is_receipt(sized.messages, position)
        ]
        self._saved: str | None = None
        self._attempts = 0
        names = names_in_history(sized)
        stored = texts_of(store, [key_of(name) for name in names])
        remember_owner(store, key, [name for name in names if key_of(name) in stored])

    def begin(self) -> Transcript:
        self._attempts += 1
        if self._attempts > _MAX_ATTEMPTS:
            raise SummaryError(
                f"The saved summary changed {_MAX_ATTEMPTS} times during this save. Call save() again."
            )
        # The store is read now, because another conversation may have saved since this one was resumed.
        self._saved = self._store.get(self._store_key)
        earlier = "\n".join(self._notes_by_text())
        return Transcript(self._said, earlier, self._piece_tokens, self._sized.counter.text)

    def finish(self, summary: str) -> bool:
        """False if another conversation has saved since `begin`. This summary would erase that one."""
        # A conversation in which nothing was said leaves the saved summary as it is.
        if not self._said:
            return True
        summarised = [*self._notes_by_text().values(), *self._said]
        facts = self._appendix.facts.with_earlier(self._facts_of_other_conversations())
        text = replace(self._appendix, facts=facts).added_to(summary, summarised)
        return replace_if_unchanged(self._store, self._store_key, self._saved, text)

    def _facts_of_other_conversations(self) -> list[str]:
        """The saved facts that this conversation never saw. Its app could not have asked to keep them."""
        memories = (MEMORY.unwrap(message) for message in self._sized.messages if MEMORY.is_in(message))
        seen = {fact for memory in memories for fact in key_facts_in(memory)}
        return [fact for fact in key_facts_in(self._saved or "") if fact not in seen]

    def _notes_by_text(self) -> dict[str, Message]:
        """The saved summary, and the history's own memory and summary. A text in both is listed once."""
        messages: Sequence[Message] = self._sized.messages
        if self._saved:
            messages = [Message("system", MEMORY.wrap(self._saved)), *messages]
        return {text: message for message in messages if (text := note_text(message)) is not None}


def resumed(sized: Sized, store: Store, key: str) -> list[Any]:
    """The request's items, with the saved summary after the system prompt. It replaces any earlier memory."""
    summary = store.get(summary_key(key))
    if summary is None:
        return list(sized.request.items)
    rest = _without_memory(sized)
    items = list(rest.request.items)
    place = _place_for_memory(rest)
    following = rest.messages[place] if place < len(items) else None
    items[place:place] = note_items(sized, MEMORY.wrap(summary), following)
    return list(with_valid_reasoning(sized, items).request.items)


def _without_memory(sized: Sized) -> Sized:
    items = []
    for position, item in enumerate(sized.request.items):
        start = position - 1 if is_receipt(sized.messages, position) else position
        if not MEMORY.is_in(sized.messages[start]):
            items.append(item)
    return sized.with_items(items)


def _place_for_memory(sized: Sized) -> int:
    """The model does not see what stands before the provider's own summary."""
    compaction = newest_compaction(sized)
    if compaction is None:
        return end_of_context(sized.messages)
    groups = groups_of(sized, pair_calls(sized.messages))
    return next(group.stop for group in groups if compaction in group)


def check_key(key: str) -> None:
    # A key of None or "" would become one memory that all users share.
    if not isinstance(key, str) or not key:
        raise ValueError(f"key must be a string that names the user or the conversation, not {key!r}")


def summary_key(key: str) -> str:
    check_key(key)
    return _SUMMARY + key


def index_key(name: str) -> str:
    return _INDEX + name


def key_of(name: str) -> str:
    """Where the store keeps what a reference, or the name of an index or of a history, stands for."""
    if name.startswith(NAME_OPENING):
        return PROGRESS + name
    return block_key(name) if name.startswith("ref-") else index_key(name)


def names_in_history(sized: Sized) -> list[str]:
    """What the history points to in the store, and the references that its whole texts would have there."""
    names = [name for message in sized.messages for name in names_in(message)]
    names += names_of_beginnings(mend(sized, [False] * len(sized.messages), may_remove=False).sized.messages)

    def note_reference(text: str) -> str:
        if len(text) >= _SHORTEST_MOVED_TEXT:
            names.append(reference_for(text))
        return text

    def note_picture(picture: str) -> str:
        names.append(reference_for(picture))
        return picture

    for item, message in zip(sized.request.items, sized.messages, strict=True):
        if message.role in ("user", "tool"):
            sized.wire_format.rewrite_text(item, note_reference)
            if message.media:
                sized.wire_format.replace_pictures(item, note_picture)
    return names


def remember_owner(store: Store, key: str, names: Iterable[str]) -> None:
    wanted = set(names)
    while wanted:
        listed = store.get(_OWNER + key)
        known = set((listed or "").split())
        if wanted <= known:
            renew(store, [_OWNER + key])  # the list must outlive a text that was stored again
            return
        if replace_if_unchanged(store, _OWNER + key, listed, " ".join(known | wanted)):
            return


def forget(store: Store, key: str, names: Iterable[str]) -> int:
    """Delete the key's summary and all that only it, or these names, lead to. Returns the number of texts."""
    saved = summary_key(key)
    indexes = {name: text.split() for name, text in under(_INDEX, store).items()}
    indexes |= {name: earlier_names(text) for name, text in under(PROGRESS, store).items()}
    held = _names_by_key(store)
    own = _reached([*names, *held.pop(key, [])], indexes)
    others = _reached([name for listed in held.values() for name in listed], indexes)
    # An app that passes its full history leaves an index for each earlier summary.
    own |= {name for name, listed in indexes.items() if listed and own.issuperset(listed)}
    gone = own - others
    keys = texts_of(store, [saved, *map(key_of, gone), _OWNER + key])
    # What leads to the texts goes last, so that after a failure a second try still finds them.
    erase(store, sorted(keys, key=lambda found: (found in (saved, _OWNER + key), found)))
    return sum(not found.startswith((_INDEX, _OWNER, PROGRESS)) for found in keys)


def _names_by_key(store: Store) -> dict[str, list[str]]:
    names = {key: references_in(summary) for key, summary in under(_SUMMARY, store).items()}
    for key, listed in under(_OWNER, store).items():
        names.setdefault(key, []).extend(listed.split())
    return names


def _reached(names: list[str], indexes: Mapping[str, list[str]]) -> set[str]:
    reached = set()
    while names:
        name = names.pop()
        if name not in reached:
            reached.add(name)
            names += indexes.get(name, [])
    return reached
