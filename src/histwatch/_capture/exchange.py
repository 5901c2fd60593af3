"""A call that is made as an HTTP request, and whose reply is read from the bytes that the app receives.

One call can pass several watched libraries, such as openai and httpx. The outermost one claims it.
"""

import weakref
from collections.abc import Callable, Mapping
from contextvars import ContextVar, Token
from dataclasses import dataclass
from typing import Any

from histwatch._capture.call import Call
from histwatch._capture.evidence import Doubt
from histwatch._formats import Format, readers
from histwatch._guard import ours, report, say_once
from histwatch._model import Reply, Request

_RETRIED_STATUSES = (408, 409, 429)  # clients also retry every 5xx

FeedBytes = Callable[[bytes], bool]  # returns True when no more bytes are needed


class Claim:
    """Inside `with Claim():`, the libraries further down leave their requests alone.

    If the claim names its `http_client`, that library leaves its latest `response` here.
    """

    __slots__ = ("__weakref__", "_token", "http_client", "is_open", "response")
    _token: "Token[weakref.ref[Claim] | None]"

    def __init__(self, http_client: object = None) -> None:
        self.http_client = http_client
        self.response: Any = None

    def __enter__(self) -> None:
        self.is_open = True
        self._token = _claim.set(weakref.ref(self))

    def __exit__(self, kind: object, raised: BaseException | None, traceback: object) -> None:
        # A task that was started inside the block keeps this claim in its context.
        self.is_open = False
        self.http_client = self.response = None
        try:
            _claim.reset(self._token)
        except ours(ValueError, RuntimeError):  # the garbage collector closed a coroutine in another context
            return


# Weak, because the app's time-out can cut `__exit__` short. The claim would then hide all later requests.
_claim: ContextVar[weakref.ref[Claim] | None] = ContextVar("histwatch_claim", default=None)


def open_claim() -> Claim | None:
    reference = _claim.get()
    claim = reference() if reference else None
    return claim if claim and claim.is_open else None


@dataclass(slots=True)
class Exchange:
    """The headers that it is given are read at once, and never kept."""

    call: Call
    wire_format: Format
    request: Request
    doubt: Doubt | None = None  # the same as the call has

    def sending(self, may_be_retried: bool = False) -> "_Sending":
        """A block around the library's own method. If that raises, the call ends with the error."""
        return _Sending(self, may_be_retried)

    def answered(self, status: int, headers: Mapping[str, str], body: bytes) -> None:
        """The library has read the whole response."""
        if _is_redirect(status):
            self.call.discard()
            return
        reader = self._reader(status, headers)
        reader.feed(body)
        self.call.finish(reader.reply, may_be_retried=_is_retried(status))

    def answering(self, status: int, headers: Mapping[str, str], owner: object) -> FeedBytes | None:
        """The app will read the body through `owner`. Give the result its decompressed bytes, if any."""
        if _is_redirect(status) or _is_retried(status):  # the retry may begin with this body unread
            self.answered(status, headers, b"")
            return None
        reader = self._reader(status, headers)
        self.call.loops_are_the_apps = False
        self.call.follow(reader.reply, owner, reader.events)
        return reader.feed

    def _reader(self, status: int, headers: Mapping[str, str]) -> readers.Reader:
        reader = self.wire_format.reader(self.request, status, headers)
        return _Doubted(reader, self.doubt, status) if self.doubt else reader

    def follow(self, watch: Callable[[Any, "Exchange"], None], response: Any) -> None:
        """Run `watch`, which knows this kind of response. If it fails, the call is recorded with no reply."""
        try:
            watch(response, self)
        except AttributeError:
            say_once(
                ("reply", type(response).__name__),
                "histwatch cannot read a %s in this version of the client. Such calls are recorded without "
                "their replies and token totals. A newer histwatch may be able to read it.",
                type(response).__name__,
            )
            self.call.finish()
        except Exception as error:
            report("reading a reply", error)
            self.call.finish()

    def fail(self, error: BaseException, may_be_retried: bool) -> None:
        try:
            reply = self.wire_format.parse_exception(error)
        except Exception as failure:
            report("reading an error", failure)
            reply = Reply(error=type(error).__name__)
        self.call.finish(reply, may_be_retried=may_be_retried)


class _Doubted:
    """A reader that also shows the response to the doubt."""

    def __init__(self, reader: readers.Reader, doubt: Doubt, status: int) -> None:
        self.events = reader.events
        self._reader = reader
        self._doubt = doubt
        doubt.answering(status, is_stream=reader.events is not None)

    def feed(self, data: bytes) -> bool:
        self._doubt.arrived(data)
        return self._reader.feed(data)

    def reply(self) -> Reply:
        return self._reader.reply()


class _Sending(Claim):
    __slots__ = ("_exchange", "_may_be_retried")

    def __init__(self, exchange: Exchange, may_be_retried: bool) -> None:
        super().__init__()
        self._exchange: Exchange | None = exchange
        self._may_be_retried = may_be_retried

    def __exit__(self, kind: object, raised: BaseException | None, traceback: object) -> None:
        super().__exit__(kind, raised, traceback)
        exchange = self._exchange
        self._exchange = None  # a task that was started inside the block would keep the prompt alive
        if exchange and raised is not None:
            is_cancelled = not isinstance(raised, Exception)
            exchange.fail(raised, self._may_be_retried and not is_cancelled)


def _is_redirect(status: int) -> bool:
    """No model answered. If the app follows the redirect itself, that request is the call."""
    return 300 <= status < 400


def _is_retried(status: int) -> bool:
    return status >= 500 or status in _RETRIED_STATUSES
