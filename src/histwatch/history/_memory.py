"""Carry the summary of a conversation that has ended over to the next conversation."""

from collections.abc import MutableMapping, Sequence
from dataclasses import replace
from typing import Any

from histwatch._model import Message
from histwatch._prompt.tool_pairs import pair_calls
from histwatch.history._groups import groups_of, newest_compaction
from histwatch.history._keys import (
    key_of,
    names_in_history,
    remember_owner,
    replace_if_unchanged,
    summary_key,
)
from histwatch.history._notes import MEMORY, end_of_context, is_context, is_receipt, note_items, note_text
from histwatch.history._reasoning import with_valid_reasoning
from histwatch.history._sizing import Sized
from histwatch.history._summary import Appendix, key_facts_in
from histwatch.history._transcript import SummaryError, Transcript

# A save starts again only because another has finished, so this many can end at the same moment.
_MAX_ATTEMPTS = 100


class Saving:
    """One run of `save`. The caller summarises `begin()` and calls `finish`, until that returns True."""

    def __init__(
        self, sized: Sized, store: MutableMapping[str, str], key: str, appendix: Appendix, piece_tokens: int
    ) -> None:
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
        moved = [name for name in names_in_history(sized) if key_of(name) in store]
        remember_owner(store, key, moved)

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


def resumed(sized: Sized, store: MutableMapping[str, str], key: str) -> list[Any]:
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
