"""What the analysis says of one call.

A field's name is its key in a recording, and its type is what a reader checks. To put a new field on spans,
name it in `_sinks/attributes.py`. Treat records as read-only, and change them with `msgspec.structs.replace`.
They hold only plain values and so no cycles, which lets the garbage collector pass them over.
"""

from collections.abc import Mapping
from typing import Annotated, Final, Literal

from msgspec import Meta, Struct, field

from histwatch._model import Api, Billing, CallSite, IdSource, Role

FORMAT_VERSION: Final = 1  # of a recording
VERSION_KEY: Final = "histwatch"

_LARGEST = 2**63 - 1  # OTLP cannot carry a larger number
Count = Annotated[int, Meta(ge=0, le=_LARGEST)]
Integer = Annotated[int, Meta(ge=-_LARGEST, le=_LARGEST)]
Finite = Annotated[float, Meta(ge=-_LARGEST, le=_LARGEST)]

# A reader gives this in place of a word that only a later release knows.
UNKNOWN: Final = "unknown"

CallKind = Literal["main", "side", "unknown"]
ConversationSource = Literal[IdSource, "unknown"]
TokenSource = Literal["reported", "counted", "estimated", "unknown"]
TurnBasis = Literal["given", "followed", "visible", "unknown"]
Mode = Literal["A", "B", "C", "unknown"]
Basis = Literal["roles", "marked", "inferred", "unknown"]
Shape = Literal["linear", "sawtooth", "step", "flat", "unknown"]
Status = Literal["ok", "growing", "near_limit", "overflow", "unknown"]
BlockRole = Literal[Role, "unknown"]


class Parts(Struct, gc=False):
    """Input tokens by part. They sum to the call's input tokens."""

    system: Count = 0
    history: Count = 0
    state: Count = 0
    memory: Count = 0
    retrieval: Count = 0
    tool_schemas: Count = 0
    current: Count = 0
    other: Count = 0

    @property
    def total(self) -> int:
        marked = self.state + self.memory + self.retrieval
        return self.system + self.history + marked + self.tool_schemas + self.current + self.other

    def by_name(self) -> dict[str, int]:
        return {name: getattr(self, name) for name in PART_NAMES}


PART_NAMES = Parts.__struct_fields__


class Growth(Struct, gc=False):
    shape: Shape = "unknown"
    per_call: Finite | None = None
    per_turn: Finite | None = None
    part: str | None = None  # the field of Parts that grows most
    curve: tuple[Count, ...] = ()  # recent input sizes, this call's last
    unbounded: bool = False  # the input grows, and no watermark is known to stop it


class Forecast(Struct, kw_only=True, gc=False):
    turns_left: Count | None = None
    calls_left: Count
    calls_left_low: Count
    calls_left_high: Count


class Compaction(Struct, frozen=True, gc=False):
    tokens_before: Count
    messages_dropped: Count | None = None  # None if the provider removed them on its own side


class Finding(Struct, frozen=True, gc=False):
    code: str
    evidence: str  # empty until it is shown or written: read it with `_findings.evidence_of`
    fix: str
    first: bool = True  # the first time in this conversation
    topic: str | None = None  # tells apart two problems that have the same code
    position: Count | None = None  # of the message, as in Block
    tool: str | None = None
    wasted_tokens: Count | None = None  # of this call's input
    wasted_so_far: Count | None = None  # in all of the conversation's calls that this process saw
    template: str | None = None  # the name of one of its kind's sentences; older recordings have none
    values: Mapping[str, int | float | str | None] | None = None  # numbers, roles and names; no prompt text


MAX_BLOCKS: Final = 3  # a record lists this many of its largest messages


class Block(Struct, frozen=True, gc=False):
    """A large message."""

    tokens: Count
    position: Count  # from 1, among the messages sent
    role: BlockRole
    tool: str | None = None


class ToolUse(Struct, frozen=True, gc=False):
    """A prompt's tokens by the name of the tool."""

    schemas: Mapping[str, Count] | None = None  # in the order in which they were sent
    results: Mapping[str, Count] | None = None
    called: Mapping[str, Count] | None = None  # how often the reply calls each tool


class CallRecord(Struct, kw_only=True, gc=False, tag_field=VERSION_KEY, tag=FORMAT_VERSION):
    """All that is known of one call. It holds ids, labels and names, and never prompt text."""

    conversation_id: str
    conversation_source: ConversationSource
    turn: Count | None = None  # None where the provider holds earlier turns that this process never saw
    call: Count | None = None  # the number of main calls so far; None in the same case
    kind: CallKind
    message_count: Count
    input_tokens: Count
    token_source: TokenSource
    parts: Parts
    model: str
    provider: str = "openai"
    api: Api = "chat"
    response_model: str | None = None
    started_ns: Count = 0  # since the epoch; 0 where unknown, as in a chat log
    duration_ns: Count = 0
    error: str | None = None
    output_tokens: Count | None = None
    cached_tokens: Count | None = None
    tool_result_tokens: Count = 0
    summary_tokens: Count = 0
    server_tokens: Count = 0
    mode: Mode = "B"
    owner: str = "app"
    basis: Basis = "roles"
    growth: Growth = field(default_factory=Growth)
    window_limit: Count | None = None
    window_used: Finite | None = None
    watermark: Count | None = None  # in tokens
    forecast: Forecast | None = None
    compaction: Compaction | None = None
    status: Status = "ok"
    findings: tuple[Finding, ...] = ()
    largest: tuple[Block, ...] = ()  # largest first
    trimmed_tokens: Count | None = None
    room_left: Integer | None = None  # input tokens that still fit, beside the reserved output
    # These two let a report work out growth again when several workers served one conversation.
    passing_tokens: Count | None = None  # replaced on every call: tool schemas and this turn's documents
    system_prompt_tokens: Count | None = None  # with the state and memory in it, but without documents
    curve: str | None = None  # names the history of an agent that has its own; None for the main one
    turn_basis: TurnBasis | None = None
    opens_turn: bool | None = None  # it has new input from a person; not so a tool loop, a retry or an edit
    caller: str | None = None  # a hash of its instructions and line of code, unless its replies are history
    labels: Mapping[str, str] | None = None
    site: CallSite | None = None
    first_token_ms: Finite | None = None  # for a stream, the time to its first content
    cache_written_tokens: Count | None = None
    # Only where the provider made several passes, as for a hosted search: the input of them all.
    billed_input_tokens: Count | None = None
    billed_cached_tokens: Count | None = None
    prompt_tokens: Count | None = None  # our count of the prompt, where `input_tokens` is that same sum
    tools: ToolUse | None = None
    facts: Mapping[str, Count] | None = None  # by a declared fact's name: 1 if the prompt has it, or 0
    host: str | None = None  # one with its own prices, such as "openrouter"; from a fixed list
    reasoning_tokens: Count | None = None  # a share of the output
    counted_output_tokens: Count | None = None  # our count of the reply, where the provider gave none
    billing: Billing | None = None

    @property
    def prompt_size(self) -> int:
        """What a curve shows. It is the input, except where that adds up several passes."""
        return self.input_tokens if self.prompt_tokens is None else self.prompt_tokens
