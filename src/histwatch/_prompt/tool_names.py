"""Which names of tools may be shown. A model can make up a name, and write the user's text into it."""

from array import array
from collections.abc import Iterable

from histwatch._hashing import text_hash, text_hashes
from histwatch._model import ToolCall
from histwatch._values import NO_INTEGERS, Hashes

_MAX_OFFERED = 512  # that one conversation remembers


class ToolNames:
    """The names that the app or the provider has offered in a conversation."""

    __slots__ = ("offered", "shows_all")

    def __init__(self, offered: Hashes = NO_INTEGERS, shows_all: bool = False) -> None:
        self.offered = offered
        self.shows_all = shows_all  # as in a report on a log, whose reader has the text anyway

    def add(self, names: Iterable[str]) -> None:
        self.add_earlier(array("q", text_hashes(names)))

    def add_earlier(self, earlier: Hashes) -> None:
        """Most calls offer the same tools as the last one. Their conversations then share one array."""
        if not self.offered:
            self.offered = earlier
        elif earlier != self.offered and not set(self.offered).issuperset(earlier):
            self.offered = array("q", dict.fromkeys([*self.offered, *earlier]))[:_MAX_OFFERED]

    def shown(self, call: ToolCall) -> str | None:
        if self.shows_all or call.is_providers or text_hash(call.name) in self.offered:
            return call.name
        return None
