"""The one owner of fork and exit. Other modules say here what they need done at each.

It sets no signal handler. Where a process ends with no exit hooks, an integration in `_capture/servers/`
flushes first.
"""

import _thread
import atexit
import os
import threading
import time
from collections.abc import Callable

from histwatch._guard import Guard, failures, ours

Hook = Callable[[], object]

_LOOK_SECONDS = 0.002

_FORKING = Guard("preparing for a fork")
_RESTARTING = Guard("starting again after a fork")
_EXITING = Guard("flushing before the process ends")


class Process:
    def __init__(self) -> None:
        self.id = os.getpid()
        self._before_fork: list[Hook] = []
        self._in_child: list[Hook] = [failures.clear]  # the parent goes on reporting its own
        self._at_exit: list[Hook] = []
        self._held: dict[int, list[threading.RLock]] = {}  # by the thread that forks
        self._noticing: dict[int, threading.RLock] = {}  # by process id, so no parent has held it
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(
                before=self._prepare_fork,
                after_in_parent=self._release,
                after_in_child=self._end_fork_as_child,
            )

    def before_fork(self, hook: Hook) -> None:
        self._before_fork.append(hook)

    def after_fork(self, hook: Hook) -> None:
        """Call the hook in each child. It has the parent's data, but none of the parent's other threads."""
        self._in_child.append(hook)

    def hold_during_fork(self, lock: Callable[[], threading.RLock]) -> None:
        """A fork waits until no other thread holds the lock. The hooks that are added later run under it."""

        def hold() -> None:
            held = lock()
            held.acquire()
            self._held.setdefault(_thread.get_native_id(), []).append(held)

        self._before_fork.append(hold)

    def notice_fork(self) -> None:
        """Run the child's hooks if they are due. A server written in C can fork without telling Python."""
        pid = os.getpid()
        if pid != self.id:
            with self._noticing.setdefault(pid, threading.RLock()):
                if pid != self.id:
                    self._begin_as_child()

    def at_exit(self, hook: Hook) -> None:
        """Call the hook at exit, before all that the app has registered so far, such as its providers."""
        if hook not in self._at_exit:
            self._at_exit.append(hook)
        atexit.unregister(self._exit)
        atexit.register(self._exit)

    def _prepare_fork(self) -> None:
        _run_each(self._before_fork, _FORKING)

    def _release(self) -> None:
        for lock in reversed(self._held.pop(_thread.get_native_id(), [])):
            lock.release()

    def _end_fork_as_child(self) -> None:
        held, self._held = self._held, {}
        for locks in held.values():
            _run_each([lock.release for lock in reversed(locks)], _RESTARTING)
        self._begin_as_child()

    def _begin_as_child(self) -> None:
        _run_each(self._in_child, _RESTARTING)
        self._noticing.pop(self.id, None)
        self.id = os.getpid()  # last, or another thread could still use what the parent left

    def _exit(self) -> None:
        self.notice_fork()
        _run_each(self._at_exit, _EXITING)


def _run_each(hooks: list[Hook], guard: Guard) -> None:
    for hook in hooks:
        with guard:
            hook()


def start_thread(work: Hook) -> bool:
    """Start a thread that does not keep the process alive. It never waits, so a finaliser may call it.

    False if Python refuses. 3.12.0 to 3.12.2 do once the main thread has returned, and later ones at exit.
    """
    try:
        _thread.start_new_thread(work, ())
    except ours(RuntimeError):
        return False
    return True


def wait_until(deadline: float, is_done: Callable[[], bool]) -> bool:
    """False if `time.monotonic()` reached the deadline first.

    It holds no lock, so it works between threads and greenlets, and the app's time-out can interrupt it.
    """
    while not is_done():
        if time.monotonic() >= deadline:
            return False
        time.sleep(_LOOK_SECONDS)
    return True


process = Process()
