"""Model calls that are sent with httpx or httpx2, by the app or by a client that is not watched."""

from typing import Any

from histwatch._capture import bodies
from histwatch._capture.exchange import Exchange
from histwatch._capture.patching import Arguments, Integration, Keywords, Patch
from histwatch._capture.scoping import argument
from histwatch._capture.transport_calls import Transport


class _Httpx(Transport):
    def __init__(self, name: str) -> None:
        self.name = name

    def target(self, client: Any, args: Arguments, kwargs: Keywords) -> tuple[str, str]:
        request = args[0] if args else kwargs["request"]
        return request.method, request.url.path

    def url(self, client: Any, args: Arguments, kwargs: Keywords) -> str:
        return str(argument(args, kwargs, 0, "request").url)

    def body(self, client: Any, args: Arguments, kwargs: Keywords) -> object:
        if hasattr(getattr(client, "_transport", None), "app"):
            return None  # a test client calls the app in this process, and the app then calls the model
        return getattr(argument(args, kwargs, 0, "request"), "_content", None)

    def follow(self, response: Any, exchange: Exchange) -> None:
        bodies.follow_httpx(response, exchange)


def _integration(name: str) -> Integration:
    transport = _Httpx(name)
    return Integration(
        name=name,
        distribution=name,
        patches=(
            Patch(name, "Client.send", transport.watch),
            Patch(name, "AsyncClient.send", transport.watch_async),
        ),
    )


INTEGRATIONS = (_integration("httpx"), _integration("httpx2"))
