"""Model calls that are sent with requests."""

from typing import Any

from histwatch._capture import bodies
from histwatch._capture.exchange import Exchange
from histwatch._capture.patching import Arguments, Integration, Keywords, Patch
from histwatch._capture.scoping import argument
from histwatch._capture.transport_calls import Transport


class _Requests(Transport):
    name = "requests"

    def target(self, client: Any, args: Arguments, kwargs: Keywords) -> tuple[str, str]:
        request = args[0] if args else kwargs["request"]
        return request.method, request.url

    def url(self, client: Any, args: Arguments, kwargs: Keywords) -> str:
        return str(argument(args, kwargs, 0, "request").url)

    def body(self, client: Any, args: Arguments, kwargs: Keywords) -> object:
        return getattr(argument(args, kwargs, 0, "request"), "body", None)

    def follow(self, response: Any, exchange: Exchange) -> None:
        status = response.status_code
        if response._content is False and response.raw is not None:  # stream=True; a mock may have no file
            response.raw = bodies.followed_urllib3(response.raw, status, response.headers, exchange)
        else:
            exchange.answered(status, response.headers, response._content or b"")


INTEGRATION = Integration(
    name="requests",
    distribution="requests",
    patches=(Patch("requests", "Session.send", _Requests().watch),),
)
