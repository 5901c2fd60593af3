"""How long the end of a job waits for the collector.

A job in a forked child remembers nothing of the jobs before it. So a job that has waited in vain leaves an
empty file, named after its parent process. While that file is fresh, the other jobs hardly wait.
"""

import os
import sys
import tempfile
import time
from collections.abc import Callable

from histwatch._guard import ours

_SECONDS = 2.0
_BRIEF_SECONDS = 0.1  # enough for a collector that is near and has recovered
_PAUSE_SECONDS = 60

_gave_up_at = 0.0  # by time.time(); it serves a pool's worker where no file can be written


def flush(flush_until: Callable[[float], bool]) -> bool:
    """Run a flush, which takes a deadline by `time.monotonic()` and says whether all was sent."""
    is_paused = 0 <= time.time() - _last_give_up() < _PAUSE_SECONDS
    deadline = time.monotonic() + (_BRIEF_SECONDS if is_paused else _SECONDS)
    sent = flush_until(deadline)
    if is_paused and sent:
        _note(gave_up=False)
    elif not is_paused and not sent and time.monotonic() >= deadline:
        _note(gave_up=True)
    return sent


def is_a_child_of_multiprocessing() -> bool:
    module = sys.modules.get("multiprocessing.process")
    return bool(module and module.parent_process())


def _last_give_up() -> float:
    try:
        return max(os.lstat(_path()).st_mtime, _gave_up_at)
    except ours(OSError):
        return _gave_up_at


def _note(gave_up: bool) -> None:
    global _gave_up_at
    _gave_up_at = time.time() if gave_up else 0.0
    try:
        if os.path.lexists(_path()):
            os.unlink(_path())
        if gave_up:
            os.close(os.open(_path(), os.O_CREAT | os.O_EXCL, 0o600))  # O_EXCL follows no link
    except ours(OSError):  # another job did the same just now, or the directory is read-only
        return


def _path() -> str:
    return os.path.join(tempfile.gettempdir(), f"histwatch-collector-late-{os.getppid()}")
