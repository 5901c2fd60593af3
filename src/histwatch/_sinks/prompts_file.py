"""The prompts file: an SQLite database that holds each message once.

A call is stored as the steps that make its prompt from the one before: copy these messages, add that one.
So the file grows with the chat and not with its square. The call's record is stored too, so that a reader
finds the same turns as a report. SQLite lets several workers write, and undoes a write that a kill cut short.

A writer never waits for a lock. While someone else has the file, each call goes to a small file in the folder
PATH-waiting, and the next writer moves it in. SQLite's write-ahead log would not do: it does not help against
another writer, and such a database opens neither from a read-only folder nor on a network drive.
"""

import contextlib
import gzip
import hashlib
import io
import json
import os
import sqlite3
import time
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, fields
from functools import partial
from pathlib import Path

import msgspec

from histwatch._guard import ours, suppress
from histwatch._prompt.listing import ListedMessage, UncountedMessage
from histwatch._record import CallRecord, codec
from histwatch._sinks import recording

FORMAT_VERSION = 1
MAX_BYTES = 256 * 2**20

_APPLICATION_ID = int.from_bytes(b"hwpr", "big")
_APPLICATION_ID_AT = 68  # its place in the header of an SQLite file
_READER_WAITS = 10.0  # seconds
_MOVING_SECONDS = 0.01  # the most that one write spends on calls that wait
_TABLES = (
    "CREATE TABLE messages (digest TEXT PRIMARY KEY, content BLOB)",
    "CREATE TABLE calls (id INTEGER PRIMARY KEY, curve TEXT, record BLOB, is_whole INTEGER, steps TEXT)",
    "CREATE TABLE latest (curve TEXT PRIMARY KEY, digests TEXT)",  # so that a writer need not read all steps
)
# The calls that were moved in. A kill can leave their files behind, and they must not come twice.
_MOVED_TABLE = "CREATE TABLE IF NOT EXISTS moved (name TEXT PRIMARY KEY)"

_Step = str | list[int]  # a message's digest, or the start and end of a slice of the prompt before


@dataclass(frozen=True, slots=True)
class KeptCall:
    record: CallRecord
    is_whole: bool  # False where the provider holds the earlier messages
    messages: Callable[[], list[ListedMessage]]  # read only when asked, because most are never shown


class _Call(msgspec.Struct):
    """A call on its way to the file."""

    curve: str
    record: bytes
    is_whole: bool
    digests: list[str]
    contents: dict[str, bytes] = {}  # while it waits: the messages that no earlier waiting call has


class _Locked(sqlite3.OperationalError):
    pass


class Writer:
    """Opens the file for each call, so a fork or a moved file does no harm. One thread at a time may use it.

    Its methods raise sqlite3.Error and OSError.
    """

    def __init__(self, path: str) -> None:
        self._path = path
        self._folder = _waiting_folder(path)
        self._last_waiting: Path | None = None
        self._waiting_digests: set[str] = set()
        self._waiting_bytes = 0

    def append(
        self,
        record: CallRecord,
        is_whole: bool,
        messages: Sequence[UncountedMessage],
        count: Callable[[UncountedMessage], ListedMessage],
    ) -> None:
        digests = [_digest([message.role, message.text]) for message in messages]
        by_digest = dict(zip(digests, messages, strict=True))
        curve = _digest([record.conversation_id, record.curve, record.kind])
        call = _Call(curve, zlib.compress(recording.to_line(record)), is_whole, digests)

        def content_of(digest: str) -> bytes:
            return _encoded(asdict(count(by_digest[digest])))

        try:
            with _writing(self._path) as database:
                moved = self._move_in(database)
                _insert(database, call, content_of)
        except _Locked:
            self._put_aside(call, content_of)
        else:
            self._remove(moved)

    def catch_up(self) -> bool:
        """Move in some of the calls that wait. False if there were none, or if the file is locked."""
        if not _waiting_files(self._folder):
            return False
        try:
            with _writing(self._path) as database:
                moved = self._move_in(database)
        except _Locked:
            return False
        self._remove(moved)
        return bool(moved)

    @property
    def is_behind(self) -> bool:
        """Whether a call of this writer still waits."""
        return self._last_waiting is not None and self._last_waiting.exists()

    def _put_aside(self, call: _Call, content_of: Callable[[str], bytes]) -> None:
        if not self.is_behind:
            self._waiting_digests.clear()
            self._waiting_bytes = 0
        if self._waiting_bytes > MAX_BYTES:
            raise OSError("it is locked, and too many prompts wait for it")
        call.contents = {digest: content_of(digest) for digest in set(call.digests) - self._waiting_digests}
        packed = msgspec.msgpack.encode(call)
        file = self._folder / f"{time.time_ns()}-{self._waiting_bytes:010}-{os.getpid()}.call"
        _write_whole(file, packed)
        self._last_waiting = file
        self._waiting_digests.update(call.contents)
        self._waiting_bytes += len(packed)

    def _move_in(self, database: sqlite3.Connection) -> list[Path]:
        """Oldest first. Returns the files that can go once the transaction has ended."""
        moved = []
        files = _waiting_files(self._folder)
        deadline = time.monotonic() + _MOVING_SECONDS
        for file, call in _waiting_calls(files):
            database.execute(_MOVED_TABLE)
            if database.execute("INSERT OR IGNORE INTO moved VALUES (?)", (file.name,)).rowcount:
                database.executemany("INSERT OR IGNORE INTO messages VALUES (?, ?)", call.contents.items())
                _insert(database, call, content_of=None)
            moved.append(file)
            if time.monotonic() > deadline:
                break
        return moved

    def _remove(self, moved: Sequence[Path]) -> None:
        for file in moved:
            file.unlink(missing_ok=True)
        if moved:
            with suppress(OSError):  # more calls wait
                self._folder.rmdir()


def _insert(database: sqlite3.Connection, call: _Call, content_of: Callable[[str], bytes] | None) -> None:
    """`content_of` is None if the file already has the call's messages."""
    latest = database.execute("SELECT digests FROM latest WHERE curve = ?", (call.curve,)).fetchone()
    steps = _steps_between(latest[0].split() if latest else [], call.digests)
    if content_of:
        added = [(step, content_of(step)) for step in steps if isinstance(step, str)]
        database.executemany("INSERT OR IGNORE INTO messages VALUES (?, ?)", added)
    row = (call.curve, call.record, call.is_whole, json.dumps(steps))
    database.execute("INSERT INTO calls (curve, record, is_whole, steps) VALUES (?, ?, ?, ?)", row)
    database.execute("INSERT OR REPLACE INTO latest VALUES (?, ?)", (call.curve, " ".join(call.digests)))


def _waiting_folder(path: str) -> Path:
    return Path(f"{path}-waiting")


def _waiting_files(folder: Path) -> list[Path]:
    try:
        names = os.listdir(folder)
    except FileNotFoundError:
        return []
    return [folder / name for name in sorted(names) if name.endswith(".call")]


def _waiting_calls(files: Iterable[Path]) -> Iterator[tuple[Path, _Call]]:
    for file in files:
        try:
            yield file, msgspec.msgpack.decode(file.read_bytes(), type=_Call)
        except (FileNotFoundError, msgspec.DecodeError):  # it was just moved in, or a power cut spoiled it
            continue


def _write_whole(file: Path, content: bytes) -> None:
    """No one sees a part of it, and only the owner can read it."""
    draft = file.with_suffix(".draft")
    while True:
        with contextlib.suppress(FileExistsError):
            os.mkdir(file.parent, 0o700)
        try:
            draft.touch(0o600)
            break
        except FileNotFoundError:  # another worker has just removed the empty folder
            if file.parent.is_symlink():
                raise
    draft.write_bytes(content)
    draft.replace(file)


def is_prompts_file(path: str) -> bool:
    if not os.path.isfile(path):
        return False
    with open(path, "rb") as file:
        return _has_our_id(file)


def refuse_if_packed(path: str) -> None:
    """A gzipped log can be read, but SQLite needs the file itself."""
    if not os.path.isfile(path):
        return
    with suppress(OSError, EOFError, zlib.error), gzip.open(path) as file:
        if _has_our_id(file):
            raise ValueError(f"{path} is a gzipped prompts file; unpack it first")


def _has_our_id(file: io.BufferedIOBase) -> bool:
    file.seek(_APPLICATION_ID_AT)
    return int.from_bytes(file.read(4), "big") == _APPLICATION_ID


def check_can_append(path: str) -> None:
    """A ValueError names the cause. A missing file is created."""
    with _errors_named(path), contextlib.suppress(_Locked), _writing(path):
        pass


def read(path: str) -> list[KeptCall]:
    """In the order of writing, and then those that wait. A ValueError names what is wrong with the file."""
    # These are read first. One that a writer moves in meanwhile is then in the table `moved`.
    waiting = dict(_waiting_calls(_waiting_files(_waiting_folder(path))))
    with _reading(path) as database:
        database.execute("BEGIN")
        rows = database.execute("SELECT curve, record, is_whole, steps FROM calls ORDER BY id").fetchall()
        moved = _moved_names(database)
    contents = {digest: content for call in waiting.values() for digest, content in call.contents.items()}
    latest: dict[str, list[str]] = {}
    calls = []
    with _errors_named(path):
        for curve, record, is_whole, steps in rows:
            latest[curve] = _after_steps(latest.get(curve, []), json.loads(steps))
            calls.append(_Call(curve, record, bool(is_whole), latest[curve]))
        calls += [call for file, call in waiting.items() if file.name not in moved]
        return [
            KeptCall(
                record=codec.from_line(zlib.decompress(call.record)),
                is_whole=call.is_whole,
                messages=partial(_messages, path, call.digests, contents),
            )
            for call in calls
        ]


def _moved_names(database: sqlite3.Connection) -> set[str]:
    if not database.execute("SELECT 1 FROM sqlite_master WHERE name = 'moved'").fetchone():
        return set()
    return {name for (name,) in database.execute("SELECT name FROM moved")}


def _messages(path: str, digests: Sequence[str], waiting: Mapping[str, bytes]) -> list[ListedMessage]:
    query = "SELECT content FROM messages WHERE digest = ?"
    with _reading(path) as database:
        contents = [waiting.get(key) or database.execute(query, (key,)).fetchone()[0] for key in digests]
        return list(map(_message_from, contents))


@contextlib.contextmanager
def _writing(path: str) -> Iterator[sqlite3.Connection]:
    """Raises _Locked at once if anyone else reads or writes the file."""
    _keep_private(path)
    with contextlib.closing(sqlite3.connect(path, timeout=0, isolation_level=None)) as database:
        try:
            database.execute("PRAGMA synchronous = OFF")  # the app must not wait for the disk
            database.execute("BEGIN EXCLUSIVE")
        except sqlite3.OperationalError as error:
            if "locked" in str(error):  # Python 3.10 gives no error code
                raise _Locked from None
            raise
        database.execute(f"PRAGMA max_page_count = {MAX_BYTES // _setting(database, 'page_size')}")
        if _setting(database, "schema_version") == 0:
            _create_tables(database)
        _check_format(database)
        yield database
        database.execute("COMMIT")


def _keep_private(path: str) -> None:
    """SQLite gives its journal the same permissions. Another kind of file is left as it is."""
    with contextlib.suppress(FileExistsError):
        os.close(os.open(path, os.O_CREAT | os.O_EXCL, 0o600))
    status = os.stat(path)
    others_can_read = os.name == "posix" and status.st_mode & 0o077
    if others_can_read and os.path.isfile(path) and (status.st_size == 0 or is_prompts_file(path)):
        os.chmod(path, 0o600)


@contextlib.contextmanager
def _reading(path: str) -> Iterator[sqlite3.Connection]:
    address = f"{Path(path).absolute().as_uri()}?mode=rw"  # a reader may have to undo a killed writer's work
    with (
        _errors_named(path),
        contextlib.closing(sqlite3.connect(address, timeout=_READER_WAITS, uri=True)) as database,
    ):
        _check_format(database)
        yield database


@contextlib.contextmanager
def _errors_named(path: str) -> Iterator[None]:
    try:
        yield
    except ours(sqlite3.Error, zlib.error, ValueError, TypeError) as error:
        raise ValueError(f"{path} cannot be used as a prompts file: {error}") from None


def _create_tables(database: sqlite3.Connection) -> None:
    for table in _TABLES:
        database.execute(table)
    database.execute(f"PRAGMA application_id = {_APPLICATION_ID}")
    database.execute(f"PRAGMA user_version = {FORMAT_VERSION}")


def _check_format(database: sqlite3.Connection) -> None:
    if _setting(database, "application_id") != _APPLICATION_ID:
        raise sqlite3.DatabaseError("it is another program's database")
    version = _setting(database, "user_version")
    if version > FORMAT_VERSION:
        raise sqlite3.DatabaseError(
            f"it has format version {version}, and this histwatch knows up to {FORMAT_VERSION}; "
            "upgrade histwatch"
        )


def _setting(database: sqlite3.Connection, name: str) -> int:
    return int(database.execute(f"PRAGMA {name}").fetchone()[0])


def _steps_between(before: Sequence[str], after: Sequence[str]) -> list[_Step]:
    first_place = {digest: place for place, digest in reversed(list(enumerate(before)))}
    steps: list[_Step] = []
    for digest in after:
        last = steps[-1] if steps else None
        if isinstance(last, list) and last[1] < len(before) and before[last[1]] == digest:
            last[1] += 1
        elif digest in first_place:
            steps.append([first_place[digest], first_place[digest] + 1])
        else:
            steps.append(digest)
    return steps


def _after_steps(before: Sequence[str], steps: Sequence[_Step]) -> list[str]:
    after: list[str] = []
    for step in steps:
        after += [step] if isinstance(step, str) else before[step[0] : step[1]]
    return after


def _encoded(value: object) -> bytes:
    return json.dumps(value, ensure_ascii=False).encode(errors="surrogatepass")


def _digest(value: object) -> str:
    return hashlib.blake2b(_encoded(value), digest_size=12).hexdigest()


def _message_from(content: bytes) -> ListedMessage:
    """A field from a later release is passed over."""
    known = {field.name for field in fields(ListedMessage)}
    return ListedMessage(**{name: value for name, value in json.loads(content).items() if name in known})
