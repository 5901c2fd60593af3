"""Which store a process uses, by its `store` setting and by whether it is one of a server's workers.

A lone process needs none of the shared stores, so they are imported late.
"""

import importlib
from typing import TYPE_CHECKING

from histwatch import _redis
from histwatch._engine import family
from histwatch._guard import failures, ours, say_once
from histwatch._settings import Settings

if TYPE_CHECKING:
    from histwatch._engine.stores.backend import Backend
    from histwatch._engine.stores.shared import SharedStore

# For another process's lock on an SQLite file, which it holds for a fraction of a millisecond.
_APP_WAIT_SECONDS = 0.008
_BACKGROUND_WAIT_SECONDS = 0.25


class Sharing:
    def __init__(self, is_allowed: bool) -> None:
        self._is_allowed = is_allowed  # it is not in a test that uses our fixture
        self._setting: str | None = "memory"  # of the store that is open
        self._store: SharedStore | None = None
        self._folder: family.Folder | None = None

    def applies(self, settings: Settings) -> bool:
        if not self._is_allowed or settings.store == "memory":
            return False
        return settings.store is not None or family.parent() is not None

    def has_changed(self, settings: Settings) -> bool:
        return self._setting_in(settings) != self._setting

    def _setting_in(self, settings: Settings) -> str | None:
        return settings.store if self.applies(settings) else "memory"

    @staticmethod
    def preload(settings: Settings) -> None:
        """Do now what would make the first call slow."""
        from histwatch._engine.stores import packing, redis, shared, sqlite  # noqa: F401

        packing.release()
        if _redis.is_address(settings.store):
            importlib.import_module("redis")

    def note_start(self, settings: Settings) -> None:
        """A worker that never makes a call may still be the one to remove the folder."""
        parent = family.parent() if self._setting_in(settings) is None else None
        self._folder = family.Folder(parent) if parent else None

    def open(self, settings: Settings, service: str, may_wait: bool) -> "SharedStore | None":
        """None if nothing is shared. `may_wait` says that calls are analysed on a thread of our own."""
        from histwatch._engine.stores import packing, redis, shared, sqlite

        self._setting = self._setting_in(settings)
        self._store = None
        self.note_start(settings)  # again, as multiprocessing names the parent only after the app's imports
        folder = self._folder
        name = folder.path if folder and _can_make(folder) else self._setting
        if name is None or name == "memory":
            return None

        space = packing.space_of(service)
        capacity = settings.max_conversations
        backend: Backend
        if _redis.is_address(name):
            backend = redis.RedisBackend(name, space)
        else:
            path = folder.make if folder else lambda: name
            wait_seconds = _BACKGROUND_WAIT_SECONDS if may_wait else _APP_WAIT_SECONDS
            backend = sqlite.SqliteBackend(path, space, capacity, wait_seconds)
        shown = _redis.shown(name) if _redis.is_address(name) else name
        self._store = shared.SharedStore(capacity, backend, shown, space)
        return self._store

    def hand_over(self) -> None:
        if self._store:
            self._store.hand_over()

    def leave(self, was_told_to_stop: bool = False) -> None:
        if self._store:
            self._store.leave()
        if self._folder:
            self._folder.leave(was_told_to_stop)


def _can_make(folder: family.Folder) -> bool:
    try:
        folder.make()
    except ours(OSError) as error:
        failures["using the store"] += 1
        say_once(
            "no folder",
            "histwatch cannot make a private temporary folder (%s), so this server's workers do not share "
            "their conversations, and turns may be missing. Set TMPDIR to a folder that they can write, or "
            "set store= (or HISTWATCH_STORE). This is logged once.",
            error,
        )
        return False
    return True
