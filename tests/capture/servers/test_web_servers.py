"""uvicorn and gunicorn lose nothing on a graceful stop, and end as they would without histwatch."""

import signal
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.lifetimes import calls_by_worker, counts
from support.processes import eventually, fetch, free_port, serving

WEB = """
import atexit, os, time
from app import call

def chat():
    call()
    atexit.register(os._exit, 0)  # so that only the server's own shutdown can flush

def wsgi(environ, start_response):
    if environ["PATH_INFO"] == "/chat":
        chat()
        time.sleep(0.05)  # so that another worker takes the next request
    start_response("200 OK", [])
    return [str(os.getpid()).encode()]

async def asgi(scope, receive, send):
    if scope["type"] != "http":
        return
    if scope["path"] == "/chat":
        chat()
    await send({"type": "http.response.start", "status": 200, "headers": [(b"content-length", b"0")]})
    await send({"type": "http.response.body"})
"""


def serve(tmp_path, port, *command, **variables):
    pytest.importorskip(command[0])
    (tmp_path / "web.py").write_text(WEB)
    return serving(
        sys.executable, "-m", *command, ready=f"http://127.0.0.1:{port}", cwd=tmp_path, **variables
    )


@pytest.mark.parametrize(("disabled", "arrived"), [("", (1, 1)), ("uvicorn", (0, 0))])
def test_uvicorn_flushes_and_keeps_its_exit_status(receiver, tmp_path, disabled, arrived):
    port = free_port()
    with serve(tmp_path, port, "uvicorn", "web:asgi", "--port", port, HISTWATCH_DISABLE=disabled) as server:
        fetch(f"http://127.0.0.1:{port}/chat")
    assert (server.returncode, counts(receiver)) == (-signal.SIGTERM, arrived)


@pytest.mark.parametrize(
    ("worker", "package", "app"),
    [
        ("gthread", "gunicorn", "web:wsgi"),
        ("gevent", "gevent", "web:wsgi"),
        ("tornado", "tornado", "web:wsgi"),
        ("asgi", "gunicorn.workers.gasgi", "web:asgi"),
        ("uvicorn_worker.UvicornWorker", "uvicorn_worker", "web:asgi"),
    ],
)
def test_each_class_of_gunicorn_worker_flushes(receiver, tmp_path, worker, package, app):
    pytest.importorskip(package)
    port = free_port()
    with serve(tmp_path, port, "gunicorn", app, "-k", worker, "--bind", f"127.0.0.1:{port}") as server:
        fetch(f"http://127.0.0.1:{port}/chat")
    assert (server.returncode, counts(receiver)) == (0, (1, 1))


@pytest.mark.parametrize("options", [(), ("--preload",)], ids=["plain", "preloaded"])
def test_each_gunicorn_worker_sends_its_own_series(receiver, tmp_path, options):
    port, workers = free_port(), []
    command = ("gunicorn", "web:wsgi", "--workers", 2, "--bind", f"127.0.0.1:{port}", *options)
    with serve(tmp_path, port, *command) as server, ThreadPoolExecutor(2) as pool:

        def both_have_served():
            workers.extend(pool.map(fetch, [f"http://127.0.0.1:{port}/chat"] * 2))
            return len(set(workers)) == 2

        eventually(both_have_served)
    assert server.returncode == 0
    assert sorted(calls_by_worker(receiver).values()) == sorted(map(workers.count, set(workers)))
    assert len(receiver.spans) == len(workers)
