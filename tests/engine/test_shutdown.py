"""Nothing is lost when a process ends, forks or is frozen, and it ends as it would without histwatch."""

import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from support.otlp import Receiver
from support.processes import environment, eventually, fetch, free_port, run, serving

pytestmark = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork and POSIX signals")

TESTS = Path(__file__).parent

# No client is imported, which keeps each process quick.
START = """
import os, signal, sys, time
import histwatch
from histwatch import _formats
from histwatch._engine import background as _background
from histwatch._capture.call import Call
from histwatch._model import Reply

histwatch.instrument(endpoint=os.environ["RECEIVER"], tokenizer="estimate")

def begin():
    body = {"model": "gpt-4o", "messages": [{"role": "user", "content": "Hi"}]}
    return Call(_formats.named("chat").parse_request(body))

def call():
    begin().finish(Reply(input_tokens=9))
"""
TERMINATE = "os.kill(os.getpid(), signal.SIGTERM); time.sleep(60)"


@pytest.fixture
def receiver():
    with Receiver() as receiver:
        yield receiver


def play(receiver, script, before="", status=0, **variables):
    done = run(
        sys.executable, "-c", before + START + script, status=status, RECEIVER=receiver.url, **variables
    )
    assert done.stderr == ""
    return done.stdout.split()


def calls_by_worker(receiver):
    """The last total that each worker sent."""
    return {
        resource["service.instance.id"]: metric.histogram.data_points[0].count
        for resource, metric in receiver.metrics
        if metric.name == "histwatch.tokens.input"
    }


def counts(receiver):
    return len(receiver.spans), sum(calls_by_worker(receiver).values())


def test_a_script_that_ends_straight_after_its_only_call_loses_nothing(receiver):
    play(receiver, "call(); sys.exit(7)", status=7)
    assert counts(receiver) == (1, 1)


def test_sigterm_flushes_and_then_kills_the_process_as_before(receiver):
    play(receiver, f"call(); {TERMINATE}", status=-signal.SIGTERM)
    assert counts(receiver) == (1, 1)


def test_sigterm_is_left_alone_when_it_is_disabled(receiver):
    play(receiver, f"call(); {TERMINATE}", status=-signal.SIGTERM, HISTWATCH_DISABLE="sigterm")
    assert counts(receiver) == (0, 0)


def test_the_app_sees_the_default_action_and_its_own_handler_decides(receiver):
    script = f"""
call()
print(signal.getsignal(signal.SIGTERM).name, signal.signal(signal.SIGTERM, lambda *_: sys.exit(5)).name)
{TERMINATE}
"""
    assert play(receiver, script, status=5) == ["SIG_DFL", "SIG_DFL"]
    assert counts(receiver) == (1, 1)


def test_a_handler_that_the_app_set_first_stays(receiver):
    before = "import signal, sys; signal.signal(signal.SIGTERM, lambda *_: sys.exit(6))"
    play(receiver, f"call(); {TERMINATE}", before, status=6)
    assert counts(receiver) == (1, 1)


def test_the_functions_of_signal_can_still_be_sent_to_a_process_pool(receiver):
    before = "import pickle; from signal import getsignal, signal as imported_early"
    script = """
print(pickle.loads(pickle.dumps(signal.signal)) is imported_early, getsignal(signal.SIGTERM).name)
"""
    assert play(receiver, script, before) == ["True", "SIG_DFL"]


def test_sigterm_during_the_flush_at_exit_waits_for_it(receiver):
    """`with multiprocessing.Pool()` ends its workers in this way."""
    script = """
class Terminate:
    def emit(self, *_):
        os.kill(os.getpid(), signal.SIGTERM)

_background.Background._work = lambda _: None
runtime = histwatch._engine.runtime.current()
runtime.sinks = [Terminate(), *runtime.sinks]
call(); call()
"""
    play(receiver, script, status=-signal.SIGTERM)
    assert counts(receiver) == (2, 2)


@pytest.mark.skipif(sys.version_info[:2] == (3, 12), reason="it starts no thread after the main one ends")
def test_the_first_call_can_come_after_the_main_thread_has_ended(receiver):
    script = """
import threading
threading.Thread(target=lambda: threading.main_thread().join() or call()).start()
"""
    play(receiver, script, OTEL_SERVICE_NAME="shop")
    assert counts(receiver) == (1, 1)
    assert receiver.spans[0][0]["service.name"] == "shop"


def test_a_stream_that_is_open_at_exit_is_recorded(receiver):
    play(receiver, "class Stream: pass\nstream = Stream(); begin().follow(Reply, stream)")
    assert counts(receiver) == (1, 1)


GEVENT = "from gevent import monkey; monkey.patch_all()"


@pytest.mark.parametrize("before", ["", GEVENT], ids=["threads", "gevent"])
def test_a_forked_child_sends_its_own_calls_and_not_those_that_waited(receiver, before):
    if before:
        pytest.importorskip("gevent")
    script = """
import warnings
warnings.filterwarnings("ignore", ".*multi-threaded", DeprecationWarning)  # from Python 3.12 on
call()
if child := os.fork():
    os.waitpid(child, 0)
else:
    call(); time.sleep(2 * _background.BATCH_SECONDS); call()
"""
    play(receiver, script, before)
    assert sorted(calls_by_worker(receiver).values()) == [1, 2]
    assert len(receiver.spans) == 3


@pytest.mark.parametrize("patched_first", [True, False])
def test_under_gevent_the_worker_records_calls_and_other_greenlets_run(receiver, patched_first):
    pytest.importorskip("gevent")
    script = """
import gevent
gevent.joinall([gevent.spawn(call) for _ in range(20)])
while histwatch._engine.runtime.current()._background._queue:
    gevent.sleep(0.01)
"""
    if patched_first:
        play(receiver, script, GEVENT)
    else:
        play(receiver, "from gevent import monkey; monkey.patch_all(ssl=False)" + script)
    assert counts(receiver) == (20, 20)


def test_sigterm_flushes_while_every_greenlet_waits(receiver):
    pytest.importorskip("gevent")
    script = """
import gevent
call()
gevent.get_hub().loop.run_callback(os.kill, os.getpid(), signal.SIGTERM)
time.sleep(60)
"""
    play(receiver, script, GEVENT, status=-signal.SIGTERM)
    assert counts(receiver) == (1, 1)


def test_a_call_that_waited_while_the_process_was_frozen_keeps_its_time(receiver):
    script = START + "call(); os.kill(os.getpid(), signal.SIGSTOP); call()"
    app = subprocess.Popen([sys.executable, "-c", script], env=environment(RECEIVER=receiver.url))
    os.waitpid(app.pid, os.WUNTRACED)
    time.sleep(0.3)
    thawed = time.time_ns()
    app.send_signal(signal.SIGCONT)
    assert app.wait(60) == 0
    assert [span.end_time_unix_nano < thawed for _, span in receiver.spans] == [True, False]


WEB = """
def wsgi(environ, start_response):
    if environ["PATH_INFO"] == "/chat":
        call()
        time.sleep(0.05)  # so that another worker takes the next request
    start_response("200 OK", [])
    return [str(os.getpid()).encode()]

async def asgi(scope, receive, send):
    if scope["path"] == "/chat":
        call()
    await send({"type": "http.response.start", "status": 200})
    await send({"type": "http.response.body"})
"""


def serve(receiver, tmp_path, port, *command):
    pytest.importorskip(command[0])
    (tmp_path / "web.py").write_text(START + WEB)
    url = f"http://127.0.0.1:{port}"
    return serving(sys.executable, "-m", *command, ready=url, cwd=tmp_path, RECEIVER=receiver.url)


def test_uvicorn_loses_nothing_when_it_is_stopped_and_keeps_its_exit_status(receiver, tmp_path):
    port = free_port()
    with serve(
        receiver, tmp_path, port, "uvicorn", "web:asgi", "--port", port, "--lifespan", "off"
    ) as server:
        fetch(f"http://127.0.0.1:{port}/chat")
    assert (server.returncode, counts(receiver)) == (-signal.SIGTERM, (1, 1))


@pytest.mark.parametrize("options", [(), ("--preload",)], ids=["plain", "preloaded"])
def test_each_gunicorn_worker_sends_its_own_series_and_loses_nothing(receiver, tmp_path, options):
    port, workers = free_port(), []
    command = ("gunicorn", "web:wsgi", "--workers", 2, "--bind", f"127.0.0.1:{port}", *options)
    with serve(receiver, tmp_path, port, *command) as server, ThreadPoolExecutor(2) as pool:

        def both_have_served():
            workers.extend(pool.map(fetch, [f"http://127.0.0.1:{port}/chat"] * 2))
            return len(set(workers)) == 2

        eventually(both_have_served)
    assert server.returncode == 0
    assert sorted(calls_by_worker(receiver).values()) == sorted(map(workers.count, set(workers)))
    assert len(receiver.spans) == len(workers)
