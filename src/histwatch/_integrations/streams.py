"""Watch a client's stream in place, so that the app keeps the real object and every event as it was.

A stream ends in many ways: read to its end, failed, cancelled, closed, or dropped. Each finishes the call,
and the first wins. Nothing here refers back to the stream, so it is freed as soon as it would be without us.
"""

import json
import weakref
from collections.abc import AsyncIterator, Callable, Iterator
from typing import Any

from histwatch._formats import Events, endings
from histwatch._guard import report
from histwatch._model import Reply
from histwatch._recorder import Call


class Watch:
    """A call whose reply is still arriving."""

    __slots__ = ("_call", "_finalizer", "_reply", "reading")

    def __init__(self, call: Call, reply: Callable[[], Reply], owner: object) -> None:
        self._call, self._reply = call, [reply]  # popping it is atomic
        self.reading = False
        self._finalizer = weakref.finalize(owner, self.finish)
        self._finalizer.atexit = False  # exporters may have shut down by then

    def finish(self, error: BaseException | None = None) -> None:
        try:
            reply = self._reply.pop()
        except IndexError:
            return
        try:
            self._finalizer.detach()
            self._call.finish(endings.with_exception(reply(), error) if error else reply())
        except Exception as failure:
            report("reading a reply", failure)

    def closed(self) -> None:
        # A client closes its response before it raises an error, so a reader is left to finish the call.
        if not self.reading:
            self.finish()


class StandIn:
    """Passes for the object that it wraps, even to isinstance, on which httpx and the clients rely."""

    __slots__ = ("_inner",)
    _inner: Any

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        return self._inner.__class__

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_inner"), name)


class _Tap(StandIn):
    __slots__ = ("_feed", "_watch")

    def __init__(self, inner: Any, feed: Any, watch: Watch) -> None:
        self._inner, self._feed, self._watch = inner, feed, watch


class _SyncTap(_Tap):
    """An iterator that shows each of its items to `feed`."""

    __slots__ = ()

    def __iter__(self) -> Iterator[Any]:
        return self

    def __next__(self) -> Any:
        watch = self._watch
        watch.reading = True
        try:
            item = next(self._inner)
        except BaseException as error:
            watch.finish(None if isinstance(error, StopIteration) else error)
            raise
        watch.reading = False
        try:
            if self._feed(item):  # an app may well stop reading at the last event
                watch.finish()
        except Exception as error:
            report("reading a stream", error)
        return item


class _AsyncTap(_Tap):
    __slots__ = ()

    def __aiter__(self) -> AsyncIterator[Any]:
        return self

    async def __anext__(self) -> Any:
        watch = self._watch
        watch.reading = True
        try:
            item = await anext(self._inner)
        except BaseException as error:
            watch.finish(None if isinstance(error, StopAsyncIteration | GeneratorExit) else error)
            raise
        watch.reading = False
        try:
            if self._feed(item):
                watch.finish()
        except Exception as error:
            report("reading a stream", error)
        return item


class _Body(_Tap):
    """An HTTP response's byte stream, to see it closed and, given a `feed`, to see its bytes."""

    def __iter__(self) -> Any:
        chunks = iter(self._inner)
        return _SyncTap(chunks, self._feed, self._watch) if self._feed else chunks

    def __aiter__(self) -> Any:
        chunks = aiter(self._inner)
        return _AsyncTap(chunks, self._feed, self._watch) if self._feed else chunks

    def close(self) -> None:
        try:
            self._inner.close()
        finally:
            self._watch.closed()

    async def aclose(self) -> None:
        try:
            await self._inner.aclose()
        finally:
            self._watch.closed()


def watch_events(stream: Any, call: Call, events: Events) -> None:
    """Follow an openai or anthropic Stream, sync or async."""
    iterator, response = stream._iterator, stream.response
    watch = Watch(call, events.reply, stream)
    response.stream = _Body(response.stream, None, watch)  # the clients' helpers close this, not the Stream
    stream._iterator = (_AsyncTap if hasattr(iterator, "__anext__") else _SyncTap)(
        iterator, events.feed, watch
    )


def watch_response(response: Any, call: Call, events: Events, parse_reply: Callable[[Any], Reply]) -> None:
    """Follow an HTTP response that the app will read in its own way, and never before it does."""
    if hasattr(response, "_content"):
        call.finish(_read_body(response.content, events, parse_reply))
        return
    chunks: list[bytes] = []
    rebuild, encoding = type(response), response.headers.get("content-encoding", "identity")

    def reply() -> Reply:
        raw = b"".join(chunks)
        chunks.clear()
        try:
            body = rebuild(200, headers={"content-encoding": encoding}, content=raw).content
        except Exception:  # compressed, and cut short
            return Reply()
        return _read_body(body, events, parse_reply)

    response.stream = _Body(response.stream, chunks.append, Watch(call, reply, response))


def _read_body(body: bytes, events: Events, parse_reply: Callable[[Any], Reply]) -> Reply:
    text = body.decode(errors="replace")
    if text.lstrip().startswith("{"):
        return parse_reply(_decoded(text))
    for line in text.split("\n"):
        if line.startswith("data:"):
            events.feed(_decoded(line[len("data:") :]))
    return events.reply()


def _decoded(text: str) -> object:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):  # "[DONE]", or the app stopped reading halfway
        return None
