"""The bounded set of live conversations, and the index that finds them by what they said."""

from collections import OrderedDict
from collections.abc import Sequence
from itertools import islice

from histwatch._analysis.ledger import EMPTY, Ledger
from histwatch._analysis.track import Track
from histwatch._model import IdSource

_MAX_ROW_BYTES = 42 << 20  # about 650,000 messages over all conversations
_SHARDS = 32  # one table of all links would stall a call, and strand megabytes, each time it is rebuilt
_CANDIDATES = 4  # from each end of a crowded link, so that a look-up costs the same at any load


class Conversation:
    __slots__ = (
        "aside",
        "earlier",
        "id",
        "links",
        "raised",
        "row_bytes",
        "side_heads",
        "side_question",
        "source",
        "summary_link",
        "track",
    )

    def __init__(self, id: str, source: IdSource) -> None:
        self.id, self.source = id, source
        self.track: Track | None = None  # None until its first main call
        self.earlier: Track | None = None  # the track before that call, if it may yet prove a side call
        self.side_heads: tuple[int, ...] = ()  # of calls that did
        self.side_question = 0  # the key of a question that the app asks on the side
        self.row_bytes = 0
        self.aside = EMPTY  # the last side call, so that a sub-agent's loop is not counted again
        self.summary_link = 0  # the last side call's reply, which may come back as a summary
        self.links: tuple[int, ...] = ()
        self.raised: tuple[str, ...] = ()  # finding codes


class Store:
    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self._by_id: OrderedDict[str, Conversation] = OrderedDict()
        self._by_link: list[dict[int, Conversation | dict[Conversation, None]]] = [{} for _ in range(_SHARDS)]
        self._row_bytes = 0

    def __len__(self) -> int:
        return len(self._by_id)

    def named(self, id: str) -> Conversation | None:
        return self._by_id.get(id)

    def linked(self, link: int) -> Sequence[Conversation]:
        """Conversations indexed under a link, oldest first."""
        found = self._by_link[link % _SHARDS].get(link)
        if found is None:
            return ()
        if isinstance(found, Conversation):
            return (found,)
        if len(found) <= 2 * _CANDIDATES:
            return list(found)
        return [*islice(found, _CANDIDATES), *islice(reversed(found), _CANDIDATES)]

    def save(self, conversation: Conversation, track: Track, aside: Ledger, links: set[int]) -> None:
        conversation.track, conversation.aside, earlier = track, aside, conversation.earlier
        row_bytes = len(track.ledger.rows) + len(aside.rows) + (len(earlier.ledger.rows) if earlier else 0)
        self._row_bytes += row_bytes - conversation.row_bytes
        conversation.row_bytes = row_bytes
        self._relink(conversation, links)
        self._by_id[conversation.id] = conversation
        self._by_id.move_to_end(conversation.id)
        while len(self._by_id) > self.capacity or (self._row_bytes > _MAX_ROW_BYTES and len(self._by_id) > 1):
            _, oldest = self._by_id.popitem(last=False)
            self._row_bytes -= oldest.row_bytes
            self._relink(oldest, set())

    def _relink(self, conversation: Conversation, links: set[int]) -> None:
        for link in links.symmetric_difference(conversation.links):
            index = self._by_link[link % _SHARDS]
            found = index.get(link)
            if found is None:
                index[link] = conversation
            elif found is conversation:
                del index[link]
            elif isinstance(found, Conversation):
                index[link] = {found: None, conversation: None}
            elif link in links:
                found[conversation] = None
            else:
                del found[conversation]
                if len(found) == 1:
                    index[link] = next(iter(found))
        conversation.links = tuple(links)
