"""The prompts file: an SQLite database that holds each message once.

A call is stored as the steps that make its prompt from the one before: copy these messages, add that one.
So the file grows with the chat and not with its square. The call's record is stored too, so that a reader
finds the same turns as a report. SQLite lets several workers write, and undoes a write that a kill cut short.
"""

import contextlib
import gzip
import hashlib
import io
import json
import os
import sqlite3
import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass, fields
from functools import partial
from pathlib import Path

from histwatch._prompt.listing import ListedMessage, UncountedMessage
from histwatch._record import CallRecord
from histwatch._sinks import recording

FORMAT_VERSION = 1
MAX_BYTES = 256 * 2**20

_APPLICATION_ID = int.from_bytes(b"hwpr", "big")
_APPLICATION_ID_AT = 68  # its place in the header of an SQLite file
_WRITER_WAITS = 1.0  # seconds, for another worker
_READER_WAITS = 10.0
_TABLES = (
    "CREATE TABLE messages (digest TEXT PRIMARY KEY, content BLOB)",
    "CREATE TABLE calls (id INTEGER PRIMARY KEY, curve TEXT, record BLOB, is_whole INTEGER, steps TEXT)",
    "CREATE TABLE latest (curve TEXT PRIMARY KEY, digests TEXT)",  # so that a writer need not read all steps
)

_Step = str | list[int]  # a message's digest, or the start and end of a slice of the prompt before


@dataclass(frozen=True, slots=True)
class KeptCall:
    record: CallRecord
    is_whole: bool  # False where the provider holds the earlier messages
    messages: Callable[[], list[ListedMessage]]  # read only when asked, because most are never shown


def append(
    path: str,
    record: CallRecord,
    is_whole: bool,
    messages: Sequence[UncountedMessage],
    count: Callable[[UncountedMessage], ListedMessage],
) -> None:
    """Opens the file for each call, so a fork or a moved file does no harm. It raises sqlite3.Error too."""
    digests = [_digest([message.role, message.text]) for message in messages]
    curve = _digest([record.conversation_id, record.curve, record.kind])
    packed = zlib.compress(_encoded(recording.to_json(record)))
    with _writing(path) as database:
        latest = database.execute("SELECT digests FROM latest WHERE curve = ?", (curve,)).fetchone()
        steps = _steps_between(latest[0].split() if latest else [], digests)
        by_digest = dict(zip(digests, messages, strict=True))
        for digest in [step for step in steps if isinstance(step, str)]:
            content = _encoded(asdict(count(by_digest[digest])))
            database.execute("INSERT OR IGNORE INTO messages VALUES (?, ?)", (digest, content))
        call = (curve, packed, is_whole, json.dumps(steps))
        database.execute("INSERT INTO calls (curve, record, is_whole, steps) VALUES (?, ?, ?, ?)", call)
        database.execute("INSERT OR REPLACE INTO latest VALUES (?, ?)", (curve, " ".join(digests)))


def is_prompts_file(path: str) -> bool:
    if not os.path.isfile(path):
        return False
    with open(path, "rb") as file:
        return _has_our_id(file)


def refuse_if_packed(path: str) -> None:
    """A gzipped log can be read, but SQLite needs the file itself."""
    if not os.path.isfile(path):
        return
    with contextlib.suppress(OSError, EOFError, zlib.error), gzip.open(path) as file:
        if _has_our_id(file):
            raise ValueError(f"{path} is a gzipped prompts file; unpack it first")


def _has_our_id(file: io.BufferedIOBase) -> bool:
    file.seek(_APPLICATION_ID_AT)
    return int.from_bytes(file.read(4), "big") == _APPLICATION_ID


def check_can_append(path: str) -> None:
    """A ValueError names the cause. A missing file is created."""
    with _errors_named(path), _writing(path):
        pass


def read(path: str) -> list[KeptCall]:
    """In the order of writing. A ValueError names what is wrong with the file."""
    with _reading(path) as database:
        rows = database.execute("SELECT curve, record, is_whole, steps FROM calls ORDER BY id").fetchall()
    latest: dict[str, list[str]] = {}
    calls = []
    with _errors_named(path):
        for curve, packed, is_whole, steps in rows:
            latest[curve] = _after_steps(latest.get(curve, []), json.loads(steps))
            record = recording.from_json(json.loads(zlib.decompress(packed)))
            calls.append(KeptCall(record, bool(is_whole), partial(_messages, path, latest[curve])))
    return calls


def _messages(path: str, digests: Sequence[str]) -> list[ListedMessage]:
    query = "SELECT content FROM messages WHERE digest = ?"
    with _reading(path) as database:
        return [_message_from(database.execute(query, (digest,)).fetchone()[0]) for digest in digests]


@contextlib.contextmanager
def _writing(path: str) -> Iterator[sqlite3.Connection]:
    _keep_private(path)
    with contextlib.closing(sqlite3.connect(path, timeout=_WRITER_WAITS, isolation_level=None)) as database:
        database.execute("PRAGMA synchronous = OFF")  # the app must not wait for the disk
        database.execute(f"PRAGMA max_page_count = {MAX_BYTES // _setting(database, 'page_size')}")
        database.execute("BEGIN IMMEDIATE")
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
    except (sqlite3.Error, zlib.error, ValueError, TypeError) as error:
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
