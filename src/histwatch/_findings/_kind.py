"""What every kind of finding has. The gate, the page, the metrics and the manual all take it from here."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar, Generic, Literal, TypeVar, get_args

from histwatch._measure.main_call import MainCall
from histwatch._record import CallRecord

Memory = TypeVar("Memory")

# The model's limit, a declared watermark, usage from the provider, enough calls to show a shape,
# or a sight of each declared fact in the prompt.
Need = Literal["limit", "watermark", "usage", "shape", "facts"]

# What raises a finding. Only with the first two does a call without the finding show that it has stopped.
ShownBy = Literal["one call", "calls in a row", "an event"]


@dataclass(slots=True)
class Evidence:
    """It holds numbers, positions, roles and names, and never prompt text. The fields are as in Finding."""

    text: str
    topic: str | None = None
    position: int | None = None
    tool: str | None = None
    wasted_tokens: int | None = None
    fix: str | None = None  # where the kind's own fix would not help


class FindingKind(ABC, Generic[Memory]):
    code: ClassVar[str]
    title: ClassVar[str]
    raised_when: ClassVar[str]  # for the manual
    fix: ClassVar[str]
    urgency: ClassVar[int]  # from 0, the most urgent, to 999; below 300 it comes before any waste
    needs: ClassVar[tuple[Need, ...]] = ()  # without these, the gate cannot say that the problem is absent
    ends_when_bounded: ClassVar[bool] = False  # a later compaction shows that it was no problem
    shown_by: ClassVar[ShownBy] = "one call"
    loses_cache: ClassVar[bool] = False  # its wasted tokens are needed, but the cache could have served them

    @property
    def memory_type(self) -> Any:
        """As the class declares it, with `FindingKind[...]`."""
        return get_args(type(self).__orig_bases__[0])[0]  # type: ignore[attr-defined]

    def title_at(self, call: CallRecord) -> str:
        return self.title

    def remember(self, call: MainCall, memory: Memory | None) -> Memory | None:
        """What to keep for the conversation's next call, given what was kept from its last one.

        Keep no text, and do not change `memory`: a call may be taken back. A false value is kept as None.
        """
        return None

    @abstractmethod
    def check(self, call: MainCall, memory: Memory | None) -> Iterator[Evidence]:
        """The evidence of each such problem in the call. `memory` is what `remember` has just returned."""


def counted(number: int, singular: str) -> str:
    """Such as "1 turn" or "2 turns"."""
    return f"{number:,} {singular}" if number == 1 else f"{number:,} {singular}s"


def this_turn(call: MainCall) -> str:
    turn = call.position.turn
    return "this call" if turn is None else f"turn {turn}"
