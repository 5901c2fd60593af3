"""The one object that owns the settings, the marks, the analyzer and the sinks.

The analysis, the sinks and the exporter take far longer to import than the patches do. So where calls are
analysed in the background, they are loaded by the worker when the first call begins.
"""

import contextlib
import functools
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING

from opentelemetry.metrics import MeterProvider
from opentelemetry.trace import TracerProvider

from histwatch import _redis
from histwatch._engine import family, job_limit
from histwatch._engine.background import SHARED_BATCH_SECONDS, Background
from histwatch._engine.finished_call import EndedCall, FinishedCall
from histwatch._engine.sharing import Sharing
from histwatch._guard import Guard, lost_calls
from histwatch._model import Api
from histwatch._process import process, start_thread
from histwatch._settings import Settings
from histwatch._sinks import FLUSH_SECONDS, Sink
from histwatch._sinks.endpoints import Providers, Urls
from histwatch._tokens import time_limit, vocabulary

if TYPE_CHECKING:
    from histwatch._engine.analyzer import Analyzer
    from histwatch._prompt.marks import Marks
    from histwatch._record import CallRecord
    from histwatch._sinks.outputs import Outputs
    from histwatch._sinks.prompts import PromptsSink
    from histwatch._state.live import Live

__all__ = ["FinishedCall", "Listener", "Runtime", "active", "current", "isolated"]

Listener = Callable[["CallRecord"], None]

_COUNTING_SECONDS = 0.004  # on an event loop, text that is not counted after this time is estimated
_LONGEST_WAIT_SECONDS = 24 * 3600  # a lock refuses an infinite timeout
_APP_START_SECONDS = 2  # by then, most apps have finished their own imports

_LOADING = Guard("loading the analysis")
_SHARING = Guard("opening the store")
_PREPARING = Guard("preparing the outputs")
_ANALYSING = Guard("analysing a call")
_EMITTING = Guard("emitting a call")


class Runtime:
    """It exists before `start`, because an app can mark text and add a listener first."""

    def __init__(self, may_share: bool = True) -> None:
        self.running = False
        self.settings = Settings()
        self._marks: list[Marks] = []  # none until they are needed
        self.sinks: Sequence[Sink] = ()
        self._prompts: PromptsSink | None = None
        self.listeners: list[Listener] = []  # code in this process that reads the records; `stop` keeps them
        # The code that holds such calls sets these two.
        self.finish_ended_calls: Callable[[], None] = lambda: None
        self.finish_open_calls: Callable[[], None] = lambda: None
        self._given = Providers()
        self._may_be_sole_exporter = False
        self._outputs: Outputs | None = None
        self._is_loaded = False  # for the present settings
        self._may_share = may_share
        self._uses_redis = False
        self._start_afresh()

    def _start_afresh(self) -> None:
        """No conversations, no waiting calls, and no lock held."""
        self._lock = threading.RLock()
        self._loading = threading.RLock()
        self._analysing = False
        self._waiting: list[FinishedCall] = []
        self._background = Background(self._record_now)
        self._analyzer: Analyzer | None = None
        self._sharing = Sharing(self._may_share)
        self._has_begun = False  # a call has, under the present settings
        self._is_prepared = False
        self._is_exiting = False
        self._has_flushed_at_exit = False
        self._calls = 0
        self._calls_at_last_send = 0
        self._lost_at_last_flush = lost_calls()

    @property
    def marks(self) -> "Marks":
        if not self._marks:
            from histwatch._prompt.marks import Marks

            self._marks.append(Marks())  # if two threads get here, both use the first
        return self._marks[0]

    @property
    def analyzer(self) -> "Analyzer":
        if self._analyzer is None:
            from histwatch._engine.analyzer import Analyzer

            with self._lock:
                self._analyzer = self._analyzer or Analyzer(self.settings, self.marks)
        return self._analyzer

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
        has_files = bool(settings.record or settings.prompts)
        with self._loading:
            self.settings = settings
            self._uses_redis = self._may_share and _redis.is_address(settings.store)
            self._given = self._given.updated(tracer_provider, meter_provider)
            self._may_be_sole_exporter = Urls.of(settings.endpoint).exist and not has_files
            self._is_loaded = self._is_prepared = self._has_begun = False
            self.running = True
        is_needed_here = has_files or settings.auto_trim or not self._records_in_background()
        self._sharing.note_start(settings)
        process.at_exit(_leave_at_exit)
        # A greenlet's imports stall them all. A worker that loads late analyses calls out of order.
        if is_needed_here or self._analyzer or _threads_are_greenlets() or self._sharing.applies(settings):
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

    def load_quietly(self) -> None:
        with _LOADING:
            self._load()

    def _load(self) -> None:
        """All that is slow and that a forked child can inherit. It leaves no thread running."""
        with self._loading:
            if self._is_loaded or not self.running:
                return
            from histwatch._sinks.outputs import Outputs

            settings = self.settings
            if settings.tokenizer == "auto":
                vocabulary.preload()
            analyzer = self.analyzer
            with self._lock:
                analyzer.configure(settings)
            family.remove_stale_folders()
            if self._sharing.applies(settings):
                self._sharing.preload(settings)
            self._outputs = self._outputs or Outputs(
                lambda: bool(self.listeners), live=lambda: _current.live()
            )
            sinks = self._outputs.configure(settings, self._given.tracer, self._given.meter)
            if settings.prompts:
                from histwatch._prompt.listing import Lister
                from histwatch._sinks.prompts import PromptsSink  # most apps do not need SQLite

                self._prompts = PromptsSink(settings.prompts, Lister(settings, self.marks))
                sinks = (*sinks, self._prompts)
            self.sinks = sinks
            self._is_loaded = True

    def _prepare(self, model: str, api: Api) -> None:
        """This waits for the first call, because the app may fork or set its providers before that."""
        with _PREPARING, self._loading:
            self._load()
            from histwatch._tokens.counter import counter_for

            counter_for(model, api, self.settings.tokenizer)  # starts to load its vocabulary
            with _SHARING:
                self._choose_store()
            if self._outputs:
                self._outputs.prepare()
            self._is_prepared = True

    def _choose_store(self) -> None:
        if not self._sharing.has_changed(self.settings):
            return
        analyzer = self.analyzer
        self._sharing.leave()
        may_wait = self._records_in_background() and not _threads_are_greenlets()
        store = self._sharing.open(self.settings, self._given.or_global().service_name(), may_wait)
        with self._lock:
            analyzer.use_store(store)

    def stop(self) -> None:
        """Flush what histwatch exports itself, and forget the settings, conversations and marks."""
        self._record_the_last_calls()
        self._sharing.leave()
        with self._loading, self._lock:
            self.running = False
            self.settings = Settings()
            self.sinks = ()
            self._prompts = None
            self._marks = []
            self._analyzer = None
            self._sharing = Sharing(self._may_share)
            self._given = Providers()
            self._calls_at_last_send = self._calls
            outputs, self._outputs = self._outputs, None
        if outputs:
            outputs.close()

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
        else:
            self._background.drain(FLUSH_SECONDS)
        if server_stops:
            self._sharing.leave(was_told_to_stop=True)
        if self._outputs:
            self._send_last(self._outputs.flush, is_job)
        self._calls_at_last_send = calls

    def _at_exit(self) -> None:
        self._is_exiting = True
        self.finish_open_calls()
        self._record_the_last_calls()
        self._sharing.leave()
        is_job = job_limit.is_a_child_of_multiprocessing()
        if self._outputs and (self._calls != self._calls_at_last_send or not is_job):
            self._send_last(self._outputs.flush_own_exporters, is_job)  # the app's providers flush themselves
        self._has_flushed_at_exit = True

    def _record_the_last_calls(self) -> None:
        with self._loading:  # Python must not end inside an import, and loading is no part of the time limit
            if self._calls:
                self.load_quietly()
        self._background.finish(FLUSH_SECONDS)
        if self._prompts:
            self._prompts.flush(time.monotonic() + FLUSH_SECONDS)

    def _send_last(self, flush: Callable[[float], bool], is_job: bool) -> None:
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
        if _threads_are_greenlets():  # there the analysis holds up the app's other work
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
        if self._background.is_busy:  # the app has just set a provider, and earlier calls must come first
            self._background.drain(FLUSH_SECONDS)
        self._record_now([call.parsed()])
        if self._has_flushed_at_exit and self._outputs:  # a later exit hook of the app's has called a model
            self._send_last(self._outputs.flush_own_exporters, is_job=False)

    def _records_in_background(self) -> bool:
        if self._is_exiting or self.listeners:
            return False
        if self._uses_redis:
            return True  # the app never waits for it
        if self.settings.background is not None:
            return self.settings.background
        # Where our exporter is the sole output, nothing in the process reads the results.
        return self._may_be_sole_exporter and not self._given.or_global().exist

    def _record_now(self, calls: list[FinishedCall]) -> None:
        if not (self._is_prepared or self._analysing):  # `_loading` is never taken under `_lock`
            self._prepare(calls[0].request.model, calls[0].request.api)
        if _is_on_event_loop():
            with time_limit.counting_for(_COUNTING_SECONDS):
                analysed = self._analyse(calls)
        else:
            analysed = self._analyse(calls)
        for record, call in analysed:
            self._emit(record, call)

    def _analyse(self, calls: list[FinishedCall]) -> list[tuple["CallRecord", FinishedCall]]:
        results: list[tuple[CallRecord, FinishedCall]] = []
        analyzer = self.analyzer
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
                    with _ANALYSING:
                        results += analyzer.analyse_all(calls, _ANALYSING)
                finally:
                    self._analysing = False
        return results

    def live(self) -> "list[Live]":
        """The conversations that this process reports in the live gauges."""
        analyzer = self._analyzer
        return analyzer.store.live(time.time_ns()) if analyzer else []

    def _emit(self, record: "CallRecord", call: FinishedCall) -> None:
        for sink in self.sinks:
            with _EMITTING:
                sink.emit(record, call.request, call.reply, call.parent)
        for listener in self.listeners:
            with _EMITTING:
                listener(record)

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


def _is_on_event_loop() -> bool:
    """Then a long analysis would hold up all of the app's other work."""
    asyncio = sys.modules.get("asyncio.events")
    if asyncio and asyncio._get_running_loop():
        return True
    return _threads_are_greenlets()


def _threads_are_greenlets() -> bool:
    gevent = sys.modules.get("gevent.monkey")
    return bool(gevent and gevent.is_module_patched("threading"))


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
