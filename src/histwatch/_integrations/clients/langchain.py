"""Any LangChain chat model. A call is recorded here only if no client underneath has claimed it."""

import weakref
from collections.abc import Callable, Mapping
from typing import Any

from histwatch import _scope
from histwatch._formats import Events, chat, endings, langchain
from histwatch._formats.values import UNKNOWN_MODEL, count, elements, fields, name
from histwatch._guard import Guard
from histwatch._integrations import claims, providers
from histwatch._integrations.patching import Integration, Patch
from histwatch._integrations.streams import StandIn
from histwatch._model import Reply, Request, Scope
from histwatch._recorder import Call

_MODULE = "langchain_core.language_models.chat_models"
_GUARD = Guard("watching a LangChain model")

# What the providers' packages call these settings.
_MODEL_FIELDS = ("model", "model_name", "model_id")
_MAX_OUTPUT_FIELDS = ("max_tokens", "max_completion_tokens", "max_output_tokens", "num_predict")


class _Run:
    """A call through a chat model. Its messages are converted last, since usually a client has claimed it."""

    def __init__(self, model: Any, given: Any, options: Mapping[str, Any], stream: bool) -> None:
        claims.claim()
        self.slot = claims.Slot()
        self._sent = [(model, list(given) if isinstance(given, list) else given)]  # popping it is atomic
        self._items: list[Any] = []
        settings = {**fields(model), **options}
        request = Request(
            "chat",
            next(filter(None, (name(settings.get(key)) for key in _MODEL_FIELDS)), UNKNOWN_MODEL),
            self._items,
            chat.parse_item,
            providers.of_langchain_model(model),
            tools=[tool for tool in elements(options.get("tools")) if isinstance(tool, dict)],
            max_output=next(filter(None, (count(settings.get(key)) for key in _MAX_OUTPUT_FIELDS)), None),
            stream=stream,
        )
        self._call = Call(request)

    def finish(self, reply: Callable[[], Reply], error: BaseException | None = None) -> None:
        try:
            model, given = self._sent.pop()
            if self.slot.claimed:
                return
            messages = model._convert_input(given).to_messages()
        except Exception:  # finished already, or LangChain rejected the input and called no model
            return
        with _GUARD:
            self._items += map(langchain.to_chat_item, messages)
            self._call.finish(endings.with_exception(reply(), error) if error else reply())


def _begin(model: Any, args: tuple[Any, ...], kwargs: dict[str, Any], stream: bool = False) -> _Run | None:
    with _GUARD:
        return _Run(model, args[0] if args else kwargs.get("input", kwargs.get("messages")), kwargs, stream)
    return None


def _named_in(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Scope:
    """The conversation in a config that is handed straight to the model, where no probe can see it."""
    with _GUARD:
        config = fields(args[1] if len(args) > 1 else kwargs.get("config"))
        for holder in (config.get("configurable"), config.get("metadata")):
            for key in ("thread_id", "session_id"):
                if found := _scope.id_text(fields(holder).get(key)):
                    return Scope() if _scope.current().conversation_id else Scope(found, "framework")
    return Scope()


def _invoke(wrapped: Any, model: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    with _scope.entered(_named_in(args, kwargs)):
        return wrapped(*args, **kwargs)


async def _ainvoke(wrapped: Any, model: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    with _scope.entered(_named_in(args, kwargs)):
        return await wrapped(*args, **kwargs)


def _generate(wrapped: Any, model: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if (run := _begin(model, args, kwargs)) is None:
        return wrapped(*args, **kwargs)
    try:
        with run.slot:
            result = wrapped(*args, **kwargs)
    except BaseException as error:
        run.finish(Reply, error)
        raise
    run.finish(lambda: langchain.parse_result(result))
    return result


async def _agenerate(wrapped: Any, model: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if (run := _begin(model, args, kwargs)) is None:
        return await wrapped(*args, **kwargs)
    try:
        with run.slot:
            result = await wrapped(*args, **kwargs)
    except BaseException as error:
        run.finish(Reply, error)
        raise
    run.finish(lambda: langchain.parse_result(result))
    return result


def _cache_hit(wrapped: Any, model: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    claims.claim()  # no model is called, so there is nothing to record
    return wrapped(*args, **kwargs)


class _Chunks(StandIn):
    """A model's generator. Slot and scope are set only inside each step, so they never leak to the app."""

    def __init__(self, inner: Any, events: Events, scope: Scope, begin: Callable[[], _Run | None]) -> None:
        self._inner, self._events, self._scope = inner, events, scope
        self._begin: Callable[[], _Run | None] | None = begin
        self._run: _Run | None = None

    def _slot(self) -> claims.Slot:
        if self._begin:  # a generator that is never started calls no model
            self._run, self._begin = self._begin(), None
            if self._run:
                self._finalizer = weakref.finalize(self, self._run.finish, self._events.reply)
                self._finalizer.atexit = False
        return self._run.slot if self._run else claims.Slot()

    def _see(self, chunk: Any) -> Any:
        if self._run and not self._run.slot.claimed:
            with _GUARD:
                if self._events.feed(chunk):
                    self._finish()
        return chunk

    def _finish(self, error: BaseException | None = None) -> None:
        if self._run:
            self._finalizer.detach()
            ended = isinstance(error, StopIteration | StopAsyncIteration | GeneratorExit)
            self._run.finish(self._events.reply, None if ended else error)


class _SyncChunks(_Chunks):
    def __iter__(self) -> "_SyncChunks":
        return self

    def __next__(self) -> Any:
        try:
            with _scope.entered(self._scope), self._slot():
                chunk = next(self._inner)
        except BaseException as error:
            self._finish(error)
            raise
        return self._see(chunk)

    def close(self) -> None:
        self._finish()
        self._inner.close()


class _AsyncChunks(_Chunks):
    def __aiter__(self) -> "_AsyncChunks":
        return self

    async def __anext__(self) -> Any:
        try:
            with _scope.entered(self._scope), self._slot():
                chunk = await anext(self._inner)
        except BaseException as error:
            self._finish(error)
            raise
        return self._see(chunk)

    async def aclose(self) -> None:
        self._finish()
        await self._inner.aclose()


def _stream(wrapped: Any, model: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    return _followed(wrapped(*args, **kwargs), langchain.Events(), model, args, kwargs)


def _stream_events(wrapped: Any, model: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    events = langchain.ProtocolEvents(kwargs.get("stream"))
    return _followed(wrapped(*args, **kwargs), events, model, args, kwargs)


def _followed(inner: Any, events: Events, model: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    kind = _AsyncChunks if hasattr(inner, "__anext__") else _SyncChunks
    return kind(inner, events, _named_in(args, kwargs), lambda: _begin(model, args, kwargs, stream=True))


INTEGRATION = Integration(
    "langchain",
    "langchain-core",
    (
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
