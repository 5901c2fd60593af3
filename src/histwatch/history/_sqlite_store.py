"""The default store: a SQLite file of texts by key."""

import contextlib
import os
import sqlite3
import time
from collections.abc import Iterator, Sequence

from histwatch.history._store import OwnStore, decoded, encoded

_APPLICATION_ID = int.from_bytes(b"hstw", "big")  # tells our files from other databases
_VERSION = 1
_LOCK_WAIT_S = 30.0
_KEYS_A_QUERY = 500  # an older SQLite takes 999 values at most


class SQLiteStore(OwnStore):
    """Each operation is one transaction on its own connection, so threads, forks and kills are all safe."""

    def __init__(self, path: str | os.PathLike[str], lifetime: float | None = None) -> None:
        self.path = os.path.abspath(os.path.expanduser(path))  # the app may change directory later
        self.lifetime = lifetime

    def __getitem__(self, key: str) -> str:
        return self.texts_of([key])[key]

    def __setitem__(self, key: str, text: str) -> None:
        with self._writing() as database:
            self._replace(database, key, text)

    def __delitem__(self, key: str) -> None:
        if key not in self:
            raise KeyError(key)
        with self._writing() as database:
            database.execute("DELETE FROM texts WHERE key = ?", (key,))

    def __iter__(self) -> Iterator[str]:
        return (row["key"] for row in self._read("key", "1"))

    def __len__(self) -> int:
        rows = self._read("count(*) AS texts", "1")
        return int(rows[0]["texts"]) if rows else 0

    def texts_of(self, keys: Sequence[str]) -> dict[str, str]:
        rows = []
        for start in range(0, len(keys), _KEYS_A_QUERY):
            some = keys[start : start + _KEYS_A_QUERY]
            rows += self._read("key, text", f"key IN ({', '.join('?' * len(some))})", *some)
        return {row["key"]: decoded(row["text"]) for row in rows}

    def starting_with(self, prefix: str) -> dict[str, str]:
        rows = self._read("key, text", "substr(key, 1, ?) = ?", len(prefix), prefix)
        return {row["key"]: decoded(row["text"]) for row in rows}

    def replace_if_unchanged(self, key: str, old: str | None, new: str) -> bool:
        with self._writing() as database:
            row = database.execute("SELECT text FROM texts WHERE key = ?", (key,)).fetchone()
            current = decoded(row["text"]) if row else None
            if current == old:
                self._replace(database, key, new)
        return current == old

    def renew(self, keys: Sequence[str]) -> None:
        if not os.path.exists(self.path):
            return
        with self._writing() as database:
            database.executemany(
                "UPDATE texts SET expires_at = ? WHERE key = ? AND expires_at IS NOT NULL",
                [(self._expiry(), key) for key in keys],
            )

    def erase(self, keys: Sequence[str]) -> None:
        """In one step. The file is written anew, because its free pages may hold their earlier texts."""
        if not os.path.exists(self.path):
            return
        with self._writing() as database:
            database.executemany("DELETE FROM texts WHERE key = ?", [(key,) for key in keys])
        with self._connection() as database:
            database.execute("VACUUM")

    def _replace(self, database: sqlite3.Connection, key: str, text: str) -> None:
        database.execute(
            "REPLACE INTO texts (key, text, expires_at) VALUES (?, ?, ?)",
            (key, encoded(text), self._expiry()),
        )

    def _expiry(self) -> float | None:
        return time.time() + self.lifetime if self.lifetime else None

    def _read(self, columns: str, condition: str, *values: object) -> list[sqlite3.Row]:
        # Connecting would make the file, and only a write should do that.
        if not os.path.exists(self.path):
            return []
        with self._transaction("BEGIN") as database:
            if _is_blank(database):
                return []
            if _has_expiry(database):
                condition += " AND (expires_at IS NULL OR expires_at > ?)"
                values = (*values, time.time())
            return database.execute(f"SELECT {columns} FROM texts WHERE {condition}", values).fetchall()

    @contextlib.contextmanager
    def _writing(self) -> Iterator[sqlite3.Connection]:
        # The file holds what users said, so only its owner may read it.
        with contextlib.suppress(FileExistsError):
            os.close(os.open(self.path, os.O_CREAT | os.O_EXCL, 0o600))
        # The write lock is taken first, so two processes cannot both find the file blank.
        with self._transaction("BEGIN IMMEDIATE") as database:
            if _is_blank(database):
                _create_table(database)
            if not _has_expiry(database):
                _add_expiry(database)
            database.execute("DELETE FROM texts WHERE expires_at <= ?", (time.time(),))
            yield database

    @contextlib.contextmanager
    def _transaction(self, begin: str) -> Iterator[sqlite3.Connection]:
        with self._connection() as database:
            database.execute(begin)
            yield database
            database.execute("COMMIT")

    @contextlib.contextmanager
    def _connection(self) -> Iterator[sqlite3.Connection]:
        try:
            database = sqlite3.connect(self.path, timeout=_LOCK_WAIT_S, isolation_level=None)
            with contextlib.closing(database):
                database.row_factory = sqlite3.Row
                database.execute("PRAGMA secure_delete = ON")  # or a deleted text stays readable in the file
                yield database
        except sqlite3.Error as error:
            raise OSError(f"The store {self.path} cannot be used: {error}") from error


def _is_blank(database: sqlite3.Connection) -> bool:
    """Whether nothing was ever written to it. Raises if it is not a store that this release can read."""
    header = database.execute(
        "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_master) AS tables "
        "FROM pragma_application_id, pragma_user_version"
    ).fetchone()
    if header["application_id"] == 0 and header["tables"] == 0:
        return True
    if header["application_id"] != _APPLICATION_ID:
        raise sqlite3.DatabaseError("it is another program's database. Give histwatch a file of its own.")
    if header["user_version"] > _VERSION:
        raise sqlite3.DatabaseError(
            f"it has format version {header['user_version']}, and this histwatch reads up to {_VERSION}. "
            "Upgrade histwatch."
        )
    return False


def _create_table(database: sqlite3.Connection) -> None:
    database.execute(
        "CREATE TABLE texts "
        "(key TEXT PRIMARY KEY, text BLOB NOT NULL, saved_at TEXT NOT NULL DEFAULT CURRENT_TIMESTAMP)"
    )
    database.execute(f"PRAGMA application_id = {_APPLICATION_ID}")
    database.execute(f"PRAGMA user_version = {_VERSION}")


def _has_expiry(database: sqlite3.Connection) -> bool:
    return any(column["name"] == "expires_at" for column in database.execute("PRAGMA table_info(texts)"))


def _add_expiry(database: sqlite3.Connection) -> None:
    """The version stays, because a release that does not know the column can still read and write."""
    database.execute("ALTER TABLE texts ADD COLUMN expires_at REAL")
    database.execute("CREATE INDEX expiring ON texts (expires_at) WHERE expires_at IS NOT NULL")
