"""Follow a response of aiohttp. Every way to read its body goes through `response.content`."""

import sys
from collections.abc import Awaitable, Callable
from typing import Any

from histwatch._capture import streams
from histwatch._capture.call import Call
from histwatch._capture.exchange import Exchange, FeedBytes


def follow(response: Any, exchange: Exchange) -> None:
    body = getattr(response, "_body", None)
    if isinstance(body, bytes):  # a middleware has read it, or vcrpy made it
        exchange.answered(response.status, response.headers, body)
        return
    content = _Content(response.content)
    if feed := exchange.answering(response.status, response.headers, owner=content):
        content._self_call = exchange.call
        content._self_feed = feed
        response.content = content


class _Reading(streams.Reading):
    """A cancelled read leaves the body readable. Apps use that to wait for the next line with a timeout."""

    __slots__ = ()

    def __exit__(self, kind: object, raised: BaseException | None, traceback: object) -> None:
        cancelled = sys.modules["asyncio"].CancelledError
        if isinstance(raised, cancelled):
            self._call.interruption = cancelled()  # the one that was raised would keep the app's frames alive
            raised = None
        else:
            self._call.interruption = None
        super().__exit__(kind, raised, traceback)


def _watched(name: str) -> Callable[..., Awaitable[Any]]:
    async def read(self: "_Content", *args: Any, **kwargs: Any) -> Any:
        with _Reading(self._self_call):
            result = await getattr(self.__wrapped__, name)(*args, **kwargs)
        self._self_show(result[0] if name == "readchunk" else result)
        return result

    return read


def _through_the_proxy(name: str) -> Callable[..., Any]:
    """The reader's own method, which then calls our `read` methods."""

    def iterate(self: "_Content", *args: Any, **kwargs: Any) -> Any:
        return getattr(type(self.__wrapped__), name)(self, *args, **kwargs)

    return iterate


class _Content(streams.Proxy):
    _self_call: Call
    _self_feed: FeedBytes

    read = _watched("read")
    readany = _watched("readany")
    readchunk = _watched("readchunk")
    readexactly = _watched("readexactly")
    readline = _watched("readline")
    readuntil = _watched("readuntil")

    __aiter__ = _through_the_proxy("__aiter__")
    iter_any = _through_the_proxy("iter_any")
    iter_chunked = _through_the_proxy("iter_chunked")
    iter_chunks = _through_the_proxy("iter_chunks")

    def read_nowait(self, *args: Any, **kwargs: Any) -> Any:
        data = self.__wrapped__.read_nowait(*args, **kwargs)
        self._self_show(data)
        return data

    def set_exception(self, *args: Any, **kwargs: Any) -> None:
        """The response calls this when the app closes or releases it."""
        self.__wrapped__.set_exception(*args, **kwargs)
        self._self_call.stream_closed()

    def _self_show(self, data: bytes) -> None:
        streams.show(data, self._self_call, self._self_feed)
        if self.__wrapped__.at_eof():
            self._self_call.finish()
