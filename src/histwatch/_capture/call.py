"""A call in flight. It begins in the caller's context, and is finished or discarded exactly once."""

import sys
import time
import weakref
from collections.abc import Callable
from contextvars import ContextVar, Token
from dataclasses import dataclass
from typing import Any

from opentelemetry import context as otel_context

from histwatch import _scope
from histwatch._capture import held, site
from histwatch._capture.evidence import Doubt
from histwatch._capture.suppression import is_suppressed
from histwatch._engine import runtime as _runtime
from histwatch._engine.finished_call import Endpoint, FinishedCall, NotedCall
from histwatch._formats import Events, endings
from histwatch._guard import Guard, report, suppress
from histwatch._model import Reply, Request, Scope
from histwatch._process import process

ReadReply = Callable[[], Reply]

# These exceptions end an iteration that went well.
_NORMAL_ENDS = (StopIteration, StopAsyncIteration, GeneratorExit)

# How long the app has to come back for the usage, once it has left a stream whose model has finished.
LEFT_SECONDS = 0.5

_RECORDING = Guard("recording a call")

_open: set["Call"] = set()  # the calls whose replies are still arriving
_whole: set["Call"] = set()  # those of them whose models have finished
process.after_fork(_open.clear)  # they are the parent's to record
process.after_fork(_whole.clear)


class Start:
    """Where and when a call begins. It is made in the caller's context."""

    __slots__ = ("clock_ns", "is_suppressed", "parent", "scope", "time_ns")

    def __init__(self, scope: Scope | None = None) -> None:
        self.scope = site.located(scope or _scope.current())
        self.parent = otel_context.get_current()
        self.is_suppressed = bool(self.parent) and is_suppressed(self.parent)
        self.time_ns = time.time_ns()
        self.clock_ns = time.perf_counter_ns()
        discard_fallback()


def record_answered(
    start: Start, endpoint: Endpoint, body: dict[str, Any], sent: bytes | None, reply: bytes
) -> None:
    """The short way to end a call, for one that needs no `Call`: its whole reply is here."""
    if start.is_suppressed:
        return
    duration_ns = time.perf_counter_ns() - start.clock_ns
    if _whole:  # one of them may be the turn before this one
        _finish_calls_left_since(start.clock_ns)
    if runtime := _runtime.active():
        runtime.record(
            NotedCall(endpoint, body, sent, reply, start.scope, start.parent, start.time_ns, duration_ns)
        )


@dataclass(slots=True)
class _Pending:
    """What a call holds until it ends. It is dropped then, because the app may keep a stream for long."""

    request: Request
    complete_request: Callable[[Request], Request | None] | None
    doubt: Doubt | None
    read_reply: ReadReply = Reply
    events: Events | None = None
    finalizer: "weakref.finalize[Any, Any] | None" = None


class Call:
    """A call can end in many ways, in any thread or in a finaliser. The first one counts.

    `complete_request` is for a request that is costly to read. It runs only if the call is recorded, and
    returns None if no model was called after all. A call with a `doubt` is recorded only on evidence.
    """

    __slots__ = (
        "_first_piece_ns",
        "_first_token_ns",
        "_loops",
        "_pending",
        "_start",
        "_whole_ns",
        "being_read",
        "interruption",
        "loops_are_the_apps",
    )

    def __init__(
        self,
        request: Request,
        scope: Scope | None = None,
        complete_request: Callable[[Request], Request | None] | None = None,
        doubt: Doubt | None = None,
        start: Start | None = None,
    ) -> None:
        """Whoever gives a `start` has told the runtime and the held calls already."""
        self._pending = [_Pending(request, complete_request, doubt)]  # list.pop is atomic: no lock is needed
        self._start = start or Start(scope)
        self._first_piece_ns: int | None = None
        self._first_token_ns: int | None = None
        self._whole_ns: int | None = None  # on the clock: the latest piece since the model finished
        self._loops = 0  # how many of the app's loops are running over the stream
        self.being_read = False  # the app is waiting for the next piece of the reply
        self.interruption: BaseException | None = None  # the call's error, unless the app reads on
        # A loop over a reply's bytes may be a client's, which stays open after the app has left its own.
        self.loops_are_the_apps = True
        if start is None and (runtime := _runtime.active()):
            if doubt is None:
                runtime.expect(request.model, request.api)
            held.call_began(request)

    @property
    def in_flight(self) -> bool:
        return bool(self._pending)

    def follow(self, read_reply: ReadReply, owner: object, events: Events | None = None) -> None:
        """The reply arrives in pieces through `owner`. If the app drops that object, the call finishes.

        `read_reply` gives the reply so far. It must not refer to the owner, which would then never be freed.
        `events` is what reads the pieces, if the reply is a stream.
        """
        for pending in self._pending:
            pending.read_reply = read_reply
            pending.events = events
            pending.finalizer = weakref.finalize(owner, self.finish)
            pending.finalizer.atexit = False  # the exporters may have shut down by then
            _open.add(self)

    def piece_arrived(self) -> None:
        """The stream's events have read one more piece."""
        if self._first_piece_ns is None:
            self._first_piece_ns = time.perf_counter_ns() - self._start.clock_ns
        for pending in self._pending:
            if pending.events and pending.events.has_content:
                self.content_arrived()
            if pending.events and pending.events.is_whole:
                self._whole_ns = time.perf_counter_ns()
                _whole.add(self)
                self._finish_soon_if_left()

    def loop_began(self) -> None:
        self._loops += 1

    def loop_ended(self) -> None:
        """The app has left a `for` over the stream. It may start another, as litellm does for each piece."""
        self._loops -= 1
        self._finish_soon_if_left()

    def _is_left_since(self, clock_ns: int) -> bool:
        """Many apps stop at the finish reason and never close the stream, although the usage may follow."""
        if self._whole_ns is None or self.being_read or (self._loops and self.loops_are_the_apps):
            return False
        return self._whole_ns <= clock_ns

    def _finish_soon_if_left(self) -> None:
        now_ns = time.perf_counter_ns()
        if not self._pending or self._loops or not self._is_left_since(now_ns):
            return
        asyncio = sys.modules.get("asyncio.events")
        if asyncio and (loop := asyncio._get_running_loop()):
            loop.call_later(LEFT_SECONDS, self._finish_if_left_since, now_ns)

    def _finish_if_left_since(self, clock_ns: int) -> None:
        if self._is_left_since(clock_ns):
            self.finish()

    def content_arrived(self) -> None:
        """The reply has some text, reasoning or tool call. The first time counts."""
        if self._first_token_ns is None:
            self._first_token_ns = time.perf_counter_ns() - self._start.clock_ns

    def finish(
        self,
        reply: Reply | ReadReply | None = None,
        error: BaseException | None = None,
        may_be_retried: bool = False,
    ) -> None:
        """Record the call. It never raises.

        Give the reply, or a function that reads it. With neither, the call has the reply that has arrived.
        A failure that `may_be_retried` is recorded only if the same request is not sent again.
        """
        duration_ns = (self._whole_ns or time.perf_counter_ns()) - self._start.clock_ns
        pending = self._end()
        if pending is None or _runtime.active() is None:
            return
        try:
            if _whole:  # one of them may be the turn before this one
                _finish_calls_left_since(self._start.clock_ns)
            request = _request_of(pending)
            if request is None:
                return
            ending = _reply_of(pending, reply, self.interruption if error is None else error)
            if pending.doubt:
                if not pending.doubt.was_model_call(ending):
                    return
                _runtime.current().expect(request.model, request.api)
            if self._first_piece_ns is not None:
                ending.first_chunk_seconds = self._first_piece_ns / 1e9
            finished = FinishedCall(
                request=request,
                reply=ending,
                scope=self._start.scope,
                parent=self._start.parent,
                started_ns=self._start.time_ns,
                duration_ns=duration_ns,
                first_token_ns=self._first_token_ns,
            )
            self._record(finished, may_be_retried)
        except Exception as failure:
            report("recording a call", failure)

    def _record(self, finished: FinishedCall, may_be_retried: bool) -> None:
        if not self._start.is_suppressed:
            held.record(finished, may_be_retried)

    def stream_ended(self, raised: BaseException) -> None:
        """Reading the next piece of the reply raised this exception."""
        self.finish(error=None if isinstance(raised, _NORMAL_ENDS) else raised)

    def stream_closed(self) -> None:
        # A client closes its response before it raises an error. The reader will see that error.
        if not self.being_read:
            self.finish()

    def discard(self) -> None:
        """End the call with no record."""
        self._end()

    def _end(self) -> _Pending | None:
        try:
            pending = self._pending.pop()
        except IndexError:
            return None
        _open.discard(self)
        _whole.discard(self)
        if pending.finalizer:
            pending.finalizer.detach()
        return pending


class Fetch(Call):
    """A request for the reply of a call that runs in the provider's background. It is no call of its own."""

    __slots__ = ()

    def _record(self, finished: FinishedCall, may_be_retried: bool) -> None:
        held.fetched(finished.reply)


def finish_ended_calls() -> None:
    """Record the calls that wait only in case the app reads on, or tries again."""
    with _RECORDING:
        _finish_calls_left_since(time.perf_counter_ns())
        held.release_failures()


def finish_waiting_calls() -> None:
    """As `finish_ended_calls`, and also those whose replies the app has not fetched."""
    finish_ended_calls()
    with _RECORDING:
        held.release_unfetched()


def finish_open_calls() -> None:
    """The process is ending. Record every call, with the reply that has arrived."""
    for call in _oldest_first(_open):
        call.finish()
    finish_waiting_calls()


def _finish_calls_left_since(clock_ns: int) -> None:
    for call in _oldest_first(_whole):
        call._finish_if_left_since(clock_ns)


def _oldest_first(calls: set[Call]) -> list[Call]:
    return sorted(calls.copy(), key=lambda call: call._start.clock_ns)


def _request_of(pending: _Pending) -> Request | None:
    if pending.complete_request:
        return pending.complete_request(pending.request)
    return pending.request


def _reply_of(pending: _Pending, reply: Reply | ReadReply | None, error: BaseException | None) -> Reply:
    """If the reply cannot be read, the request is still worth a record."""
    try:
        if reply is None:
            reply = pending.read_reply
        if not isinstance(reply, Reply):
            reply = reply()
        return reply if error is None else endings.with_exception(reply, error)
    except Exception as failure:
        report("reading a reply", failure)
        return Reply(error=None if error is None else type(error).__name__)


_fallback: ContextVar[Call | None] = ContextVar("histwatch_fallback", default=None)


class Fallback:
    """`with Fallback(call):` records the call only if no other call begins inside the block.

    A framework's model class uses it, because the client below sees more exactly what is sent.
    """

    __slots__ = ("_call", "_token")
    _token: Token[Call | None]

    def __init__(self, call: Call | None) -> None:
        self._call = call

    def __enter__(self) -> None:
        self._token = _fallback.set(self._call)

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind:  # the client below has no retries left
            with _RECORDING:
                held.release_own_failures()
        # The garbage collector can close a coroutine from another context, where the token is not valid.
        with suppress(ValueError, RuntimeError):
            _fallback.reset(self._token)


def discard_fallback() -> None:
    """Drop the call of the enclosing `Fallback` block, if there is one."""
    if call := _fallback.get():
        call.discard()
