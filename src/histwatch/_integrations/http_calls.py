"""Watch a call through the `request` method that the openai and anthropic clients have in common."""

from collections.abc import Mapping
from types import ModuleType
from typing import Any

from histwatch import _recorder
from histwatch._formats import endings
from histwatch._guard import report, say_once
from histwatch._integrations import claims, providers, streams
from histwatch._integrations.auto_trim import trimmed_call
from histwatch._model import Reply
from histwatch._recorder import Call

_LEFT_OUT = ("Omit", "NotGiven")  # the clients' classes for a field that is not sent


class Endpoints:
    """A client's model endpoints, and the wrappers that watch them."""

    def __init__(self, provider: str, formats: Mapping[str, ModuleType]) -> None:
        self._provider, self._formats = provider, formats  # a module of `_formats` by how a path ends

    def watch(self, wrapped: Any, client: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        begun = self._begin(client, args, kwargs)
        if begun is None:
            return wrapped(*args, **kwargs)
        call, wire, args, kwargs = begun
        try:
            result = wrapped(*args, **kwargs)
        except BaseException as error:
            _fail(call, wire, error)
            raise
        _follow(call, wire, result)
        return result

    async def watch_async(
        self, wrapped: Any, client: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> Any:
        begun = self._begin(client, args, kwargs)
        if begun is None:
            return await wrapped(*args, **kwargs)
        call, wire, args, kwargs = begun
        try:
            result = await wrapped(*args, **kwargs)
        except BaseException as error:
            _fail(call, wire, error)
            raise
        _follow(call, wire, result)
        return result

    def _begin(
        self, client: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> tuple[Call, ModuleType, tuple[Any, ...], dict[str, Any]] | None:
        """The call, its format and the arguments to go on with; None unless it is a model call."""
        try:
            options = args[1] if len(args) > 1 else kwargs["options"]
            recorder, wire = _recorder.active, self._format_of(options)
            if recorder is None or wire is None:
                return None
            request = wire.parse_request(_body(options), *providers.of_client(client, self._provider))
            claims.claim()
            if recorder.settings.auto_trim and (trimmed := trimmed_call(request, options, recorder)):
                call, options = trimmed
                if len(args) > 1:
                    return call, wire, (args[0], options, *args[2:]), kwargs
                return call, wire, args, {**kwargs, "options": options}
            return Call(request), wire, args, kwargs
        except Exception as error:
            report("reading a request", error)
            return None

    def _format_of(self, options: Any) -> ModuleType | None:
        if options.method.lower() == "post":
            path = str(options.url).partition("?")[0]
            for ending, wire in self._formats.items():
                if path.endswith(ending):
                    return wire
        return None


def _body(options: Any) -> Any:
    body, extra = options.json_data, options.extra_json
    if not extra or not isinstance(body, Mapping | None):
        return body
    merged = {**(body or {}), **extra}
    return {key: value for key, value in merged.items() if type(value).__name__ not in _LEFT_OUT}


def _follow(call: Call, wire: ModuleType, result: Any) -> None:
    try:
        while type(result) is not result.__class__:  # another instrumentor's proxy
            result = result.__wrapped__
        kind = type(result)
        if hasattr(kind, "__stream__"):
            streams.watch_events(result, call, wire.Events())
        elif hasattr(kind, "http_request"):  # with_raw_response, with_streaming_response
            streams.watch_response(result.http_response, call, wire.Events(), wire.parse_reply)
        elif hasattr(kind, "iter_raw"):  # the app asked for httpx's own response
            streams.watch_response(result, call, wire.Events(), wire.parse_reply)
        else:
            call.finish(wire.parse_reply(result))
    except AttributeError:
        say_once(
            ("reply", type(result).__name__),
            "histwatch cannot follow a %s of this client version, so its replies are not recorded.",
            type(result).__name__,
        )
        call.finish(Reply())
    except Exception as error:
        report("reading a reply", error)
        call.finish(Reply())


def _fail(call: Call, wire: ModuleType, error: BaseException) -> None:
    try:
        completion = getattr(error, "completion", None)  # `.parse` raises on a reply that was cut short
        call.finish(endings.with_exception(wire.parse_reply(completion), error))
    except Exception as failure:
        report("reading an error", failure)
        call.finish(Reply(error=type(error).__name__))
