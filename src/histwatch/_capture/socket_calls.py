"""When a WebSocket opens: decide once whether a model is behind it, and note which framework opened it."""

import contextlib
from collections.abc import Callable, Mapping
from typing import Any

from histwatch import _formats
from histwatch._capture import providers, sessions, sockets
from histwatch._capture.patching import Arguments, Keywords, Wrapper
from histwatch._guard import Guard
from histwatch._model import Scope

_GUARD = Guard("reading who opens a connection")


def opened(
    connection: object, host: str, port: int | None, path: str, taps: Mapping[str, sockets.Tap]
) -> None:
    """`path` has no query string, which can hold a key."""
    if wire_format := _formats.for_socket(path):
        provider = providers.of_host(host, wire_format.provider)
        sockets.watch(connection, wire_format.session(provider, (host, port), path), taps)


def opens_connections(
    find: Callable[[Any], Scope], owner_of: Callable[[Any], object] = lambda instance: instance
) -> Wrapper:
    """A wrapper for a framework's async method that opens a connection, or starts a task that does.

    At each call that the server begins there, `find` gets what `owner_of` gave for the method's instance.
    Other calls in those tasks, such as a tool's, are not affected.
    """

    async def wrapper(wrapped: Any, instance: Any, args: Arguments, kwargs: Keywords) -> Any:
        with contextlib.ExitStack() as stack:
            with _GUARD:
                stack.enter_context(sessions.owned_by(owner_of(instance), find))
            return await wrapped(*args, **kwargs)

    return wrapper
