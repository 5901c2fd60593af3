"""DSPy's default engine, which has an HTTP client of its own. Its litellm engine is seen through httpx."""

from typing import Any

from histwatch._capture import streams
from histwatch._capture.exchange import Exchange
from histwatch._capture.patching import Arguments, Integration, Keywords, Patch
from histwatch._capture.scoping import argument
from histwatch._capture.transport_calls import Transport

_TRANSPORTS = "dspy._vendor.lm15.transports"  # older versions have only the litellm engine


class _Engine(Transport):
    name = "dspy"

    def target(self, client: Any, args: Arguments, kwargs: Keywords) -> tuple[str, str]:
        request = argument(args, kwargs, 0, "request")
        return request.method, request.url

    def url(self, client: Any, args: Arguments, kwargs: Keywords) -> str:
        return str(argument(args, kwargs, 0, "request").url)

    def body(self, client: Any, args: Arguments, kwargs: Keywords) -> object:
        return argument(args, kwargs, 0, "request").body

    def follow(self, response: Any, exchange: Exchange) -> None:
        headers = {name.lower(): value for name, value in response.headers}
        if feed := exchange.answering(response.status, headers, owner=response):
            response._chunks = streams.tap(response._chunks, exchange.call, feed)


_ENGINE = _Engine()

INTEGRATION = Integration(
    name="dspy",
    distribution="dspy",
    patches=(
        Patch(f"{_TRANSPORTS}._sync", "StdlibTransport.stream", _ENGINE.watch),
        Patch(f"{_TRANSPORTS}._async", "StdlibAsyncTransport._do_stream", _ENGINE.watch_async),
    ),
)
