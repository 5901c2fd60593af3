"""Follow a response of httpx or httpx2. Its body is never read before the app reads it."""

from typing import Any

from histwatch._capture.call import Call
from histwatch._capture.exchange import Exchange, FeedBytes
from histwatch._capture.streams import Feed, StandIn, tap
from histwatch._guard import ours


def finish_on_close(response: Any, call: Call) -> None:
    """For a response whose events are followed elsewhere."""
    response.stream = _followed(response.stream, call, feed=None)


def follow(response: Any, exchange: Exchange) -> None:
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
