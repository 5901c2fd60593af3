"""The calls on one open connection to a model. Several can be in flight at once."""

import contextlib
import dataclasses
import threading
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from typing import Any

from histwatch import _scope
from histwatch._capture import providers
from histwatch._capture.call import Call
from histwatch._capture.evidence import Doubt
from histwatch._formats.sessions import Began, Ended, FirstContent, Session, Step
from histwatch._guard import Guard, suppress
from histwatch._model import Scope

_ask_owner: ContextVar[Callable[[], Scope]] = ContextVar("histwatch_connection_owner", default=Scope)
_ASKING = Guard("asking a framework whose connection this is")


@contextlib.contextmanager
def owned_by(owner: object, find: Callable[[Any], Scope]) -> Iterator[None]:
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


class SessionCalls:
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
        # The server can begin the next call unasked, when the user stops speaking. That is no side call.
        self._sender = dataclasses.replace(sender, side=None)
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
    return dataclasses.replace(scope, conversation_id=earlier.conversation_id, source=earlier.source)
