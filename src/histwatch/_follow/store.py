"""The live conversations, bounded in number and in memory, and the index that finds them by their links."""

from array import array
from collections import OrderedDict
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

from histwatch._follow.callers import Caller
from histwatch._follow.last_call import LastCall
from histwatch._follow.snapshot import EMPTY, Snapshot
from histwatch._follow.summaries import SideReply
from histwatch._model import IdSource

_MAX_SIDE_CALLERS = 4  # that one conversation remembers
_MAX_SNAPSHOT_BYTES = 42 << 20  # over all conversations; a message takes 30 bytes, or 70 with tools
_TABLES = 32  # Python rebuilds a table as it grows, and one large table would make that call slow
_MAX_CANDIDATES = 4  # from each end of a link that many share, so that a look-up costs the same at any load

_Key = tuple[str, str | None]  # an id and a curve


@dataclass(slots=True, eq=False)
class Conversation:
    id: str
    source: IdSource
    curve: str | None = None  # names an agent that has a history of its own; None for the main one
    last: LastCall | None = None  # None until its first main call
    before_last: LastCall | None = None  # kept while the last call may still prove to be a side call
    remembered: Any = None  # by the findings, after the newest call, even one that was taken back

    # What is known of its side calls.
    side_callers: tuple[Caller, ...] = ()  # since the chat last went on
    side_snapshot: Snapshot = field(default_factory=lambda: EMPTY)  # so that a sub-agent's loop is followed
    side_replies: tuple[SideReply, ...] = ()  # the last few, which may come back as a summary

    # The store's own notes.
    links: Sequence[int] = ()
    snapshot_bytes: int = 0

    def add_side_caller(self, caller: Caller) -> None:
        if caller not in self.side_callers:
            self.side_callers = (*self.side_callers, caller)[-_MAX_SIDE_CALLERS:]

    def add_side_reply(self, side: SideReply) -> None:
        others = [each for each in self.side_replies if each.caller is not side.caller]
        self.side_replies = (*others, side)[-_MAX_SIDE_CALLERS:]


class Store:
    """It is not a Cache, because it has two bounds and must update its index when a conversation leaves."""

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self._by_id: OrderedDict[_Key, Conversation] = OrderedDict()  # the least recently used is first
        self._index = _LinkIndex()
        self._snapshot_bytes = 0

    def __len__(self) -> int:
        return len(self._by_id)

    def named(self, id: str, curve: str | None = None) -> Conversation | None:
        return self._by_id.get((id, curve))

    def linked(self, link: int) -> Sequence[Conversation]:
        """The conversations that have a link, oldest first."""
        return self._index.find(link)

    def save(self, conversation: Conversation, links: set[int]) -> None:
        size = _snapshot_bytes(conversation)
        self._snapshot_bytes += size - conversation.snapshot_bytes
        conversation.snapshot_bytes = size
        self._index.set_links(conversation, links)
        key = (conversation.id, conversation.curve)
        self._by_id[key] = conversation
        self._by_id.move_to_end(key)

        while self._is_too_full():
            _, oldest = self._by_id.popitem(last=False)
            self._snapshot_bytes -= oldest.snapshot_bytes
            self._index.set_links(oldest, set())

    def _is_too_full(self) -> bool:
        if len(self._by_id) > self.capacity:
            return True
        return self._snapshot_bytes > _MAX_SNAPSHOT_BYTES and len(self._by_id) > 1


def _snapshot_bytes(conversation: Conversation) -> int:
    size = conversation.side_snapshot.size_in_bytes
    for call in (conversation.last, conversation.before_last):
        if call:
            size += call.snapshot.size_in_bytes
    return size


class _LinkIndex:
    """Nearly every link belongs to one conversation, which is stored with no set around it to save memory."""

    def __init__(self) -> None:
        self._tables: list[dict[int, Conversation | dict[Conversation, None]]] = [{} for _ in range(_TABLES)]

    def __len__(self) -> int:
        return sum(map(len, self._tables))

    def find(self, link: int) -> Sequence[Conversation]:
        found = self._tables[link % _TABLES].get(link)
        if found is None:
            return ()
        if isinstance(found, Conversation):
            return (found,)
        if len(found) <= 2 * _MAX_CANDIDATES:
            return list(found)
        return [*islice(found, _MAX_CANDIDATES), *islice(reversed(found), _MAX_CANDIDATES)]

    def set_links(self, conversation: Conversation, links: set[int]) -> None:
        for link in links.symmetric_difference(conversation.links):
            if link in links:
                self._add(link, conversation)
            else:
                self._remove(link, conversation)
        conversation.links = array("q", links)  # a third of the memory of a tuple

    def _add(self, link: int, conversation: Conversation) -> None:
        table = self._tables[link % _TABLES]
        found = table.get(link)
        if found is None:
            table[link] = conversation
        elif isinstance(found, Conversation):
            table[link] = {found: None, conversation: None}
        else:
            found[conversation] = None

    def _remove(self, link: int, conversation: Conversation) -> None:
        table = self._tables[link % _TABLES]
        found = table[link]
        if isinstance(found, Conversation):
            del table[link]
            return
        del found[conversation]
        if len(found) == 1:
            table[link] = next(iter(found))
