"""The conversations of one process, bounded in number and in memory, with the index of their links."""

from array import array
from collections import OrderedDict
from collections.abc import Iterator, Sequence
from itertools import islice

from msgspec import Struct

from histwatch._state.conversation import Conversation, Key
from histwatch._state.profile import Profiles
from histwatch._values import NO_INTEGERS, Hashes

_MAX_SNAPSHOT_BYTES = 42 << 20  # over all conversations; a message takes 30 bytes, or 70 with tools
_TABLES = 32  # Python rebuilds a table as it grows, and one large table would make that call slow
MAX_CANDIDATES = 4  # from each end of a link that many share, so that a look-up costs the same at any load


class _Place(Struct, eq=False, gc=False):
    """It holds a conversation's newest value, so that the index need not change with each call."""

    conversation: Conversation
    links: Hashes = NO_INTEGERS
    snapshot_bytes: int = 0


class MemoryStore:
    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self.profiles = Profiles()
        self._places: OrderedDict[Key, _Place] = OrderedDict()  # the least recently saved is first
        self._snapshot_bytes = 0
        # Nearly every link belongs to one conversation, which has no dict around it, to save memory.
        self._index: list[dict[int, _Place | dict[_Place, None]]] = [{} for _ in range(_TABLES)]

    def __iter__(self) -> Iterator[Conversation]:
        return (place.conversation for place in self._places.values())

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
            _, oldest = self._places.popitem(last=False)
            self._snapshot_bytes -= oldest.snapshot_bytes
            self._set_links(oldest, set())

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
