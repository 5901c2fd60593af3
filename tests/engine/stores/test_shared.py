"""Workers that share a store say what one worker would."""

import contextlib
import itertools
import os
import pickle
import signal
import sqlite3
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import pytest

from histwatch import _guard
from histwatch._engine.stores import packing
from histwatch._model import Reply
from histwatch._record.codec import from_line, to_line
from simulator import product
from simulator.app import App
from simulator.faults import FAULTS
from support.dialogue import SYSTEM, Chat, assistant, user, window
from support.processes import environment, eventually, free_port, run
from support.redis_server import RedisServer


def talk_across(workers, turns, chat=None, **options):
    chat = chat or Chat(workers[0], window(5), **options)
    for worker in itertools.islice(itertools.cycle(workers), turns):
        chat.worker = worker
        chat.options["at"] = time.time_ns()
        chat.say()
    return chat


def comparable(records):
    """Inferred ids are random, so each is replaced by its number."""
    numbers = {}
    for record in records:
        record.conversation_id = str(numbers.setdefault(record.conversation_id, len(numbers)))
    return [to_line(record) for record in records]


@pytest.mark.parametrize("seed", range(6))
def test_a_simulated_app_on_three_workers_gets_the_records_of_one(store, seed):
    app = App(seed, workers="three", fault="none")
    assert len({call.worker for call in app.calls}) > 1
    assert comparable(product.records_of(app, store)) == comparable(product.records_of_one_worker(app))
    assert not _guard.failures


ONE_OF_TWO = """
import pickle, sys
from histwatch._model import Reply
from histwatch._record.codec import to_line
from simulator import product

apps = pickle.load(open(sys.argv[2], "rb"))
for line in sys.stdin:
    app, call = map(int, line.split())
    worker = product.worker_of(apps[app], sys.argv[1])  # it knows nothing but what is in the store
    sys.stdout.buffer.write(to_line(product.analyse(worker, apps[app].calls[call])).strip() + b"\\n")
    sys.stdout.flush()
"""


def test_state_reads_back_after_every_call_in_a_process_with_another_hash_seed(tmp_path):

    faults = ["none", "none", "none", *sorted(FAULTS)[::5]]
    apps = [App(seed, workers="one", users="interleaved", fault=fault) for seed, fault in enumerate(faults)]
    limits = [SimpleNamespace(limit=app.fault.limit, watermark=app.fault.watermark) for app in apps]
    plain = [
        SimpleNamespace(seed=app.seed, calls=app.calls, fault=each)
        for app, each in zip(apps, limits, strict=True)
    ]
    (tmp_path / "apps").write_bytes(pickle.dumps(plain))
    command = [sys.executable, "-c", ONE_OF_TWO, tmp_path / "state.db", tmp_path / "apps"]
    with contextlib.ExitStack() as stack:
        processes = []
        for hash_seed in (1, 2):
            variables = environment(PYTHONHASHSEED=hash_seed, PYTHONPATH=Path(__file__).parents[2])
            process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=variables)
            processes.append(stack.enter_context(process))
        for number, app in enumerate(apps):
            records = []
            for call in range(len(app.calls)):
                process = processes[call % 2]
                process.stdin.write(b"%d %d\n" % (number, call))
                process.stdin.flush()
                records.append(from_line(process.stdout.readline()))
            assert comparable(records) == comparable(product.records_of_one_worker(app))


@pytest.mark.parametrize("id", ["a", None])
def test_a_window_is_followed_across_workers(store, join, id):
    chat = talk_across([join(store) for _ in range(4)], 12, id=id)
    assert chat.turns == list(range(1, 13))
    assert (len(chat.ids), chat.last.growth.shape, chat.last.turn_basis) == (1, "flat", "followed")


def test_services_and_releases_stay_apart(store, join, monkeypatch):
    chat = talk_across([join(store)], 6, Chat(None, window(9), id="a"))
    assert talk_across([join(store, service="bank")], 1, chat).last.turn_basis == "visible"
    with monkeypatch.context() as patch:
        patch.setattr(packing, "release", lambda: 7)
        assert talk_across([join(store)], 1, chat).last.turn_basis == "visible"
    assert talk_across([join(store)], 1, chat).last.turn == 9


def test_calls_at_the_same_moment_lose_no_update(store, join):
    def send_all(worker):
        return [
            worker.send([SYSTEM, question], id="a", reply=Reply(id=f"{id(worker)} {n}")).call
            for n in range(15)
        ]

    question = user()
    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(send_all, [join(store), join(store)])
    assert sorted(first + second) == list(range(1, 31))


@pytest.mark.parametrize(("races", "lost"), [(20, 0), (100, 1)])
def test_a_worker_that_often_saves_too_late_keeps_its_update_or_counts_the_loss(store, join, races, lost):
    slow, fast = join(store), join(store)
    backend = slow.analyzer.store._backend
    write = backend.write
    question, ids, calls = user(), itertools.count(), []

    def send(worker):
        calls.append(worker.send([SYSTEM, question], id="a", reply=Reply(id=str(next(ids)))).call)

    def write_too_late(*arguments):
        if len(calls) < races:
            send(fast)
        return write(*arguments)

    backend.write = write_too_late
    send(slow)
    assert len(calls) - len(set(calls)) == lost
    assert _guard.failures["using the store"] == lost


def test_one_worker_reports_each_live_conversation_with_its_newest_values(store, join):
    workers = [join(store) for _ in range(3)]
    talk_across(workers, 8, id="a")
    talk_across(workers, 5, Chat(workers[0]))
    stores = [worker.analyzer.store for worker in workers]

    def shapes():
        return [sorted(live.shape for live in each.live(time.time_ns())) for each in stores]

    assert shapes() == [["flat", "linear"], [], []]
    stores[0].leave()
    assert shapes() == [[], ["flat", "linear"], []]
    assert stores[1].live(time.time_ns() + 301 * 10**9) == []


def reported(*workers):
    return [len(worker.analyzer.store.live(time.time_ns())) for worker in workers]


def test_a_flush_does_not_shorten_the_reporters_lease(store, join, monkeypatch):
    monkeypatch.setattr("histwatch._engine.stores.shared._LEASE_IN_COLLECTIONS", 0.1)
    first, second = join(store), join(store)
    talk_across([first, second], 4, id="a")
    assert reported(first, first) == [1, 1]
    time.sleep(0.1)
    assert reported(second) == [0]


def test_the_lease_of_a_reporter_that_was_killed_ends_by_itself(store, join, monkeypatch):
    monkeypatch.setenv("OTEL_METRIC_EXPORT_INTERVAL", "100")
    killed, other = join(store), join(store)
    talk_across([killed, other], 4, id="a")
    assert reported(killed) == [1]
    eventually(lambda: reported(other) == [1], seconds=20)


def test_of_processes_that_end_before_they_collect_one_reports_as_it_ends(store, join):
    first, second = join(store), join(store)
    talk_across([first, second], 4, id="a")
    for worker, conversations in ((first, 1), (second, 0)):
        worker.analyzer.store.hand_over()
        assert reported(worker) == [conversations]
        worker.analyzer.store.leave()
        assert reported(worker) == [conversations]  # the app's own provider collects once more


def test_while_redis_is_down_each_conversation_is_still_reported_once(server, join):
    workers = [join(server.url) for _ in range(3)]
    talk_across(workers, 6, id="a")
    assert reported(*workers) == [1, 0, 0]
    server.kill()
    talk_across(workers[2:], 2, id="b")
    assert reported(*workers) == [1, 0, 1]


def test_a_connection_to_a_redis_that_has_become_a_replica_is_not_kept(server, join):
    worker = join(server.url)
    chat = talk_across([worker], 2, id="a")
    client = server.client()
    client.replicaof("127.0.0.1", free_port())
    talk_across([worker], 1, chat)
    assert _guard.failures["using the store"]
    eventually(lambda: len(client.client_list()) == 1, seconds=10)


def test_workers_share_again_after_their_file_was_removed(tmp_path, join, monkeypatch):
    monkeypatch.setattr("histwatch._engine.stores.sqlite._CHECKED_EVERY_SECONDS", 0)
    path = str(tmp_path / "chats.db")
    old = join(path)
    chat = talk_across([old], 6, id="a")
    for file in tmp_path.iterdir():
        file.unlink()
    talk_across([old, join(path)], 6, chat)
    assert chat.turns == list(range(1, 13))


def test_the_file_holds_no_prompt_text(tmp_path, join):
    chat = talk_across([join(str(tmp_path / "chats.db"))], 6)
    kept = b"".join(path.read_bytes() for path in tmp_path.iterdir())
    assert chat.last.conversation_id.encode() in kept
    assert not any(word in kept for word in (b"garden", b"river", b"maple", b"customers"))
    assert os.name != "posix" or not (tmp_path / "chats.db").stat().st_mode & 0o077


@pytest.mark.parametrize("damage", ["x'00'", "'text'", "substr(state, 1, 200)"])
def test_damaged_state_is_passed_over_and_written_again(tmp_path, join, damage):
    path = str(tmp_path / "chats.db")
    chat = talk_across([join(path)], 2, Chat(None, id="a"))
    with contextlib.closing(sqlite3.connect(path, isolation_level=None)) as file:
        file.execute(f"UPDATE histwatch1_states SET state = {damage}")
        file.execute("UPDATE histwatch1_learnt SET entry = x'c1'")
    talk_across([join(path), join(path)], 2, chat)
    assert (chat.turns, len(chat.last.growth.curve), _guard.failures.total()) == ([1, 2, 3, 4], 2, 0)


def test_a_file_that_is_no_database_is_left_as_it_is(tmp_path, join, caplog):
    path = tmp_path / "notes.txt"
    path.write_text("My notes. " * 200)
    assert talk_across([join(str(path))], 8).turns == list(range(1, 9))
    assert path.read_text() == "My notes. " * 200
    assert caplog.text.count("cannot use its store") == 1


def test_a_locked_file_loses_no_call(tmp_path, join):
    path = str(tmp_path / "chats.db")
    worker = join(path)
    chat = talk_across([worker], 2, id="a")
    with contextlib.closing(sqlite3.connect(path, isolation_level=None)) as other:
        other.execute("BEGIN IMMEDIATE")
        talk_across([worker], 4, chat)
    assert _guard.failures["using the store"]
    eventually(lambda: talk_across([worker], 1, chat) and worker.analyzer.store._is_sharing)
    talk_across([join(path)], 1, chat)
    assert chat.turns == list(range(1, len(chat.turns) + 1))


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_workers_that_open_a_new_file_at_one_moment_all_share_it(tmp_path):
    script = """
import os, sys, time
from histwatch._engine.stores.sqlite import SqliteBackend
start = time.time() + 0.2
for number in range(4):
    if not os.fork():
        time.sleep(max(start - time.time(), 0))
        SqliteBackend(lambda: sys.argv[1], space=1, capacity=9, wait_seconds=1).read([1], [], 0)
        os._exit(0)
assert [os.wait()[1] for _ in range(4)] == [0] * 4
"""
    run(sys.executable, "-c", script, tmp_path / "chats.db")


def test_a_file_keeps_only_the_newest_conversations(tmp_path, join, monkeypatch):
    monkeypatch.setattr("histwatch._engine.stores.sqlite._PRUNED_EVERY", 1)
    path = str(tmp_path / "chats.db")
    worker = join(path, max_conversations=3)
    for _ in range(10):
        worker.send([SYSTEM, user()], assistant())
    with contextlib.closing(sqlite3.connect(path)) as file:
        for table in ("states", "links", "live"):
            assert file.execute(f"SELECT count(DISTINCT key) FROM histwatch1_{table}").fetchone() == (3,)


def test_redis_is_killed_and_comes_back(server, join, caplog):
    first, second = join(server.url), join(server.url)
    chat = talk_across([first, second], 5, id="a")
    server.kill()
    talk_across([first], 4, chat)
    assert _guard.failures["using the store"]
    server.start()
    eventually(lambda: talk_across([first], 1, chat) and server.client().keys("*:s:*"))
    talk_across([second, join(server.url), first], 6, chat)
    assert chat.turns == list(range(1, len(chat.turns) + 1))
    assert caplog.text.count("cannot use its store") == 1
    assert "hunter2" not in caplog.text


def test_redis_that_is_full_or_hangs_loses_no_call(server, join):
    worker = join(f"{server.url}?socket_timeout=0.1")
    chat = talk_across([worker], 2)
    server.client().config_set("maxmemory", 1)
    talk_across([worker], 3, chat)
    server.process.send_signal(signal.SIGSTOP)
    time.sleep(0.2)
    talk_across([worker], 3, chat)
    assert chat.turns == list(range(1, 9))
    assert _guard.failures["using the store"] >= 2


def test_every_key_in_redis_expires(server, join):
    worker = join(server.url)
    talk_across([worker], 8)
    worker.analyzer.store.live(time.time_ns())
    client = server.client()
    lifetimes = [client.ttl(key) for key in client.scan_iter()]
    assert len(lifetimes) > 5
    assert all(0 < seconds <= 24 * 3600 for seconds in lifetimes)


def test_a_cluster_of_two_nodes(tmp_path, join):
    with contextlib.ExitStack() as stack:
        nodes = []
        for number in range(2):
            bus = str(free_port())
            options = [
                "--cluster-enabled",
                "yes",
                "--cluster-port",
                bus,
                "--cluster-config-file",
                f"{number}.conf",
            ]
            node = stack.enter_context(RedisServer(tmp_path, *options))
            node.client().execute_command("CLUSTER", "ADDSLOTSRANGE", number * 8192, number * 8192 + 8191)
            nodes.append(node)
        nodes[0].client().execute_command("CLUSTER", "MEET", "127.0.0.1", nodes[1].port, bus)
        eventually(
            lambda: all(b"state:ok" in node.client().execute_command("CLUSTER", "INFO") for node in nodes)
        )
        chat = talk_across([join(node.url) for node in nodes], 8)
    assert (chat.turns, len(chat.ids), _guard.failures.total()) == (list(range(1, 9)), 1, 0)
