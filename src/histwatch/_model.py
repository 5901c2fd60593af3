"""What a client gives the analysis: a Request and a Reply, which read the same in every wire format.

Records that are built on every call are not frozen, because that makes them three times slower to build.
Treat them as read-only, and change one with `dataclasses.replace`.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

Api = str  # the name of a wire format, such as "chat"
Role = Literal["system", "user", "assistant", "tool", "reasoning"]
MarkKind = Literal["state", "memory", "retrieval"]
IdSource = Literal["explicit", "framework", "context", "session", "provider", "inferred"]
Server = tuple[str, int | None]  # host and port

# Who holds the history. "resent": the request carries all of it. "chained": the provider holds it, and the
# request carries what is new. "opaque": as chained, but what is new cannot be counted, such as live audio.
# "unknown": the call is from a log that has only its totals.
HistoryKind = Literal["resent", "chained", "opaque", "unknown"]

# What a provider did to a history. "compacted": it wrote a summary in the place of older messages.
# "cleared": it emptied old tool results or reasoning. "truncated": it dropped the oldest messages.
Shortening = Literal["compacted", "cleared", "truncated"]


@dataclass(frozen=True, slots=True)
class Tool:
    """A tool that a request offers, whatever its wire format."""

    name: str = ""
    description: str = ""
    parameters: Mapping[str, Any] = field(default_factory=dict)  # a JSON schema
    grammar: str = ""  # of a tool that takes free text
    is_function: bool = True  # the provider wraps any other kind of tool in text that we cannot see
    members: tuple[str, ...] = ()  # the names of the tools inside it, as in a namespace


@dataclass(frozen=True, slots=True)
class ToolCall:
    id: str
    name: str
    arguments: str
    is_async: bool = False  # the model goes on without the result, so a history may lack it
    is_providers: bool = field(default=False, compare=False)  # the provider defined the tool, and named it


@dataclass(frozen=True, slots=True)
class ToolResult:
    call_id: str
    text: str
    is_late: bool = field(default=False, compare=False)  # after other content, which its API refuses


@dataclass(frozen=True, slots=True)
class Media:
    kind: Literal["image", "audio", "file"]
    data: str | None = None  # base64 or a data URL; None where the content is not in the request
    detail: str | None = None


@dataclass(slots=True, unsafe_hash=True)
class Message:
    """One message or item, whatever its wire format. A developer message has the role `system`."""

    role: Role
    text: str = ""
    tool_calls: tuple[ToolCall, ...] = ()
    tool_results: tuple[ToolResult, ...] = ()  # a message that has any has the role `tool`
    media: tuple[Media, ...] = ()
    name: str | None = None
    opaque: bool = False  # holds something that cannot be counted, such as encrypted reasoning
    is_compaction: bool = False  # holds the provider's summary, the only copy of all that came before it
    # Apps often leave these two out when they send a reply back, so they are counted but not compared.
    reasoning: str = field(default="", compare=False)  # in plain text, such as `reasoning_content`
    other_text: str = field(default="", compare=False)  # of a hosted tool's work, or of an unknown block
    offered_tools: tuple[str, ...] = field(default=(), compare=False)  # names, as in an MCP server's listing


@dataclass(slots=True)
class Sampling:
    """How the model is asked to choose its words. What the request does not set is None."""

    temperature: float | None = None
    top_p: float | None = None
    top_k: float | None = None
    frequency_penalty: float | None = None
    presence_penalty: float | None = None
    seed: int | None = None
    choices: int | None = None  # how many replies are asked for


@dataclass(slots=True)
class Request:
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
    server: Server | None = None
    history: HistoryKind = "resent"
    reply_is_stored: bool = False  # a later request can name this call's reply in `previous_response_id`
    forces_tool: bool = False  # the model must call one tool: the named one, or the only one
    structured_reply: bool = False  # the request sets a format for the reply, such as JSON
    provider_may_trim: bool = False  # the request asks the provider to shorten the history
    forced_tool: str | None = None  # the name of the tool that the model must call
    parallel_tools: bool = True  # the model may call several tools in one reply
    sampling: Sampling = field(default_factory=Sampling)
    identity: Callable[[Any], int] | None = None  # equal for two items that the model reads alike
    parse_tool: Callable[[Any], Tool] = lambda _: Tool(is_function=False)  # one element of `tools`
    limit: int | None = None  # the window that the request itself sets, such as Ollama's `num_ctx`
    server_sets_limit: bool = False  # the model's published limit says nothing about this server
    has_unsent_prefix: bool = False  # the prompt starts with stored text that the request only names
    results_follow_calls: bool = True  # the provider refuses a message between a tool call and its result
    provider_watermark: int | None = None  # the size at which the provider is asked to shorten the history
    watermark_excludes_system: bool = False  # that size leaves out the system prompt and the tools
    is_compaction: bool = False  # the call asks for a summary of the history, not for a turn's reply
    hidden: frozenset[int] = frozenset()  # the positions of items that the provider neither shows nor bills
    cache_needs_marker: bool = False  # the provider caches only as far as a marker in the request
    # How many items the last cache marker covers. 0: only the system prompt or the tools. None: no marker.
    cache_marked_items: int | None = None

    def shown(self) -> "Request":
        """The request as the model reads it, without its hidden items."""
        if not self.hidden:
            return self
        items = [item for position, item in enumerate(self.items) if position not in self.hidden]
        marked = self.cache_marked_items
        if marked:
            marked -= sum(position < marked for position in self.hidden)
        return replace(self, items=items, hidden=frozenset(), cache_marked_items=marked)


# A class of service that has its own prices. A reader gives "unknown" for one that a later release adds.
Tier = Literal["flex", "priority", "fast", "ultrafast", "scale", "batch", "offpeak", "reserved", "unknown"]
_Count = Annotated[int, Meta(ge=0, le=2**63 - 1)]


class Billing(Struct, frozen=True, gc=False):
    """What a provider bills at other prices than plain text. Tokens are shares of a call's other counts."""

    tier: Tier | None = None
    input_audio_tokens: _Count | None = None  # cached or not
    cached_audio_tokens: _Count | None = None
    hour_written_tokens: _Count | None = None  # written to a cache that lasts an hour
    output_audio_tokens: _Count | None = None
    output_image_tokens: _Count | None = None
    searches: _Count | None = None  # of the web, by the provider


@dataclass(slots=True)
class Reply:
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
    cache_written_tokens: int | None = None  # a share of the input
    # Set only where the provider made several passes, as for a hosted search: the input of them all.
    # `input_tokens` is then the prompt's size if the reply gives it, and otherwise this same sum.
    billed_input_tokens: int | None = None
    billed_cached_tokens: int | None = None  # the share of `billed_input_tokens` that was read from the cache
    shortened: Shortening | None = None  # the provider says that it shortened this call's history
    removed_tokens: int | None = None  # by how much, counted from all that the request sent
    pending: bool = False  # the work goes on in the background; the app will fetch the real reply by `id`
    billing: Billing | None = None
    first_chunk_seconds: float | None = None  # until a stream's first piece, which may hold no content

    @property
    def input_is_sum(self) -> bool:
        """Whether `input_tokens` adds up several passes, and so is more than the size of the prompt."""
        return self.billed_input_tokens is not None and self.billed_input_tokens == self.input_tokens


class CallSite(Struct, frozen=True, gc=False):
    """The nearest line of the app's own code."""

    file: str
    line: Annotated[int, Meta(ge=0)]
    function: str  # with its module and class, such as "shop.chat.Bot.answer"

    @property
    def short_function(self) -> str:
        return self.function.rpartition(".")[2]


class OuterId(Struct, frozen=True, gc=False):
    """An id that the app gave to OpenTelemetry: that of a conversation ("context"), or of a session."""

    id: str
    source: Literal["context", "session"]


@dataclass(slots=True)
class Scope:
    """What the app or its framework says about a call."""

    conversation_id: str | None = None
    source: IdSource = "inferred"
    owner: str | None = None  # the framework that assembles the history; None for the app's own code
    side: bool | None = None  # None leaves it to what the wire shows
    trimmed_tokens: int | None = None  # what auto_trim removed from this request
    agent: str | None = None  # the framework's agent or graph node that makes the call
    labels: Mapping[str, str] | None = None
    facts: Mapping[str, str] | None = None  # by name, text that must stay in the prompt
    site: CallSite | None = None
    through_unknown_package: bool = False  # a package that we do not know may have built the history
    turn: int | None = None  # as the app gives it
    outer_id: OuterId | None = None  # it counts only where `conversation_id` is None
    own_history: bool = False  # the framework says that this agent keeps a history of its own


@dataclass(frozen=True, slots=True)
class Limit:
    window: int  # input and output together
    input_cap: int  # at most the window
    # If False, a request is served although the output that it asks for does not fit.
    reserves_output: bool = field(default=True, compare=False)

    def room(self, reserved_output: int | None) -> int:
        """The largest input that fits."""
        if not self.reserves_output:
            return self.input_cap
        return min(self.input_cap, self.window - (reserved_output or 0))
