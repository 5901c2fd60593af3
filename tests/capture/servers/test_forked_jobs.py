"""A job in a child process sends its calls, although the child ends with os._exit or by SIGTERM."""

import socket
import sys
import textwrap

import pytest

from support.lifetimes import counts
from support.processes import run

JOB = """
import multiprocessing, socket, socketserver, sys, threading, time
from concurrent.futures import ProcessPoolExecutor

def job(*_):
    import app
    app.call()

def job_with_a_late_thread():
    threading.Thread(target=lambda: time.sleep(0.2) or job()).start()

if __name__ == "__main__":
"""

USES = {
    "Process": "for _ in range(3): child = context.Process(target=job); child.start(); child.join()",
    "Pool": "with context.Pool(2) as pool: pool.map(job, range(3))",
    "Executor": "with ProcessPoolExecutor(2, context) as pool: list(pool.map(job, range(3)))",
}

FORKING_SERVER = """
with socketserver.ForkingTCPServer(("127.0.0.1", 0), job) as server:
    for _ in range(3):
        with socket.create_connection(server.server_address):
            server.handle_request()
"""


def play(tmp_path, *lines, **variables):
    (tmp_path / "main.py").write_text(JOB + textwrap.indent("\n".join(lines), "    "))
    return run(sys.executable, "main.py", cwd=tmp_path, **variables)


@pytest.mark.parametrize("use", USES)
@pytest.mark.parametrize(
    ("method", "in_parent"), [("fork", "import app"), ("fork", ""), ("spawn", ""), ("forkserver", "")]
)
def test_multiprocessing(receiver, tmp_path, use, method, in_parent):
    done = play(tmp_path, in_parent, f"context = multiprocessing.get_context({method!r})", USES[use])
    assert (counts(receiver), done.stderr) == ((3, 3), "")


def test_a_thread_that_outlasts_the_target_of_its_process(receiver, tmp_path):
    play(
        tmp_path,
        "import app",
        "multiprocessing.get_context('fork').Process(target=job_with_a_late_thread).start()",
    )
    assert counts(receiver) == (1, 1)


@pytest.mark.parametrize("in_parent", ["import app", ""])
def test_a_forking_server(receiver, tmp_path, in_parent):
    done = play(tmp_path, in_parent, FORKING_SERVER)
    assert (counts(receiver), done.stderr) == ((3, 3), "")


@pytest.mark.parametrize(
    "use", [USES["Process"], "pool = context.Pool(2); pool.map(job, range(3)); pool.terminate(); pool.join()"]
)
def test_billiard(receiver, tmp_path, use):
    pytest.importorskip("billiard")
    play(tmp_path, "import billiard as context", use)
    assert counts(receiver) == (3, 3)


@pytest.mark.parametrize("use", ["Process", "Pool"])
def test_multiprocess(receiver, tmp_path, use):
    pytest.importorskip("multiprocess")
    done = play(tmp_path, "import app, multiprocess as context", USES[use])
    assert (counts(receiver), done.stderr) == ((3, 3), "")


def test_the_apps_own_provider_is_flushed_too(receiver, tmp_path):
    provider = """
import os
from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider, export
provider = TracerProvider()
exporter = OTLPSpanExporter(os.environ["RECEIVER"] + "/v1/traces")
provider.add_span_processor(export.BatchSpanProcessor(exporter))
trace.set_tracer_provider(provider)
"""
    play(tmp_path, provider, "import app", FORKING_SERVER)
    assert len(receiver.spans) == 3


def test_only_the_first_job_waits_long_for_a_collector_that_never_answers(receiver, tmp_path):
    note_waits = """
import app
from histwatch._sinks import otlp
wait_until = otlp.wait_until
def noting(deadline, is_done):
    print("long" if deadline - time.monotonic() > 0.1 else "brief", flush=True)
    return wait_until(deadline, is_done)
otlp.wait_until = noting
context = multiprocessing.get_context("fork")
"""
    with socket.create_server(("127.0.0.1", 0)) as dead:
        url = f"http://127.0.0.1:{dead.getsockname()[1]}"
        done = play(tmp_path, note_waits, USES["Process"], RECEIVER=url)
    assert done.stdout.split() == ["long", "brief", "brief"]
    assert done.stderr.count("may be lost (spans: 1)") == 3


SLOW_PRICES = """
import time
from concurrent.futures import ThreadPoolExecutor
ThreadPoolExecutor().submit(time.sleep, 2.1).result()
"""


def test_prices_that_are_slow_to_load_stop_no_fork_and_cost_a_job_no_metrics(receiver, tmp_path):
    """The import takes longer than a job may flush, and uses a thread pool, as Logfire's plugin does."""
    package = tmp_path / "genai_prices"
    package.mkdir()
    (package / "data.py").write_text(SLOW_PRICES)
    (package / "__init__.py").write_text("def calc_price(*_, **__): raise LookupError\nUsage = dict")
    start = "with multiprocessing.get_context('fork').Pool(1) as pool: pool.apply(job)"
    done = play(tmp_path, "import app, concurrent.futures.thread", start)
    assert (counts(receiver), done.stderr) == ((1, 1), "")
