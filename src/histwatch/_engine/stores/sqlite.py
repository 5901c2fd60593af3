"""State in an SQLite file, for the processes of one machine.

Each write is one statement. Python gives up its own lock during a statement and can take milliseconds to get
it back, so a transaction of several statements would keep the file locked for that long.
"""

import contextlib
import os
import sqlite3
import threading
import time
import weakref
from collections.abc import Callable, Collection, Iterator, Sequence
from itertools import chain

import msgspec

from histwatch._engine.stores.backend import MAX_LEARNT, MAX_LINKED, VERSION_BYTES, Read, Write
from histwatch._guard import ours
from histwatch._process import process
from histwatch._state.live import LIVE_NS

_SET_UP_SECONDS = 0.1  # once in each process
_PRUNED_EVERY = 256  # about so many writes
_CHECKED_EVERY_SECONDS = 1.0

# The number in each name is the layout's. Another layout gets other names, so both can be in one file.
_SCHEMA = f"""
CREATE TABLE IF NOT EXISTS histwatch1_states (key INTEGER PRIMARY KEY, state BLOB NOT NULL);
CREATE TABLE IF NOT EXISTS histwatch1_live (
    key INTEGER PRIMARY KEY, space INTEGER NOT NULL, saved_ns INTEGER NOT NULL, live BLOB NOT NULL
);
CREATE TABLE IF NOT EXISTS histwatch1_links (
    link INTEGER, key INTEGER, added_ns INTEGER NOT NULL, PRIMARY KEY (link, key)
) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS histwatch1_learnt (
    position INTEGER PRIMARY KEY AUTOINCREMENT, space INTEGER, key INTEGER, entry BLOB, UNIQUE (space, key)
);
CREATE TABLE IF NOT EXISTS histwatch1_leases (space INTEGER PRIMARY KEY, reporter TEXT, until_ns INTEGER);
CREATE VIEW IF NOT EXISTS histwatch1_writes (key, expected, state, added, removed, live, space, now_ns)
    AS SELECT 0, 0, 0, 0, 0, 0, 0, 0;
CREATE TRIGGER IF NOT EXISTS histwatch1_write INSTEAD OF INSERT ON histwatch1_writes BEGIN
    SELECT RAISE(ABORT, 'changed') FROM histwatch1_states
        WHERE key = NEW.key AND substr(CAST(state AS BLOB), 1, {VERSION_BYTES}) != NEW.expected;
    REPLACE INTO histwatch1_states VALUES (NEW.key, NEW.state);
    REPLACE INTO histwatch1_live VALUES (NEW.key, NEW.space, NEW.now_ns, NEW.live);
    DELETE FROM histwatch1_links WHERE key = NEW.key AND link IN (SELECT value FROM json_each(NEW.removed));
    REPLACE INTO histwatch1_links SELECT value, NEW.key, NEW.now_ns FROM json_each(NEW.added);
END;
"""

_READ_STATES = f"""
SELECT key, CAST(state AS BLOB) FROM histwatch1_states WHERE key IN (
    SELECT value FROM json_each(?)
    UNION
    SELECT links.key FROM json_each(?) AS wanted CROSS JOIN histwatch1_links AS links
    WHERE links.link = wanted.value AND links.key IN (
        SELECT key FROM histwatch1_links WHERE link = wanted.value ORDER BY added_ns DESC LIMIT {MAX_LINKED}
    )
)"""
_READ_LEARNT = """
SELECT position, CAST(entry AS BLOB) FROM histwatch1_learnt
WHERE +space = ? AND position >= ? ORDER BY position
"""
_TAKE_LEASE = """
INSERT INTO histwatch1_leases VALUES (:space, :reporter, :until) ON CONFLICT (space) DO UPDATE
SET reporter = :reporter, until_ns = :until WHERE reporter = :reporter OR until_ns < :now
"""
_READ_LIVE = (
    "SELECT group_concat(hex(live)) FROM histwatch1_live WHERE space = ? AND saved_ns > ? AND length(live)"
)
_OLDEST = "SELECT key FROM histwatch1_live ORDER BY saved_ns DESC LIMIT -1 OFFSET ?"

# A connection must not live through a fork: the child would believe that it holds the parent's file locks.
_lock = threading.RLock()
_backends: "weakref.WeakSet[SqliteBackend]" = weakref.WeakSet()


class SqliteBackend:
    def __init__(self, path: Callable[[], str], space: int, capacity: int, wait_seconds: float) -> None:
        """`path` gives the file, and makes its folder if it must. `wait_seconds` is for another's lock."""
        self._path = path
        self._space = space
        self._capacity = capacity
        self._wait_seconds = wait_seconds
        self._connection: sqlite3.Connection | None = None
        self._file = ""
        self._inode = 0
        self._checked_at = 0.0
        _backends.add(self)

    def read(self, keys: Collection[int], links: Collection[int], learnt_after: int | None) -> Read:
        with self._connected() as connection:
            states = connection.execute(_READ_STATES, (_as_json(keys), _as_json(links))).fetchall()
            if learnt_after is None:
                return Read(dict(states), [], 0)
            rows = connection.execute(_READ_LEARNT, (self._space, learnt_after)).fetchall()
        entries = [entry for position, entry in rows if position > learnt_after]
        return Read(dict(states), entries, position=rows[-1][0] if rows else 0)

    def write(self, writes: Sequence[Write], learnt: dict[int, bytes]) -> bool:
        now_ns = time.time_ns()
        rows = [
            (
                w.key,
                w.expected,
                w.state,
                _as_json(w.added_links),
                _as_json(w.removed_links),
                w.live,
                self._space,
                now_ns,
            )
            for w in writes
        ]
        with self._connected() as connection:
            try:
                _insert(connection, "INSERT INTO histwatch1_writes", rows)
            except ours(sqlite3.IntegrityError):
                return False
            entries = [(self._space, key, entry) for key, entry in learnt.items()]
            _insert(connection, "REPLACE INTO histwatch1_learnt (space, key, entry)", entries)
            if any(not write.expected and write.key % _PRUNED_EVERY == 0 for write in writes):
                self._prune(connection)
        return True

    def live(self, reporter: str, lease_seconds: float) -> list[bytes]:
        now_ns = time.time_ns()
        lease = {
            "space": self._space,
            "reporter": reporter,
            "now": now_ns,
            "until": now_ns + int(lease_seconds * 1e9),
        }
        with self._connected() as connection:
            if not connection.execute(_TAKE_LEASE, lease).rowcount:
                return []
            (joined,) = connection.execute(_READ_LIVE, (self._space, now_ns - LIVE_NS)).fetchone()
        return list(map(bytes.fromhex, joined.split(","))) if joined else []

    def resign(self, reporter: str) -> None:
        with self._connected() as connection:
            connection.execute("DELETE FROM histwatch1_leases WHERE reporter = ?", (reporter,))

    def close(self) -> None:
        with _lock:
            connection, self._connection = self._connection, None
            if connection:
                connection.close()

    @contextlib.contextmanager
    def _connected(self) -> Iterator[sqlite3.Connection]:
        if not _lock.acquire(timeout=self._wait_seconds):
            raise TimeoutError
        try:
            if self._connection and self._was_removed():
                self.close()
            self._connection = self._connection or self._connect()
            yield self._connection
        except ours(sqlite3.DatabaseError) as error:
            if "locked" not in str(error):
                self.close()  # the file may have been replaced by the next try
            raise
        finally:
            _lock.release()

    def _was_removed(self) -> bool:
        """As by a cleaner of temporary files. Newer workers then use a new file of that name."""
        now = time.monotonic()
        if now - self._checked_at < _CHECKED_EVERY_SECONDS:
            return False
        self._checked_at = now
        try:
            return os.stat(self._file).st_ino != self._inode
        except ours(FileNotFoundError):
            return True

    def _connect(self) -> sqlite3.Connection:
        path = self._path()
        if not os.path.exists(path):
            os.close(os.open(path, os.O_CREAT | os.O_WRONLY, 0o600))
        self._file = os.path.abspath(path)
        self._inode = os.stat(path).st_ino
        # Not `sqlite3.connect`, which the app's own instrumentor may have patched.
        connection = sqlite3.Connection(
            path, self._wait_seconds, isolation_level=None, check_same_thread=False
        )
        try:
            _set_up(connection)
        except BaseException:
            connection.close()
            raise
        return connection

    def _prune(self, connection: sqlite3.Connection) -> None:
        oldest = [key for (key,) in connection.execute(_OLDEST, (self._capacity,))]
        for table in ("histwatch1_links", "histwatch1_states", "histwatch1_live") if oldest else ():
            connection.execute(
                f"DELETE FROM {table} WHERE key IN (SELECT value FROM json_each(?))", (_as_json(oldest),)
            )
        connection.execute(
            "DELETE FROM histwatch1_learnt WHERE position IN "
            f"(SELECT position FROM histwatch1_learnt ORDER BY position DESC LIMIT -1 OFFSET {MAX_LEARNT})"
        )


def _set_up(connection: sqlite3.Connection) -> None:
    """Workers often open a new file at one moment, and here SQLite refuses at once rather than wait."""
    deadline = time.monotonic() + _SET_UP_SECONDS
    while True:
        try:
            connection.executescript(f"PRAGMA synchronous = OFF; PRAGMA journal_mode = WAL; {_SCHEMA}")
            return
        except ours(sqlite3.OperationalError) as error:
            if "locked" not in str(error) or time.monotonic() > deadline:
                raise
        time.sleep(_SET_UP_SECONDS / 100)


def _as_json(numbers: Collection[int]) -> str:
    return msgspec.json.encode(list(numbers)).decode()


def _insert(connection: sqlite3.Connection, statement: str, rows: Sequence[tuple[object, ...]]) -> None:
    rows_at_once = 100  # older versions of SQLite take 999 values in a statement
    for start in range(0, len(rows), rows_at_once):
        some = rows[start : start + rows_at_once]
        row = f"({', '.join('?' * len(some[0]))})"
        connection.execute(f"{statement} VALUES {', '.join([row] * len(some))}", list(chain(*some)))


def _close_all() -> None:
    for backend in list(_backends):
        backend.close()


process.hold_during_fork(lambda: _lock)
process.before_fork(_close_all)
