"""Follow the unread body of a urllib3 response, which is what requests and botocore read from."""

import functools
from collections.abc import Callable, Mapping
from typing import Any

from histwatch._capture import streams
from histwatch._capture.call import Call
from histwatch._capture.exchange import Exchange, FeedBytes


def followed(raw: Any, status: int, headers: Mapping[str, str], exchange: Exchange) -> Any:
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
        return streams.tap(iter(self.__wrapped__), self._self_call, self._self_show)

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
        return streams.tap(self.__wrapped__.stream(*args, **kwargs), self._self_call, self._self_show)
