"""The one bounded cache. For a pure function of small arguments, `functools.lru_cache` is enough."""

import threading
import weakref
from collections.abc import Callable, Hashable
from typing import Any, Generic, TypeVar

import cachetools
from cachetools import LRUCache

from histwatch._process import process

Key = TypeVar("Key", bound=Hashable)
Value = TypeVar("Value")

_caches: "weakref.WeakSet[Cache[Any, Any]]" = weakref.WeakSet()


class Cache(Generic[Key, Value]):
    """cachetools' LRUCache, made safe for threads, forks and finalisers.

    The garbage collector can end a stream while its thread is inside a cache. That inner use finds nothing
    and stores nothing: waiting would never end, and going on would corrupt the cache.
    """

    def __init__(self, capacity: int) -> None:
        self._entries: LRUCache[Key, Value] = LRUCache(capacity)
        self._lock = threading.RLock()
        self._in_use = False
        _caches.add(self)

    def get(self, key: Key) -> Value | None:
        return self._alone(LRUCache.get, key)  # type: ignore[no-any-return]

    def put(self, key: Key, value: Value) -> None:
        """Store a value. When the cache is full, the least recently used one leaves."""
        self._alone(LRUCache.__setitem__, key, value)

    def pop(self, key: Key) -> Value | None:
        return self._alone(LRUCache.pop, key, None)  # type: ignore[no-any-return]

    def items(self) -> list[tuple[Key, Value]]:
        """A copy, in the order in which the keys were first stored. Reading it does not count as use."""
        return self._alone(_items_unused) or []

    def clear(self) -> None:
        self._alone(LRUCache.clear)

    def _alone(self, operation: Callable[..., Any], *arguments: object) -> Any:
        with self._lock:
            if self._in_use:
                return None
            try:
                self._in_use = True
                return operation(self._entries, *arguments)
            finally:
                self._in_use = False

    def _after_fork(self) -> None:
        """The child lacks the thread that was inside the cache, which may have left it half changed."""
        self._lock = threading.RLock()
        if self._in_use:
            self._entries = LRUCache(self._entries.maxsize)
            self._in_use = False


def _items_unused(entries: "LRUCache[Key, Value]") -> list[tuple[Key, Value]]:
    return [(key, cachetools.Cache.__getitem__(entries, key)) for key in entries]


def _after_fork() -> None:
    for cache in _caches:
        cache._after_fork()


process.after_fork(_after_fork)
