"""Read the frames that an app sends and receives on a WebSocket to a model.

Wrappers go on the one connection object and not on its class, so the app's other sockets run none of our
code. A frame is read only when the app sends it or has received it.
"""

import contextlib
import dataclasses
import threading
import types
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextvars import ContextVar
from typing import Any

from histwatch import _formats, _scope
from histwatch._capture import providers
from histwatch._capture.call import Call
from histwatch._capture.evidence import Doubt
from histwatch._capture.patching import Arguments, Keywords, Wrapper
from histwatch._engine import runtime as _runtime
from histwatch._formats import readers
from histwatch._formats.protocol import HEAD_CHARS, Began, Ended, FirstContent, Session, Step
from histwatch._guard import Guard, report, suppress
from histwatch._model import Scope

# Makes the wrapper of one method. The wrapper's first parameter is the connection.
Tap = Callable[["Socket"], Callable[..., Any]]

_HEAD = slice(HEAD_CHARS)
_TAIL = slice(-HEAD_CHARS, None)
_READING = "reading a WebSocket frame"
_CLOSING = Guard("closing a WebSocket's calls")

_ask_owner: ContextVar[Callable[[], Scope]] = ContextVar("histwatch_connection_owner", default=Scope)
_ASKING = Guard("asking a framework whose connection this is")

_OPENING = Guard("reading who opens a connection")


def watch(connection: object, session: Session, taps: Mapping[str, Tap]) -> None:
    """Wrap the connection's methods that have these names. Some versions of a client lack some of them."""
    socket = Socket(connection, session)
    for name, tap in taps.items():
        if hasattr(type(connection), name):
            socket.wrappers[name] = tap(socket)
            setattr(connection, name, types.MethodType(socket.wrappers[name], connection))


class Socket:
    """One watched connection. No method raises.

    The two that run on every audio frame use `try`, which costs less than a Guard.
    """

    def __init__(self, connection: object, session: Session) -> None:
        self.wrappers: dict[str, Callable[..., Any]] = {}
        self._session = session
        self._calls = _SessionCalls(session)
        self._connection = weakref.ref(connection)
        self._closed = False
        weakref.finalize(connection, self._calls.end).atexit = False

    def sending(self, frame: Any) -> Sequence[Call]:
        """Take a frame before it is sent, because its reply can reach another thread before `send` returns.

        Gives the calls that it begins. Discard them if the frame cannot be sent.
        """
        try:
            head = frame[_HEAD] if isinstance(frame, str) else _text_of(frame, _HEAD)
            if self._session.wants_sent(head) and (event := self._event_in(frame, head)):
                return self._calls.sent(event)
        except Exception as error:
            report(_READING, error)
        return ()

    def received(self, frame: Any) -> None:
        try:
            if isinstance(frame, str):
                head = frame[_HEAD]
                tail = frame[_TAIL]
            else:
                head = _text_of(frame, _HEAD)
                tail = _text_of(frame, _TAIL)
            if self._session.wants_received(head, tail) and (event := self._event_in(frame, head)):
                self._calls.received(event)
        except Exception as error:
            report(_READING, error)

    def close(self, error: BaseException | None = None) -> None:
        """Finish the calls in flight, and take the wrappers off, since they keep the connection alive."""
        self._closed = True
        with _CLOSING:
            self._calls.end(error)
            attributes = getattr(self._connection(), "__dict__", {})
            wrappers = self.wrappers
            self.wrappers = {}
            for name, wrapper in wrappers.items():
                if getattr(attributes.get(name), "__func__", None) is wrapper:
                    attributes.pop(name, None)

    def _event_in(self, frame: Any, head: str) -> object:
        """None for a frame that is not a JSON object, such as raw audio or a text ping."""
        if _runtime.active() is None:
            self.close()
        if self._closed or not head.lstrip().startswith("{"):
            return None
        return readers.decoded(frame.encode(errors="replace") if isinstance(frame, str) else bytes(frame))


def discard(calls: Sequence[Call]) -> None:
    for call in calls:
        call.discard()


def _text_of(frame: object, part: slice) -> str:
    if isinstance(frame, (bytes, bytearray)):
        return frame[part].decode("latin-1")
    if isinstance(frame, memoryview):
        return frame[part].tobytes().decode("latin-1")
    return ""  # the client will refuse it


@contextlib.contextmanager
def _owned_by(owner: object, find: Callable[[Any], Scope]) -> Iterator[None]:
    """The connections that open in this block, or in a task started there, belong to a framework's object.

    `find(owner)` runs at each call, because the conversation and the agent may be known only later.
    """
    reference = weakref.ref(owner)  # the owner holds the connection, which must not keep it alive

    def ask() -> Scope:
        with _ASKING:
            if (alive := reference()) is not None:
                return find(alive)
        return Scope()

    token = _ask_owner.set(ask)
    try:
        yield
    finally:
        # The garbage collector can close a coroutine from another context, where the token is not valid.
        with suppress(ValueError):
            _ask_owner.reset(token)


class _SessionCalls:
    """An app often sends in one task or thread and reads in another. A call takes the sender's scope."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._lock = threading.RLock()
        self._in_flight: dict[str, Call] = {}
        self._ask_owner = _ask_owner.get()
        self._sender = Scope()  # of the last event that was sent

    def sent(self, event: object) -> list[Call]:
        """Take an event that the app is about to send, and give the calls that it begins."""
        scope = _scope.current()
        with self._lock:
            self._sender = _keeping_conversation(scope, self._sender)
            steps = self._session.sent(event)
            begun = [self._begin(step, scope) for step in steps if isinstance(step, Began)]
        self._advance(steps)
        return begun

    def received(self, event: object) -> None:
        with self._lock:
            steps = self._session.received(event)
            for step in steps:
                if isinstance(step, Began):
                    self._begin(step, self._scope_for_server())
        self._advance(steps)

    def end(self, error: BaseException | None = None) -> None:
        """The connection has closed. The calls in flight finish with what has arrived."""
        with self._lock:
            calls = list(self._in_flight.values())
            self._in_flight.clear()
        for call in calls:
            call.finish(error=error)

    def _begin(self, began: Began, scope: Scope) -> Call:
        if began.side:
            scope = dataclasses.replace(scope, side=True)
        call = Call(began.request, scope, doubt=_doubt_about(began))
        call.follow(began.reply_so_far, owner=self)
        self._in_flight[began.key] = call
        return call

    def _advance(self, steps: Sequence[Step]) -> None:
        """This runs outside the lock, so that recording a call does not delay the app's other thread."""
        for step in steps:
            if isinstance(step, Ended):
                if call := self._in_flight.pop(step.key, None):
                    call.finish(step.reply)
            elif isinstance(step, FirstContent) and (call := self._in_flight.get(step.key)):
                call.content_arrived()

    def _scope_for_server(self) -> Scope:
        """For a call that the server begins: what the framework says, then the sender, then the reader."""
        sender = self._sender
        # The server can begin the next call unasked, when the user stops speaking. That is no side call,
        # and it is not the turn that the app gave.
        self._sender = dataclasses.replace(sender, side=None, turn=None)
        with _scope.entered(sender), _scope.entered(self._ask_owner()):
            return _scope.current()


def _doubt_about(began: Began) -> Doubt | None:
    request = began.request
    if began.is_certain or (request.server and providers.is_provider(request.server[0])):
        return None
    return Doubt(request, f"socket:{request.api}", names_model=True, is_dialogue=False)


def _keeping_conversation(scope: Scope, earlier: Scope) -> Scope:
    """An event sent from a task that names no conversation does not take the session out of its own."""
    if scope.conversation_id:
        return scope
    return dataclasses.replace(
        scope,
        conversation_id=earlier.conversation_id,
        source=earlier.source,
        outer_id=scope.outer_id or earlier.outer_id,
    )


def opened(connection: object, host: str, port: int | None, path: str, taps: Mapping[str, Tap]) -> None:
    """`path` has no query string, which can hold a key."""
    if wire_format := _formats.for_socket(path):
        provider = providers.of_host(host, wire_format.provider)
        watch(connection, wire_format.session(provider, (host, port), path), taps)


def opens_connections(
    find: Callable[[Any], Scope], owner_of: Callable[[Any], object] = lambda instance: instance
) -> Wrapper:
    """A wrapper for a framework's async method that opens a connection, or starts a task that does.

    At each call that the server begins there, `find` gets what `owner_of` gave for the method's instance.
    Other calls in those tasks, such as a tool's, are not affected.
    """

    async def wrapper(wrapped: Any, instance: Any, args: Arguments, kwargs: Keywords) -> Any:
        with contextlib.ExitStack() as stack:
            with _OPENING:
                stack.enter_context(_owned_by(owner_of(instance), find))
            return await wrapped(*args, **kwargs)

    return wrapper
