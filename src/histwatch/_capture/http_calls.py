"""Watch a call through the `request` method that the openai and anthropic clients have in common."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from histwatch import _formats, _scope
from histwatch._capture import auto_trim, httpx_responses, providers, streams
from histwatch._capture.call import Call, Fallback, discard_fallback
from histwatch._capture.exchange import Exchange
from histwatch._capture.patching import Arguments, Keywords
from histwatch._capture.scoping import argument
from histwatch._engine import runtime as _runtime
from histwatch._formats import Format
from histwatch._guard import report
from histwatch._model import Scope

_LEFT_OUT = ("Omit", "NotGiven")  # the clients' classes for a field that is not sent
_NO_SCOPE = Scope()


@dataclass(slots=True)
class _Asked:
    """A model call, and the arguments with which the client goes on. Only auto_trim changes them."""

    exchange: Exchange | None  # None leaves the call to the HTTP library below
    scope: Scope
    args: Arguments
    kwargs: Keywords


class Endpoints:
    """The wrappers for one client. They watch a POST to any path that a format claims."""

    def __init__(self, provider: str) -> None:
        self._provider = provider  # for a host that we do not know

    def scope_of(self, client: Any) -> Scope:
        """What the client's own options say about its calls."""
        return _NO_SCOPE

    def may_rewrite(self, client: Any) -> bool:
        """Whether the app's code can change, repeat or answer a request after it has passed the wrapper."""
        return False

    def watch(self, wrapped: Any, client: Any, args: Arguments, kwargs: Keywords) -> Any:
        asked = self._begin(client, args, kwargs)
        if asked is None:
            return wrapped(*args, **kwargs)
        if asked.exchange is None:
            # If the client gives up, the Fallback block has its last attempt recorded at once.
            with _scope.entered(asked.scope), Fallback(None):
                return wrapped(*asked.args, **asked.kwargs)
        with asked.exchange.sending():
            result = wrapped(*asked.args, **asked.kwargs)
        asked.exchange.follow(_follow, result)
        return result

    async def watch_async(self, wrapped: Any, client: Any, args: Arguments, kwargs: Keywords) -> Any:
        asked = self._begin(client, args, kwargs)
        if asked is None:
            return await wrapped(*args, **kwargs)
        if asked.exchange is None:
            with _scope.entered(asked.scope), Fallback(None):
                return await wrapped(*asked.args, **asked.kwargs)
        with asked.exchange.sending():
            result = await wrapped(*asked.args, **asked.kwargs)
        asked.exchange.follow(_follow, result)
        return result

    def _begin(self, client: Any, args: Arguments, kwargs: Keywords) -> _Asked | None:
        """None unless this is a model call."""
        try:
            runtime = _runtime.active()
            options = argument(args, kwargs, 1, "options")
            wire_format = _format_of(options)
            if runtime is None or wire_format is None:
                return None
            provider, server = providers.of_client(client, self._provider)
            request = wire_format.parse_request(_body(options), provider, server, _path_of(options))
            scope = self.scope_of(client)
            if trimmed := auto_trim.trim(request, wire_format, options, runtime):
                request = trimmed.request
                scope = dataclasses.replace(scope, trimmed_tokens=trimmed.scope.trimmed_tokens)
                if len(args) > 1:
                    args = (args[0], trimmed.options, *args[2:])
                else:
                    kwargs = {**kwargs, "options": trimmed.options}
            if self.may_rewrite(client):
                discard_fallback()
                return _Asked(None, scope, args, kwargs)
            call = Call(request, None if scope is _NO_SCOPE else _around(scope))
            return _Asked(Exchange(call, wire_format, request), scope, args, kwargs)
        except Exception as error:
            report("reading a request", error)
            return None


def _around(scope: Scope) -> Scope:
    """The scope, with what the blocks around the call add to it."""
    with _scope.entered(scope):
        return _scope.current()


def _format_of(options: Any) -> Format | None:
    if options.method.lower() != "post":
        return None
    return _formats.for_path(_path_of(options))


def _path_of(options: Any) -> str:
    return str(options.url).partition("?")[0]


def _body(options: Any) -> Any:
    """The body that the client will send, with the app's `extra_body` merged in."""
    body = options.json_data
    extra = options.extra_json
    if not extra or not isinstance(body, Mapping | None):
        return body
    merged = {**(body or {}), **extra}
    return {key: value for key, value in merged.items() if type(value).__name__ not in _LEFT_OUT}


def _follow(result: Any, exchange: Exchange) -> None:
    while type(result) is not result.__class__:  # it is another instrumentor's proxy
        result = result.__wrapped__
    kind = type(result)
    if hasattr(kind, "__stream__"):
        _follow_stream(result, exchange)
    elif hasattr(kind, "http_request"):  # from with_raw_response or with_streaming_response
        httpx_responses.follow(result.http_response, exchange)
    elif hasattr(kind, "iter_raw"):  # the app asked for httpx's own response
        httpx_responses.follow(result, exchange)
    else:
        exchange.call.finish(exchange.wire_format.parse_reply(result))


def _follow_stream(stream: Any, exchange: Exchange) -> None:
    """A client's Stream or AsyncStream, which gives decoded events."""
    call = exchange.call
    events = exchange.wire_format.events_for(exchange.request)
    tapped = streams.tap(stream._iterator, call, events.feed)
    httpx_responses.finish_on_close(stream.response, call)  # the clients' helpers close this, not the Stream
    call.follow(events.reply, owner=stream, events=events)
    stream._iterator = tapped
