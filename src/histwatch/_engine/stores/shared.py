"""Conversations that several processes share, through SQLite or Redis.

    begin(...)     read the conversations that some calls will probably need, and what others have learnt
    the steps      work on this process's own copies; a conversation that was not foreseen is read then
    commit()       write them all, if none has changed meanwhile. Else they are undone, and taken again

While the backend fails, the process goes on with its own copies alone.
"""

import os
import time
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import TypeVar

from histwatch import _guard
from histwatch._engine.stores.backend import VERSION_BYTES, Backend, Write
from histwatch._engine.stores.learnt import Learnt
from histwatch._engine.stores.memory import MemoryStore
from histwatch._engine.stores.packing import Saved, packed, unpacked, unpacked_conversation
from histwatch._hashing import text_hash, value_hash
from histwatch._state.conversation import Conversation, Key
from histwatch._state.live import Live
from histwatch._values import NO_INTEGERS, Hashes, decoder_of

_Answer = TypeVar("_Answer")

_SLOW_SECONDS = 0.5  # for one batch of calls; with a slower store, the calls would pile up
_SHORTEST_PAUSE_SECONDS = 0.05
_LONGEST_PAUSE_SECONDS = 5.0

_FIRST_LEASE_SECONDS = 5.0  # a reporter shows how often it collects only by collecting again
_LEASE_IN_COLLECTIONS = 2.5

_LIVE = decoder_of(tuple[int, Live])  # with a hash of the conversation's id


class SharedStore(MemoryStore):
    is_shared = True

    def __init__(self, capacity: int, backend: Backend, name: str, space: int) -> None:
        """`name` is for the log. `space` keeps this service and release apart from others."""
        super().__init__(capacity)
        self._backend = backend
        self._name = name
        self._space = space
        self._learnt = Learnt(self.profiles)

        self._pause_seconds = 0.0
        self._paused_until = 0.0
        self._reporter = os.urandom(8).hex()
        self._gap = 0.0  # between the last two collections
        self._collected_at: float | None = None
        self._has_left = False
        self._start_batch()

    def _start_batch(self) -> None:
        self._is_sharing = time.monotonic() >= self._paused_until
        self._waited_seconds = 0.0
        self._read: dict[int, tuple[bytes, Hashes]] = {}  # by key: the backend's version, and its links
        self._read_links: set[int] = set()
        self._replaced: dict[Key, Saved | None] = {}  # what this process had before the batch changed it

    # One batch of calls

    def begin(self, keys: Iterable[Key], links: Iterable[int]) -> None:
        self._start_batch()
        self._fetch(keys, links, with_learnt=True)

    def expect(self, links: Iterable[int]) -> None:
        self._fetch((), links)

    def named(self, id: str, curve: str | None = None) -> Conversation | None:
        self._fetch([(id, curve)], ())
        return super().named(id, curve)

    def linked(self, link: int) -> Sequence[Conversation]:
        if link not in self._read_links:
            self._fetch((), [link])
        if found := super().linked(link):
            self._fetch([each.key for each in found], ())  # another process may have taken them further
            return super().linked(link)
        return ()

    def save(self, conversation: Conversation, links: set[int]) -> None:
        key = conversation.key
        if key not in self._replaced:
            place = self._places.get(key)
            self._replaced[key] = Saved(place.conversation, place.links) if place else None
        super().save(conversation, links)

    def commit(self, is_last_try: bool) -> bool:
        if not self._is_sharing:
            return True
        is_written = self._ask(self._write)
        if is_written:
            self._learnt.note_saved()
            self._pause_seconds = 0.0 if self._is_sharing else self._pause_seconds
        if is_written is not False or is_last_try:
            return True
        self._undo()
        return False

    def _fetch(self, keys: Iterable[Key], links: Iterable[int], with_learnt: bool = False) -> None:
        if not self._is_sharing:
            return
        numbers = [number for number in map(self._number_of, keys) if number not in self._read]
        new_links = set(links) - self._read_links
        if not (numbers or new_links or with_learnt):
            return
        learnt_after = self._learnt.position if with_learnt else None
        read = self._ask(lambda: self._backend.read(numbers, self._in_space(new_links), learnt_after))
        if read is None:
            return
        if with_learnt:
            self._learnt.take(read.learnt, read.position)
        self._read_links |= new_links
        for number, state in read.states.items():
            if number not in self._read:
                self._take(number, state)
        for number in numbers:
            self._read.setdefault(number, (b"", NO_INTEGERS))

    def _take(self, number: int, state: bytes) -> None:
        saved = unpacked_conversation(state)
        self._read[number] = (state[:VERSION_BYTES], saved.links if saved else NO_INTEGERS)
        if saved is None:
            return
        place = self._places.get(saved.conversation.key)
        if place is None or _started_ns(place.conversation) <= _started_ns(saved.conversation):
            super().save(
                saved.conversation, set(saved.links)
            )  # else ours is from a time when the store failed

    def _write(self) -> bool:
        writes = []
        for key in self._replaced:
            place = self._places.get(key)
            if place is None:
                continue  # the batch has pushed it out of a very small store
            number = self._number_of(key)
            version, earlier_links = self._read.get(number, (b"", NO_INTEGERS))
            live = place.conversation.live
            write = Write(
                key=number,
                expected=version,
                state=packed(Saved(place.conversation, place.links)),
                added_links=self._in_space(set(place.links).difference(earlier_links)),
                removed_links=self._in_space(set(earlier_links).difference(place.links)),
                live=packed((text_hash(place.conversation.id), live)) if live else b"",
            )
            writes.append(write)
        learnt = self._learnt.changes()
        return not (writes or learnt) or self._backend.write(writes, learnt)

    def _undo(self) -> None:
        for key, saved in self._replaced.items():
            if saved:
                super().save(saved.conversation, set(saved.links))
            else:
                self.remove(key)
        self._learnt.undo()

    def _number_of(self, key: Key) -> int:
        return value_hash((self._space, key))

    def _in_space(self, links: Collection[int]) -> list[int]:
        return [link ^ self._space for link in links]

    # Faults

    def _ask(self, question: Callable[[], _Answer]) -> _Answer | None:
        began = time.monotonic()
        try:
            answer = question()
        except _guard.ours(Exception) as error:
            self._pause(_cause_of(error))
            return None
        self._waited_seconds += time.monotonic() - began
        if self._waited_seconds > _SLOW_SECONDS:
            self._pause(f"it took {self._waited_seconds:.1f} s to answer")
        return answer

    def _pause(self, cause: str) -> None:
        self._is_sharing = False
        self._pause_seconds = min(
            max(2 * self._pause_seconds, _SHORTEST_PAUSE_SECONDS), _LONGEST_PAUSE_SECONDS
        )
        self._paused_until = time.monotonic() + self._pause_seconds
        self._report(cause)

    def _report(self, cause: str) -> None:
        _guard.failures["using the store"] += 1
        _guard.say_once(
            "store fault",
            "histwatch cannot use its store %s (%s). Calls are still recorded from what this process knows, "
            "so their turns may be missing. It will try again by itself. Each fault is counted in "
            "histwatch.errors. This is logged once.",
            self._name,
            cause,
        )

    # The live gauges. The thread that collects metrics calls these.

    def live(self, now_ns: int) -> list[Live]:
        """One process reports all conversations, and the others none. So each is counted once."""
        if self._has_left:
            return []
        now = time.monotonic()
        earlier, self._collected_at = self._collected_at, now
        # Two meter providers may collect just after each other, so the longer of two gaps counts.
        gap_before, self._gap = self._gap, now - (earlier or now)
        lease_seconds = max(_LEASE_IN_COLLECTIONS * max(self._gap, gap_before), _FIRST_LEASE_SECONDS)
        if earlier is None:
            lease_seconds = max(_LEASE_IN_COLLECTIONS * _export_seconds(), lease_seconds)
        try:
            written = self._backend.live(self._reporter, lease_seconds)
        except _guard.ours(Exception) as error:
            self._report(_cause_of(error))
            return super().live(now_ns)
        entries = (unpacked(data, _LIVE) for data in written)
        return self._newest_live((entry for entry in entries if entry), now_ns)

    def leave(self) -> None:
        """The process will soon end. Another one takes over the gauges, and the store stays."""
        self._has_left = True
        with _guard.suppress(Exception):  # then the lease ends by itself
            if self._collected_at is not None and time.monotonic() >= self._paused_until:
                self._backend.resign(self._reporter)
        with _guard.suppress(Exception):
            self._backend.close()


def _started_ns(conversation: Conversation) -> int:
    return conversation.last.started_ns if conversation.last else 0


def _cause_of(error: BaseException) -> str:
    """Its message is left out, because it may quote the address with its password."""
    return getattr(error, "sqlite_errorname", None) or type(error).__name__


def _export_seconds() -> float:
    milliseconds = os.environ.get("OTEL_METRIC_EXPORT_INTERVAL", "")
    return int(milliseconds) / 1_000 if milliseconds.isdecimal() else 60.0
