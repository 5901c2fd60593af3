"""The conversations of one process, bounded in number and in memory, with the index of their links."""

from array import array
from collections import OrderedDict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from itertools import islice

from msgspec import Struct

from histwatch._state.conversation import Conversation, Key
from histwatch._state.live import LIVE_NS, Live
from histwatch._state.profile import Profiles
from histwatch._values import NO_INTEGERS, Hashes

_MAX_SNAPSHOT_BYTES = 42 << 20  # over all conversations; a message takes 26 bytes, or 66 with tools
_TABLES = 32  # Python rebuilds a table as it grows, and one large table would make that call slow
MAX_CANDIDATES = 4  # from each end of a link that many share, so that a look-up costs the same at any load


class _Place(Struct, eq=False, gc=False):
    """It holds a conversation's newest value, so that the index need not change with each call."""

    conversation: Conversation
    links: Hashes = NO_INTEGERS
    snapshot_bytes: int = 0


class MemoryStore:
    is_shared = False

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self.profiles = Profiles()
        self._places: OrderedDict[Key, _Place] = OrderedDict()  # the least recently saved is first
        self._snapshot_bytes = 0
        # Nearly every link belongs to one conversation, which has no dict around it, to save memory.
        self._index: list[dict[int, _Place | dict[_Place, None]]] = [{} for _ in range(_TABLES)]

    def __iter__(self) -> Iterator[Conversation]:
        return (place.conversation for place in self._places.values())

    # A store that is shared reads and writes in these four.

    def begin(self, keys: Iterable[Key], links: Iterable[int]) -> None:
        """Some calls are about to be analysed. They will probably ask for these keys and links."""

    def expect(self, links: Iterable[int]) -> None:
        pass

    def commit(self, is_last_try: bool) -> bool:
        """False if the calls must be analysed again, because another process has saved first."""
        return True

    def leave(self) -> None:
        pass

    def live(self, now_ns: int) -> list[Live]:
        """The newest main call of each conversation that has not ended. Any thread may ask."""
        conversations = [place.conversation for place in list(self._places.values())]
        return self._newest_live(((each.id, each.live) for each in conversations if each.live), now_ns)

    def _newest_live(self, by_conversation: Iterable[tuple[Hashable, Live]], now_ns: int) -> list[Live]:
        newest: dict[Hashable, Live] = {}  # a conversation can have several curves
        for conversation, live in by_conversation:
            other = newest.get(conversation)
            if now_ns - live.ended_ns < LIVE_NS and (other is None or other.ended_ns <= live.ended_ns):
                newest[conversation] = live
        return [live.as_known_at(now_ns, self.profiles.misses_calls) for live in newest.values()]

    def named(self, id: str, curve: str | None = None) -> Conversation | None:
        place = self._places.get((id, curve))
        return place.conversation if place else None

    def linked(self, link: int) -> Sequence[Conversation]:
        """The conversations that have a link, oldest first."""
        found = self._index[link % _TABLES].get(link)
        if found is None:
            return ()
        if isinstance(found, _Place):
            return (found.conversation,)
        if len(found) <= 2 * MAX_CANDIDATES:
            return [place.conversation for place in found]
        at_the_ends = [*islice(found, MAX_CANDIDATES), *islice(reversed(found), MAX_CANDIDATES)]
        return [place.conversation for place in at_the_ends]

    def save(self, conversation: Conversation, links: set[int]) -> None:
        key = (conversation.id, conversation.curve)
        place = self._places.get(key)
        if place is None:
            place = self._places[key] = _Place(conversation)
        self._places.move_to_end(key)
        place.conversation = conversation
        self._set_links(place, links)

        size = _snapshot_bytes(conversation)
        self._snapshot_bytes += size - place.snapshot_bytes
        place.snapshot_bytes = size
        while len(self._places) > self.capacity or (
            self._snapshot_bytes > _MAX_SNAPSHOT_BYTES and len(self._places) > 1
        ):
            self.remove(next(iter(self._places)))

    def remove(self, key: Key) -> None:
        if place := self._places.pop(key, None):
            self._snapshot_bytes -= place.snapshot_bytes
            self._set_links(place, set())

    def _set_links(self, place: _Place, links: set[int]) -> None:
        for link in links.symmetric_difference(place.links):
            table = self._index[link % _TABLES]
            found = table.get(link)
            if link in links:
                if found is None:
                    table[link] = place
                elif isinstance(found, _Place):
                    table[link] = {found: None, place: None}
                else:
                    found[place] = None
            elif found is place:
                del table[link]
            elif isinstance(found, dict):
                found.pop(place, None)
                if len(found) == 1:
                    table[link] = next(iter(found))
        place.links = array("q", list(links))


def _snapshot_bytes(conversation: Conversation) -> int:
    size = 0
    for call in (conversation.last, conversation.before_last):
        if call:
            size += len(call.snapshot.rows) + len(call.snapshot.details)
    if loop := conversation.side.loop:
        size += len(loop.rows) + len(loop.details)
    return size
