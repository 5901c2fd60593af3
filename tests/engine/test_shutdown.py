"""Nothing is lost when a process ends, forks or is frozen, and it ends as it would without histwatch."""

import os
import signal
import subprocess
import sys
import time

import pytest

from support.lifetimes import GEVENT, START, calls_by_worker, counts, play
from support.otlp import Receiver
from support.processes import environment, eventually

pytestmark = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork and POSIX signals")


@pytest.fixture
def receiver():
    with Receiver() as receiver:
        yield receiver


def test_a_script_that_ends_straight_after_its_only_call_loses_nothing(receiver):
    play(receiver, "call(); sys.exit(7)", status=7)
    assert counts(receiver) == (1, 1)


def test_signals_are_left_alone(receiver):
    before = """
import _signal, os, signal
def state():
    return [signal.getsignal(number) for number in signal.Signals], dict(vars(_signal)), os._exit
earlier = state()
"""
    assert play(receiver, "call(); histwatch.flush(); print(state() == earlier)", before) == ["True"]


def test_spans_leave_with_no_flush_so_a_process_that_is_killed_keeps_the_earlier_ones(receiver):
    script = START + "call(); call(); time.sleep(600)"
    with subprocess.Popen([sys.executable, "-c", script], env=environment(RECEIVER=receiver.url)) as app:
        try:
            eventually(lambda: len(receiver.spans) == 2)
        finally:
            app.terminate()
    assert app.returncode == -signal.SIGTERM


def test_a_call_from_an_exit_hook_that_runs_after_ours_is_sent(receiver):
    play(receiver, "import atexit; atexit.register(call); call()")
    assert counts(receiver) == (2, 2)


@pytest.mark.parametrize("first", ["pass", "call()", "call(); histwatch.flush()"])
def test_calls_are_sent_where_python_starts_no_more_threads(receiver, first):
    """Python 3.12.1 refuses in this way once the main thread has returned."""
    script = f"""
import _thread
def refuse(*_):
    raise RuntimeError("can't create new thread at interpreter shutdown")
{first}
_thread.start_new_thread = refuse
call(); call()
"""
    play(receiver, script)
    assert counts(receiver) == ((2, 2) if first == "pass" else (3, 3))


def test_instrument_imports_no_analysis_and_a_fork_loads_it_once_for_all_children(receiver):
    script = """
slow = ["histwatch._engine.analyzer", "histwatch._sinks.otlp", "opentelemetry.sdk.trace"]
print(any(name in sys.modules for name in slow))
if os.fork():
    os.wait()
else:
    print(all(name in sys.modules for name in slow))
"""
    assert play(receiver, script, PYTHONUNBUFFERED=1) == ["False", "True"]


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


def test_a_call_that_waited_while_the_process_was_frozen_keeps_its_time(receiver):
    script = START + "call(); os.kill(os.getpid(), signal.SIGSTOP); call()"
    app = subprocess.Popen([sys.executable, "-c", script], env=environment(RECEIVER=receiver.url))
    os.waitpid(app.pid, os.WUNTRACED)
    time.sleep(0.3)
    thawed = time.time_ns()
    app.send_signal(signal.SIGCONT)
    assert app.wait(60) == 0
    assert [span.end_time_unix_nano < thawed for _, span in receiver.spans] == [True, False]
