"""Watch a stream in place, so that the app keeps the real object and gets every item unchanged.

Nothing here refers back to the app's stream, so it is freed as soon as it would be without histwatch.
"""

import copy
import operator
from collections.abc import AsyncIterator, Callable, Iterator
from typing import Any

import wrapt

from histwatch._capture.call import Call
from histwatch._guard import Guard, report

Feed = Callable[[Any], bool | None]  # takes an item, and returns True if it is known to be the last

_LEAVING = Guard("leaving a stream")


class _CopiedAsWrapped:
    """A copy or a pickle is that of the wrapped object, and fails only where that one would."""

    __slots__ = ()
    __wrapped__: Any

    def __copy__(self) -> Any:
        return copy.copy(self.__wrapped__)

    def __deepcopy__(self, memo: dict[int, Any]) -> Any:
        return copy.deepcopy(self.__wrapped__, memo)

    def __reduce_ex__(self, protocol: object) -> Any:
        return operator.getitem, ([self.__wrapped__], 0)  # it can be loaded without histwatch


class Proxy(_CopiedAsWrapped, wrapt.ObjectProxy):  # type: ignore[type-arg]
    """Passes everything on, writes too. wrapt keeps only the names that start with `_self_` on the proxy."""


class StandIn(_CopiedAsWrapped):
    """Passes for the object that it wraps. httpx and the clients check its class with isinstance."""

    __slots__ = ("__wrapped__",)

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        return self.__wrapped__.__class__

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "__wrapped__"), name)


def tap(iterator: Any, call: Call, feed: Feed) -> Any:
    """A sync or async iterator that shows each item to `feed`, and finishes the call when it ends."""
    if hasattr(iterator, "__anext__"):
        return _AsyncTap(iterator, call, feed)
    return _SyncTap(iterator, call, feed)


def show(item: object, call: Call, feed: Feed) -> None:
    """Feed one item. The last one finishes the call, because many apps stop reading there."""
    if not call.in_flight:
        return
    try:
        is_last = feed(item)
        call.piece_arrived()
        if is_last:
            call.finish()
    except Exception as error:
        report("reading a stream", error)


class Reading:
    """`with Reading(call):` goes around one read of a body. If the read raises, that ends the call."""

    __slots__ = ("_call",)

    def __init__(self, call: Call) -> None:
        self._call = call

    def __enter__(self) -> None:
        self._call.being_read = True

    def __exit__(self, kind: object, raised: BaseException | None, traceback: object) -> None:
        self._call.being_read = False
        if raised is not None:
            self._call.stream_ended(raised)


class _Tap(StandIn):
    __slots__ = ("_call", "_feed")

    def __init__(self, inner: Any, call: Call, feed: Feed) -> None:
        self.__wrapped__ = inner
        self._call = call
        self._feed = feed


class _SyncTap(_Tap):
    __slots__ = ()

    def __iter__(self) -> Iterator[Any]:
        return _SyncLoop(self.__wrapped__, self._call, self._feed)

    def __next__(self) -> Any:
        call = self._call
        call.being_read = True
        try:
            item = next(self.__wrapped__)
        except BaseException as raised:
            call.stream_ended(raised)
            raise
        call.being_read = False
        show(item, call, self._feed)
        return item


class _AsyncTap(_Tap):
    __slots__ = ()

    def __aiter__(self) -> AsyncIterator[Any]:
        return _AsyncLoop(self.__wrapped__, self._call, self._feed)

    async def __anext__(self) -> Any:
        call = self._call
        call.being_read = True
        try:
            item = await anext(self.__wrapped__)
        except BaseException as raised:
            call.stream_ended(raised)
            raise
        call.being_read = False
        show(item, call, self._feed)
        return item


class _Loop(_Tap):
    """The iterator of one `for` loop. Python frees it when the app leaves the loop, which tells us."""

    __slots__ = ()

    def __init__(self, inner: Any, call: Call, feed: Feed) -> None:
        super().__init__(inner, call, feed)
        call.loop_began()

    def __del__(self) -> None:
        with _LEAVING:
            self._call.loop_ended()


class _SyncLoop(_Loop, _SyncTap):
    __slots__ = ()

    def __iter__(self) -> Iterator[Any]:
        return self


class _AsyncLoop(_Loop, _AsyncTap):
    __slots__ = ()

    def __aiter__(self) -> AsyncIterator[Any]:
        return self
