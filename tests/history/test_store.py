import contextlib
import multiprocessing
import os
import signal
import sqlite3

import pytest

from histwatch.history._sqlite_store import SQLiteStore

posix = pytest.mark.skipif(os.name != "posix", reason="needs fork, signals and file modes")
pytestmark = pytest.mark.filterwarnings("ignore:.*multi-threaded.*fork:DeprecationWarning")


@pytest.fixture
def store(tmp_path):
    return SQLiteStore(tmp_path / "store.db")


def execute(path, script):
    with contextlib.closing(sqlite3.connect(path)) as database:
        database.executescript(script)


@pytest.mark.parametrize("text", ["", "用户画像", "cut \ud83d", "nul \0 inside"], ids=ascii)
def test_any_text_comes_back_as_it_was(store, text):
    store["key"] = "replaced"
    store["key"] = text
    assert dict(SQLiteStore(store.path)) == {"key": text}


def test_a_deleted_text_is_gone(store):
    store["a"] = store["b"] = "text"
    del store["a"]
    assert (list(store), len(store)) == (["b"], 1)


def test_reading_makes_no_file(store):
    assert store.get("key") is None
    assert not os.path.exists(store.path)


@posix
def test_only_its_owner_can_read_the_file(store):
    store["key"] = "text"
    assert os.stat(store.path).st_mode & 0o077 == 0


def test_a_file_of_format_version_1_is_read(store):
    execute(
        store.path,
        "PRAGMA application_id = 1752396919; PRAGMA user_version = 1;"
        "CREATE TABLE texts (key TEXT PRIMARY KEY, text BLOB NOT NULL, saved_at TEXT);"
        "INSERT INTO texts VALUES ('summary:ada', x'4869', '2026-01-01 00:00:00')",
    )
    assert store["summary:ada"] == "Hi"


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        ("PRAGMA application_id = 1752396919; PRAGMA user_version = 2", "format version 2"),
        ("CREATE TABLE orders (id)", "another program's database"),
        (None, "not a database"),
    ],
)
def test_a_file_that_is_not_ours_to_write_is_refused_and_left_alone(tmp_path, script, cause):
    path = tmp_path / "other.db"
    execute(path, script) if script else path.write_text("Notes to self. " * 20)
    before = path.read_bytes()
    with pytest.raises(OSError, match=f"other.db cannot be used.*{cause}"):
        SQLiteStore(path)["key"] = "text"
    assert path.read_bytes() == before


@posix
def test_processes_that_create_and_write_it_at_once_lose_nothing(store):
    fork = multiprocessing.get_context("fork")
    barrier = fork.Barrier(6)

    def write(worker):
        barrier.wait()
        for number in range(5):
            store[f"{worker}-{number}"] = store["shared"] = str(worker) * 5_000
            assert len(set(store["shared"])) == 1

    workers = [fork.Process(target=write, args=(worker,)) for worker in range(6)]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()
    assert [worker.exitcode for worker in workers] == [0] * 6
    assert len(store) == 31


@posix
@pytest.mark.parametrize("earlier", [{}, {"key": "earlier"}], ids=["first write", "replacement"])
def test_a_kill_in_mid_write_leaves_what_was_there(store, earlier):
    store.update(earlier)

    def write_and_die():
        def connect(*args, connect=sqlite3.connect, **kwargs):
            database = connect(*args, **kwargs)
            database.set_trace_callback(lambda sql: sql == "COMMIT" and os.kill(os.getpid(), signal.SIGKILL))
            return database

        sqlite3.connect = connect
        store["key"] = "x" * 8_000_000  # more than SQLite's cache, so pages reach the file before the commit

    writer = multiprocessing.get_context("fork").Process(target=write_and_die)
    writer.start()
    writer.join()
    assert writer.exitcode == -signal.SIGKILL
    assert os.path.getsize(store.path) > 1_000_000
    assert dict(store) == earlier
    store["key"] = "later"
    assert store["key"] == "later"
