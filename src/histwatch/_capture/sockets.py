"""Read the frames that an app sends and receives on a WebSocket to a model.

Wrappers go on the one connection object and not on its class, so the app's other sockets run none of our
code. A frame is read only when the app sends it or has received it.
"""

import types
import weakref
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from histwatch._capture.call import Call
from histwatch._capture.sessions import SessionCalls
from histwatch._engine import runtime as _runtime
from histwatch._formats import framing
from histwatch._formats.sessions import HEAD_CHARS, Session
from histwatch._guard import Guard, report

# Makes the wrapper of one method. The wrapper's first parameter is the connection.
Tap = Callable[["Socket"], Callable[..., Any]]

_HEAD = slice(HEAD_CHARS)
_TAIL = slice(-HEAD_CHARS, None)
_READING = "reading a WebSocket frame"
_CLOSING = Guard("closing a WebSocket's calls")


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
        self._calls = SessionCalls(session)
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
        return framing.decoded(frame.encode(errors="replace") if isinstance(frame, str) else bytes(frame))


def discard(calls: Sequence[Call]) -> None:
    for call in calls:
        call.discard()


def _text_of(frame: object, part: slice) -> str:
    if isinstance(frame, (bytes, bytearray)):
        return frame[part].decode("latin-1")
    if isinstance(frame, memoryview):
        return frame[part].tobytes().decode("latin-1")
    return ""  # the client will refuse it
