"""What a runtime works with: the settings, the marks, the analyzer, its store and the sinks.

The analysis, the sinks and the exporter take far longer to import than the patches do. So where calls are
analysed in the background, they are loaded by the worker when the first call begins.
"""

import sys
import threading
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from opentelemetry.metrics import MeterProvider
from opentelemetry.trace import TracerProvider

from histwatch import _redis
from histwatch._engine import family
from histwatch._engine.sharing import Sharing
from histwatch._guard import Guard
from histwatch._model import Api
from histwatch._settings import Settings
from histwatch._sinks import Sink
from histwatch._sinks.endpoints import Providers, Urls
from histwatch._tokens import vocabulary

if TYPE_CHECKING:
    from histwatch._engine.analyzer import Analyzer
    from histwatch._prompt.marks import Marks
    from histwatch._record import CallRecord
    from histwatch._sinks.outputs import Outputs
    from histwatch._sinks.prompts import PromptsSink
    from histwatch._state.live import Live

Listener = Callable[["CallRecord"], None]

_LOADING = Guard("loading the analysis")
_SHARING = Guard("opening the store")
_PREPARING = Guard("preparing the outputs")


class Assembly:
    """They get ready in three steps: `_configure`, `_load` and `_prepare`. `live` feeds the live gauges."""

    def __init__(self, may_share: bool, live: Callable[[], "list[Live]"]) -> None:
        self.running = False
        self.settings = Settings()
        self.sinks: Sequence[Sink] = ()
        self.listeners: list[Listener] = []  # code in this process that reads the records; `stop` keeps them
        self._marks: list[Marks] = []  # none until they are needed
        self._prompts: PromptsSink | None = None
        self._outputs: Outputs | None = None
        self._live = live
        self._given = Providers()
        self._may_share = may_share
        self._may_be_sole_exporter = False
        self._uses_redis = False
        self._is_loaded = False  # for the present settings
        self._start_afresh()

    def _start_afresh(self) -> None:
        """All that a forked child must not inherit."""
        self._lock = threading.RLock()  # around each use of the analyzer
        self._loading = threading.RLock()
        self._analyzer: Analyzer | None = None
        self._sharing = Sharing(self._may_share)
        self._is_prepared = False
        self._is_exiting = False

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

    def _configure(
        self, settings: Settings, tracer_provider: TracerProvider | None, meter_provider: MeterProvider | None
    ) -> None:
        has_files = bool(settings.record or settings.prompts)
        with self._loading:
            self.settings = settings
            self._uses_redis = self._may_share and _redis.is_address(settings.store)
            self._given = self._given.updated(tracer_provider, meter_provider)
            self._may_be_sole_exporter = Urls.of(settings.endpoint).exist and not has_files
            self._is_loaded = self._is_prepared = False
            self.running = True

    def _records_in_background(self) -> bool:
        if self._is_exiting or self.listeners:
            return False
        if self._uses_redis:
            return True  # the app never waits for it
        if self.settings.background is not None:
            return self.settings.background
        # Where our exporter is the sole output, nothing in the process reads the results.
        return self._may_be_sole_exporter and not self._given.or_global().exist

    def load_quietly(self) -> None:
        with _LOADING:
            self._load()

    def _load_prices(self) -> None:
        """The metrics of cost need them. Never call this from a hook that runs before a fork.

        The import runs pydantic's plugins. Logfire's uses a thread pool, and those are locked during a fork.
        """
        if self.running and (Urls.of(self.settings.endpoint).metrics or self._given.or_global().meter):
            with _LOADING:
                from histwatch._prices.catalogue import catalogue

                catalogue.load()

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
            self._outputs = self._outputs or Outputs(lambda: bool(self.listeners), live=self._live)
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
        may_wait = self._records_in_background() and not threads_are_greenlets()
        store = self._sharing.open(self.settings, self._given.or_global().service_name(), may_wait)
        with self._lock:
            analyzer.use_store(store)

    def _unload(self) -> None:
        with self._loading, self._lock:
            self.running = False
            self.settings = Settings()
            self.sinks = ()
            self._prompts = None
            self._marks = []
            self._analyzer = None
            self._sharing = Sharing(self._may_share)
            self._given = Providers()
            outputs, self._outputs = self._outputs, None
        if outputs:
            outputs.close()


def threads_are_greenlets() -> bool:
    gevent = sys.modules.get("gevent.monkey")
    return bool(gevent and gevent.is_module_patched("threading"))
