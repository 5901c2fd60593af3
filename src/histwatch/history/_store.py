"""The default store: a SQLite file of texts by key."""

import contextlib
import os
import sqlite3
from collections.abc import Iterator, MutableMapping
from typing import Any

_APPLICATION_ID = int.from_bytes(b"hstw", "big")  # tells our files from other databases
_VERSION = 1
_LOCK_WAIT_S = 30.0


class SQLiteStore(MutableMapping[str, str]):
    """Each operation is one transaction on its own connection, so threads, forks and kills are all safe."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = os.path.abspath(os.path.expanduser(path))  # the app may change directory later

    def __getitem__(self, key: str) -> str:
        for (text,) in self._run("SELECT text FROM texts WHERE key = ?", key):
            return str(text, "utf-8", "surrogatepass")
        raise KeyError(key)

    def __setitem__(self, key: str, text: str) -> None:
        with contextlib.suppress(FileExistsError):  # it holds what users said, so only its owner may read it
            os.close(os.open(self.path, os.O_CREAT | os.O_EXCL, 0o600))
        # As bytes, because text cut in the middle of an emoji is not valid UTF-8.
        self._run("REPLACE INTO texts (key, text) VALUES (?, ?)", key, text.encode("utf-8", "surrogatepass"))

    def __delitem__(self, key: str) -> None:
        if key not in self:
            raise KeyError(key)
        self._run("DELETE FROM texts WHERE key = ?", key)

    def __iter__(self) -> Iterator[str]:
        return (key for (key,) in self._run("SELECT key FROM texts"))

    def __len__(self) -> int:
        return sum(count for (count,) in self._run("SELECT count(*) FROM texts"))

    def _run(self, statement: str, *values: object) -> list[Any]:
        writes = not statement.startswith("SELECT")
        if not writes and not os.path.exists(self.path):
            return []
        try:
            with contextlib.closing(
                sqlite3.connect(self.path, timeout=_LOCK_WAIT_S, isolation_level=None)
            ) as database:
                database.execute("BEGIN IMMEDIATE" if writes else "BEGIN")
                if self._is_blank(database):
                    if not writes:
                        return []
                    _lay_out(database)
                rows = database.execute(statement, values).fetchall()
                database.execute("COMMIT")
                return rows
        except sqlite3.Error as error:
            raise OSError(f"The store {self.path} cannot be used: {error}") from error

    def _is_blank(self, database: sqlite3.Connection) -> bool:
        """Raises for a file that is neither blank nor ours to read."""
        application, version, tables = database.execute(
            "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_master) "
            "FROM pragma_application_id, pragma_user_version"
        ).fetchone()
        if application == tables == 0:
            return True
        if application != _APPLICATION_ID:
            raise sqlite3.DatabaseError("it is another program's database. Give histwatch a file of its own.")
        if version > _VERSION:
            raise sqlite3.DatabaseError(
                f"it has format version {version}, and this histwatch reads up to {_VERSION}. "
                "Upgrade histwatch."
            )
        return False


def _lay_out(database: sqlite3.Connection) -> None:
    database.execute(
        "CREATE TABLE texts "
        "(key TEXT PRIMARY KEY, text BLOB NOT NULL, saved_at TEXT NOT NULL DEFAULT CURRENT_TIMESTAMP)"
    )
    database.execute(f"PRAGMA application_id = {_APPLICATION_ID}")
    database.execute(f"PRAGMA user_version = {_VERSION}")
