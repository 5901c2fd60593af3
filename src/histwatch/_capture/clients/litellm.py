"""litellm's Messages API for Claude, which is sent from Rust. Its other calls are seen in httpx or openai."""

import sys
from typing import Any

from histwatch import _formats
from histwatch._capture import streams, transport_calls
from histwatch._capture.call import Call
from histwatch._capture.exchange import Exchange, FeedBytes, open_claim
from histwatch._capture.patching import Arguments, Integration, Keywords, Patch
from histwatch._capture.scoping import argument
from histwatch._engine import runtime as _runtime
from histwatch._guard import Guard

_MODULE = "litellm.messages.dispatch"  # older versions send these calls with httpx too
_READING = Guard("reading a request")


async def _watch_async(wrapped: Any, _: Any, args: Arguments, kwargs: Keywords) -> Any:
    exchange = _begin(args, kwargs)
    if exchange is None:
        return await wrapped(*args, **kwargs)
    with exchange.sending(may_be_retried=True):
        result = await wrapped(*args, **kwargs)
    return _followed(result, exchange)


def _begin(args: Arguments, kwargs: Keywords) -> Exchange | None:
    with _READING:
        if open_claim() or _runtime.active() is None:
            return None
        if sys.modules["litellm"].cache is not None:
            return None  # a reply from the cache would look like a call
        body = dict(argument(args, kwargs, 1, "call").resolved)
        body["messages"] = transport_calls.snapshot(body.get("messages"))
        body["model"] = body["model"].removeprefix("anthropic/")
        wire_format = _formats.named("messages")
        request = wire_format.parse_request(body)
        return Exchange(Call(request), wire_format, request)
    return None


def _followed(result: Any, exchange: Exchange) -> Any:
    if not hasattr(result, "__anext__"):
        exchange.call.finish(lambda: exchange.wire_format.parse_reply(result))
        return result
    with Guard("reading a reply"):
        stream = _Stream(result)
        if feed := exchange.answering(200, {}, owner=stream):
            stream._self_call = exchange.call
            stream._self_feed = feed
            return stream
    return result


class _Stream(streams.Proxy):
    """It gives the bytes of server-sent events. One that is closed early ends its call once it is freed."""

    _self_call: Call
    _self_feed: FeedBytes

    def __aiter__(self) -> "_Stream":
        return self

    async def __anext__(self) -> object:
        with streams.Reading(self._self_call):
            chunk = await anext(self.__wrapped__)
        if isinstance(chunk, bytes):
            streams.show(chunk, self._self_call, self._self_feed)
        return chunk


INTEGRATION = Integration(
    name="litellm",
    distribution="litellm",
    patches=(Patch(_MODULE, "native_acall_hook", _watch_async, optional=True),),
    unwatched=("`litellm.anthropic.messages` for Claude while `litellm.cache` is set",),
)
