"""Wrappers that run a framework's function inside a scope, and ids for conversations that are objects."""

import dataclasses
import inspect
import uuid
import weakref
from collections.abc import Awaitable, Callable
from typing import Any

from histwatch import _scope
from histwatch._capture import site, streams
from histwatch._capture.patching import Arguments, Keywords, Wrapper
from histwatch._guard import Guard
from histwatch._model import Scope
from histwatch._settings import label_text

_READING = Guard("reading a framework's conversation")


@dataclasses.dataclass(frozen=True, slots=True)
class _History:
    messages: list[Any] | None
    id: str | None


object_ids: weakref.WeakKeyDictionary[Any, str] = weakref.WeakKeyDictionary()
_histories: weakref.WeakKeyDictionary[Any, _History] = weakref.WeakKeyDictionary()


def scoped(find: Callable[[Any, Arguments, Keywords], Scope | None]) -> Wrapper:
    """A wrapper for a function or generator, sync or async. `find` gets the call's arguments."""

    def wrapper(wrapped: Callable[..., Any], instance: Any, args: Arguments, kwargs: Keywords) -> Any:
        scope = None
        with _READING:
            scope = find(instance, args, kwargs)
            if scope and scope.owner:  # the framework may call the model from a task or thread of its own
                scope = dataclasses.replace(scope, site=site.app_line() or scope.site)
        if scope is None:
            return wrapped(*args, **kwargs)
        if inspect.iscoroutinefunction(wrapped):
            return _awaited(scope, wrapped, *args, **kwargs)
        with _scope.entered(scope):
            result = wrapped(*args, **kwargs)
        if inspect.isasyncgen(result):
            return _ScopedAsyncGenerator(result, scope)
        if inspect.isgenerator(result):
            return _ScopedGenerator(result, scope)
        # Another tool's plain wrapper can hide a coroutine function.
        return _awaited(scope, lambda: result) if inspect.iscoroutine(result) else result

    return wrapper


as_side_call = scoped(lambda *_: Scope(side=True))
as_main_call = scoped(lambda *_: Scope(side=False))


@scoped
def as_entry(*_: Any) -> Scope | None:
    """For a function that the app calls to start a run, where the rest of the scope is found later."""
    line = site.app_line()
    return Scope(site=line) if line else None


def run_scope(owner: str, conversation_id: object = None, agent: object = None) -> Scope:
    """The scope of an agent's run. One that a tool or a summariser starts stays a side call of its caller."""
    if _scope.current().side:
        return Scope(agent=agent_name(agent))
    return framework_scope(owner, _scope.id_text(conversation_id), agent)


def outermost_run_scope(owner: str, conversation_id: object = None, agent: object = None) -> Scope:
    """As `run_scope`, and a run that a hook starts inside another run is a side call too."""
    if _scope.current().owner == owner:
        return Scope(side=True, agent=agent_name(agent))
    return run_scope(owner, conversation_id, agent)


def framework_scope(owner: str | None, conversation_id: str | None, agent: object = None) -> Scope:
    """The framework `owner` builds the history, and may have an id for it."""
    if conversation_id is None:
        return Scope(owner=owner, agent=agent_name(agent))
    return Scope(conversation_id=conversation_id, source="framework", owner=owner, agent=agent_name(agent))


def agent_name(name: object) -> str | None:
    """An agent's name as the value of a label, or None if it has no name that can be one."""
    return label_text("agent", name)


def side_call_in(scope: Scope) -> Scope:
    return dataclasses.replace(scope, side=True)


def with_own_history(scope: Scope) -> Scope:
    """For an agent that shares a conversation with others, but not their messages. It gets its own curve."""
    return dataclasses.replace(scope, own_history=True)


def object_id(holder: object) -> str:
    """An id that lasts as long as the object. Unlike its address, it is never given to another."""
    return object_ids.get(holder) or object_ids.setdefault(holder, uuid.uuid4().hex)


def history_id(agent: object, history: list[Any], is_new: bool, first_id: str | None = None) -> str | None:
    """An id for the list in which an agent keeps its history. `first_id` is for the agent's first list.

    A list that arrives with replies in it has no id: servers load one for each request, and may give it to
    an agent that all users share.
    """
    known = _histories.get(agent)
    name: str | None
    if is_new:
        name = first_id if first_id and known is None else uuid.uuid4().hex
    else:
        name = known.id if known and known.messages is history else None
    _histories[agent] = _History(history if name else None, name)
    return name


def argument(args: Arguments, kwargs: Keywords, position: int, name: str) -> Any:
    return args[position] if position < len(args) else kwargs[name]


def optional_argument(args: Arguments, kwargs: Keywords, position: int, name: str) -> Any:
    return args[position] if position < len(args) else kwargs.get(name)


async def _awaited(scope: Scope, start: Callable[..., Awaitable[Any]], /, *args: Any, **kwargs: Any) -> Any:
    """It starts the work itself, so that a task cancelled before its first step leaves nothing unawaited."""
    with _scope.entered(scope):
        return await start(*args, **kwargs)


class _ScopedGenerator(streams.Proxy):
    """The scope holds while the generator runs, and not while its consumer does."""

    def __init__(self, generator: Any, scope: Scope) -> None:
        super().__init__(generator)
        self._self_scope = scope

    def __iter__(self) -> Any:
        return self

    def __next__(self) -> Any:
        return self.send(None)

    def send(self, value: Any) -> Any:
        with _scope.entered(self._self_scope):
            return self.__wrapped__.send(value)

    def throw(self, *error: Any) -> Any:
        with _scope.entered(self._self_scope):
            return self.__wrapped__.throw(*error)


class _ScopedAsyncGenerator(streams.Proxy):
    def __init__(self, generator: Any, scope: Scope) -> None:
        super().__init__(generator)
        self._self_scope = scope

    def __aiter__(self) -> Any:
        return self

    def __anext__(self) -> Awaitable[Any]:
        return _awaited(self._self_scope, self.__wrapped__.__anext__)

    def asend(self, value: Any) -> Awaitable[Any]:
        return _awaited(self._self_scope, self.__wrapped__.asend, value)

    def athrow(self, *error: Any) -> Awaitable[Any]:
        return _awaited(self._self_scope, self.__wrapped__.athrow, *error)
