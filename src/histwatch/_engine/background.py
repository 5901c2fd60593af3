"""Record calls on another thread, in the order in which they ended. The app never waits for it."""

import marshal
import threading
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from histwatch import _guard
from histwatch._engine.finished_call import EndedCall, FinishedCall
from histwatch._process import start_thread

MAX_QUEUED_BYTES = 32 << 20
_CALL_BYTES = 2_000  # about what a call takes beside its messages and tools

# Calls that are analysed one after another find the processor's caches warm, which lowers their cost.
BATCH_SECONDS = 0.4
_BATCH_BYTES = MAX_QUEUED_BYTES // 8  # with this much in the queue, a batch begins at once
_LOOK_SECONDS = 0.1  # how often the worker looks at the queue
_IDLE_SECONDS = 5  # the worker ends after this long with no call, and the next call starts another
_YIELD_SECONDS = 0.002  # the worker lets other threads and greenlets run this often

_RECORDING = _guard.Guard("recording a call in the background")


@dataclass(slots=True)
class _Queued:
    """A call whose messages and tools are a copy, so that the app can go on changing its own."""

    call: EndedCall
    content: bytes | list[Any]
    size: int

    @classmethod
    def of(cls, call: EndedCall) -> "_Queued":
        content = call.take_content()
        try:
            packed = marshal.dumps(content)  # for plain data, this is the quickest deep copy
        except _guard.ours(ValueError):
            return cls(call, _containers_copied(content), _CALL_BYTES + _text_size(content))
        return cls(call, packed, _CALL_BYTES + len(packed))

    def restored(self) -> FinishedCall:
        content = marshal.loads(self.content) if isinstance(self.content, bytes) else self.content
        self.call.restore_content(content)
        return self.call.parsed()


def _containers_copied(value: Any) -> Any:
    """Lists and dicts are copied. Other objects, such as enums, are shared."""
    if isinstance(value, dict):
        return {key: _containers_copied(inner) for key, inner in value.items()}
    if isinstance(value, list | tuple):
        return [_containers_copied(inner) for inner in value]
    return value


def _text_size(value: Any) -> int:
    if isinstance(value, dict):
        return sum(map(_text_size, value.values()))
    if isinstance(value, list | tuple):
        return sum(map(_text_size, value))
    return len(value) if isinstance(value, str | bytes) else 0


class Background:
    def __init__(self, record: Callable[[FinishedCall], None]) -> None:
        self._record = record
        self._queue: deque[_Queued] = deque()
        self._queued_bytes = 0
        self._batch_began = 0.0  # when the oldest waiting call was added, by time.monotonic()
        self._recording = threading.RLock()  # held while one call is taken and recorded
        self._has_worker = False

    def add(self, call: EndedCall) -> None:
        """It takes no lock, so a finaliser may call it."""
        queued = _Queued.of(call)
        if self._queue and self._queued_bytes + queued.size > MAX_QUEUED_BYTES:
            _count_lost_call()
            return
        if not self._queue:
            self._batch_began = time.monotonic()
        self._queued_bytes += queued.size
        self._queue.append(queued)
        if not self._has_worker:
            self._start_worker()

    @property
    def is_busy(self) -> bool:
        """Whether calls may be waiting, or being recorded."""
        return self._has_worker

    def discard(self) -> None:
        self._queue.clear()

    def finish(self, seconds: float) -> None:
        """Record what the time allows. The other calls are lost, and the log says so."""
        self.drain(seconds)
        lost = len(self._queue)
        self.discard()
        if lost:
            _guard.count_lost(
                lost,
                "histwatch had no time to analyse the last %d calls before it stopped, so they are not "
                "recorded. To wait for them, call histwatch.flush() first.",
                lost,
            )

    def drain(self, seconds: float) -> bool:
        """Record the waiting calls on this thread. False if some still wait after that time."""
        deadline = time.monotonic() + seconds
        while True:
            left = max(deadline - time.monotonic(), 0)
            try:  # the app's time-out can come just after `acquire`
                if not self._recording.acquire(timeout=left):
                    return False
                if not left:
                    return not self._queue
                if not self._record_next():
                    return True
            finally:
                with _guard.suppress(RuntimeError):  # it was not acquired
                    self._recording.release()

    def _start_worker(self) -> None:
        """The worker sleeps between batches, and waits for no signal. So it can be a greenlet too."""
        self._has_worker = start_thread(self._work)
        if not self._has_worker:
            self._record_batch()

    def _work(self) -> None:
        busy_at = time.monotonic()
        try:
            while time.monotonic() - busy_at < _IDLE_SECONDS:
                time.sleep(_LOOK_SECONDS)
                if self._queue:
                    busy_at = time.monotonic()
                if self._batch_is_due():
                    self._record_batch()
        finally:  # in a greenlet, the app's signal handler can raise here
            self._has_worker = False
        self._record_batch()  # a call may have been added just before the line above

    def _batch_is_due(self) -> bool:
        waited = time.monotonic() - self._batch_began
        return waited >= BATCH_SECONDS or self._queued_bytes >= _BATCH_BYTES

    def _record_batch(self) -> None:
        yielded = time.monotonic()
        while True:
            with self._recording:
                if not self._record_next():
                    return
            if time.monotonic() - yielded > _YIELD_SECONDS:
                time.sleep(1e-6)  # with 0, gevent would not look at its sockets
                yielded = time.monotonic()

    def _record_next(self) -> bool:
        if not self._queue:
            self._queued_bytes = 0  # threads add to it with no lock, so it may be a little off by now
            return False
        queued = self._queue.popleft()
        self._queued_bytes -= queued.size
        with _RECORDING:
            self._record(queued.restored())
        return True


def _count_lost_call() -> None:
    _guard.count_lost(
        1,
        "Calls arrive faster than histwatch can analyse them, and %d MB of them are waiting. Further calls "
        "are not recorded until there is room. Each one is counted in histwatch.errors. The app is "
        "unaffected. This is logged once.",
        MAX_QUEUED_BYTES >> 20,
    )
