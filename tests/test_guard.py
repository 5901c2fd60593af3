"""Our own failures stay inside histwatch, and the app's own exceptions pass through it."""

import ast
import asyncio
import contextlib
import ctypes
import functools
import gc
import json
import random
import signal
import sys
import threading
from pathlib import Path

import httpx
import openai
import pytest

import histwatch
from histwatch import _guard
from histwatch._capture.exchange import Claim
from histwatch._guard import Guard, ours, report
from histwatch.history import Compactor
from support.dialogue import assistant, user
from support.transport import Provider

pytestmark = pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs POSIX signals")


class JobTimeout(Exception):
    pass


def plain(number, frame):
    raise ValueError("too slow")


def starred(*_):
    raise ValueError("too slow")


def deleting(number, frame):
    del number, frame
    raise ValueError("too slow")


def leaving(number, frame):
    signal.signal(number, signal.SIG_IGN)
    int("too slow")


def walking(number, frame):
    while frame:
        frame = frame.f_back
    raise ValueError("too slow")


class Penalty:
    def __call__(self, number, frame):
        raise ValueError("too slow")


class Watchdog:
    def __call__(self, number, frame):
        frame = frame.f_back
        raise ValueError("too slow")


HANDLERS = [plain, starred, deleting, leaving, walking, Penalty(), Watchdog(), functools.partial(deleting)]


@pytest.fixture(autouse=True)
def _earlier_handler():
    earlier = signal.getsignal(signal.SIGALRM)
    yield
    signal.setitimer(signal.ITIMER_REAL, 0)
    signal.signal(signal.SIGALRM, earlier)


def in_a_guard(work):
    with Guard("testing"):
        work()


def reported(work):
    try:
        work()
    except Exception as error:
        report("testing", error)


def caught(work):
    try:
        work()
    except ours(Exception):
        _guard.failures["testing"] += 1


every_catch = pytest.mark.parametrize("catch", [in_a_guard, reported, caught])


@every_catch
@pytest.mark.parametrize("handler", HANDLERS)
def test_what_a_signal_handler_raises_passes(catch, handler):
    signal.signal(signal.SIGALRM, handler)
    with pytest.raises(ValueError, match="too slow"):
        catch(lambda: signal.raise_signal(signal.SIGALRM))
    assert not _guard.failures


@every_catch
def test_what_another_thread_raises_in_this_one_passes(catch):
    def work():
        thread = ctypes.c_ulong(threading.get_ident())
        ctypes.pythonapi.PyThreadState_SetAsyncExc(thread, ctypes.py_object(JobTimeout))
        for _ in range(10**8):
            pass

    with pytest.raises(JobTimeout):
        catch(work)


@every_catch
@pytest.mark.parametrize("exception", [None, JobTimeout("late"), TimeoutError])
def test_what_gevent_throws_into_a_waiting_greenlet_passes(catch, exception):
    gevent = pytest.importorskip("gevent")
    with pytest.raises((gevent.Timeout, JobTimeout, TimeoutError)), gevent.Timeout(0.001, exception):
        catch(lambda: gevent.sleep(60))


def raise_bare():
    raise JobTimeout


def wait_on_a_green_socket():
    near, far = pytest.importorskip("gevent.socket").socketpair()
    with near, far:
        near.settimeout(0.001)
        near.recv(1)


@every_catch
@pytest.mark.parametrize(
    "work", [lambda: json.loads("{"), lambda: next(iter(())), raise_bare, wait_on_a_green_socket]
)
def test_a_failure_of_the_work_itself_is_kept_from_the_app(catch, work, swallowed):
    signal.signal(signal.SIGALRM, plain)
    catch(work)
    assert _guard.failures == {"testing": 1}
    swallowed.clear()


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize("background", [False, True])
def test_calls_are_recorded_as_before_after_many_time_outs(watch, background):
    telemetry = watch(tokenizer="estimate", background=background)
    create, rng, fired = Provider(openai).client().chat.completions.create, random.Random(0), []

    def call():
        create(model="gpt-4o", messages=[{"role": "user", "content": f"Hi {rng.random()}"}])

    def time_out(*_):
        fired.append(True)
        raise JobTimeout

    def call_until_time_out():
        signal.setitimer(signal.ITIMER_REAL, rng.uniform(0.0005, 0.004))
        while not fired:
            call()

    call()
    histwatch.flush()
    signal.signal(signal.SIGALRM, time_out)
    for _ in range(100):
        fired.clear()
        with contextlib.suppress(JobTimeout, openai.APIConnectionError):
            call_until_time_out()  # Python 3.13 can raise at a loop's jump, outside the `with` around it
    histwatch.flush()
    before = len(telemetry.spans)
    call()
    other = threading.Thread(target=call, daemon=True)  # it would wait for a lock that was left held
    other.start()
    other.join(30)
    histwatch.flush()
    assert len(telemetry.spans) == before + 2
    assert not _guard.failures


def time_out_on_entering(method):
    """Python looks for signals as a function begins, so a `with` block's own exit can be cut short."""

    def profile(frame, event, _):
        if event == "call" and frame.f_code is method.__code__:
            raise JobTimeout

    sys.setprofile(profile)


def test_plain_http_is_still_seen_after_a_time_out_at_the_end_of_a_call(watch):
    telemetry = watch(tokenizer="estimate")
    body = {"model": "gpt-4o", "messages": [user()]}
    client = httpx.Client(transport=httpx.MockTransport(lambda _: httpx.Response(200, json={})))
    create = Provider(openai).client().chat.completions.create
    time_out_on_entering(Claim.__exit__)
    with pytest.raises(JobTimeout):
        create(**body)
    gc.collect()
    client.post("http://127.0.0.1:9/v1/chat/completions", json=body)
    assert len(telemetry.spans) == 2


@every_catch
def test_a_failure_that_a_future_delivers_is_kept_from_the_app(catch, swallowed):
    async def wait():
        future = asyncio.get_running_loop().create_future()
        future.get_loop().call_soon(future.set_exception, TimeoutError())
        await future

    catch(lambda: asyncio.run(wait()))
    assert _guard.failures == {"testing": 1}
    swallowed.clear()


def test_a_time_out_inside_a_summariser_reaches_the_app():
    signal.signal(signal.SIGALRM, plain)
    compactor = Compactor(
        model="gpt-4o", summarize=lambda _: signal.raise_signal(signal.SIGALRM), watermark=500
    )
    messages = [message for _ in range(20) for message in (user(), assistant())]
    with pytest.raises(ValueError, match="too slow"):
        compactor.compact([*messages, user()])


# What a time-out's exception is likely to be, or to inherit from.
BROAD = {"BaseException", "Exception", "OSError", "RuntimeError", "TimeoutError", "ValueError"}
OUTSIDE_THE_APP = {"_cli", "_logs", "_report"}


def names_in(*nodes):
    return {inner.id for node in nodes for inner in ast.walk(node) if isinstance(inner, ast.Name)}


def could_swallow(node):
    if isinstance(node, ast.Call):
        return ast.unparse(node.func) == "contextlib.suppress" and BROAD & names_in(*node.args)
    if not isinstance(node, ast.ExceptHandler) or isinstance(node.type, ast.Call):
        return False
    raises_again = ast.unparse(node.body[-1]) == "raise"
    return BROAD & names_in(node.type) and not raises_again and "report" not in names_in(node.body[0])


def test_every_broad_catch_that_runs_in_the_app_uses_the_guard():
    """Write `except ours(...)`, or `suppress` from `_guard`, or call `report` first."""
    package = Path(histwatch.__file__).parent
    places = [
        f"{path.relative_to(package)}:{node.lineno}"
        for path in package.rglob("*.py")
        if OUTSIDE_THE_APP.isdisjoint(path.relative_to(package).parts)
        for node in ast.walk(ast.parse(path.read_text("utf-8")))
        if could_swallow(node)
    ]
    assert places == []
