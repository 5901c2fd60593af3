"""The websocket-client package, which DashScope's realtime client uses.

`WebSocketApp`, and the other ways to send and receive, call the methods wrapped here.
"""

import sys
from collections.abc import Callable
from typing import Any
from urllib.parse import urlsplit

from histwatch._capture import sockets
from histwatch._capture.patching import Arguments, Integration, Keywords, Patch
from histwatch._capture.scoping import argument
from histwatch._capture.sockets import Socket, Tap
from histwatch._guard import Guard

_GUARD = Guard("watching a connection of the websocket-client package")
_Method = Callable[..., Any]

# The opcodes of the WebSocket protocol.
_DATA = (0x1, 0x2)  # text, binary
_CLOSE = 0x8


def _send(socket: Socket) -> _Method:
    def send(connection: Any, *args: Any, **kwargs: Any) -> Any:
        begun = socket.sending(args[0] if args else kwargs.get("payload"))
        try:
            return type(connection).send(connection, *args, **kwargs)
        except Exception:
            sockets.discard(begun)
            raise

    return send


def _recv_data_frame(socket: Socket) -> _Method:
    def recv_data_frame(connection: Any, *args: Any, **kwargs: Any) -> Any:
        try:
            received = type(connection).recv_data_frame(connection, *args, **kwargs)
        except Exception as error:
            _reading_failed(socket, error)
            raise
        opcode, frame = received
        if opcode in _DATA:
            socket.received(frame.data)
        elif opcode == _CLOSE:
            socket.close()
        return received

    return recv_data_frame


def _close(socket: Socket) -> _Method:
    def close(connection: Any, *args: Any, **kwargs: Any) -> Any:
        socket.close()
        return type(connection).close(connection, *args, **kwargs)

    return close


def _reading_failed(socket: Socket, error: Exception) -> None:
    """After a timeout the connection is still open, and its calls go on."""
    with _GUARD:
        if isinstance(error, sys.modules["websocket"].WebSocketConnectionClosedException):
            socket.close(error)


_TAPS: dict[str, Tap] = {"send": _send, "recv_data_frame": _recv_data_frame, "close": _close}


def _connect(wrapped: Any, connection: Any, args: Arguments, kwargs: Keywords) -> Any:
    result = wrapped(*args, **kwargs)
    with _GUARD:
        url = urlsplit(argument(args, kwargs, 0, "url"))
        port = url.port or (443 if url.scheme == "wss" else 80)
        sockets.opened(connection, url.hostname or "", port, url.path, _TAPS)
    return result


INTEGRATION = Integration(
    name="websocket-client",
    distribution="websocket-client",
    # An app may have a module of its own named `websocket`, so the patch names one inside the package.
    patches=(Patch("websocket._core", "WebSocket.connect", _connect),),
    unwatched=("a connection that was opened before `instrument()`",),
)
