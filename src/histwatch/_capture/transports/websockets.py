"""The websockets package, which openai, google-genai, Pipecat and the Agents SDK use for their sessions."""

import contextlib
import sys
from collections.abc import AsyncIterable, AsyncIterator, Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from histwatch._capture import sockets
from histwatch._capture.call import Call
from histwatch._capture.patching import Arguments, Integration, Keywords, Patch, Wrapper
from histwatch._capture.sockets import Socket, Tap
from histwatch._guard import Guard

_GUARD = Guard("watching a connection of the websockets package")
_Method = Callable[..., Any]


def _send(socket: Socket) -> _Method:
    def send(connection: Any, message: Any, *args: Any, **kwargs: Any) -> Any:
        message, begun = _outgoing(socket, message)
        try:
            return type(connection).send(connection, message, *args, **kwargs)
        except Exception:
            sockets.discard(begun)
            raise

    return send


def _send_async(socket: Socket) -> _Method:
    async def send(connection: Any, message: Any, *args: Any, **kwargs: Any) -> Any:
        message, begun = _outgoing(socket, message)
        try:
            return await type(connection).send(connection, message, *args, **kwargs)
        except Exception:
            sockets.discard(begun)
            raise

    return send


def _recv(socket: Socket) -> _Method:
    def recv(connection: Any, *args: Any, **kwargs: Any) -> Any:
        try:
            message = type(connection).recv(connection, *args, **kwargs)
        except Exception as error:
            _reading_failed(socket, error)
            raise
        socket.received(message)
        return message

    return recv


def _recv_async(socket: Socket) -> _Method:
    async def recv(connection: Any, *args: Any, **kwargs: Any) -> Any:
        try:
            message = await type(connection).recv(connection, *args, **kwargs)
        except Exception as error:
            _reading_failed(socket, error)
            raise
        socket.received(message)
        return message

    return recv


def _recv_streaming(socket: Socket) -> _Method:
    def recv_streaming(connection: Any, *args: Any, **kwargs: Any) -> Iterator[Any]:
        try:
            yield from _copied(type(connection).recv_streaming(connection, *args, **kwargs), socket.received)
        except Exception as error:
            _reading_failed(socket, error)
            raise

    return recv_streaming


def _recv_streaming_async(socket: Socket) -> _Method:
    async def recv_streaming(connection: Any, *args: Any, **kwargs: Any) -> AsyncIterator[Any]:
        kept = []
        try:
            fragments = type(connection).recv_streaming(connection, *args, **kwargs)
            async with contextlib.aclosing(fragments):
                async for fragment in fragments:
                    kept.append(fragment)
                    yield fragment
        except Exception as error:
            _reading_failed(socket, error)
            raise
        socket.received(_joined(kept))

    return recv_streaming


def _close(socket: Socket) -> _Method:
    def close(connection: Any, *args: Any, **kwargs: Any) -> Any:
        socket.close()
        return type(connection).close(connection, *args, **kwargs)

    return close


def _close_async(socket: Socket) -> _Method:
    async def close(connection: Any, *args: Any, **kwargs: Any) -> Any:
        socket.close()
        return await type(connection).close(connection, *args, **kwargs)

    return close


def _reading_failed(socket: Socket, error: Exception) -> None:
    """After a timeout the connection is still open, and its calls go on."""
    with _GUARD:
        if isinstance(error, sys.modules["websockets.exceptions"].ConnectionClosed):
            socket.close(error)


def _outgoing(socket: Socket, message: Any) -> tuple[Any, Sequence[Call]]:
    """What to give the client in the place of the message, and the calls that the message has begun."""
    if isinstance(message, (str, bytes, bytearray, memoryview)):
        return message, socket.sending(message)
    if isinstance(message, Iterable) and not isinstance(message, Mapping):
        return _copied(message, socket.sending), ()
    if isinstance(message, AsyncIterable):
        return _copied_async(message, socket.sending), ()
    return message, ()


def _copied(fragments: Iterable[Any], take: Callable[[Any], object]) -> Iterator[Any]:
    """Pass the fragments on, one at a time. After the last, `take` gets the whole message."""
    kept = []
    for fragment in fragments:
        kept.append(_unchanging(fragment))
        yield fragment
    take(_joined(kept))


async def _copied_async(fragments: AsyncIterable[Any], take: Callable[[Any], object]) -> AsyncIterator[Any]:
    kept = []
    async for fragment in fragments:
        kept.append(_unchanging(fragment))
        yield fragment
    take(_joined(kept))


def _unchanging(fragment: object) -> object:
    """The app may fill or resize the same buffer for its next fragment."""
    return bytes(fragment) if isinstance(fragment, bytearray | memoryview) else fragment


def _joined(fragments: Sequence[Any]) -> str | bytes:
    """The client has already refused fragments that are not all text or all bytes."""
    if fragments and isinstance(fragments[0], str):
        return "".join(fragments)
    return b"".join(fragments)


def _handshake(taps: Mapping[str, Tap]) -> Wrapper:
    def handshake(wrapped: Any, connection: Any, args: Arguments, kwargs: Keywords) -> Any:
        with _GUARD:
            uri = _uri_of(connection, args)
            sockets.opened(connection, uri.host, uri.port, uri.resource_name.partition("?")[0], taps)
        return wrapped(*args, **kwargs)

    return handshake


def _uri_of(connection: Any, handshake_arguments: Arguments) -> Any:
    protocol = getattr(connection, "protocol", None)
    if protocol is None:  # the legacy client
        return handshake_arguments[0]
    return getattr(protocol, "uri", None) or protocol.wsuri  # older versions have the second name


_SYNC: dict[str, Tap] = {"send": _send, "recv": _recv, "recv_streaming": _recv_streaming, "close": _close}
_ASYNC: dict[str, Tap] = {
    "send": _send_async,
    "recv": _recv_async,
    "recv_streaming": _recv_streaming_async,
    "close": _close_async,
}

INTEGRATION = Integration(
    name="websockets",
    distribution="websockets",
    patches=(
        Patch("websockets.sync.client", "ClientConnection.handshake", _handshake(_SYNC)),
        Patch("websockets.asyncio.client", "ClientConnection.handshake", _handshake(_ASYNC)),
        Patch("websockets.legacy.client", "WebSocketClientProtocol.handshake", _handshake(_ASYNC)),
    ),
    unwatched=("WebRTC", "the Trio client", "a connection that was opened before `instrument()`"),
)
