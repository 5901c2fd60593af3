"""What one main call did to its conversation's curve."""

from collections.abc import Sequence
from dataclasses import dataclass

from histwatch._measure.size.size import Size
from histwatch._record import Compaction


@dataclass(slots=True)
class Step:
    """The growth from one call to the next."""

    tokens: int
    began_turn: bool


@dataclass(slots=True)
class Cut:
    """A compaction, with what the engine needs to tell a sliding window from a deep cut."""

    tokens_before: int
    share: float  # of the history that left
    messages: int | None = None  # how many left; None if that cannot be seen
    messages_before: int = 0
    steady: bool = False  # about as much left as came in
    summarised: bool = False

    def as_compaction(self) -> Compaction:
        return Compaction(tokens_before=self.tokens_before, messages_dropped=self.messages)


@dataclass(slots=True)
class Move:
    size: Size
    steps: Sequence[Step] = ()  # none for a retry; several if other workers served calls in between
    cut: Cut | None = None  # then there is one step, which is the net growth
    began_turn: bool = False
    messages: int = 0  # in the prompt; 0 if the provider holds them
    system_growth: int = 0
    watermark: int | None = None


def lasting_growth(before: Size, now: Size, replaced_tokens: int = 0) -> int:
    """The growth between two calls, without what the next turn will replace.

    `replaced_tokens` is a change in counted tokens that the caller knows to be a replacement too.
    """
    passing = now.passing - before.passing + replaced_tokens
    same_tools = before.counted.tool_schemas == now.counted.tool_schemas
    if before.comparable and now.comparable and same_tools:
        return now.total - before.total - round(now.ratio * passing)
    return round(now.ratio * (now.counted.total - before.counted.total - passing))
