"""Model calls that are sent with aiohttp. Its WebSockets have a file of their own."""

import sys
from typing import Any

import wrapt

from histwatch._capture import bodies
from histwatch._capture.exchange import Exchange
from histwatch._capture.patching import Arguments, Integration, Keywords, Patch
from histwatch._capture.transport_calls import Transport


class _Aiohttp(Transport):
    name = "aiohttp"

    def target(self, client: Any, args: Arguments, kwargs: Keywords) -> tuple[str, str]:
        method = args[0] if args else kwargs["method"]
        return method.upper(), self.url(client, args, kwargs)

    def url(self, client: Any, args: Arguments, kwargs: Keywords) -> str:
        url = args[1] if len(args) > 1 else kwargs.get("url") or kwargs["str_or_url"]
        return str(client._build_url(url) if getattr(client, "_base_url", None) else url)

    def body(self, client: Any, args: Arguments, kwargs: Keywords) -> object:
        data = kwargs.get("data")
        if data is None:
            return kwargs.get("json")
        if isinstance(data, sys.modules["aiohttp"].BytesPayload):
            return data._value
        return None if isinstance(data, dict) else data  # a dict is sent as a form

    def follow(self, response: Any, exchange: Exchange) -> None:
        bodies.follow_aiohttp(response, exchange)


_AIOHTTP = _Aiohttp()


def _request(wrapped: Any, session: Any, args: Arguments, kwargs: Keywords) -> Any:
    return _watched(wrapped(*args, **kwargs), session, args, kwargs)


def _post(wrapped: Any, session: Any, args: Arguments, kwargs: Keywords) -> Any:
    return _watched(wrapped(*args, **kwargs), session, ("POST", *args), kwargs)


def _watched(manager: Any, session: Any, args: Arguments, kwargs: Keywords) -> Any:
    """`manager` is what the app awaits or enters. It holds the coroutine that sends the request."""
    if isinstance(getattr(session, "_request", None), wrapt.BoundFunctionWrapper):
        return manager  # the wrapper on `_request` is in place, and sees this request
    if _AIOHTTP.may_be_call(session, args, kwargs) and (sending := getattr(manager, "_coro", None)):
        manager._coro = _AIOHTTP.send_async(lambda *_, **__: sending, session, args, kwargs)
    return manager


INTEGRATION = Integration(
    name="aiohttp",
    distribution="aiohttp",
    patches=(
        Patch("aiohttp", "ClientSession._request", _AIOHTTP.watch_async),
        # Every request passes the method above, but vcrpy puts its own in that place.
        Patch("aiohttp", "ClientSession.request", _request),
        Patch("aiohttp", "ClientSession.post", _post),
    ),
)
