"""Which processes share a temporary store with no set-up, and when it is removed."""

import json
import os
import signal
import sys
import tempfile
from pathlib import Path

import pytest

from support.processes import eventually, fetch, free_port, run, serving

pytestmark = pytest.mark.skipif(
    not sys.platform.startswith("linux"), reason="reads what Linux says of a fork"
)

# Each call sends one turn of a window, so only a process that has the conversation's state knows the turn.
CHAT = """
import os, pathlib
import histwatch
from histwatch import _formats
from histwatch._capture.call import Call
from histwatch._model import Message, Reply

histwatch.instrument(record=os.environ["RECORD"], tokenizer="estimate")
waiting = lambda: pathlib.Path(f"waiting-{os.getpid()}")  # for its first request
waiting().touch()
os.register_at_fork(after_in_child=lambda: waiting().touch())

def call(turn):
    ask = lambda n: {"role": "user", "content": f"Which boat should my sister and I take on day {n}?"}
    answer = lambda n: f"On day {n} the calmest crossing is the one that leaves at {n} o'clock."
    messages = [ask(turn - 1), {"role": "assistant", "content": answer(turn - 1)}] if turn > 1 else []
    request = _formats.named("chat").parse_request({"model": "gpt-4o", "messages": [*messages, ask(turn)]})
    with histwatch.conversation("a"):
        Call(request).finish(Reply((Message("assistant", answer(turn)),)))

def wsgi(environ, start):
    if environ["QUERY_STRING"]:
        call(int(environ["QUERY_STRING"]))
    waiting().unlink(missing_ok=True)
    start("200 OK", [])
    return [b"done"]

async def asgi(scope, receive, send):
    if scope["query_string"]:
        call(int(scope["query_string"]))
    await send({"type": "http.response.start", "status": 200, "headers": []})
    await send({"type": "http.response.body", "body": b"done"})
"""

FORKS = """
import os
for turn in range(1, 5):
    if not os.fork():
        import chat
        chat.call(turn)
        os._exit(0)
    os.wait()
"""

POOL = """
import multiprocessing, sys
import chat
if __name__ == "__main__":
    with multiprocessing.get_context(sys.argv[1]).Pool(1, maxtasksperchild=1) as pool:
        pool.map(chat.call, range(1, 5), chunksize=1)
"""

DAEMON = """
import os, time
parent = os.getpid()
if os.fork():
    os._exit(0)
while os.getppid() == parent:
    time.sleep(0.01)
import chat
chat.call(1)
assert not os.listdir("tmp")
chat.call(2)
"""

# Linux then hides this process's memory from others, as it does between two users.
HIDE = """
import ctypes
PR_SET_DUMPABLE, PR_CAPBSET_DROP, CAP_SYS_PTRACE = 4, 24, 19
prctl = ctypes.CDLL(None).prctl
prctl(PR_SET_DUMPABLE, 0, 0, 0, 0)
prctl(PR_CAPBSET_DROP, CAP_SYS_PTRACE, 0, 0, 0)  # or the programs that root starts would still see it
"""

# Like a container's first process: it runs app.py, and becomes the parent of each process that loses its own.
INIT = """
import contextlib, ctypes, os, subprocess, sys
PR_SET_CHILD_SUBREAPER = 36
ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
subprocess.run([sys.executable, "app.py"], check=True)
with contextlib.suppress(ChildProcessError):
    os.wait()
"""

FOLLOWED = [1, 2, 3, 4]
APART = [1, 2, 2, 2]


class Machine:
    def __init__(self, folder, temporary):
        self.folder = folder
        self.temporary = temporary
        (folder / "tmp").symlink_to(temporary)
        (folder / "chat.py").write_text(CHAT)
        self.variables = {"TMPDIR": self.temporary, "RECORD": folder / "calls.jsonl"}

    def run(self, script, *arguments, **variables):
        (self.folder / "main.py").write_text(script)
        return run(sys.executable, "main.py", *arguments, cwd=self.folder, **self.variables | variables)

    def turns(self):
        record = self.variables["RECORD"]
        turns = [json.loads(line).get("turn") for line in record.read_text().splitlines()]
        record.unlink()
        return turns

    def stores(self):
        return list(self.temporary.glob("*/*/state.db"))


@pytest.fixture
def machine(tmp_path):
    with tempfile.TemporaryDirectory() as temporary:  # short, because a fork server puts a socket in it
        yield Machine(tmp_path, Path(temporary))


def test_a_lone_process_writes_nothing(machine):
    machine.run("import chat, os; [chat.call(turn) for turn in range(1, 5)]; assert not os.listdir('tmp')")
    assert (machine.turns(), os.listdir(machine.temporary)) == (FOLLOWED, [])


def test_forks_of_a_parent_without_histwatch_share_and_a_later_start_removes_their_store(machine):
    machine.run(FORKS)
    [first] = machine.stores()
    assert not first.parent.stat().st_mode & 0o077
    machine.run(FORKS)
    assert machine.turns() == FOLLOWED * 2
    assert first not in machine.stores()
    machine.run("import chat")
    assert os.listdir(machine.temporary) == []


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_the_workers_of_a_pool_share_until_its_program_ends(machine, method):
    machine.run(POOL, method)
    assert (machine.turns(), machine.stores()) == (FOLLOWED, [])


def test_programs_that_one_parent_starts_share_nothing(machine):
    machine.run(
        "import chat, subprocess, sys\n"
        "for turn in range(1, 5): subprocess.run([sys.executable, '-c', f'import chat; chat.call({turn})'])"
    )
    assert (machine.turns(), machine.stores()) == (APART, [])


@pytest.mark.parametrize("init", [INIT, HIDE + INIT], ids=["visible init", "hidden init"])
def test_a_daemon_is_a_lone_process(machine, init):
    (machine.folder / "app.py").write_text(DAEMON)
    done = machine.run(init)
    assert machine.turns() == [1, 2], done.stderr


def test_forks_of_a_hidden_parent_share(machine):
    (machine.folder / "app.py").write_text(HIDE + FORKS)
    machine.run(HIDE + INIT)
    assert machine.turns() == FOLLOWED


def test_forks_of_a_hidden_parent_share_when_they_have_titles_of_their_own(machine):
    pytest.importorskip("setproctitle")
    forks = FORKS.replace("import chat", "import chat, setproctitle; setproctitle.setproctitle('worker')")
    (machine.folder / "app.py").write_text(HIDE + forks)
    machine.run(HIDE + INIT)
    assert machine.turns() == FOLLOWED


def test_memory_shares_nothing(machine):
    machine.run(FORKS, HISTWATCH_STORE="memory")
    assert (machine.turns(), machine.stores()) == (APART, [])


def test_our_fixture_shares_nothing(machine):
    script = FORKS.replace("chat.call(turn)", "with isolated(lambda _: None): chat.call(turn)")
    machine.run(f"from histwatch._instrument import isolated\n{script}")
    assert (machine.turns(), machine.stores()) == (APART, [])


def test_uninstrument_leaves_the_store_alone(machine):
    machine.run(FORKS.replace("os._exit(0)", "chat.histwatch.uninstrument(); os._exit(0)"))
    assert machine.turns() == FOLLOWED


@pytest.mark.parametrize("fault", ["a file is in the way", "others can read it"])
def test_with_no_private_folder_workers_use_memory_and_say_so(machine, fault):
    root = machine.temporary / f"histwatch-{os.getuid()}"
    root.touch() if fault == "a file is in the way" else root.mkdir()
    root.chmod(0o777)
    done = machine.run(FORKS.replace("chat.call(turn)", "chat.call(turn); chat.call(turn)"))
    assert machine.turns() == sorted(APART * 2)
    assert done.stderr.count("cannot make a private temporary folder") == 4


def test_a_socket_that_gunicorn_closes_while_it_serves_does_not_end_the_store(machine):
    pytest.importorskip("gunicorn")
    (machine.folder / "gunicorn.conf.py").write_text(
        "import socket\nopened = []\ndef pre_fork(server, worker): opened[:] = socket.socketpair()\n"
    )
    port = free_port()
    url = f"http://127.0.0.1:{port}/"
    command = SERVERS["gunicorn"].format(port=port).split()
    with serving(sys.executable, "-m", *command, "-w2", ready=url, cwd=machine.folder, **machine.variables):
        for turn in range(1, 5):
            eventually(lambda: fetch(f"{url}?{turn}"))  # noqa: B023
            eventually(lambda: len(list(machine.folder.glob("waiting-*"))) == 2)
    assert machine.turns() == FOLLOWED


SERVERS = {
    "gunicorn": "gunicorn chat:wsgi --workers 1 --max-requests 1 --bind 127.0.0.1:{port}",
    "gunicorn, preloaded": "gunicorn chat:wsgi -w 2 --max-requests 1 --preload --bind 127.0.0.1:{port}",
    "gunicorn, gevent": "gunicorn chat:wsgi -w 2 -k gevent --max-requests 1 --bind 127.0.0.1:{port}",
    "uvicorn": "uvicorn chat:asgi --workers 2 --lifespan off --port {port}",
}


@pytest.mark.parametrize("name", SERVERS)
def test_a_servers_store_outlives_its_workers_and_goes_when_it_stops(machine, name):
    pytest.importorskip(name.partition(",")[0])
    if "gevent" in name:
        pytest.importorskip("gevent")
    port = free_port()
    url = f"http://127.0.0.1:{port}/"
    command = SERVERS[name].format(port=port).split()
    with serving(
        sys.executable, "-m", *command, ready=url, cwd=machine.folder, **machine.variables
    ) as server:
        for turn in range(1, 5):
            if turn == 3 and name == "gunicorn":
                server.send_signal(signal.SIGHUP)
            eventually(lambda: fetch(f"{url}?{turn}"))  # noqa: B023
        assert len(machine.stores()) == 1
        eventually(
            lambda: any(os.path.exists(f"/proc/{file.name[8:]}") for file in machine.folder.glob("waiting-*"))
        )
    assert (machine.turns(), machine.stores()) == (FOLLOWED, [])
