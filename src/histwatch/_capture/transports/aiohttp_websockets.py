"""aiohttp's WebSocket client, which LiveKit uses. Its JSON methods and iterator call those wrapped here."""

import functools
from collections.abc import Callable
from typing import Any

from histwatch._capture import sockets
from histwatch._capture.patching import Arguments, Integration, Keywords, Patch
from histwatch._capture.scoping import argument
from histwatch._capture.sockets import Socket, Tap
from histwatch._guard import Guard

_GUARD = Guard("watching a WebSocket of aiohttp")
_Method = Callable[..., Any]

# The values of aiohttp's WSMsgType.
_DATA = (0x1, 0x2)  # TEXT, BINARY
_LAST = (0x8, 0x100, 0x101, 0x102)  # CLOSE, CLOSING, CLOSED, ERROR


def _send(name: str, socket: Socket) -> _Method:
    async def send(connection: Any, *args: Any, **kwargs: Any) -> Any:
        begun = socket.sending(args[0] if args else kwargs.get("data", kwargs.get("message")))
        try:
            return await getattr(type(connection), name)(connection, *args, **kwargs)
        except Exception:
            sockets.discard(begun)
            raise

    return send


def _receive(socket: Socket) -> _Method:
    async def receive(connection: Any, *args: Any, **kwargs: Any) -> Any:
        message = await type(connection).receive(connection, *args, **kwargs)
        kind = getattr(message, "type", None)
        if kind in _DATA:
            socket.received(message.data)
        elif kind in _LAST:
            socket.close()
        return message

    return receive


def _close(socket: Socket) -> _Method:
    async def close(connection: Any, *args: Any, **kwargs: Any) -> Any:
        socket.close()
        return await type(connection).close(connection, *args, **kwargs)

    return close


_TAPS: dict[str, Tap] = {
    "send_str": functools.partial(_send, "send_str"),
    "send_bytes": functools.partial(_send, "send_bytes"),
    "send_frame": functools.partial(_send, "send_frame"),
    "receive": _receive,
    "close": _close,
}


def _new_connection(wrapped: Any, connection: Any, args: Arguments, kwargs: Keywords) -> None:
    wrapped(*args, **kwargs)
    with _GUARD:
        url = argument(args, kwargs, 3, "response").url
        sockets.opened(connection, url.host or "", url.port, url.path, _TAPS)


INTEGRATION = Integration(
    name="aiohttp-websockets",
    distribution="aiohttp",
    patches=(Patch("aiohttp.client_ws", "ClientWebSocketResponse.__init__", _new_connection),),
    unwatched=("a connection that was opened before `instrument()`",),
)
