"""Real RQ and Celery workers, with a real Redis, send the calls of every job."""

import shutil
import socket
import subprocess
import sys

import pytest

from support.lifetimes import counts
from support.processes import environment, eventually, free_port

redis = pytest.importorskip("redis")
pytestmark = pytest.mark.skipif(not shutil.which("redis-server"), reason="needs redis-server")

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

queue = celery.Celery(broker=os.environ["BROKER"], backend=os.environ["BROKER"])

@queue.task(name="chat")
def chat():
    app.call()
"""


@pytest.fixture
def broker(tmp_path):
    port = free_port()
    command = ["redis-server", "--bind", "127.0.0.1", "--port", str(port), "--save", ""]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.DEVNULL) as server:
        try:
            eventually(lambda: socket.create_connection(("127.0.0.1", port)).close() is None)
            yield f"redis://127.0.0.1:{port}"
        finally:
            server.terminate()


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
