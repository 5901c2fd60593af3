"""What every kind of finding has. The gate, the page, the metrics and the manual all take it from here."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar, Generic, Literal, TypeVar, get_args

from msgspec import Struct

from histwatch._measure.main_call import MainCall
from histwatch._record import CallRecord

Memory = TypeVar("Memory")

# The model's limit, a declared watermark, usage from the provider, enough calls to show a shape,
# or a sight of each declared fact in the prompt.
Need = Literal["limit", "watermark", "usage", "shape", "facts"]

# What raises a finding. Only with the first two does a call without the finding show that it has stopped.
ShownBy = Literal["one call", "calls in a row", "an event"]

# What a finding says of the conversation's size, for a report's verdict and advice.
SizeAlarm = Literal["at the limit", "not bounded", "rising peaks"]

# What can set a call apart from a plain turn of a healthy chat. `traits_of` defines each.
Trait = Literal[
    "any call",
    "first call",
    "reply missing",
    "edit",
    "cut",
    "new system prompt",
    "long message",
    "tools offered",
    "tools used",
    "cache markers",
    "count lags",
    "watermark",
    "half full",
    "few calls left",
    "rising steps",
    "shared turns",
]

_LONG_MESSAGE_TOKENS = 1_000
_FEW_CALLS_LEFT = 50

Values = dict[str, int | float | str | None]


class Evidence(Struct):
    """It holds numbers, positions, roles and names, and never prompt text. The fields are as in Finding."""

    template: str
    values: Values
    topic: str | None = None
    position: int | None = None
    tool: str | None = None
    wasted_tokens: int | None = None
    fix: str | None = None  # where the kind's own fix would not help


class FindingKind(ABC, Generic[Memory]):
    """`Memory` is the type of what it keeps between calls: numbers, names, and small Structs of them."""

    code: ClassVar[str]
    title: ClassVar[str]
    past_title: ClassVar[str | None] = None  # once the problem has stopped, if `title` is in the present
    templates: ClassVar[Mapping[str, str]]  # its sentences by name; `_wording.py` explains how to write them
    fix: ClassVar[str]
    urgency: ClassVar[int]  # from 0, the most urgent, to 999; below 300 it comes before any waste

    # It checks a call that has one of these traits, and every call while it remembers something.
    looks_at: ClassVar[tuple[Trait, ...]] = ("any call",)

    needs: ClassVar[tuple[Need, ...]] = ()  # without these, the gate cannot say that the problem is absent
    ends_when_bounded: ClassVar[bool] = False  # a later compaction shows that it was no problem
    shown_by: ClassVar[ShownBy] = "one call"
    loses_cache: ClassVar[bool] = False  # its wasted tokens are needed, but the cache could have served them
    size_alarm: ClassVar[SizeAlarm | None] = None

    @property
    def memory_type(self) -> Any:
        """As the class declares it, with `FindingKind[...]`."""
        return get_args(type(self).__orig_bases__[0])[0]  # type: ignore[attr-defined]

    def title_at(self, call: CallRecord, stopped: bool = False) -> str:
        return self.past_title if stopped and self.past_title else self.title

    @abstractmethod
    def check(self, call: MainCall, memory: Memory | None, found: list[Evidence]) -> Memory | None:
        """Add the evidence of each such problem to `found`, and return what to keep for the next call.

        Keep no prompt text, and do not change `memory`: a call may be taken back. In a healthy chat, keep
        None. Take a tool's name only from `Prompt.tool_name` or `Size.tools`: the model can make one up.
        """


def traits_of(call: MainCall) -> list[Trait]:
    traits: list[Trait] = ["any call"]
    before = call.before
    size = call.size
    if before is None:
        traits.append("first call")
    elif not call.diff.holds_reply:
        traits.append("reply missing")
    if call.diff.whole is not None:  # it does not only append, or the provider holds the history
        traits.append("edit")
    if call.cut:
        traits.append("cut")
    if call.system_changed:
        traits.append("new system prompt")
    for message in call.diff.added:
        if message.counts.tokens >= _LONG_MESSAGE_TOKENS:
            traits.append("long message")
            break
    if size.tools or (before and before.size.tools):
        traits.append("tools offered")
    if call.snapshot.counts.tool_blocks:
        traits.append("tools used")
    if call.prompt.request.cache_needs_marker:
        traits.append("cache markers")
    if size.truncated or (before and 2 * (size.total - before.size.total) <= size.sent - before.size.sent):
        traits.append("count lags")  # the provider's total rose by at most half as much as ours
    if call.watermark:
        traits.append("watermark")
    if call.room and 2 * call.room.taken > call.room.capacity:
        traits.append("half full")
    if call.outlook.forecast and call.outlook.forecast.calls_left <= _FEW_CALLS_LEFT:
        traits.append("few calls left")
    if call.outlook.acceleration:
        traits.append("rising steps")
    if call.shared:
        traits.append("shared turns")
    return traits
