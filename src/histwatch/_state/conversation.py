"""A conversation: all that is known of the calls that share a history.

A step makes a new Conversation and leaves the old one as it was. So a call can be taken back, and a store can
see whether another worker has saved the conversation meanwhile.
"""

from array import array
from collections.abc import Iterator, Sequence
from typing import Any

from msgspec import field

from histwatch._model import IdSource
from histwatch._prompt.reply import ReplySnapshot
from histwatch._prompt.system_prompt import SystemPrompt
from histwatch._record import Block, TurnBasis
from histwatch._state.curve import Size, Trend
from histwatch._state.live import Live
from histwatch._state.snapshot import Snapshot
from histwatch._values import NO_INTEGERS, Hashes, Value

_KEPT_PHRASES = 6  # of each earlier reply
_KEPT_EXCHANGES = 6  # how far back an edit or a summariser's quote can reach
_ROW = 1 + _KEPT_PHRASES

Key = tuple[str, str | None]  # a conversation's id and curve


class Exchange(Value):
    """A reply, and the question that it answered."""

    question: int  # its last phrase; 0 if it has none
    phrases: Sequence[int]  # the last few of the reply; never empty


class Exchanges(Value):
    """The last few, oldest first. They share one array, which takes a third of the memory of objects."""

    rows: Hashes = NO_INTEGERS  # each row is a question, zeros, and the reply's phrases

    def with_one_more(self, question: int, phrases: Hashes) -> "Exchanges":
        kept = phrases[-_KEPT_PHRASES:]
        start = array("q", [question] + [0] * (_KEPT_PHRASES - len(kept)))
        return Exchanges(self.rows[-(_KEPT_EXCHANGES - 1) * _ROW :] + start + kept)

    def last_phrases(self) -> Hashes:
        return self.rows[_ROW - 1 :: _ROW]

    def __len__(self) -> int:
        return len(self.rows) // _ROW

    def __iter__(self) -> Iterator[Exchange]:
        for start in range(0, len(self.rows), _ROW):
            question, *phrases = self.rows[start : start + _ROW]
            yield Exchange(question, [phrase for phrase in phrases if phrase])


class StoredReply(Value):
    """A reply that the provider keeps, and that a later request can name."""

    id_hash: int
    turn: int | None


class Links(Value):
    """Hashes from the last few calls, oldest first, by which a later request finds its conversation."""

    endings: tuple[int, ...] = ()  # how the last two prompts ended
    exchanges: Exchanges = field(default_factory=Exchanges)
    stored_replies: tuple[StoredReply, ...] = ()


class DoubtedInput(Value):
    """A user message that was counted as a turn, and may yet prove to be the app's own."""

    shape: int
    key: int
    after: int  # the key of the message before it


class Inputs(Value):
    opening: int = 0  # a hash of how this turn's input begins
    doubted: tuple[DoubtedInput, ...] = ()  # the last few


class Inferred(Value):
    """What a system prompt holds with no mark or heading, told by how long its sentences live."""

    # The tokens that each part gains. State and retrieval lose the history that stands under their headings.
    state: int = 0
    memory: int = 0
    retrieval: int = 0
    summary: int = 0

    quoted: Hashes = NO_INTEGERS  # of the sentences that are history
    added: Hashes = NO_INTEGERS  # of those that came later, and took the place of no other
    signs: tuple[int, ...] = ()  # the labels and ends of the sentences that changed last
    revision: int = 0  # of the template with which it was read
    may_be_memory: bool = False  # it has text of its own, which has yet to last for a turn

    @property
    def tokens(self) -> int:
        return self.state + self.memory + self.retrieval + self.summary


NOTHING_INFERRED = Inferred()


class LastBlock(Value):
    """A block that stood beside the last question."""

    lead_in: int
    key: int
    length: int
    ends: tuple[int, ...]
    stays: int  # turns in a row in which it did not change
    turns: int  # turns in a row that had such a block


class SystemSnapshot(Value):
    """A conversation's system prompt, and what its versions so far have shown."""

    prompt: SystemPrompt
    stable_lines: Hashes  # of the lines that have never changed
    inferred: Inferred = field(default_factory=lambda: NOTHING_INFERRED)
    sentence_copies: int = 0  # of its most repeated sentence

    @classmethod
    def first(cls, prompt: SystemPrompt) -> "SystemSnapshot":
        return cls(prompt, stable_lines=prompt.instruction_hashes)


class LastCall(Value):
    """A main call, as the next one needs it. Each group of fields is worked out in the folder named."""

    # _prompt
    started_ns: int
    caller: str
    agent: str | None
    had_tools: bool
    forced_tool: bool
    reply: ReplySnapshot

    # _follow
    turn: int | None
    turn_basis: TurnBasis | None
    index: int | None  # among the conversation's main calls, from 1
    question: int  # the last phrase of this turn's input; 0 if it has none
    inputs: Inputs
    examples_length: int
    has_history: bool  # its prompt had an earlier turn, or the provider held one
    system: SystemSnapshot
    snapshot: Snapshot
    links: Links

    # _measure
    size: Size
    largest: tuple[Block, ...]
    trend: Trend

    # _findings
    remembered: Any


class SideReply(Value):
    caller: str
    question: int  # the key of the last user message of its prompt
    reply: ReplySnapshot  # it has keys


class SideCalls(Value):
    """What is known of a conversation's side calls."""

    callers: tuple[str, ...] = ()  # since the chat last went on
    replies: tuple[SideReply, ...] = ()  # the last few, which may come back as a summary
    loop: Snapshot | None = None  # the prompt of a sub-agent that waits for its tools


NO_SIDE_CALLS = SideCalls()


class Conversation(Value):
    id: str
    source: IdSource
    curve: str | None = None  # names an agent that has a history of its own; None for the main one
    last: LastCall | None = None  # None until its first main call
    before_last: LastCall | None = None  # kept while the last call may still prove to be a side call
    side: SideCalls = field(default_factory=lambda: NO_SIDE_CALLS)
    offered_tools: Hashes = NO_INTEGERS  # of the names that the app or the provider has offered
    last_blocks: tuple[LastBlock, ...] = ()
    counted_with: int = 0  # the revision of the template whose lead-ins its messages were counted with
    live: Live | None = None
    remembered: Any = None  # by the findings, after the newest call, even one that was taken back

    @property
    def key(self) -> Key:
        return self.id, self.curve
