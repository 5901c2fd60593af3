"""The one guard: a failure inside histwatch is counted, logged once, and kept from the app.

The app's own exceptions pass. A time-out can be raised between any two of our instructions: by a signal
handler, as in Celery and RQ, by another thread, or by gevent's hub. It is told by its traceback.
"""

import contextlib
import dis
import functools
import inspect
import logging
import signal
import sys
import traceback
from collections import Counter
from collections.abc import Hashable
from types import CodeType, FrameType, TracebackType
from typing import TypeVar

logger = logging.getLogger("histwatch")
failures: Counter[str] = Counter()  # by stage

_Error = TypeVar("_Error", bound=BaseException)

_RAISES = {dis.opmap["RAISE_VARARGS"], dis.opmap["RERAISE"]}
_SIGNALS = {int(number) for number in signal.Signals}
_GREEN_LIBRARIES = ("gevent", "eventlet")

_LOST = "lost calls"
_MAX_NOTICES = 256  # a key can hold a model's name, and an app can use any number of names
_said: set[Hashable] = set()


def say_once(key: Hashable, message: str, *args: object) -> None:
    """Log a warning, unless one with this key has been logged."""
    if key in _said or len(_said) >= _MAX_NOTICES:
        return
    _said.add(key)
    with suppress(Exception):  # the app's log handler may raise
        logger.warning(message, *args)


def count_lost(calls: int, message: str = "", *args: object) -> None:
    """These calls will have no span. The message, if there is one, is logged once."""
    failures[_LOST] += calls
    if message:
        say_once(message, message, *args)


def lost_calls() -> int:
    return failures[_LOST]


def report(stage: str, error: BaseException) -> None:
    """Count a failure, or raise it again if it is the app's own.

    The log gets its type and place but not its message, which may quote a prompt.
    """
    if is_the_apps(error):
        raise error
    failures[stage] += 1
    say_once(
        (stage, type(error).__name__),
        "histwatch failed while %s (%s at %s). The app's call is unaffected, but its telemetry may be "
        "missing. This is logged once.",
        stage,
        type(error).__name__,
        _place_of(error),
    )


def _place_of(error: BaseException) -> str:
    frames = list(traceback.walk_tb(error.__traceback__))
    if not frames:
        return "an unknown place"
    frame, line = frames[-1]
    return f"{frame.f_code.co_filename}:{line}"


class Guard:
    """`with Guard("reading a reply"):` reports an Exception and does not raise it. It can be reused."""

    __slots__ = ("stage",)

    def __init__(self, stage: str) -> None:
        self.stage = stage

    def __enter__(self) -> None:
        pass

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None
    ) -> bool:
        if not isinstance(error, Exception) or is_the_apps(error):
            return False
        report(self.stage, error)
        return True


def ours(*kinds: type[_Error]) -> tuple[type[_Error], ...]:
    """`except ours(ValueError):` catches as `except ValueError:` does, but lets the app's own pass."""
    error = sys.exc_info()[1]
    return () if isinstance(error, kinds) and is_the_apps(error) else kinds


class suppress(contextlib.suppress):
    """As `contextlib.suppress`, but it lets the app's own exceptions pass."""

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> bool:
        return error is not None and super().__exit__(kind, error, trace) and not is_the_apps(error)


def is_the_apps(error: BaseException) -> bool:
    """Whether the exception interrupted the code that it came out of, rather than arose from it."""
    step = error.__traceback__
    if step is None:
        return False
    on_a_socket = False
    while step.tb_next:
        if _is_signal_handler(step.tb_next.tb_frame, interrupted=step.tb_frame):
            return True
        on_a_socket = on_a_socket or "socket" in step.tb_frame.f_code.co_name
        step = step.tb_next
    if _is_switch(step.tb_frame):
        return not (on_a_socket and isinstance(error, OSError))  # a socket's own time-out arrives so too
    return _is_from_another_thread(error, step)


def _is_signal_handler(frame: FrameType, interrupted: FrameType) -> bool:
    """A handler is given a signal's number and the frame that it interrupted.

    That tells it even if it has put the earlier handler back. If it has reused or deleted those variables,
    as one that walks the stack does, we look among the handlers that are set.
    """
    code = frame.f_code
    if not code.co_flags & inspect.CO_OPTIMIZED or _package_of(frame) == "histwatch":
        return False
    variables = frame.f_locals
    values = list(variables.values())
    values += [inner for value in values if type(value) is tuple for inner in value[-2:]]  # *args
    numbers = {value for value in values if type(value) is int}
    if numbers and any(value is interrupted for value in values):
        return True
    has_its_arguments = all(name in variables for name in code.co_varnames[: code.co_argcount])
    signals = numbers & _SIGNALS if has_its_arguments else _SIGNALS
    return any(_code_of(signal.getsignal(number)) is code for number in signals)


def _code_of(handler: object) -> CodeType | None:
    function = handler.func if isinstance(handler, functools.partial) else handler
    if callable(function) and not inspect.isroutine(function):
        function = type(function).__call__
    return getattr(function, "__code__", None)


def _is_switch(frame: FrameType) -> bool:
    """An exception that is thrown into a waiting greenlet starts where that greenlet gave way."""
    return "switch" in frame.f_code.co_name and _package_of(frame) in _GREEN_LIBRARIES


def _is_from_another_thread(error: BaseException, last: TracebackType) -> bool:
    """PyThreadState_SetAsyncExc takes only a class. So there is no message, and no `raise` either."""
    kind = type(error)
    if kind is not TimeoutError and kind.__module__.partition(".")[0] in sys.stdlib_module_names:
        return False  # C code raises these in the same way, as with StopIteration
    if error.args and kind.__module__ != "rq.timeouts":  # RQ gives its class a message first
        return False
    frame = last.tb_frame
    if frame.f_code.co_flags & inspect.CO_COROUTINE or frame.f_back is None:
        return False  # an awaited future, or Cython's code, raises with no `raise` too
    return _RAISES.isdisjoint(frame.f_code.co_code[last.tb_lasti : last.tb_lasti + 1])


def _package_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__")).partition(".")[0]


def reset() -> None:
    failures.clear()
    _said.clear()
