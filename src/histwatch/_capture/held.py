"""Calls that have ended but are not recorded yet, because a later request may say how they really end.

A failed attempt waits for its retry. A call that runs in the provider's background waits for its reply.
Finalisers come here too, so there is no lock: whoever pops a call from its dict records it.
"""

import sys
import threading
import time
from dataclasses import dataclass

from histwatch._engine import runtime as _runtime
from histwatch._engine.finished_call import FinishedCall
from histwatch._model import Reply, Request
from histwatch._process import process

MAX_CALLS = 256  # of each kind; each holds its prompt
RETRY_SECONDS = 60  # clients wait up to about this long between two attempts
FETCH_SECONDS = 3600


@dataclass(frozen=True, slots=True)
class _Failure:
    call: FinishedCall
    caller: tuple[int, int]


_failures: dict[int, _Failure] = {}  # by the id() of the call
_unfetched: dict[str, FinishedCall] = {}  # by the id of the reply
process.after_fork(_failures.clear)
process.after_fork(_unfetched.clear)


def record(call: FinishedCall, may_be_retried: bool) -> None:
    """Record the call now, or hold it."""
    if may_be_retried and not call.reply.overflow:
        _failures[id(call)] = _Failure(call, _caller())
        for oldest in list(_failures)[:-MAX_CALLS]:
            _release_failure(oldest)
    elif call.reply.pending and call.reply.id:
        _release_unfetched(call.reply.id)
        _unfetched[call.reply.id] = call
        for oldest_id in list(_unfetched)[:-MAX_CALLS]:
            _release_unfetched(oldest_id)
    else:
        _record(call)


def call_began(request: Request) -> None:
    """Forget the attempt that this request repeats, and record the calls that the app has moved on from."""
    for key, failure in _failures.copy().items():
        if _is_retry(request, failure.call.request):
            _failures.pop(key, None)
        elif failure.caller == _caller() or _seconds_held(failure.call) > RETRY_SECONDS:
            _release_failure(key)
    for reply_id, call in _unfetched.copy().items():
        if reply_id == request.previous_response_id or _seconds_held(call) > FETCH_SECONDS:
            _release_unfetched(reply_id)


def holds_calls() -> bool:
    return bool(_failures or _unfetched)


def awaits_replies() -> bool:
    return bool(_unfetched)


def unfetched_request(reply_id: str | None) -> Request | None:
    call = _unfetched.get(reply_id or "")
    return call.request if call else None


def fetched(reply: Reply) -> None:
    """The app asked for a background call's reply, and got this."""
    if reply.id and not reply.pending and (call := _unfetched.pop(reply.id, None)):
        call.reply = reply
        call.duration_ns = time.time_ns() - call.started_ns
        _record(call)


def release_own_failures() -> None:
    """This thread or task has given up, so no retry follows."""
    for key, failure in _failures.copy().items():
        if failure.caller == _caller():
            _release_failure(key)


def release_failures() -> None:
    for key in list(_failures):
        _release_failure(key)


def release_unfetched() -> None:
    for reply_id in list(_unfetched):
        _release_unfetched(reply_id)


def _release_failure(key: int) -> None:
    if failure := _failures.pop(key, None):
        _record(failure.call)


def _release_unfetched(reply_id: str) -> None:
    if call := _unfetched.pop(reply_id, None):
        _record(call)


def _record(call: FinishedCall) -> None:
    if runtime := _runtime.active():
        runtime.record(call)


def _is_retry(request: Request, failed: Request) -> bool:
    return (
        request.model == failed.model
        and request.previous_response_id == failed.previous_response_id
        and request.instructions == failed.instructions
        and request.items == failed.items
    )


def _seconds_held(call: FinishedCall) -> float:
    return (time.time_ns() - call.started_ns - call.duration_ns) / 1e9


def _caller() -> tuple[int, int]:
    """The thread, and the asyncio task in it."""
    asyncio = sys.modules.get("asyncio")
    task = asyncio.current_task() if asyncio and asyncio._get_running_loop() else None
    return threading.get_ident(), id(task)
