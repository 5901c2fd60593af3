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

_LEASE_IN_COLLECTIONS = 2.5  # about as long as a collector keeps the gauges of a process that was killed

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
        self._unshared: set[Key] = set()  # the backend lacks what this process last did to them

        self._reporter = os.urandom(8).hex()
        self._collected_at: float | None = None
        self._reported: list[bytes] = []
        self._is_ending = False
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

    def remove(self, key: Key) -> None:
        self._unshared.discard(key)
        super().remove(key)

    def commit(self, is_last_try: bool) -> bool:
        is_written = self._ask(self._write) if self._is_sharing else None
        if is_written:
            self._unshared.difference_update(self._replaced)
            self._learnt.note_saved()
            self._pause_seconds = 0.0 if self._is_sharing else self._pause_seconds
        elif is_written is None or is_last_try:
            self._unshared.update(key for key in self._replaced if key in self._places)
            if is_written is False:
                self._report("other workers always saved the conversation first")
        else:
            self._undo()
            return False
        return True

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
        key = saved.conversation.key
        place = self._places.get(key)
        if place and _started_ns(place.conversation) > _started_ns(saved.conversation):
            return  # ours is from a time when the store failed
        self._unshared.discard(key)
        super().save(saved.conversation, set(saved.links))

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
            is_first_wait = "database is locked" in str(error) and not self._pause_seconds
            self._pause(_cause_of(error), is_logged=not is_first_wait)  # on a busy machine, that is usual
            return None
        self._waited_seconds += time.monotonic() - began
        if self._waited_seconds > _SLOW_SECONDS:
            self._pause(f"it took {self._waited_seconds:.1f} s to answer")
        return answer

    def _pause(self, cause: str, is_logged: bool = True) -> None:
        self._is_sharing = False
        self._pause_seconds = min(
            max(2 * self._pause_seconds, _SHORTEST_PAUSE_SECONDS), _LONGEST_PAUSE_SECONDS
        )
        self._paused_until = time.monotonic() + self._pause_seconds
        self._report(cause, is_logged)

    def _report(self, cause: str, is_logged: bool = True) -> None:
        _guard.failures["using the store"] += 1
        if not is_logged:
            return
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
        if not self._has_left:
            try:
                self._reported = self._backend.live(self._reporter, self._next_lease_seconds())
            except _guard.ours(Exception) as error:
                self._report(_cause_of(error))
                return self._live_without_the_backend(now_ns)
            self._has_left = self._is_ending
        return self._newest_live(self._reported_live(), now_ns)

    def _live_without_the_backend(self, now_ns: int) -> list[Live]:
        """What this process last reported, and what no other can know. Others may have cut them since."""
        places = [self._places.get(key) for key in list(self._unshared)]
        conversations = [place.conversation for place in places if place]
        unshared = [(text_hash(each.id), each.live) for each in conversations if each.live]
        newest = self._newest_live([*self._reported_live(), *unshared], now_ns)
        return [live.as_known_at(now_ns, misses_calls=True) for live in newest]

    def _next_lease_seconds(self) -> float:
        """A flush or a second provider collects out of turn, so a short gap tells nothing."""
        now = time.monotonic()
        earlier, self._collected_at = self._collected_at, now
        return _LEASE_IN_COLLECTIONS * max(now - (earlier or now), _export_seconds())

    def _reported_live(self) -> list[tuple[int, Live]]:
        return [entry for data in self._reported if (entry := unpacked(data, _LIVE))]

    def hand_over(self) -> None:
        """The process will soon end, so another one takes over the gauges.

        One that has never collected may still report them once, because all may be as short-lived.
        """
        if self._is_ending:
            return
        self._is_ending = True
        if self._collected_at is None:
            return
        self._has_left = True
        self._reported = []
        with _guard.suppress(Exception):  # then the lease ends by itself
            if time.monotonic() >= self._paused_until:
                self._backend.resign(self._reporter)

    def leave(self) -> None:
        """What is in the store stays."""
        self.hand_over()
        self._has_left = True
        with _guard.suppress(Exception):
            self._backend.close()


def _started_ns(conversation: Conversation) -> int:
    return conversation.last.started_ns if conversation.last else 0


def _cause_of(error: BaseException) -> str:
    """Its message is left out, because it may quote the address with its password."""
    return getattr(error, "sqlite_errorname", None) or type(error).__name__


def _export_seconds() -> float:
    milliseconds = os.environ.get("OTEL_METRIC_EXPORT_INTERVAL", "")
    return (int(milliseconds) / 1_000 if milliseconds.isdecimal() else 0) or 60.0
