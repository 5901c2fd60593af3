"""Watch model calls in an HTTP library. All of the app's traffic passes here, so this only ever reads.

A request may be a call if it is a POST, a format claims its path, and its body is in memory and in that
format. `evidence.py` decides whether it is one.
"""

import functools
import marshal
from abc import ABC, abstractmethod
from typing import Any
from urllib.parse import urlsplit

from histwatch import _formats
from histwatch._capture import evidence, held, providers
from histwatch._capture.call import Call, Fetch, Start
from histwatch._capture.exchange import Claim, Exchange, open_claim
from histwatch._capture.patching import Arguments, Keywords
from histwatch._engine import runtime as _runtime
from histwatch._formats import Format, readers
from histwatch._guard import ours, report, say_once


class Transport(ABC):
    """One library's sending method. `watch` and `watch_async` are the wrappers for it."""

    name: str

    @abstractmethod
    def target(self, client: Any, args: Arguments, kwargs: Keywords) -> tuple[str, str]:
        """The method in upper case, and the URL or its path. It runs for every request, so it is quick."""

    @abstractmethod
    def url(self, client: Any, args: Arguments, kwargs: Keywords) -> str:
        """The whole URL."""

    @abstractmethod
    def body(self, client: Any, args: Arguments, kwargs: Keywords) -> object:
        """The body as the library holds it, unread. Only bytes, text and a dict are then looked at."""

    @abstractmethod
    def follow(self, response: Any, exchange: Exchange) -> None:
        """Finish the call, or arrange for that to happen as the app reads."""

    def watch(self, wrapped: Any, client: Any, args: Arguments, kwargs: Keywords) -> Any:
        if claim := open_claim():
            response = wrapped(*args, **kwargs)
            if claim.http_client is client:
                claim.response = response
            return response
        exchange = self._begin(client, args, kwargs) if self.may_be_call(client, args, kwargs) else None
        if exchange is None:
            return wrapped(*args, **kwargs)
        with exchange.sending(may_be_retried=True):
            response = wrapped(*args, **kwargs)
        exchange.follow(self.follow, response)
        return response

    def watch_async(self, wrapped: Any, client: Any, args: Arguments, kwargs: Keywords) -> Any:
        claim = open_claim()
        if claim and claim.http_client is client:
            return _send_for(claim, wrapped, args, kwargs)
        if self.may_be_call(client, args, kwargs):
            return self.send_async(wrapped, client, args, kwargs)
        return wrapped(*args, **kwargs)  # the app awaits the library's own coroutine

    async def send_async(self, wrapped: Any, client: Any, args: Arguments, kwargs: Keywords) -> Any:
        exchange = self._begin(client, args, kwargs)
        if exchange is None:
            return await wrapped(*args, **kwargs)
        with exchange.sending(may_be_retried=True):
            response = await wrapped(*args, **kwargs)
        exchange.follow(self.follow, response)
        return response

    def may_be_call(self, client: Any, args: Arguments, kwargs: Keywords) -> bool:
        try:
            method, url = self.target(client, args, kwargs)
            return _is_call_path(method, url) or held.awaits_replies()
        except ours(Exception):  # these arguments are wrong, and the library is about to say so
            return False

    def _begin(self, client: Any, args: Arguments, kwargs: Keywords) -> Exchange | None:
        if open_claim() or _runtime.active() is None:
            return None
        try:
            method, target = self.target(client, args, kwargs)
            if not _is_call_path(method, target):
                return _begin_fetch(target.partition("?")[0])
            body = _document(self.body(client, args, kwargs))
            return None if body is None else begin_call(self.url(client, args, kwargs), body)
        except AttributeError:
            say_once(
                ("request", self.name),
                "histwatch cannot read a request in this version of %s, so model calls through it are not "
                "seen. A newer histwatch may be able to read it.",
                self.name,
            )
        except Exception as error:
            report("reading a request", error)
        return None


async def _send_for(claim: Claim, wrapped: Any, args: Arguments, kwargs: Keywords) -> Any:
    response = await wrapped(*args, **kwargs)
    if claim.is_open:
        claim.response = response
    return response


def _is_call_path(method: str, url: str) -> bool:
    if method != "POST":
        return False
    path = url.partition("?")[0]
    # One test for all formats first. Asking each of them doubles the cost of every other POST.
    return path.endswith(_path_endings(_formats.all_formats())) and _formats.for_path(path) is not None


@functools.lru_cache(maxsize=1)
def _path_endings(formats: tuple[Format, ...]) -> tuple[str, ...]:
    return tuple(ending for wire_format in formats for ending in wire_format.paths)


def begin_call(url: str, body: object, by_model_client: bool = False) -> Exchange | None:
    """None unless a format claims this POST. The body is plain data that the app will not change."""
    try:
        parts = urlsplit(url)
        host = parts.hostname or ""
        port = parts.port or providers.DEFAULT_PORTS.get(parts.scheme)
    except ours(ValueError):  # the library is about to refuse this URL
        return None
    if not isinstance(body, dict):
        return None
    wire_format = _formats.for_call(parts.path, body)
    if wire_format is None:
        return None
    provider = providers.of_host(host, wire_format.provider)
    request = wire_format.parse_request(body, provider, (host, port), parts.path)
    doubt = None
    if not by_model_client and not providers.is_provider(host):
        is_dialogue = evidence.sends_dialogue(wire_format, body)
        if wire_format.has_common_paths or not is_dialogue:
            names_model = "model" in body or not wire_format.has_common_paths
            doubt = evidence.Doubt(request, parts.path, names_model, is_dialogue)
    return Exchange(Call(request, doubt=doubt), wire_format, request, doubt)


def _begin_fetch(path: str) -> Exchange | None:
    for wire_format in _formats.all_formats():
        if request := held.unfetched_request(wire_format.fetched_reply_id(path)):
            return Exchange(Fetch(request, start=Start()), wire_format, request)
    return None


def _document(body: object) -> object:
    if isinstance(body, dict):
        return snapshot(body)
    return parsed(body)


def parsed(body: object) -> object:
    """A body of JSON as plain data. None for any other, such as a form, a file or a generator."""
    if not isinstance(body, bytes | bytearray | str):
        return None
    if len(body) > readers.MAX_BYTES:
        say_once(
            "large request",
            "histwatch does not read an HTTP request of more than %d MB, so such a call is not recorded. "
            "This is logged once.",
            readers.MAX_BYTES >> 20,
        )
        return None
    return readers.decoded(body.encode(errors="replace") if isinstance(body, str) else body)


def snapshot(body: Any) -> object:
    """A copy, because the app may change its messages while the reply arrives."""
    try:
        return marshal.loads(marshal.dumps(body))  # for plain data, this is the quickest deep copy
    except ours(ValueError):  # it holds other objects, such as enums
        return body
