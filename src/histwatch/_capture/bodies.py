"""Follow the body of a response in each HTTP library. It is never read before the app reads it."""

import functools
import sys
from collections.abc import Awaitable, Callable, Mapping
from typing import Any

from histwatch._capture import streams
from histwatch._capture.call import Call
from histwatch._capture.exchange import Exchange, FeedBytes
from histwatch._capture.streams import Feed, StandIn, tap
from histwatch._guard import ours


def finish_on_close(response: Any, call: Call) -> None:
    """For a response whose events are followed elsewhere."""
    response.stream = _followed(response.stream, call, feed=None)


def follow_httpx(response: Any, exchange: Exchange) -> None:
    """Read the reply from the bytes that the app receives."""
    if hasattr(response, "_content"):
        exchange.answered(response.status_code, response.headers, response.content)
    elif feed := exchange.answering(response.status_code, response.headers, owner=response):
        response.stream = _followed(response.stream, exchange.call, _decompressing(response, feed))


def _decompressing(response: Any, feed: FeedBytes) -> FeedBytes:
    """The stream's bytes are as they were sent. A decoder keeps state, so the app's own cannot be shared."""
    encoding = response.headers.get("content-encoding")
    if not encoding:
        return feed
    unread = type(response)(200, headers={"content-encoding": encoding}, content=iter(()))
    decoder = unread._get_content_decoder()

    def feed_decompressed(data: bytes) -> bool:
        try:
            decoded = decoder.decode(data)  # bytes in httpx, and an iterator in httpx2
            return any(map(feed, [decoded] if isinstance(decoded, bytes) else decoded))
        except ours(Exception):  # the bytes are damaged, and the app's own decoder is about to say so
            return True

    return feed_decompressed


def _followed(stream: Any, call: Call, feed: Feed | None) -> "_Stream":
    """A sync stream must not look async: a web framework that passes it on tests for that."""
    if not hasattr(stream, "__aiter__"):
        return _SyncStream(stream, call, feed)
    return (_TwoWayStream if hasattr(stream, "__iter__") else _AsyncStream)(stream, call, feed)


class _Stream(StandIn):
    __slots__ = ("_call", "_feed")

    def __init__(self, inner: Any, call: Call, feed: Feed | None) -> None:
        self.__wrapped__ = inner
        self._call = call
        self._feed = feed


class _SyncStream(_Stream):
    __slots__ = ()

    def __iter__(self) -> Any:
        chunks = iter(self.__wrapped__)
        return iter(tap(chunks, self._call, self._feed)) if self._feed else chunks

    def close(self) -> None:
        try:
            self.__wrapped__.close()
        finally:
            self._call.stream_closed()


class _AsyncStream(_Stream):
    __slots__ = ()

    def __aiter__(self) -> Any:
        chunks = aiter(self.__wrapped__)
        return aiter(tap(chunks, self._call, self._feed)) if self._feed else chunks

    async def aclose(self) -> None:
        try:
            await self.__wrapped__.aclose()
        finally:
            self._call.stream_closed()


class _TwoWayStream(_SyncStream, _AsyncStream):
    __slots__ = ()


def followed_urllib3(raw: Any, status: int, headers: Mapping[str, str], exchange: Exchange) -> Any:
    """What to put in the place of `raw`. It may be any file, if an adapter or a mock made the response."""
    proxy = (_Response if hasattr(raw, "stream") else _File)(raw)
    feed = exchange.answering(status, headers, owner=proxy)
    if feed is None:
        return raw
    proxy._self_call = exchange.call
    proxy._self_feed = feed
    return proxy


class _File(streams.Proxy):
    _self_call: Call
    _self_feed: FeedBytes

    def read(self, *args: Any, **kwargs: Any) -> Any:
        data = self._self_read_part(self.__wrapped__.read, *args, **kwargs)
        if (args[0] if args else kwargs.get("amt")) in (None, -1):
            self._self_call.finish()
        return data

    def __getattr__(self, name: str) -> Any:
        """Not every file has these two methods, and `io.TextIOWrapper` asks before it uses one."""
        found = getattr(self.__wrapped__, name)
        return functools.partial(self._self_read_part, found) if name in ("read1", "readline") else found

    def __next__(self) -> Any:
        return self._self_read_part(next, self.__wrapped__)

    def __iter__(self) -> Any:
        return tap(iter(self.__wrapped__), self._self_call, self._self_show)

    def readinto(self, buffer: Any) -> Any:
        with streams.Reading(self._self_call):
            size = self.__wrapped__.readinto(buffer)
        if size:
            streams.show(bytes(memoryview(buffer).cast("B")[:size]), self._self_call, self._self_feed)
        elif len(buffer):
            self._self_call.finish()
        return size

    def close(self) -> None:
        try:
            self.__wrapped__.close()
        finally:
            self._self_call.stream_closed()

    def __enter__(self) -> Any:
        entered = self.__wrapped__.__enter__()
        return self if entered is self.__wrapped__ else entered

    def __exit__(self, *raised: Any) -> Any:
        try:
            return self.__wrapped__.__exit__(*raised)
        finally:
            self._self_call.stream_closed()

    def _self_read_part(self, read: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        with streams.Reading(self._self_call):
            data = read(*args, **kwargs)
        streams.show(data, self._self_call, self._self_feed)
        if not data and 0 not in (*args[:1], kwargs.get("amt")):  # a read of no bytes does not show the end
            self._self_call.finish()
        return data

    def _self_show(self, data: bytes) -> bool:
        """As a method, it keeps the proxy and so the call alive while the app holds only the chunks."""
        return self._self_feed(data)


class _Response(_File):
    def stream(self, *args: Any, **kwargs: Any) -> Any:
        return tap(self.__wrapped__.stream(*args, **kwargs), self._self_call, self._self_show)


def follow_aiohttp(response: Any, exchange: Exchange) -> None:
    """Every way to read the body goes through `response.content`."""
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
