"""Compactors that share a store, as workers do. `.ci/run workers` has the Redis that some of these need."""

import asyncio
import contextlib
import multiprocessing
import random
import shutil
import socket
import sqlite3
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest

from histwatch.history import Compactor, _compactor
from support.dialogue import assistant, system, user, words

pytestmark = pytest.mark.filterwarnings("ignore:.*multi-threaded.*fork:DeprecationWarning")

OWN_STORES = ["file", "redis", "cluster"]
PASSWORD = "open-sesame"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class Redis:
    def __init__(self, folder, is_cluster=False):
        if not shutil.which("redis-server"):
            pytest.skip("needs redis-server: run `.ci/run workers`")
        port = free_port()
        self.address = f"redis://:{PASSWORD}@127.0.0.1:{port}"
        self.client = pytest.importorskip("redis").Redis.from_url(self.address)
        self._is_cluster = is_cluster
        self._command = ["redis-server", "--bind", "127.0.0.1", "--port", str(port), "--save", ""]
        self._command += ["--dir", str(folder), "--requirepass", PASSWORD]
        if is_cluster:
            self._command += ["--cluster-enabled", "yes", "--cluster-port", str(free_port())]
            self._command += ["--cluster-announce-ip", "127.0.0.1"]

    def __enter__(self):
        self._process = subprocess.Popen(self._command, stdout=subprocess.DEVNULL)
        self._wait_for(self.client.ping)
        if self._is_cluster:
            self.client.execute_command("CLUSTER", "ADDSLOTS", *range(16_384))
            self._wait_for(lambda: self.client.get("any"))
        return self

    def __exit__(self, *_):
        self._process.kill()
        self._process.wait()

    def _wait_for(self, command):
        for _ in range(400):
            with contextlib.suppress(Exception):
                return command()
            time.sleep(0.05)
        self.__exit__()
        pytest.fail("Redis did not start")


@pytest.fixture(scope="module")
def servers(tmp_path_factory):
    with contextlib.ExitStack() as running:
        started = {}

        def server(kind):
            if kind not in started:
                redis = Redis(tmp_path_factory.mktemp(kind), is_cluster=kind == "cluster")
                started[kind] = running.enter_context(redis)
            return started[kind]

        yield server


@pytest.fixture(params=["mapping", *OWN_STORES])
def store(request, tmp_path, servers):
    if request.param == "mapping":
        return {}
    if request.param == "file":
        return tmp_path / "store.db"
    server = servers(request.param)
    server.client.flushall()
    return server.address


class Summariser:
    def __init__(self, seconds=0):
        self.calls = multiprocessing.Value("i", 0)
        self._seconds = seconds

    def __call__(self, transcript):
        with self.calls.get_lock():
            self.calls.value += 1
        time.sleep(self._seconds)
        return f"Secret \ud83d {transcript[-60:]}"


def worker(store, summarize=None, watermark=1_000, **options):
    return Compactor(model="gpt-4o", watermark=watermark, summarize=summarize, store=store, **options)


def chat(turns, document=0):
    messages = [system("You help."), *([user(document), assistant()] if document else [])]
    for _ in range(turns):
        messages += [user(40), assistant(60)]
    return [*messages, user()]


def calls_of(messages):
    return [messages[:end] for end in range(2, len(messages) + 1, 2)]


def test_four_workers_pay_and_send_what_one_does(store):
    calls, pick = calls_of(chat(30, document=1_200)), random.Random(7)
    alone, shared = Summariser(), Summariser()
    one, four = worker({}, alone), [worker(store, shared) for _ in range(4)]
    for messages in calls:
        assert pick.choice(four).compact(messages) == one.compact(messages)
    assert shared.calls.value == alone.calls.value > 2


@pytest.mark.parametrize("store", OWN_STORES, indirect=True)
def test_processes_that_need_a_summary_at_the_same_moment_pay_once(store):
    fork, messages, summariser = multiprocessing.get_context("fork"), chat(15), Summariser(0.3)
    barrier = fork.Barrier(3)
    worker({}).compact(messages)  # loads the vocabulary

    def work(is_async):
        compactor = worker(store, summariser)
        barrier.wait()
        result = asyncio.run(compactor.acompact(messages)) if is_async else compactor.compact(messages)
        assert result.tokens_after < 1_000

    processes = [fork.Process(target=work, args=(is_async,)) for is_async in (False, True, True)]
    for process in processes:
        process.start()
    for process in processes:
        process.join()
    assert [process.exitcode for process in processes] == [0, 0, 0]
    assert summariser.calls.value == 1


def test_a_worker_whose_summariser_hangs_does_not_hang_another(monkeypatch):
    monkeypatch.setattr(_compactor, "CLAIM_SECONDS", 0.2)
    store, messages, began, may_end = {}, chat(15), threading.Event(), threading.Event()

    def hang(_):
        began.set()
        may_end.wait()

    with ThreadPoolExecutor() as pool:
        pool.submit(worker(store, hang).compact, messages)
        began.wait()
        result = worker(store, Summariser()).compact(messages)
        may_end.set()
    assert result.tokens_after < 1_000


def test_a_cancelled_request_leaves_nothing_to_wait_for():
    store = {}

    async def cancelled(_):
        raise asyncio.CancelledError

    with pytest.raises(asyncio.CancelledError):
        asyncio.run(worker(store, cancelled).acompact(chat(15)))
    assert store == {}


def test_a_compactor_with_other_settings_or_a_damaged_entry_starts_anew():
    store, messages = {}, chat(25)
    worker(store, Summariser()).compact(messages)
    assert worker(store).compact(messages).messages == messages
    store.update(dict.fromkeys(store, "{damaged"))
    result = worker(store, Summariser()).compact(messages)
    assert (result.problem, result.tokens_after < 1_000) == (None, True)


@pytest.mark.parametrize("keeps_result", [False, True])
@pytest.mark.parametrize("way", ["key", "saved", "full history", "last result"])
def test_forget_finds_every_shared_summary_of_one_user(store, way, keeps_result):
    compactor = worker(store, Summariser())
    compactor.compact(chat(15, document=1_200), key="bob")
    of_bob = dict(compactor.store)
    full, sent = chat(24, document=1_200), []
    for messages in calls_of(full):
        given = sent + messages[-2:] if keeps_result else messages
        sent = worker(store, Summariser()).compact(given, key="ada" if way == "key" else None).messages
    if way == "saved":
        compactor.save("ada", sent)
    if way == "full history" and keeps_result:
        way = "last result"  # such an app has nothing else
    assert worker(store).forget("ada", {"full history": full, "last result": sent}.get(way, ())) >= 1
    assert dict(compactor.store) == of_bob


@pytest.mark.parametrize("store", OWN_STORES, indirect=True)
def test_texts_leave_after_their_lifetime_and_others_stay(store):
    worker(store).store["summary:bob"] = "For ever."
    compactor = worker(store, Summariser(), lifetime=timedelta(seconds=1))
    messages = chat(15, document=1_200)
    compactor.compact(messages, key="ada")
    compactor.save("ada", messages)
    time.sleep(1.05)
    assert dict(compactor.store) == {"summary:bob": "For ever."}
    assert compactor.resume("ada", messages) == messages
    lasting = worker(store, Summariser(), lifetime=600)
    lasting.compact(messages)
    assert messages[1]["content"] in lasting.store.values()


def test_a_file_of_the_first_release_takes_lifetimes_and_stays_usable_by_that_release(tmp_path):
    path = tmp_path / "store.db"
    with contextlib.closing(sqlite3.connect(path, isolation_level=None)) as earlier:
        earlier.executescript(
            "PRAGMA application_id = 1752396919; PRAGMA user_version = 1;"
            "CREATE TABLE texts (key TEXT PRIMARY KEY, text BLOB NOT NULL, saved_at TEXT);"
            "INSERT INTO texts VALUES ('summary:ada', x'4869', '2020-01-01 00:00:00')"
        )
        store = worker(path, lifetime=0.01).store
        store["a"] = store["b"] = "Secret."
        earlier.execute("REPLACE INTO texts (key, text) VALUES ('b', x'4869')")
        assert earlier.execute("PRAGMA user_version").fetchone() == (1,)
    time.sleep(0.02)
    assert dict(store) == {"summary:ada": "Hi", "b": "Hi"}
    store["c"] = "The next write deletes what has expired."
    assert b"Secret" not in path.read_bytes()


@pytest.mark.parametrize(("store", "lifetime"), [({}, 60), *(("a.db", bad) for bad in (0, -1, True, "1d"))])
def test_a_lifetime_that_cannot_hold_is_refused(store, lifetime):
    with pytest.raises(ValueError, match="lifetime"):
        worker(store, lifetime=lifetime)


def test_a_redis_that_is_killed_loses_no_history_and_is_used_again_when_it_is_back(tmp_path, caplog):
    redis, summariser = Redis(tmp_path), Summariser()
    compactor = worker(redis.address, summariser, watermark=2_000)
    with redis:
        compactor.store["key"] = "text"
    with_document = [system("You help."), user(words(2_500)), assistant(), user()]
    result = compactor.compact(with_document)
    assert result.messages == with_document
    assert "The store raised OSError" in result.problem
    assert PASSWORD not in f"{result.error} {caplog.text}"
    messages = chat(25)
    assert compactor.compact(messages) == compactor.compact(messages)
    assert summariser.calls.value == 1
    with redis:
        assert compactor.compact(with_document).problem is None
        assert with_document[1]["content"] in worker(redis.address).store.values()
