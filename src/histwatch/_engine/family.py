"""The workers of one server: the processes that one parent forked, or started with multiprocessing.

They share a private temporary folder, which is named after that parent. The parent need not use histwatch.
"""

import os
import stat
import sys
import time
from dataclasses import dataclass

from histwatch._guard import ours, suppress
from histwatch._process import process

_STATE_FILE = "state.db"
_FORKED_WITH_NO_EXEC = 0x40  # among the flags that Linux gives a process
_TITLE_SETTERS = ("gunicorn.arbiter", "setproctitle", "uwsgi")  # modules that can change a command line
_STALE_SECONDS = 24 * 3600  # with no write, where we cannot see whether the parent has ended

_last_to_fork: int | None = None  # a child inherits this


@dataclass(frozen=True)
class _Status:
    """What Linux says of a process."""

    is_running: bool
    is_a_fork: bool
    started: str
    stack: str  # a fork keeps its address, and a new program gets another; "0" if we may not know


def _proc_file(pid: int, name: str) -> bytes | None:
    try:
        with open(f"/proc/{pid}/{name}", "rb") as file:
            return file.read()
    except ours(OSError):
        return None


def _status_of(pid: int) -> _Status | None:
    line = _proc_file(pid, "stat")
    if line is None:
        return None
    fields = line.rpartition(b")")[2].decode().split()
    is_a_fork = bool(int(fields[6]) & _FORKED_WITH_NO_EXEC)
    return _Status(is_running=fields[0] != "Z", is_a_fork=is_a_fork, started=fields[19], stack=fields[25])


def parent() -> int | None:
    """The process whose worker this one is. None for a program that runs alone."""
    pid = os.getppid()
    return _started_with_multiprocessing_by() or (pid if _was_forked_by(pid) else None)


def _started_with_multiprocessing_by() -> int | None:
    multiprocessing = sys.modules.get("multiprocessing.process")
    starter = multiprocessing and multiprocessing.parent_process()
    return starter.pid if starter else None


def _was_forked_by(pid: int) -> bool:
    if pid == _last_to_fork:
        return True
    own = _status_of(os.getpid())
    if own is None or own.stack == "0":  # This system does not tell, so we know only gunicorn's workers.
        return "gunicorn.arbiter" in sys.modules and "gunicorn" in os.environ.get("SERVER_SOFTWARE", "")
    if not own.is_a_fork:
        return False
    # A daemon was forked too, but its parent has ended, and it has been handed to another process.
    parents = _status_of(pid)
    if parents and parents.stack != "0":
        return parents.stack == own.stack
    # Linux hides the stack of another user's process: a server's parent, or a container's first process.
    return pid > 0 and os.getsid(pid) == os.getsid(0) and _may_run_our_program(pid)


def _may_run_our_program(pid: int) -> bool:
    """A fork keeps its parent's command line, unless the server gives each process a title."""
    may_have_a_title = any(name in sys.modules for name in _TITLE_SETTERS)
    return may_have_a_title or _proc_file(pid, "cmdline") == _proc_file(os.getpid(), "cmdline")


class Folder:
    """The folder of one parent's workers."""

    def __init__(self, parent: int) -> None:
        self._parent = parent
        self._parents_sockets = _sockets_of(parent) & _sockets_of(os.getpid())
        self._name = f"{_machine()}-{parent}-{_run_of(parent)}"

    @property
    def path(self) -> str:
        return os.path.join(_root(), self._name)

    def make(self) -> str:
        """The path of the state file. It raises OSError if the folder cannot be made, or is not private."""
        os.makedirs(_root(), mode=0o700, exist_ok=True)
        if not _is_private(_root()):
            raise PermissionError(f"{_root()} is not private")
        os.makedirs(self.path, mode=0o700, exist_ok=True)
        return os.path.join(self.path, _STATE_FILE)

    def leave(self, was_told_to_stop: bool) -> None:
        """Remove it if the whole server is ending. A worker that is only replaced leaves it to the next."""
        # gunicorn closes its listening sockets before it stops its workers. It can close others at any time.
        was_listening = "gunicorn.arbiter" in sys.modules and self._parents_sockets
        has_stopped_listening = was_listening and not self._parents_sockets & _sockets_of(self._parent)
        # uvicorn replaces its workers one at a time. SQLite removes this file with the last connection.
        is_last = not os.path.exists(os.path.join(self.path, f"{_STATE_FILE}-wal"))
        if has_stopped_listening or (was_told_to_stop and is_last and _started_with_multiprocessing_by()):
            _remove(self.path)
        remove_stale_folders()


def remove_stale_folders() -> None:
    """Those of servers that have ended."""
    with suppress(OSError):
        for name in os.listdir(_root()) if _is_private(_root()) else ():
            if _is_stale(name):
                _remove(os.path.join(_root(), name))


def remove_own_folder() -> None:
    """This process is ending. It may have had workers."""
    with suppress(OSError):
        if _last_to_fork == os.getpid() or "multiprocessing.process" in sys.modules:
            _remove(Folder(os.getpid()).path)


def _root() -> str:
    """Not by `tempfile`, which writes a file to try each place, and ends with the app's own folder."""
    temporary = os.environ.get("TMPDIR") or os.environ.get("TEMP") or "/tmp"
    user = os.getuid() if hasattr(os, "getuid") else "workers"  # on Windows, each user has a folder already
    return os.path.join(os.path.abspath(temporary), f"histwatch-{user}")


def _is_private(path: str) -> bool:
    found = os.lstat(path)
    is_ours_alone = os.name != "posix" or (found.st_uid == os.getuid() and not found.st_mode & 0o077)
    return stat.S_ISDIR(found.st_mode) and is_ours_alone


def _machine() -> str:
    """Containers can share a temporary folder, and each numbers its processes from 1."""
    try:
        return str(os.stat("/proc/self/ns/pid").st_ino)
    except ours(OSError):
        return "0"


def _run_of(pid: int) -> str:
    """A later process can get the same id, so this tells the two apart."""
    if status := _status_of(pid):
        return status.started
    multiprocessing = sys.modules.get("multiprocessing.process")
    if multiprocessing is None or pid not in (os.getpid(), _started_with_multiprocessing_by()):
        return "0"
    import hashlib

    return hashlib.sha256(multiprocessing.current_process().authkey).hexdigest()[:16]


def _sockets_of(pid: int) -> set[str]:
    opened = set()
    with suppress(OSError):
        for number in os.listdir(f"/proc/{pid}/fd"):
            with suppress(OSError):  # it has just been closed
                opened.add(os.readlink(f"/proc/{pid}/fd/{number}"))
    return {name for name in opened if name.startswith("socket:")}


def _is_stale(name: str) -> bool:
    machine, _, rest = name.partition("-")
    pid, _, run = rest.partition("-")
    if not pid.isdecimal():
        return False
    if machine == _machine() and os.name == "posix":
        if status := _status_of(int(pid)):
            return not status.is_running or status.started != run
        if not _exists(int(pid)):
            return True
    folder = os.path.join(_root(), name)
    written = [os.lstat(folder).st_mtime]
    written += [os.lstat(os.path.join(folder, file)).st_mtime for file in os.listdir(folder)]
    return time.time() - max(written) > _STALE_SECONDS


def _exists(pid: int) -> bool:
    try:
        os.getsid(pid)
    except ours(ProcessLookupError):
        return False
    return True


def _remove(folder: str) -> None:
    import shutil

    if os.path.isdir(folder) and _is_private(_root()):
        shutil.rmtree(folder, ignore_errors=True)
        with suppress(OSError):  # another server has a folder in it
            os.rmdir(_root())


def _before_fork() -> None:
    global _last_to_fork
    _last_to_fork = os.getpid()


process.before_fork(_before_fork)
