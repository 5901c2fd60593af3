"""Run a program in our place: with our streams, the signals that we get, and its exit status."""

import os
import signal
import subprocess
from collections.abc import Mapping, Sequence

_FROM_KEYBOARD = ("SIGINT", "SIGQUIT", "SIGBREAK")
_PASSED_ON = (*_FROM_KEYBOARD, "SIGTERM", "SIGHUP", "SIGUSR1", "SIGUSR2", "SIGALRM")


def run_to_end(command: Sequence[str], environment: Mapping[str, str]) -> int:
    """The program's exit status, or 128 plus the signal that killed it, as a shell gives it."""
    child: subprocess.Popen[bytes] | None = None
    early: list[int] = []

    def pass_on(number: int, _: object) -> None:
        if child is None:
            early.append(number)
        # The terminal sends Ctrl-C to the program too, and to many servers a second one means "quit now".
        elif not (signal.Signals(number).name in _FROM_KEYBOARD and _in_foreground()):
            child.send_signal(number)

    numbers = [getattr(signal, name) for name in _PASSED_ON if hasattr(signal, name)]
    # A signal that is ignored, as under nohup, stays ignored in the program only if we leave it alone.
    before = {n: signal.signal(n, pass_on) for n in numbers if signal.getsignal(n) != signal.SIG_IGN}
    try:
        child = subprocess.Popen(command, env=environment, close_fds=False)
        for number in early:
            child.send_signal(number)
        status = child.wait()
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
    return status if status >= 0 else 128 - status


def _in_foreground() -> bool:
    if os.name == "nt":
        return True  # every process on a console gets its Ctrl-C
    try:
        with open("/dev/tty", "rb", buffering=0) as terminal:
            return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    except OSError:
        return False
