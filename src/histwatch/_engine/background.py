"""Record calls on another thread, in the order in which they ended. The app never waits for it."""

import threading
import time
from collections import deque
from collections.abc import Callable

from histwatch import _guard
from histwatch._engine.finished_call import EndedCall, FinishedCall
from histwatch._process import start_thread

MAX_QUEUED_BYTES = 32 << 20
_CALL_BYTES = 2_000  # about what a call takes beside its messages and tools

# Calls that are analysed one after another find the processor's caches warm, which lowers their cost.
BATCH_SECONDS = 0.4
SHARED_BATCH_SECONDS = 0.05  # another worker may get the next call of a conversation soon
MOST_AT_ONCE = 32  # calls that go through each stage together, and share a visit to the store
_BATCH_BYTES = MAX_QUEUED_BYTES // 8  # with this much in the queue, a batch begins at once
_IDLE_SECONDS = 5  # the worker ends after this long with no call, and the next call starts another
_YIELD_SECONDS = 0.002  # the worker lets other threads and greenlets run this often

_RECORDING = _guard.Guard("recording a call in the background")


class Background:
    def __init__(self, record: Callable[[list[FinishedCall]], None]) -> None:
        self.batch_seconds = BATCH_SECONDS
        self.most_at_once = MOST_AT_ONCE
        self._record = record
        self._queue: deque[tuple[EndedCall, int]] = deque()  # each with its size
        self._queued_bytes = 0
        self._batch_began = 0.0  # when the oldest waiting call was added, by time.monotonic()
        self._recording = threading.RLock()  # held while calls are taken and recorded
        self.has_worker = False  # without one, no call is waiting or being recorded

    def add(self, call: EndedCall) -> None:
        """It takes no lock, so a finaliser may call it."""
        size = _CALL_BYTES + call.pack()
        if self._queue and self._queued_bytes + size > MAX_QUEUED_BYTES:
            _count_lost_call()
            return
        if not self._queue:
            self._batch_began = time.monotonic()
        self._queued_bytes += size
        self._queue.append((call, size))
        if not self.has_worker:
            self._start_worker()
        if self._queued_bytes - size < _BATCH_BYTES <= self._queued_bytes:
            start_thread(self._record_batch)  # the worker may sleep until the queue is full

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
        self.has_worker = start_thread(self._work)
        if not self.has_worker:
            self._record_batch()

    def _work(self) -> None:
        busy_at = time.monotonic()
        try:
            while time.monotonic() - busy_at < _IDLE_SECONDS:
                # Each time that it wakes, it interrupts the app. So it sleeps until a batch can be due.
                time.sleep(self._seconds_until_due())
                if self._queue:
                    busy_at = time.monotonic()
                if not self._seconds_until_due():
                    self._record_batch()
        finally:  # in a greenlet, the app's signal handler can raise here
            self.has_worker = False
        self._record_batch()  # a call may have been added just before the line above

    def _seconds_until_due(self) -> float:
        waited = time.monotonic() - self._batch_began if self._queue else 0
        return max(self.batch_seconds - waited, 0)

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
        calls: list[FinishedCall] = []
        while self._queue and len(calls) < self.most_at_once:
            call, size = self._queue.popleft()
            self._queued_bytes -= size
            with _RECORDING:
                calls.append(call.parsed())
        if calls:
            with _RECORDING:
                self._record(calls)
        return True


def _count_lost_call() -> None:
    _guard.count_lost(
        1,
        "Calls arrive faster than histwatch can analyse them, and %d MB of them are waiting. Further calls "
        "are not recorded until there is room. Each one is counted in histwatch.errors. The app is "
        "unaffected. This is logged once.",
        MAX_QUEUED_BYTES >> 20,
    )
