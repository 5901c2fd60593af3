"""The default store: a SQLite file of texts by key."""

import contextlib
import os
import sqlite3
from collections.abc import Iterable, Iterator, MutableMapping

_APPLICATION_ID = int.from_bytes(b"hstw", "big")  # tells our files from other databases
_VERSION = 1
_LOCK_WAIT_S = 30.0
_SELECT = "SELECT text FROM texts WHERE key = ?"
_REPLACE = "REPLACE INTO texts (key, text) VALUES (?, ?)"


class SQLiteStore(MutableMapping[str, str]):
    """Each operation is one transaction on its own connection, so threads, forks and kills are all safe."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = os.path.abspath(os.path.expanduser(path))  # the app may change directory later

    def __getitem__(self, key: str) -> str:
        rows = self._read(_SELECT, key)
        if not rows:
            raise KeyError(key)
        return _decoded(rows[0])

    def __setitem__(self, key: str, text: str) -> None:
        with self._writing() as database:
            database.execute(_REPLACE, (key, _encoded(text)))

    def replace_if_unchanged(self, key: str, old: str | None, new: str) -> bool:
        """Write `new` only if the key still has `old`, which is None for no text. Says whether it did."""
        with self._writing() as database:
            rows = database.execute(_SELECT, (key,)).fetchall()
            current = _decoded(rows[0]) if rows else None
            if current == old:
                database.execute(_REPLACE, (key, _encoded(new)))
        return current == old

    def __delitem__(self, key: str) -> None:
        if key not in self:
            raise KeyError(key)
        with self._writing() as database:
            database.execute("DELETE FROM texts WHERE key = ?", (key,))

    def starting_with(self, prefix: str) -> dict[str, str]:
        rows = self._read("SELECT key, text FROM texts WHERE substr(key, 1, ?) = ?", len(prefix), prefix)
        return {row["key"]: _decoded(row) for row in rows}

    def erase(self, keys: Iterable[str]) -> None:
        """Delete these in one step, and write the file anew: its free pages may hold their earlier texts."""
        if not os.path.exists(self.path):
            return
        with self._writing() as database:
            database.executemany("DELETE FROM texts WHERE key = ?", [(key,) for key in keys])
        with self._connection() as database:
            database.execute("VACUUM")

    def __iter__(self) -> Iterator[str]:
        return (row["key"] for row in self._read("SELECT key FROM texts"))

    def __len__(self) -> int:
        rows = self._read("SELECT count(*) AS texts FROM texts")
        return int(rows[0]["texts"]) if rows else 0

    def _read(self, query: str, *values: object) -> list[sqlite3.Row]:
        # Connecting would make the file, and only a write should do that.
        if not os.path.exists(self.path):
            return []
        with self._transaction("BEGIN") as database:
            if _is_blank(database):
                return []
            return database.execute(query, values).fetchall()

    @contextlib.contextmanager
    def _writing(self) -> Iterator[sqlite3.Connection]:
        # The file holds what users said, so only its owner may read it.
        with contextlib.suppress(FileExistsError):
            os.close(os.open(self.path, os.O_CREAT | os.O_EXCL, 0o600))
        # The write lock is taken first, so two processes cannot both find the file blank.
        with self._transaction("BEGIN IMMEDIATE") as database:
            if _is_blank(database):
                _create_table(database)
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


def _encoded(text: str) -> bytes:
    """A text is stored as bytes, because SQLite refuses a string that ends in half of an emoji."""
    return text.encode("utf-8", "surrogatepass")


def _decoded(row: sqlite3.Row) -> str:
    return str(row["text"], "utf-8", "surrogatepass")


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
