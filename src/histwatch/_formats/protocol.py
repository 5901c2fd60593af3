"""All that histwatch needs to know about one wire format, and about its sessions on a long connection."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Protocol

from histwatch._formats import content, endings, pictures, readers, tools
from histwatch._hashing import fingerprint
from histwatch._model import Api, Message, Reply, Request, Role, Server, Tool

HEAD_CHARS = 200  # of a frame's head or tail: enough to show its type, even after an event's id

# "system": a system message may stand anywhere. "user": a note must be a user message. "alternating": as
# "user", and two user messages may not follow each other.
NoteStyle = Literal["system", "user", "alternating"]


@dataclass(slots=True)
class Began:
    """A call began in a session. `key` tells it from the other calls that are open there."""

    key: str
    request: Request
    side: bool = False  # the call adds nothing to the conversation
    reply_so_far: Callable[[], Reply] = Reply  # read if the connection closes before the call ends
    is_certain: bool = True  # the path or the events so far can only be a model's


@dataclass(slots=True)
class FirstContent:
    key: str


@dataclass(slots=True)
class Ended:
    key: str
    reply: Reply


Step = Began | FirstContent | Ended


class Session(Protocol):
    """Most frames are audio. One is decoded only if the session wants it, judged by its two ends."""

    def wants_sent(self, head: str) -> bool: ...

    def wants_received(self, head: str, tail: str) -> bool: ...

    def sent(self, event: object) -> Sequence[Step]:
        """Take the app's next event, and say what happened with it."""

    def received(self, event: object) -> Sequence[Step]:
        """Take the server's next event, and say what happened with it."""


class UnknownMessages(TypeError, ValueError):
    """The messages are in no format that histwatch knows, so any size would be wrong."""


class Format(ABC):
    """A wire format. A subclass sets `name` and `paths`, and writes the three abstract methods.

    The rest has defaults that suit messages with a `role` and a `content`. The parsers never raise on a
    malformed body: what they cannot read is left out, or marked opaque.
    """

    name: Api
    paths: tuple[str, ...] = ()  # how the URL path of a call ends
    provider = "openai"  # assumed where no client says who it is
    history_key = "messages"  # where a body has its items
    required_keys: tuple[str, ...] = ()  # a call's body has one of these; empty if the path is proof enough
    has_common_paths = False  # other services have these paths and keys too, so only the reply is proof
    stream_framing: Callable[[], readers.Framing] = readers.ServerSentEvents  # if the response names none

    # Reading a call.

    def claims_path(self, path: str) -> bool:
        """Whether a POST to this path, given without its query string, is a call in this format."""
        return path.endswith(self.paths)

    def claims_body(self, body: Mapping[str, Any]) -> bool:
        """Whether this body is a call. Other services have paths such as /messages too."""
        return not self.required_keys or any(key in body for key in self.required_keys)

    @abstractmethod
    def parse_request(
        self, body: Any, provider: str | None = None, server: Server | None = None, path: str = ""
    ) -> Request:
        """`path` is for a format that names the model in the URL. A logged call has no path."""

    @abstractmethod
    def parse_item(self, item: Any) -> Message:
        """One item of a request's history."""

    @abstractmethod
    def parse_reply(self, body: Any) -> Reply:
        """A whole reply, as plain data or a client's model."""

    def events(self) -> readers.Events:
        """A reader for one streamed reply."""
        return _UnreadEvents()

    def events_for(self, request: Request) -> readers.Events:
        """The same, for a format whose stream depends on what the request asked for."""
        return self.events()

    def parse_exception(self, error: BaseException) -> Reply:
        """The end of a call whose client raised."""
        return endings.with_exception(Reply(), error)

    def parse_tool(self, tool: Any) -> Tool:
        """One element of a request's tools. Give it to the Request as `parse_tool`."""
        return tools.read(tool)

    def identity(self, item: Any) -> int:
        """A hash that ignores what the model does not read. Give it to the Request as `identity`."""
        return fingerprint(item)

    # Reading an HTTP response. `headers` is the client's own mapping: ask it for names in lower case.

    def reader(self, request: Request, status: int, headers: Mapping[str, str]) -> readers.Reader:
        """A reader for the bytes of any response: whole, streamed or refused."""
        if status >= 400:
            return readers.Whole(lambda body: self.parse_refusal(status, body))
        content_type = headers.get("content-type", "").partition(";")[0].strip().lower()
        frames = readers.BY_CONTENT_TYPE.get(content_type)
        if frames is None and request.stream and content_type != "application/json":
            frames = self.stream_framing
        if frames is None:
            return readers.Whole(self.parse_reply)
        return readers.Streamed(frames(), self.events_for(request))

    def parse_refusal(self, status: int, body: object) -> Reply:
        """The end of a call that got an HTTP error. The body is plain data, or text if it was not JSON."""
        return endings.with_status(Reply(), status, body)

    def fetched_reply_id(self, path: str) -> str | None:
        """The id of the pending reply that a request to this path fetches or cancels. Else None."""
        return None

    # Reading a WebSocket.

    socket_paths: tuple[str, ...] = ()  # how the URL path of a connection ends

    def claims_socket(self, path: str) -> bool:
        return path.endswith(self.socket_paths)

    def session(self, provider: str | None = None, server: Server | None = None, path: str = "") -> Session:
        """A reader for one connection. A format that has `socket_paths` writes this."""
        raise NotImplementedError(f"The {self.name} format has no sessions")

    # Recognising a history that comes without a URL: in a chat log, or given to a remedy.

    own_arguments: frozenset[str] = frozenset()  # the keys that affect size, and that no other format has
    shared_arguments: frozenset[str] = frozenset()  # the other keys that affect size

    def items_in(self, body: Mapping[str, Any]) -> object:
        """What the body has in the place of its items, or None."""
        return body.get(self.history_key)

    def owns_item(self, item: Mapping[str, Any]) -> bool:
        """Whether the item has something that only this format has."""
        return False

    def owns_tool(self, tool: Mapping[str, Any]) -> bool:
        """Whether only this format declares a tool in this way."""
        return False

    def suits_model(self, model: str, items: Sequence[Mapping[str, Any]]) -> bool:
        """Whether plain messages for this model are most likely in this format."""
        return False

    def problem_with(self, item: Mapping[str, Any]) -> str | None:
        """Why `parse_item` would miss the item's text, as words that follow "message 3". Else None."""
        message = self.parse_item(item)
        if message == Message(message.role):
            return f"has nothing that the {self.name} format can read"
        return None

    # What the remedies need.

    reply_has_many_items = False  # neighbouring items from the model are one reply, and may not be parted

    def with_items(self, body: Mapping[str, Any], items: Sequence[Any]) -> dict[str, Any]:
        """A copy of the body that sends these items."""
        return {**body, self.history_key: items}

    def holds_turn(self, item: Any) -> bool:
        """Whether the provider needs this first reply of a turn for as long as the turn goes on."""
        return False

    def text_item(self, role: Role, text: str) -> Any:
        """An item with only this text. The role is "system", "user" or "assistant"."""
        return {"role": role, "content": text}

    def note_style(self, model: str) -> NoteStyle:
        """Where this model accepts a summary or an instruction."""
        return "alternating"

    def is_compaction(self, item: Any) -> bool:
        """Whether the item has the provider's own summary, which is the only copy of all before it."""
        return self.parse_item(item).is_compaction

    def must_stay(self, item: Any) -> bool:
        """Whether the item sets something for the rest of the conversation, such as its tools."""
        return False

    def links(self, item: Any) -> Iterable[str]:
        """Ids that tie the item to others, apart from a call and its result. These are never parted."""
        return ()

    def without_bound_reasoning(self, item: Any, model: str, in_open_turn: bool) -> Any:
        """The item without the reasoning that the provider refuses once an earlier message has changed.

        It is the same object if it has no such reasoning, and None if nothing else is left of it.
        `in_open_turn` says that the item is part of a tool loop that is still running.
        """
        return item

    def rewrite_text(self, item: Any, rewrite: Callable[[str], str]) -> Any:
        """A copy of the item with each of its texts rewritten. Ids and media stay as they are."""
        return content.rewritten(item, rewrite)

    def with_results_first(self, item: Any) -> Any:
        """Claude refuses a message in which anything stands before a tool's result. Any other item stays."""
        return content.with_results_first(item)

    def replace_pictures(self, item: Any, replace: pictures.Replace) -> Any:
        """A copy of the item with a text in the place of each picture."""
        return pictures.replaced(item, replace)


class _UnreadEvents(readers.Events):
    """For a format with no stream reader. The call is recorded, with nothing known about its reply."""

    def feed(self, event: object) -> bool:
        return False

    def reply(self) -> Reply:
        return Reply()
