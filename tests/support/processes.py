"""Run programs and loopback servers from a test."""

import contextlib
import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from pathlib import Path

EXAMPLES = Path(__file__).parents[2] / "examples"
HISTWATCH = (sys.executable, "-m", "histwatch")


def environment(**variables):
    return {
        **os.environ,
        "OPENAI_API_KEY": "none",
        "COLUMNS": "120",
        **{k: str(v) for k, v in variables.items()},
    }


def run(*command, lines=(), cwd=None, status=0, **variables):
    """Run a program to its end, with `lines` as its input, and check its exit status."""
    done = subprocess.run(
        list(map(str, command)),
        input="".join(f"{line}\n" for line in lines),
        env=environment(**variables),
        cwd=cwd,
        capture_output=True,
        encoding="utf-8",
        timeout=900,
    )
    assert done.returncode == status, done.stdout + done.stderr
    return done


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def fetch(url):
    with urllib.request.urlopen(url, timeout=60) as response:
        return response.read()


def fetch_json(url):
    return json.loads(fetch(url))


def eventually(probe, seconds=60):
    """The first true value that `probe` returns. A server that is not answering yet counts as false."""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        with contextlib.suppress(OSError):
            if value := probe():
                return value
        time.sleep(0.1)
    raise TimeoutError(f"{probe} was still false after {seconds} s")


@contextlib.contextmanager
def serving(*command, ready, cwd=None, **variables):
    """Run a server from when the URL `ready` answers to the end of the block. A failure shows its log."""
    with tempfile.TemporaryFile("w+", errors="replace") as log:
        server = subprocess.Popen(
            list(map(str, command)),
            env=environment(**variables),
            cwd=cwd,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )

        def answers():
            assert server.poll() is None, f"{command[0]} exited with status {server.returncode}"
            return fetch(ready) is not None

        try:
            eventually(answers, seconds=300)
            yield server
        finally:
            server.terminate()
            try:
                server.wait(30)
            except subprocess.TimeoutExpired:
                os.killpg(server.pid, signal.SIGKILL)
                server.wait()
            log.seek(0)
            print(log.read()[-6000:])
