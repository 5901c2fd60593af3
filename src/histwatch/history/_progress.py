"""What earlier calls did to a history, in this process or in another that shares the store.

A compaction leaves two entries, each named by the hash of a history:

    progress:done-1f…   the history that it was given: the summary, and which messages it replaces
    progress:done-9c…   the history that it returned: nothing is left to do

Each names the entry before it, so `forget` reaches every summary of a conversation from either history.
"""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import msgspec
from msgspec import Struct

from histwatch._cache import Cache
from histwatch._guard import ours, say_once
from histwatch._hashing import value_hash
from histwatch._model import Message
from histwatch.history._notes import SUMMARY
from histwatch.history._store import Store, decoded, encoded, replace_if_unchanged, texts_of

PROGRESS = "progress:"
NAME_OPENING = "done-"
MAX_REMEMBERED = 2_000  # in a process; each takes a few kilobytes

_CLAIM = "summarising:"
CLAIM_SECONDS = 10.0  # the longest wait for another worker's summary; that worker may have been killed
_NAMES_AT_ONCE = 64  # the newest entry is seldom more messages back than this


@dataclass(frozen=True, slots=True)
class Progress:
    """What has been done to a history. Messages are named by their positions in it."""

    summary: str = ""
    summarised: frozenset[int] = frozenset()
    masked: frozenset[int] = frozenset()
    failed_at: int | None = None  # the length of the history when the summariser last failed


class _Entry(Struct):
    settings: str  # of the compactor; one with another model or watermark would have done something else
    earlier: str | None = None
    summary: bytes = b""  # JSON refuses a string that ends in half of an emoji
    summarised: frozenset[int] = frozenset()
    masked: frozenset[int] = frozenset()


def names_of_beginnings(messages: Sequence[Message]) -> list[str]:
    """A name for each beginning of the history, by the position of its last message."""
    names = []
    digest = 0
    for message in messages:
        # A system prompt may change on every call. It is never summarised, so its text does not matter.
        is_system_prompt = message.role == "system" and not SUMMARY.is_in(message)
        digest = value_hash((digest, None if is_system_prompt else _compared(message)))
        names.append(f"{NAME_OPENING}{digest:016x}")
    return names


def _compared(message: Message) -> object:
    calls = [(call.id, call.name, call.arguments) for call in message.tool_calls]
    return message.role, message.text, calls, message.tool_results, message.media, message.opaque


def earlier_names(stored: str) -> list[str]:
    """What a stored entry leads to."""
    entry = _entry_in(stored)
    return [entry.earlier] if entry and entry.earlier else []


def _entry_in(stored: str) -> _Entry | None:
    try:
        return msgspec.json.decode(stored, type=_Entry)
    except (msgspec.DecodeError, UnicodeError):  # it is damaged, or from a later release
        return None


class Journal:
    """The progress of one history. Sharing only saves money, so a store that fails is left alone."""

    def __init__(
        self, messages: Sequence[Message], recent: Cache[str, Progress], store: Store, settings: str
    ) -> None:
        self._messages = messages
        self._recent = recent
        self._store = store
        self._settings = settings
        self._names: list[str] = []
        self._earlier: str | None = None  # the longest shorter beginning that has an entry
        self._claim: str | None = None
        self._has_failed = False
        self.stored_names: list[str] = []  # of the newest entry, which leads to all the others

    def recall(self) -> Progress:
        """What was done to the longest known beginning of this history."""
        self._names = self._names or names_of_beginnings(self._messages)
        own = next(filter(None, map(self._recent.get, reversed(self._names))), Progress())
        if self._has_failed:
            return own
        try:
            shared = self._shared()
        except ours(Exception) as error:
            self._failed(error)
            return own
        is_further = (len(shared.summarised), len(shared.masked)) > (len(own.summarised), len(own.masked))
        return shared if is_further else own

    def _shared(self) -> Progress:
        self.stored_names.clear()
        for name, entry in self._entries_newest_first():
            if not self.stored_names:
                self._earlier = entry.earlier if name == self._names[-1] else name
                self.stored_names.append(name)
            if entry.settings == self._settings:
                return Progress(decoded(entry.summary), entry.summarised, entry.masked)
        return Progress()

    def _entries_newest_first(self) -> Iterator[tuple[str, _Entry]]:
        for end in range(len(self._names), 0, -_NAMES_AT_ONCE):
            names = self._names[max(end - _NAMES_AT_ONCE, 0) : end]
            texts = texts_of(self._store, [PROGRESS + name for name in names])
            for name in reversed(names):
                if (text := texts.get(PROGRESS + name)) and (entry := _entry_in(text)):
                    yield name, entry

    @property
    def name(self) -> str:
        return self._names[-1]

    def remember(self, progress: Progress, returned: Sequence[Message]) -> None:
        self._recent.put(self.name, progress)
        if progress.failed_at is None:
            return
        # An app that keeps our result will pass that next time, and the failure must be found from it too.
        messages_since = len(self._messages) - progress.failed_at
        failure = Progress(failed_at=max(len(returned) - messages_since, 0))
        self._recent.put(names_of_beginnings(returned)[-1], failure)

    def share(self, progress: Progress, returned: Sequence[Message]) -> None:
        if self._has_failed:
            return
        summary = encoded(progress.summary)
        given = _Entry(self._settings, self._earlier, summary, progress.summarised, progress.masked)
        try:
            # The entry with no text is first, so that none with text is ever out of the reach of `forget`.
            self._write(names_of_beginnings(returned)[-1], _Entry(self._settings, earlier=self.name))
            self._write(self.name, given)
        except ours(Exception) as error:
            self._failed(error)

    def _write(self, name: str, entry: _Entry) -> None:
        self._store[PROGRESS + name] = msgspec.json.encode(entry).decode()

    def claim(self, last_position: int) -> bool:
        """Say that we summarise the history up to here. False while another worker is doing so."""
        if self._has_failed:
            return True
        key = _CLAIM + self._names[last_position]
        try:
            since = self._store.get(key)
            if since and abs(time.time() - float(since)) < CLAIM_SECONDS:
                return False
            if not replace_if_unchanged(self._store, key, since, str(time.time())):
                return False
            self._claim = key
        except ours(Exception) as error:
            self._failed(error)
        return True

    def release(self) -> None:
        try:
            if self._claim:
                self._store.pop(self._claim, None)
        except ours(Exception) as error:
            self._failed(error)
        self._claim = None

    def _failed(self, error: Exception) -> None:
        self._has_failed = True
        kind = type(error).__name__
        say_once(
            ("sharing summaries", kind),
            "The compactor's store raised %s. No message was lost, but until the store works again, each "
            "worker pays for its own summaries. This is logged once.",
            kind,
        )
