"""The frozen types that data passes through: a client's call -> Request and Reply -> CallRecord.

They are named tuples because several are built on every call, at a third of a frozen dataclass's cost.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, NamedTuple

Api = Literal["chat", "responses", "messages", "realtime"]
Role = Literal["system", "user", "assistant", "tool", "reasoning"]
MarkKind = Literal["state", "memory", "retrieval"]
IdSource = Literal["explicit", "framework", "provider", "inferred"]
TokenSource = Literal["reported", "counted", "estimated"]
Mode = Literal["A", "B", "C"]
Basis = Literal["roles", "marked", "inferred"]
Shape = Literal["linear", "sawtooth", "step", "flat", "unknown"]
Status = Literal["ok", "growing", "near_limit", "overflow"]
Server = tuple[str, int | None]  # host and port


class ToolCall(NamedTuple):
    id: str
    name: str
    arguments: str


class ToolResult(NamedTuple):
    call_id: str
    text: str


class Media(NamedTuple):
    kind: Literal["image", "audio", "file"]
    data: str | None = None  # base64 or a data URL; None where the content is not in the request
    detail: str | None = None


class Message(NamedTuple):
    """One message or item, whatever its wire format. A developer message has the role `system`."""

    role: Role
    text: str = ""
    tool_calls: tuple[ToolCall, ...] = ()
    tool_results: tuple[ToolResult, ...] = ()  # a message that has any has the role `tool`
    media: tuple[Media, ...] = ()
    name: str | None = None
    opaque: bool = False  # holds something that cannot be counted, such as encrypted reasoning


class Request(NamedTuple):
    """What one call sent. Items stay in wire form, so that only the new ones need be parsed."""

    api: Api
    model: str
    items: Sequence[Any]
    parse: Callable[[Any], Message]  # never raises, whatever the item
    provider: str = "openai"
    instructions: str | None = None  # a system prompt sent beside the items
    tools: Sequence[Any] = ()  # in wire form
    output_schema: Mapping[str, Any] | None = None  # in wire form
    max_output: int | None = None
    previous_response_id: str | None = None
    server_conversation: str | None = None  # the provider's conversation or realtime session
    stream: bool = False
    options: Mapping[str, Any] | None = None  # the whole body, for rarely needed fields such as tool_choice
    server: Server | None = None


class Reply(NamedTuple):
    """How a call ended. What was not seen is None or empty."""

    messages: tuple[Message, ...] = ()  # as `Request.parse` will read them when they are sent back
    model: str | None = None
    id: str | None = None
    input_tokens: int | None = None  # the whole prompt, cached tokens included
    output_tokens: int | None = None
    cached_tokens: int | None = None
    reasoning_tokens: int | None = None  # a share of the output
    finish_reasons: tuple[str, ...] = ()
    error: str | None = None  # an exception's class name or a provider's code; never its message
    overflow: bool = False  # refused as too large for the context window
    limit: int | None = None  # the limit that the refusal named


class Scope(NamedTuple):
    """What the app or its framework says about a call."""

    conversation_id: str | None = None
    source: IdSource = "inferred"
    owner: str | None = None  # the framework that assembles the history; None for the app's own code
    side: bool | None = None  # None leaves it to what the wire shows
    trimmed_tokens: int | None = None  # what auto_trim removed from this request


class Limit(NamedTuple):
    window: int  # input and output together
    input_cap: int  # at most the window

    def room(self, reserved_output: int | None) -> int:
        """The largest input that fits."""
        return min(self.input_cap, self.window - (reserved_output or 0))


class Parts(NamedTuple):
    """Input tokens by part. They sum to the call's input tokens."""

    system: int = 0
    history: int = 0
    state: int = 0
    memory: int = 0
    retrieval: int = 0
    tool_schemas: int = 0
    current: int = 0
    other: int = 0


class Growth(NamedTuple):
    shape: Shape = "unknown"
    per_call: float | None = None
    per_turn: float | None = None
    part: str | None = None  # the field of Parts that grows most
    curve: tuple[int, ...] = ()  # recent input sizes, this call's last
    unbounded: bool = False  # it climbs, and no watermark that it still respects says that it will stop


class Forecast(NamedTuple):
    turns_left: int | None
    calls_left: int
    calls_left_low: int
    calls_left_high: int


class Compaction(NamedTuple):
    tokens_before: int
    messages_dropped: int | None  # None where the provider did it out of sight


class Finding(NamedTuple):
    code: str
    evidence: str  # numbers, positions, roles and tool names; never prompt text
    fix: str
    first: bool = True  # the first time in this conversation


class Block(NamedTuple):
    """A large message."""

    tokens: int
    position: int  # from 1, among the messages sent
    role: Role
    tool: str | None = None


class CallRecord(NamedTuple):
    """All that is known of one call. Its only text from the app is ids and the names of models and tools."""

    conversation_id: str
    conversation_source: IdSource
    turn: int | None  # None where the provider holds earlier turns that this process never saw
    call: int | None  # likewise
    kind: Literal["main", "side"]
    message_count: int
    input_tokens: int
    token_source: TokenSource
    parts: Parts
    model: str
    provider: str = "openai"
    api: Api = "chat"
    response_model: str | None = None
    started_ns: int = 0  # since the epoch; 0 where unknown, as in a chat log
    duration_ns: int = 0
    error: str | None = None
    output_tokens: int | None = None
    cached_tokens: int | None = None
    tool_result_tokens: int = 0
    summary_tokens: int = 0
    server_tokens: int = 0
    mode: Mode = "B"
    owner: str = "app"
    basis: Basis = "roles"
    growth: Growth = Growth()
    window_limit: int | None = None
    window_used: float | None = None
    watermark: int | None = None  # in tokens
    forecast: Forecast | None = None
    compaction: Compaction | None = None
    status: Status = "ok"
    findings: tuple[Finding, ...] = ()
    largest: tuple[Block, ...] = ()  # up to three, largest first
    trimmed_tokens: int | None = None
