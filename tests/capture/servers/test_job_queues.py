"""Real RQ and Celery workers, with a real Redis, send the calls of every job."""

import subprocess
import sys

import pytest

from support.lifetimes import counts
from support.otlp import values
from support.processes import environment, eventually
from support.redis_server import RedisServer

redis = pytest.importorskip("redis")

JOBS = """
import time
import app

def succeed():
    app.call()

def time_out():
    app.call()
    time.sleep(600)
"""

TASKS = """
import os, celery, app
from histwatch._model import Message

queue = celery.Celery(broker=os.environ["BROKER"], backend=os.environ["BROKER"])

@queue.task(name="chat")
def chat():
    app.call()

@queue.task(name="turn")
def turn(number):
    # It sends a window of one turn, so only a process that has the conversation's state can count.
    ask = lambda n: {"role": "user", "content": f"Which boat should my sister and I take on day {n}?"}
    answer = lambda n: f"On day {n} the calmest crossing is the one that leaves at {n} o'clock."
    earlier = [ask(number - 1), {"role": "assistant", "content": answer(number - 1)}] if number > 1 else []
    body = {"model": "gpt-4o", "messages": [*earlier, ask(number)]}
    request = app._formats.named("chat").parse_request(body)
    with app.histwatch.conversation("a"):
        app.Call(request).finish(app.Reply((Message("assistant", answer(number)),)))
    return os.getpid()
"""


@pytest.fixture
def broker(tmp_path):
    with RedisServer(tmp_path) as server:
        yield server.url


@pytest.mark.parametrize("options", [(), ("--config", "app")], ids=["in the job", "in the worker"])
def test_rq_wherever_the_app_instruments(receiver, broker, tmp_path, options):
    queue = pytest.importorskip("rq").Queue(connection=redis.from_url(broker))
    (tmp_path / "jobs.py").write_text(JOBS)
    jobs = [queue.enqueue("jobs.succeed"), queue.enqueue("jobs.time_out", job_timeout=4)]
    last = queue.enqueue("os.getpid")  # it begins when the job before it has ended
    command = [sys.executable, "-m", "rq.cli", "worker", "--url", broker, *options]
    with subprocess.Popen(command, cwd=tmp_path, env=environment()) as worker:
        try:
            eventually(lambda: last.is_finished)
        finally:
            worker.kill()  # RQ's own shutdown can wait a minute for its subscription
    assert [job.get_status() for job in jobs] == ["finished", "failed"]
    assert counts(receiver) == (2, 2)


def test_celery_with_workers_that_are_replaced_and_then_stopped(receiver, broker, tmp_path):
    client = pytest.importorskip("celery").Celery(broker=broker, backend=broker)
    (tmp_path / "tasks.py").write_text(TASKS)
    command = [sys.executable, "-m", "celery", "-A", "tasks", "worker", "--concurrency", "1"]
    command += ["--max-tasks-per-child", "2", "--without-mingle", "--without-gossip"]
    with subprocess.Popen(command, cwd=tmp_path, env=environment(BROKER=broker)) as worker:
        try:
            for _ in range(3):
                client.send_task("chat").get(timeout=120)
        finally:
            worker.terminate()
    assert (worker.returncode, counts(receiver)) == (0, (3, 3))


def test_celerys_workers_share_their_conversations_with_no_set_up(receiver, broker, tmp_path):
    client = pytest.importorskip("celery").Celery(broker=broker, backend=broker)
    (tmp_path / "tasks.py").write_text(TASKS)
    command = [sys.executable, "-m", "celery", "-A", "tasks", "worker", "--concurrency", "2"]
    command += ["--max-tasks-per-child", "1", "--without-mingle", "--without-gossip"]
    workers = set()
    with subprocess.Popen(command, cwd=tmp_path, env=environment(BROKER=broker)) as worker:
        try:
            for number in range(1, 6):
                workers.add(client.send_task("turn", [number]).get(timeout=120))
                eventually(lambda: len(receiver.spans) == len(workers))
            assert len(list(tmp_path.glob("histwatch-*/*/state.db"))) == 1
        finally:
            worker.terminate()
    turns = [values(span.attributes)["histwatch.turn.index"] for _, span in receiver.spans]
    assert (len(workers), turns) == (5, [1, 2, 3, 4, 5])
    assert not list(tmp_path.glob("histwatch-*"))
