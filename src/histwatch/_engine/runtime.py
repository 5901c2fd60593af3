"""Take each call that has ended to the analysis and the sinks, and flush before the process ends.

`assembly.py` loads what that needs.
"""

import contextlib
import functools
import sys
import time
from collections.abc import Callable, Iterator
from contextvars import copy_context
from typing import TYPE_CHECKING

from opentelemetry.metrics import MeterProvider
from opentelemetry.trace import TracerProvider

from histwatch._engine import family, job_limit
from histwatch._engine.assembly import Assembly, Listener, threads_are_greenlets
from histwatch._engine.background import SHARED_BATCH_SECONDS, Background
from histwatch._engine.finished_call import EndedCall, FinishedCall
from histwatch._engine.sharing import Sharing
from histwatch._guard import Guard, lost_calls, report
from histwatch._model import Api
from histwatch._process import process, start_thread
from histwatch._settings import Settings
from histwatch._sinks import FLUSH_SECONDS
from histwatch._tokens import time_limit, vocabulary

if TYPE_CHECKING:
    from histwatch._record import CallRecord
    from histwatch._state.live import Live

__all__ = ["FinishedCall", "Listener", "Runtime", "active", "current", "isolated"]

_COUNTING_SECONDS = 0.004  # on an event loop, text that is not counted after this time is estimated
_LONGEST_WAIT_SECONDS = 24 * 3600  # a lock refuses an infinite timeout
_APP_START_SECONDS = 2  # by then, most apps have finished their own imports

_ANALYSING = Guard("analysing a call")
_EMITTING = Guard("emitting a call")


class Runtime(Assembly):
    """It exists before `start`, because an app can mark text and add a listener first."""

    def __init__(self, may_share: bool = True) -> None:
        # The code that holds such calls sets these two.
        self.finish_ended_calls: Callable[[], None] = lambda: None
        self.finish_open_calls: Callable[[], None] = lambda: None
        super().__init__(may_share, live=lambda: _current.live())

    def _start_afresh(self) -> None:
        """No conversations, no waiting calls, and no lock held."""
        super()._start_afresh()
        self._analysing = False
        self._waiting: list[FinishedCall] = []
        self._background = Background(self._record_now)
        self._has_begun = False  # a call has, under the present settings
        self._has_flushed_at_exit = False
        self._calls = 0
        self._calls_at_last_send = 0
        self._lost_at_last_flush = lost_calls()

    # Starting and stopping

    def start(
        self,
        settings: Settings,
        tracer_provider: TracerProvider | None = None,
        meter_provider: MeterProvider | None = None,
    ) -> None:
        """Record calls from now on. If it is running already, it keeps its conversations.

        A provider given as None keeps the one given earlier.
        """
        self._background.drain(FLUSH_SECONDS)  # those calls were made under the earlier settings
        self._configure(settings, tracer_provider, meter_provider)
        self._has_begun = False
        has_files = settings.record or settings.prompts
        is_needed_here = has_files or settings.auto_trim or not self._records_in_background()
        self._sharing.note_start(settings)
        process.at_exit(_leave_at_exit)
        # A greenlet's imports stall them all. A worker that loads late analyses calls out of order.
        if is_needed_here or self._analyzer or threads_are_greenlets() or self._sharing.applies(settings):
            self._load()
            return
        if settings.tokenizer == "auto":
            vocabulary.get(vocabulary.O200K)  # starts to load it
        if self._given.or_global().meter:
            process.at_exit(_at_exit)
            start_thread(self._load_when_the_app_has_started)

    def _load_when_the_app_has_started(self) -> None:
        """An alert on a counter needs to have seen it at zero, so this does not wait for a call."""
        time.sleep(_APP_START_SECONDS)
        if not self._is_exiting:
            self.load_quietly()

    def stop(self) -> None:
        """Flush what histwatch exports itself, and forget the settings, conversations and marks."""
        self._record_the_last_calls()
        self._sharing.leave()
        self._calls_at_last_send = self._calls
        self._unload()

    @contextlib.contextmanager
    def listening(self, listener: Listener) -> Iterator[None]:
        """Give the listener each record that is made inside the block."""
        self.listeners.append(listener)
        try:
            yield
        finally:
            self.listeners.remove(listener)

    # Flushing

    def flush(self, seconds: float) -> bool:
        """Record the calls that wait, and send what the outputs hold.

        False if the time ran out, or if calls or spans have been lost since the last flush.
        """
        process.notice_fork()
        seconds = min(seconds, _LONGEST_WAIT_SECONDS)
        deadline = time.monotonic() + seconds
        self.finish_ended_calls()
        recorded = self._background.drain(seconds)
        if self._prompts:
            self._prompts.flush(deadline)
        sent = self._outputs is None or self._outputs.flush(deadline)
        lost_earlier, self._lost_at_last_flush = self._lost_at_last_flush, lost_calls()
        return recorded and sent and self._lost_at_last_flush <= lost_earlier

    def flush_before_end(self, is_job: bool, is_last: bool) -> None:
        """The process may soon end with no exit hooks. If it has made no call, this does nothing.

        `is_job`: more jobs follow, so a receiver that is down must not hold up each one.
        `is_last`: the app will read no more, so open streams are recorded as they are.
        """
        process.notice_fork()
        if not self._has_begun:
            return
        if is_last:
            self.finish_open_calls()
        else:
            self.finish_ended_calls()
        calls = self._calls
        server_stops = is_last and not is_job
        if calls == self._calls_at_last_send and not server_stops:
            return
        if is_last:
            self._record_the_last_calls()
            self._sharing.hand_over()
        else:
            self._background.drain(FLUSH_SECONDS)
        if self._outputs:
            self._send_last(self._outputs.flush, is_job)
        if server_stops:
            self._sharing.leave(was_told_to_stop=True)
        self._calls_at_last_send = calls

    def _at_exit(self) -> None:
        self._is_exiting = True
        self.finish_open_calls()
        self._record_the_last_calls()
        self._sharing.hand_over()
        is_job = job_limit.is_a_child_of_multiprocessing()
        if self._outputs and (self._calls != self._calls_at_last_send or not is_job):
            self._send_last(self._outputs.flush_own_exporters, is_job)  # the app's providers flush themselves
        self._sharing.leave()
        self._has_flushed_at_exit = True

    def _record_the_last_calls(self) -> None:
        with self._loading:  # Python must not end inside an import, and loading is no part of the time limit
            if self._calls:
                self.load_quietly()
        self._background.finish(FLUSH_SECONDS)
        if self._prompts:
            self._prompts.flush(time.monotonic() + FLUSH_SECONDS)

    def _send_last(self, flush: Callable[[float], bool], is_job: bool) -> None:
        if self._calls:
            self._load_prices()  # it is no part of the time limit
        sent = job_limit.flush(flush) if is_job else flush(time.monotonic() + FLUSH_SECONDS)
        if not sent and self._outputs:
            self._outputs.warn_if_unsent()

    # One call

    def expect(self, model: str, api: Api) -> None:
        """A call has begun. Get ready for it while the model answers."""
        process.notice_fork()
        if self._has_begun:
            return
        self._has_begun = True
        if self._sharing.applies(self.settings):
            self._background.batch_seconds = SHARED_BATCH_SECONDS
        if threads_are_greenlets():  # there the analysis holds up the app's other work
            self._background.most_at_once = 1
        process.at_exit(_at_exit)
        prepare = functools.partial(self._prepare, model, api)
        if not (self._records_in_background() and start_thread(prepare)):
            prepare()

    def record(self, call: EndedCall) -> None:
        """Analyse a call, and send its record to the sinks and listeners. A finaliser may call this."""
        self._calls += 1
        if self._records_in_background():
            self._background.add(call)
            return
        if self._background.has_worker:  # the app has just set a provider, and earlier calls must come first
            self._background.drain(FLUSH_SECONDS)
        self._record_now([call.parsed()])
        if self._has_flushed_at_exit and self._outputs:  # a later exit hook of the app's has called a model
            self._send_last(self._outputs.flush_own_exporters, is_job=False)

    def _record_now(self, calls: list[FinishedCall]) -> None:
        if not (self._is_prepared or self._analysing):  # `_loading` is never taken under `_lock`
            self._prepare(calls[0].request.model, calls[0].request.api)
        # On an event loop or among greenlets, a long analysis would hold up all of the app's other work.
        asyncio = sys.modules.get("asyncio.events")
        is_on_loop = asyncio and asyncio._get_running_loop()
        if is_on_loop or ("gevent.monkey" in sys.modules and threads_are_greenlets()):
            with time_limit.counting_for(_COUNTING_SECONDS):
                analysed = self._analyse(calls)
        else:
            analysed = self._analyse(calls)
        for record, call in analysed:
            for sink in self.sinks:
                try:
                    # In a copy of the context: the app's time-out can cut a span processor short while
                    # it has instrumentation switched off, which would hide this thread's later calls.
                    copy_context().run(sink.emit, record, call.request, call.reply, call.parent)
                except Exception as error:
                    report(_EMITTING.stage, error)
            for listener in self.listeners:
                with _EMITTING:
                    listener(record)

    def _analyse(self, calls: list[FinishedCall]) -> list[tuple["CallRecord", FinishedCall]]:
        results: list[tuple[CallRecord, FinishedCall]] = []
        analyzer = self._analyzer or self.analyzer
        with self._lock:
            self._waiting += calls
            if self._analysing:
                # The garbage collector ended a stream while this thread was in the loop below.
                # That loop takes the stream's call next.
                return results
            while self._waiting:
                try:
                    self._analysing = True
                    calls, self._waiting = self._waiting, []
                    results += analyzer.analyse_all(calls, _ANALYSING)
                except Exception as error:
                    report(_ANALYSING.stage, error)
                finally:
                    self._analysing = False
        return results

    def live(self) -> "list[Live]":
        """The conversations that this process reports in the live gauges."""
        analyzer = self._analyzer
        return analyzer.store.live(time.time_ns()) if analyzer else []

    def _stand_in(self) -> "Runtime":
        """Another runtime that reports to the same places. Stopping it closes nothing of this one's."""
        self._load()
        other = Runtime(may_share=False)
        other.running = self.running
        other.settings = self.settings
        other._marks = [self.marks]
        other.sinks = self.sinks
        other.finish_ended_calls = self.finish_ended_calls
        other.finish_open_calls = self.finish_open_calls
        other.listeners = list(self.listeners)
        other._given = self._given
        other._is_loaded = self._is_loaded
        return other


_current = Runtime()


def current() -> Runtime:
    """The runtime of this process, running or not."""
    return _current


def active() -> Runtime | None:
    """The runtime of this process, if it is instrumented."""
    return _current if _current.running else None


@contextlib.contextmanager
def isolated() -> Iterator[Runtime]:
    """Use a runtime with no conversations inside the block, and the earlier one again after it."""
    global _current
    earlier = _current
    temporary = earlier._stand_in()
    _current = temporary
    try:
        yield temporary
    finally:
        _current = earlier
        temporary.stop()


def _at_exit() -> None:
    _current._at_exit()


def _leave_at_exit() -> None:
    if not _current._has_begun:  # else it leaves after its last calls
        _current._sharing.leave()
    family.remove_own_folder()


def _before_fork() -> None:
    """A child cannot finish an import that another thread has begun, and each would load it all again."""
    _current.load_quietly()
    if _current.running and _current.settings.store != "memory":
        Sharing.preload(_current.settings)


def _after_fork() -> None:
    """The child is another worker, and the thread that held the lock does not exist in it."""
    _current._background.discard()  # under gevent, the parent's worker goes on in the child
    _current._start_afresh()


process.hold_during_fork(lambda: _current._loading)
process.before_fork(_before_fork)
process.after_fork(_after_fork)
