"""The one object that owns the settings, the marks, the analyzer and the sinks."""

import atexit
import contextlib
import os
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence

from opentelemetry.metrics import MeterProvider
from opentelemetry.trace import TracerProvider

from histwatch import _termination
from histwatch._engine.analyzer import Analyzer
from histwatch._engine.background import Background
from histwatch._engine.finished_call import FinishedCall
from histwatch._guard import Guard
from histwatch._model import Request
from histwatch._prompt.listing import Lister
from histwatch._prompt.marks import Marks
from histwatch._record import CallRecord
from histwatch._settings import Settings
from histwatch._sinks import FLUSH_SECONDS, Sink
from histwatch._sinks.outputs import Outputs
from histwatch._tokens import time_limit
from histwatch._tokens.counter import counter_for

__all__ = ["FinishedCall", "Listener", "Runtime", "active", "current", "isolated"]

Listener = Callable[[CallRecord], None]

_COUNTING_SECONDS = 0.004  # on an event loop, text that is not counted after this time is estimated
_LONGEST_WAIT_SECONDS = 24 * 3600  # a lock refuses an infinite timeout

_PREPARING = Guard("preparing the outputs")
_ANALYSING = Guard("analysing a call")
_EMITTING = Guard("emitting a call")


class Runtime:
    """It exists before `start`, because an app can mark text and add a listener first."""

    def __init__(self) -> None:
        self.running = False
        self.settings = Settings()
        self.marks = Marks()
        self.sinks: Sequence[Sink] = ()
        self.listeners: list[Listener] = []  # code in this process that reads the records; `stop` keeps them
        self.finish_open_calls: Callable[[], None] = lambda: None  # set by the code that holds those calls
        self._outputs = Outputs(has_listeners=self._has_listeners)
        self._start_afresh()

    def _start_afresh(self) -> None:
        """No conversations, no waiting calls, and no lock held."""
        self._lock = threading.RLock()
        self._analysing = False
        self._waiting: deque[FinishedCall] = deque()
        self._background = Background(self._record_now)
        self._is_prepared = False
        self._is_exiting = False
        self.analyzer = Analyzer(self.settings, self.marks)

    def start(
        self,
        settings: Settings,
        tracer_provider: TracerProvider | None = None,
        meter_provider: MeterProvider | None = None,
    ) -> None:
        """Record calls from now on. If it is running already, it keeps its conversations."""
        self._background.drain(FLUSH_SECONDS)  # those calls were made under the earlier settings
        sinks = self._outputs.configure(settings, tracer_provider, meter_provider)
        if settings.prompts:
            from histwatch._sinks.prompts import PromptsSink  # most apps do not need SQLite

            sinks = (*sinks, PromptsSink(settings.prompts, Lister(settings, self.marks)))
        with self._lock:
            self.settings = settings
            self.sinks = sinks
            self.analyzer.configure(settings)
            self.running = True
            self._is_prepared = False
        self._watch_for_termination()

    def stop(self) -> None:
        """Flush what histwatch exports itself, and forget the settings, conversations and marks."""
        self._background.finish(FLUSH_SECONDS)
        with self._lock:
            self.running = False
            self.settings = Settings()
            self.sinks = ()
            self.marks = Marks()
            self.analyzer = Analyzer(self.settings, self.marks)
        self._outputs.close()
        atexit.unregister(self._at_exit)
        if self is _current:
            _termination.stop()

    def flush(self, seconds: float) -> bool:
        """Record the calls that wait, and send what the outputs hold. False if the time ran out."""
        seconds = min(seconds, _LONGEST_WAIT_SECONDS)
        deadline = time.monotonic() + seconds
        recorded = self._background.drain(seconds)
        sent = self._outputs.flush(deadline)
        return recorded and sent

    @contextlib.contextmanager
    def listening(self, listener: Listener) -> Iterator[None]:
        """Give the listener each record that is made inside the block."""
        self.listeners.append(listener)
        try:
            yield
        finally:
            self.listeners.remove(listener)

    def expect(self, request: Request) -> None:
        """A call has begun. Get ready for it while the model answers."""
        counter_for(request.model, request.api, self.settings.tokenizer)  # starts to load its vocabulary
        if not self._is_prepared:
            self._is_prepared = True
            with _PREPARING:
                self._prepare()

    def record(self, call: FinishedCall) -> None:
        """Analyse a call, and send its record to the sinks and listeners. A finaliser may call this."""
        if self._records_in_background():
            self._background.add(call)
            return
        if self._background.is_busy:  # the app has just set a provider, and earlier calls must come first
            self._background.drain(FLUSH_SECONDS)
        self._record_now(call)

    def _records_in_background(self) -> bool:
        if self._is_exiting or self.listeners:
            return False
        if self.settings.background is None:
            return self._outputs.only_own_exporter()  # then nothing in the process reads the results
        return self.settings.background

    def _record_now(self, call: FinishedCall) -> None:
        if _is_on_event_loop():
            with time_limit.counting_for(_COUNTING_SECONDS):
                self._analyse_and_emit(call)
        else:
            self._analyse_and_emit(call)

    def _analyse_and_emit(self, call: FinishedCall) -> None:
        for record, analysed in self._analyse(call):
            self._emit(record, analysed)

    def _prepare(self) -> None:
        """This waits for the first call, because the app may fork or set its providers before that."""
        self._outputs.prepare()
        # Exit hooks run newest first, so this one runs before those of the app's providers.
        atexit.unregister(self._at_exit)
        atexit.register(self._at_exit)
        if multiprocessing := sys.modules.get("multiprocessing.util"):  # its children skip atexit
            multiprocessing.Finalize(None, self._at_exit, exitpriority=1)
        self._watch_for_termination()

    def _watch_for_termination(self) -> None:
        could_lose_calls = self.settings.background or self._outputs.has_own_exporter()
        if could_lose_calls and _termination.NAME not in self.settings.disable:
            _termination.flush_first(_flush_before_termination, FLUSH_SECONDS)
        else:
            _termination.stop()

    def _at_exit(self) -> None:
        with _termination.last_flush():
            self._is_exiting = True
            self.finish_open_calls()
            self._background.finish(FLUSH_SECONDS)
            self._outputs.close_own_exporters()

    def _analyse(self, call: FinishedCall) -> list[tuple[CallRecord, FinishedCall]]:
        results: list[tuple[CallRecord, FinishedCall]] = []
        with self._lock:
            self._waiting.append(call)
            if self._analysing:
                # The garbage collector ended a stream while this thread was in the loop below.
                # That loop takes the stream's call next.
                return results
            while self._waiting:
                call = self._waiting.popleft()
                self._analysing = True
                try:
                    with _ANALYSING:
                        record = self.analyzer.analyse(
                            call.request, call.reply, call.scope, call.started_ns, call.duration_ns
                        )
                        self._add_what_the_caller_knows(record, call)
                        results.append((record, call))
                finally:
                    self._analysing = False
        return results

    def _add_what_the_caller_knows(self, record: CallRecord, call: FinishedCall) -> None:
        scope = call.scope
        agent = {"agent": scope.agent} if scope.agent else {}
        record.labels = {**self.settings.labels, **agent, **(scope.labels or {})} or None
        record.site = scope.site
        if call.first_token_ns is not None:
            record.first_token_ms = call.first_token_ns / 1e6

    def _emit(self, record: CallRecord, call: FinishedCall) -> None:
        for sink in self.sinks:
            with _EMITTING:
                sink.emit(record, call.request, call.reply, call.parent)
        for listener in self.listeners:
            with _EMITTING:
                listener(record)

    def _has_listeners(self) -> bool:
        return bool(self.listeners)

    def _stand_in(self) -> "Runtime":
        """Another runtime that reports to the same places. Stopping it closes nothing of this one's."""
        other = Runtime()
        other.running = self.running
        other.settings = self.settings
        other.marks = self.marks
        other.sinks = self.sinks
        other.finish_open_calls = self.finish_open_calls
        other.listeners = list(self.listeners)
        other._outputs.use_providers_of(self._outputs)
        other._start_afresh()
        other._is_prepared = True
        return other


def _is_on_event_loop() -> bool:
    """Then a long analysis would hold up all of the app's other work."""
    asyncio = sys.modules.get("asyncio.events")
    if asyncio and asyncio._get_running_loop():
        return True
    gevent = sys.modules.get("gevent.monkey")
    return bool(gevent and gevent.is_module_patched("threading"))


def _flush_before_termination() -> None:
    _current.finish_open_calls()
    _current._background.finish(FLUSH_SECONDS * 2 / 3)  # the rest of the time is for sending
    _current.flush(FLUSH_SECONDS)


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
        earlier._watch_for_termination()


def _after_fork() -> None:
    """The child is another worker, and the thread that held the lock does not exist in it."""
    _current._background.discard()  # under gevent, the parent's worker goes on in the child
    _current._start_afresh()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
