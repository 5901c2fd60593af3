"""A store is any mutable mapping of strings. Our own do some things faster, and safely between processes."""

import math
import os
import threading
from abc import abstractmethod
from collections.abc import MutableMapping, Sequence
from datetime import timedelta

from histwatch import _redis
from histwatch._process import process

Store = MutableMapping[str, str]

_MAX_LIFETIME_SECONDS = 100 * 365 * 86_400  # Redis refuses a time that is too far away

_mapping_lock = threading.Lock()


class OwnStore(Store):
    """A text leaves `lifetime` seconds after it was written. Any fault of the store is an OSError."""

    lifetime: float | None

    @abstractmethod
    def texts_of(self, keys: Sequence[str]) -> dict[str, str]:
        """For those of the keys that it has."""

    @abstractmethod
    def starting_with(self, prefix: str) -> dict[str, str]: ...

    @abstractmethod
    def replace_if_unchanged(self, key: str, old: str | None, new: str) -> bool:
        """Write `new` only if the key still has `old`, which is None for no text. Says whether it did."""

    @abstractmethod
    def renew(self, keys: Sequence[str]) -> None:
        """Start their lifetime again, if they have one."""

    @abstractmethod
    def erase(self, keys: Sequence[str]) -> None:
        """Delete these, in this order."""


def opened(store: str | os.PathLike[str] | Store, lifetime: float | timedelta | None) -> Store:
    seconds = None if lifetime is None else _seconds(lifetime)
    if isinstance(store, str) and _redis.is_address(store):
        from histwatch.history._redis_store import RedisStore

        return RedisStore(store, seconds)
    if isinstance(store, str | os.PathLike):
        from histwatch.history._sqlite_store import SQLiteStore  # some Pythons are built without sqlite3

        return SQLiteStore(store, seconds)
    if seconds is not None:
        raise ValueError("lifetime needs a store that is a file's path or a Redis address, not a mapping.")
    return store


def _seconds(lifetime: object) -> float:
    seconds = lifetime.total_seconds() if isinstance(lifetime, timedelta) else lifetime
    if isinstance(seconds, bool) or not isinstance(seconds, int | float) or not 0 < seconds < math.inf:
        raise ValueError(f"lifetime must be a timedelta or a number of seconds above 0, not {lifetime!r}")
    return min(seconds, _MAX_LIFETIME_SECONDS)


def texts_of(store: Store, keys: Sequence[str]) -> dict[str, str]:
    if isinstance(store, OwnStore):
        return store.texts_of(keys)
    return {key: text for key in keys if (text := store.get(key)) is not None}


def under(prefix: str, store: Store) -> dict[str, str]:
    """The texts whose keys start with the prefix, by the rest of the key."""
    if isinstance(store, OwnStore):
        texts = store.starting_with(prefix)
    else:
        texts = texts_of(store, [key for key in list(store) if key.startswith(prefix)])
    return {key.removeprefix(prefix): text for key, text in texts.items()}


def replace_if_unchanged(store: Store, key: str, old: str | None, new: str) -> bool:
    if isinstance(store, OwnStore):
        return store.replace_if_unchanged(key, old, new)
    with _mapping_lock:
        if store.get(key) != old:
            return False
        store[key] = new
        return True


def renew(store: Store, keys: Sequence[str]) -> None:
    if keys and isinstance(store, OwnStore) and store.lifetime:
        store.renew(keys)


def erase(store: Store, keys: Sequence[str]) -> None:
    if isinstance(store, OwnStore):
        store.erase(keys)
        return
    for key in keys:
        store.pop(key, None)


def encoded(text: str) -> bytes:
    """A text is stored as bytes, because plain UTF-8 has no form for half of an emoji."""
    return text.encode("utf-8", "surrogatepass")


def decoded(stored: bytes) -> str:
    return stored.decode("utf-8", "surrogatepass")


def _renew_lock() -> None:
    """The thread that held the lock does not exist in a forked child."""
    global _mapping_lock
    _mapping_lock = threading.Lock()


process.after_fork(_renew_lock)
