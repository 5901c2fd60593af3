"""Put a wrapper on a library's method, and take off only our own."""

import copy
import inspect
import sys
import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import wrapt

from histwatch._guard import say_once
from histwatch._model import Scope

Arguments = tuple[Any, ...]
Keywords = dict[str, Any]
Wrapper = Callable[[Any, Any, Arguments, Keywords], Any]  # wrapped, instance, args, kwargs

_MAX_LAYERS = 32  # how many wrappers of other tools to look under; a mock seems to have endless ones


@dataclass(frozen=True, slots=True)
class Patch:
    module: str
    target: str  # "Class.method", or a function's name
    wrapper: Wrapper
    optional: bool = False  # some versions lack the target, so its absence is not worth a warning


@dataclass(frozen=True, slots=True)
class Integration:
    name: str
    distribution: str
    patches: tuple[Patch, ...]
    probe: Callable[[], Scope | None] | None = None
    module: str | None = None  # the probe joins `_scope.probes` once this is imported
    unwatched: tuple[str, ...] = ()  # ways to call the model that we do not see


class _Copyable:
    """A method can be copied and pickled, but wrapt's proxy for it cannot. This makes it possible again."""

    def _place(self: Any) -> tuple[Any, str]:
        layer = self._self_wrapper
        return getattr(self.__wrapped__, "__self__", layer.owner), layer.name

    def __reduce_ex__(self, protocol: object) -> Any:
        return getattr, self._place()

    def __copy__(self) -> Any:
        return self

    def __deepcopy__(self, memo: dict[int, Any]) -> Any:
        owner, name = self._place()
        return self if inspect.ismodule(owner) else getattr(copy.deepcopy(owner, memo), name)


class _BoundProxy(_Copyable, wrapt.BoundFunctionWrapper):  # type: ignore[type-arg]
    pass


class _Proxy(_Copyable, wrapt.FunctionWrapper):  # type: ignore[type-arg]
    __bound_function_wrapper__ = _BoundProxy


class _Layer:
    """One application of a patch. Once it is not live, it only passes calls through."""

    def __init__(self, owner: Any, name: str, wrapper: Wrapper) -> None:
        self.owner = owner
        self.name = name
        self.wrapper = wrapper
        self.live = True
        self.original = inspect.getattr_static(owner, name)
        self.inherited = name not in vars(owner)
        self.proxy = _Proxy(self.original, self)
        setattr(owner, name, self.proxy)

    def __call__(self, wrapped: Any, instance: Any, args: Arguments, kwargs: Keywords) -> Any:
        if self.inherited and isinstance(instance, self.owner):  # the base class may be patched after us
            wrapped = getattr(super(self.owner, instance), self.name)
        return self.wrapper(wrapped, instance, args, kwargs) if self.live else wrapped(*args, **kwargs)

    def is_in_place(self) -> bool:
        layer = vars(self.owner).get(self.name)
        for _ in range(_MAX_LAYERS):
            if getattr(layer, "_self_wrapper", None) is self:
                return True
            layer = getattr(layer, "__wrapped__", None)
        return False

    def remove(self) -> None:
        self.live = False
        if vars(self.owner).get(self.name) is not self.proxy:
            return  # another tool's wrapper is on top
        if self.inherited:
            delattr(self.owner, self.name)
        else:
            setattr(self.owner, self.name, self.original)


_lock = threading.RLock()
_layers: dict[Patch, _Layer] = {}


def apply(patch: Patch) -> None:
    """Patch a module that has been imported. Doing it again changes nothing."""
    *path, name = patch.target.split(".")
    try:
        owner: Any = sys.modules[patch.module]
        for step in path:
            owner = getattr(owner, step)
        inspect.getattr_static(owner, name)
    except (KeyError, AttributeError):
        if not patch.optional:
            say_once(
                (patch.module, patch.target),
                "histwatch cannot find %s.%s in the installed version, so calls through it are not seen. "
                "Run `histwatch doctor` to list what is watched.",
                patch.module,
                patch.target,
            )
        return
    with _lock:
        if old := _layers.get(patch):
            if old.owner is owner and old.is_in_place():
                return
            old.remove()
        _layers[patch] = _Layer(owner, name, patch.wrapper)


def is_applied(patch: Patch) -> bool:
    layer = _layers.get(patch)
    return layer is not None and layer.is_in_place()


def remove(patch: Patch) -> None:
    with _lock:
        if layer := _layers.pop(patch, None):
            layer.remove()


def remove_all() -> None:
    with _lock:
        while _layers:
            _, newest = _layers.popitem()  # newest first, because two of our patches can share a target
            newest.remove()
