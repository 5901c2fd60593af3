"""All that is kept of a conversation from one main call to the next."""

from dataclasses import dataclass
from typing import Any

from histwatch._follow.callers import Caller
from histwatch._follow.quotes import Exchanges
from histwatch._follow.snapshot import Snapshot
from histwatch._follow.stored_reply import ReplySnapshot
from histwatch._follow.system_diff import SystemSnapshot
from histwatch._measure.growth.trend import Trend
from histwatch._measure.size.size import Size
from histwatch._record import Block

_NO_EXCHANGES = Exchanges()


@dataclass(slots=True)
class StoredReply:
    """A reply that the provider keeps, and that a later request can name."""

    id_hash: int
    turn: int | None


@dataclass(slots=True)
class Links:
    """Hashes from the last few calls, oldest first, by which a later request finds its conversation."""

    endings: tuple[int, ...] = ()  # how the last two prompts ended
    exchanges: Exchanges = _NO_EXCHANGES
    stored_replies: tuple[StoredReply, ...] = ()


@dataclass(slots=True)
class LastCall:
    turn: int | None
    index: int | None  # among the conversation's main calls, from 1
    started_ns: int
    had_tools: bool
    caller: Caller
    agent: str | None
    question: int  # the last phrase of this turn's input; 0 if it has none
    canned_length: int
    has_history: bool  # its prompt had an earlier turn, or the provider held one

    system: SystemSnapshot
    snapshot: Snapshot
    reply: ReplySnapshot
    links: Links

    size: Size
    largest: tuple[Block, ...]
    trend: Trend
    remembered: Any  # by the findings, after this call

    @property
    def system_digest(self) -> int:
        return self.system.prompt.digest
