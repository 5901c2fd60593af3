"""Watch a call through the `request` method that the openai and anthropic clients have in common.

The wrapper only notes the call's start and its body. Most replies then arrive whole, and their bytes go to
the runtime unparsed. A `Call` is made only for the others: a stream, an error, or a reply that is pending.
"""

import contextlib
import dataclasses
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from histwatch import _formats, _scope
from histwatch._capture import bodies, held, providers, streams
from histwatch._capture.call import Call, Fallback, Start, discard_fallback, record_answered
from histwatch._capture.exchange import Claim, Exchange
from histwatch._capture.patching import Arguments, Keywords
from histwatch._engine import runtime as _runtime
from histwatch._engine.finished_call import Endpoint
from histwatch._formats.values import fields, string
from histwatch._guard import Guard, report
from histwatch._model import Scope

_LEFT_OUT = ("Omit", "NotGiven")  # the clients' classes for a field that is not sent
_MAX_ENDPOINTS = 64
_READING = Guard("reading a request")


@dataclass(slots=True)
class _Asked:
    """A model call, and the arguments with which the client goes on. Only auto_trim changes them."""

    endpoint: Endpoint
    body: dict[str, Any]
    args: Arguments
    kwargs: Keywords
    scope: Scope | None  # what the client and auto_trim add
    start: Start | None = None  # None leaves the call to the HTTP library below

    def answered(self, result: Any, response: Any) -> None:
        """`response` is that of the HTTP library, if we saw it."""
        try:
            reply = getattr(response, "_content", b"")
            is_whole = reply.startswith(b"{") and not (self.body.get("stream") or self.body.get("background"))
            if is_whole and self.start:
                sent = getattr(response.request, "_content", b"")
                is_json = sent.startswith(b"{")
                record_answered(self.start, self.endpoint, self.body, sent if is_json else None, reply)
            else:
                self._exchange().follow(_follow, result)
        except Exception as error:
            report("recording a call", error)

    def failed(self, error: BaseException) -> None:
        with _READING:
            self._exchange().fail(error, may_be_retried=False)

    def _exchange(self) -> Exchange:
        request = self.endpoint.request(self.body)
        return Exchange(Call(request, start=self.start), self.endpoint.wire_format, request)

    @contextlib.contextmanager
    def left_to_the_library(self) -> Iterator[None]:
        """If the client gives up, the Fallback block has its last attempt recorded at once."""
        discard_fallback()
        with _scope.entered(self.scope or Scope()), Fallback(None):
            yield


class Endpoints:
    """The wrappers for one client. They watch a POST to any path that a format claims."""

    def __init__(self, provider: str) -> None:
        self._provider = provider  # for a host that we do not know
        # By the client's class, the id() of its base URL, and the path. Keeping the URL reserves its id.
        self._known: dict[tuple[type, int, str], tuple[Endpoint, object]] = {}

    def scope_of(self, client: Any) -> Scope | None:
        """What the client's own options say about its calls."""
        return None

    def may_rewrite(self, client: Any) -> bool:
        """Whether the app's code can change, repeat or answer a request after it has passed the wrapper."""
        return False

    def watch(self, wrapped: Any, client: Any, args: Arguments, kwargs: Keywords) -> Any:
        asked = self._begin(client, args, kwargs)
        if asked is None:
            return wrapped(*args, **kwargs)
        if asked.start is None:
            with asked.left_to_the_library():
                return wrapped(*asked.args, **asked.kwargs)
        claim = Claim(getattr(client, "_client", None))
        try:
            with claim:
                result = wrapped(*asked.args, **asked.kwargs)
                response = claim.response
        except BaseException as error:
            asked.failed(error)
            raise
        asked.answered(result, response)
        return result

    async def watch_async(self, wrapped: Any, client: Any, args: Arguments, kwargs: Keywords) -> Any:
        asked = self._begin(client, args, kwargs)
        if asked is None:
            return await wrapped(*args, **kwargs)
        if asked.start is None:
            with asked.left_to_the_library():
                return await wrapped(*asked.args, **asked.kwargs)
        claim = Claim(getattr(client, "_client", None))
        try:
            with claim:
                result = await wrapped(*asked.args, **asked.kwargs)
                response = claim.response
        except BaseException as error:
            asked.failed(error)
            raise
        asked.answered(result, response)
        return result

    def _begin(self, client: Any, args: Arguments, kwargs: Keywords) -> _Asked | None:
        """None unless this is a model call."""
        try:
            runtime = _runtime.active()
            options = args[1] if len(args) > 1 else kwargs["options"]
            endpoint = self._endpoint(client, options)
            if runtime is None or endpoint is None:
                return None
            asked = _Asked(endpoint, _body(options, endpoint), args, kwargs, self.scope_of(client))
            if runtime.settings.auto_trim:
                _trim(asked, options, runtime)
            if self.may_rewrite(client):
                return asked
            asked.start = Start(asked.scope and _around(asked.scope))
            runtime.expect(string(asked.body.get("model")), endpoint.wire_format.name)
            if held.holds_calls():
                held.call_began(endpoint.request(asked.body))
            return asked
        except Exception as error:
            report("reading a request", error)
            return None

    def _endpoint(self, client: Any, options: Any) -> Endpoint | None:
        if options.method.lower() != "post":
            return None
        # In newer versions of openai, the property runs an import statement each time.
        base_url = getattr(client, "_configured_base_url", None) or client.base_url
        path = str(options.url).partition("?")[0]
        key = (type(client), id(base_url), path)
        if known := self._known.get(key):
            return known[0]
        wire_format = _formats.for_path(path)
        if wire_format is None:
            return None
        provider, server = providers.of_client(client, self._provider)
        endpoint = Endpoint(wire_format, provider, server, path)
        if len(self._known) >= _MAX_ENDPOINTS:
            self._known.clear()
        self._known[key] = (endpoint, base_url)
        return endpoint


def _trim(asked: _Asked, options: Any, runtime: _runtime.Runtime) -> None:
    endpoint = asked.endpoint
    from histwatch._capture import auto_trim  # it brings all the remedies, which most apps do not need

    trimmed = auto_trim.trim(endpoint.request(asked.body), endpoint.wire_format, options, runtime)
    if trimmed is None:
        return
    asked.body = _body(trimmed.options, endpoint)
    asked.scope = dataclasses.replace(asked.scope or Scope(), trimmed_tokens=trimmed.removed_tokens)
    if len(asked.args) > 1:
        asked.args = (asked.args[0], trimmed.options, *asked.args[2:])
    else:
        asked.kwargs = {**asked.kwargs, "options": trimmed.options}


def _around(scope: Scope) -> Scope:
    """The scope, with what the blocks around the call add to it."""
    with _scope.entered(scope):
        return _scope.current()


def _body(options: Any, endpoint: Endpoint) -> dict[str, Any]:
    """The body that the client will send, with the app's `extra_body` merged in.

    The history is a new list, because another task may add to the app's own while the model answers.
    """
    body = {**fields(options.json_data)}
    if extra := options.extra_json:
        body.update(extra)
        body = {key: value for key, value in body.items() if type(value).__name__ not in _LEFT_OUT}
    key = endpoint.wire_format.history_key
    if isinstance(history := body.get(key), list):
        body[key] = list(history)
    return body


def _follow(result: Any, exchange: Exchange) -> None:
    while type(result) is not result.__class__:  # it is another instrumentor's proxy
        result = result.__wrapped__
    kind = type(result)
    if hasattr(kind, "__stream__"):
        _follow_stream(result, exchange)
    elif hasattr(kind, "http_request"):  # from with_raw_response or with_streaming_response
        bodies.follow_httpx(result.http_response, exchange)
    elif hasattr(kind, "iter_raw"):  # the app asked for httpx's own response
        bodies.follow_httpx(result, exchange)
    else:
        exchange.call.finish(exchange.wire_format.parse_reply(result))


def _follow_stream(stream: Any, exchange: Exchange) -> None:
    """A client's Stream or AsyncStream, which gives decoded events."""
    call = exchange.call
    events = exchange.wire_format.events_for(exchange.request)
    tapped = streams.tap(stream._iterator, call, events.feed)
    bodies.finish_on_close(stream.response, call)  # the clients' helpers close this, not the Stream
    call.follow(events.reply, owner=stream, events=events)
    stream._iterator = tapped
