"""Any LangChain chat model. A call is recorded here only if the client below it is not watched."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

from histwatch import _scope
from histwatch._capture import providers, streams
from histwatch._capture.call import Call, Fallback, discard_fallback
from histwatch._capture.patching import Arguments, Integration, Keywords, Patch
from histwatch._capture.scoping import framework_scope, optional_argument
from histwatch._formats import Events, langchain
from histwatch._formats.values import fields
from histwatch._guard import Guard, ours
from histwatch._model import Request, Scope

_MODULE = "langchain_core.language_models.chat_models"
_GUARD = Guard("watching a LangChain model")


def _begin(model: Any, args: Arguments, kwargs: Keywords, stream: bool = False) -> Call | None:
    """The messages are converted only at the end, because usually the client below records the call."""
    with _GUARD:
        given = args[0] if args else kwargs.get("input", kwargs.get("messages"))
        if isinstance(given, list):
            given = list(given)  # the app may add to its list before the call ends
        request = langchain.parse_call(model, kwargs, [], providers.of_langchain_model(model), stream)
        return Call(request, complete_request=functools.partial(_with_messages, model, given))
    return None


def _with_messages(model: Any, given: Any, request: Request) -> Request | None:
    try:
        messages = model._convert_input(given).to_messages()
    except ours(Exception):  # LangChain rejected this input too, so it called no model
        return None
    return dataclasses.replace(request, items=[langchain.to_chat_item(message) for message in messages])


def _scope_in_config(args: Arguments, kwargs: Keywords) -> Scope:
    """The conversation in a config that is given straight to the model, where no probe can see it."""
    with _GUARD:
        found = _conversation_id(optional_argument(args, kwargs, 1, "config"))
        if found and not _scope.current().conversation_id:
            return framework_scope(None, found)
    return Scope()


def _conversation_id(config: object) -> str | None:
    for section in ("configurable", "metadata"):
        values = fields(fields(config).get(section))
        for key in ("thread_id", "session_id"):
            if found := _scope.id_text(values.get(key)):
                return found
    return None


def _invoke(wrapped: Any, model: Any, args: Arguments, kwargs: Keywords) -> Any:
    with _scope.entered(_scope_in_config(args, kwargs)):
        return wrapped(*args, **kwargs)


async def _ainvoke(wrapped: Any, model: Any, args: Arguments, kwargs: Keywords) -> Any:
    with _scope.entered(_scope_in_config(args, kwargs)):
        return await wrapped(*args, **kwargs)


def _generate(wrapped: Any, model: Any, args: Arguments, kwargs: Keywords) -> Any:
    call = _begin(model, args, kwargs)
    if call is None:
        return wrapped(*args, **kwargs)
    try:
        with Fallback(call):
            result = wrapped(*args, **kwargs)
    except BaseException as error:
        call.finish(error=error)
        raise
    call.finish(lambda: langchain.parse_result(result))
    return result


async def _agenerate(wrapped: Any, model: Any, args: Arguments, kwargs: Keywords) -> Any:
    call = _begin(model, args, kwargs)
    if call is None:
        return await wrapped(*args, **kwargs)
    try:
        with Fallback(call):
            result = await wrapped(*args, **kwargs)
    except BaseException as error:
        call.finish(error=error)
        raise
    call.finish(lambda: langchain.parse_result(result))
    return result


def _cache_hit(wrapped: Any, model: Any, args: Arguments, kwargs: Keywords) -> Any:
    discard_fallback()  # no model is called, so there is nothing to record
    return wrapped(*args, **kwargs)


class _Chunks(streams.StandIn):
    """A model's generator. Its scope and fallback hold only during each step, so the app never gets them."""

    def __init__(self, inner: Any, events: Events, scope: Scope, begin: Callable[[], Call | None]) -> None:
        self.__wrapped__ = inner
        self._events = events
        self._scope = scope
        self._begin: Callable[[], Call | None] | None = begin
        self._call: Call | None = None

    def _begun_call(self) -> Call | None:
        """The call begins at the first step, because a generator that is never started calls no model."""
        if self._begin:
            self._call = self._begin()
            self._begin = None
            if self._call:
                self._call.follow(self._events.reply, owner=self, events=self._events)
        return self._call

    def _show(self, chunk: Any) -> None:
        if self._call and self._call.in_flight:
            streams.show(chunk, self._call, self._events.feed)

    def _ended(self, raised: BaseException) -> None:
        if self._call:
            self._call.stream_ended(raised)

    def _closed(self) -> None:
        if self._call:
            self._call.finish()


class _SyncChunks(_Chunks):
    def __iter__(self) -> "_SyncChunks":
        return self

    def __next__(self) -> Any:
        try:
            with _scope.entered(self._scope), Fallback(self._begun_call()):
                chunk = next(self.__wrapped__)
        except BaseException as raised:
            self._ended(raised)
            raise
        self._show(chunk)
        return chunk

    def close(self) -> None:
        self._closed()
        self.__wrapped__.close()


class _AsyncChunks(_Chunks):
    def __aiter__(self) -> "_AsyncChunks":
        return self

    async def __anext__(self) -> Any:
        try:
            with _scope.entered(self._scope), Fallback(self._begun_call()):
                chunk = await anext(self.__wrapped__)
        except BaseException as raised:
            self._ended(raised)
            raise
        self._show(chunk)
        return chunk

    async def aclose(self) -> None:
        self._closed()
        await self.__wrapped__.aclose()


def _stream(wrapped: Any, model: Any, args: Arguments, kwargs: Keywords) -> Any:
    return _followed(wrapped(*args, **kwargs), langchain.Events(), model, args, kwargs)


def _stream_events(wrapped: Any, model: Any, args: Arguments, kwargs: Keywords) -> Any:
    events = langchain.ProtocolEvents(kwargs.get("stream"))
    return _followed(wrapped(*args, **kwargs), events, model, args, kwargs)


def _followed(inner: Any, events: Events, model: Any, args: Arguments, kwargs: Keywords) -> Any:
    kind = _AsyncChunks if hasattr(inner, "__anext__") else _SyncChunks
    begin = functools.partial(_begin, model, args, kwargs, stream=True)
    return kind(inner, events, _scope_in_config(args, kwargs), begin)


INTEGRATION = Integration(
    name="langchain",
    distribution="langchain-core",
    patches=(
        Patch(_MODULE, "BaseChatModel.invoke", _invoke),
        Patch(_MODULE, "BaseChatModel.ainvoke", _ainvoke),
        Patch(_MODULE, "BaseChatModel._generate_with_cache", _generate),
        Patch(_MODULE, "BaseChatModel._agenerate_with_cache", _agenerate),
        Patch(_MODULE, "BaseChatModel.stream", _stream),
        Patch(_MODULE, "BaseChatModel.astream", _stream),
        Patch(_MODULE, "BaseChatModel._iter_v2_events", _stream_events, optional=True),
        Patch(_MODULE, "BaseChatModel._aiter_v2_events", _stream_events, optional=True),
        Patch(_MODULE, "BaseChatModel._convert_cached_generations", _cache_hit, optional=True),
    ),
    unwatched=("text-completion models (BaseLLM)",),
)
