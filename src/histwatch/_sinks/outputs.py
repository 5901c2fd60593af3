"""Which sinks a call goes to, and which providers its span and metrics use."""

import importlib
import sys
import threading
import time
import weakref
from collections.abc import Callable, Sequence
from types import FrameType
from typing import TYPE_CHECKING, Any

from opentelemetry.context import Context
from opentelemetry.metrics import MeterProvider
from opentelemetry.trace import TracerProvider

from histwatch._guard import Guard, count_lost, say_once
from histwatch._model import Reply, Request
from histwatch._printable import printable_url
from histwatch._process import process, start_thread, wait_until
from histwatch._record import CallRecord
from histwatch._settings import Settings
from histwatch._sinks import FLUSH_SECONDS, Sink, endpoints
from histwatch._sinks.endpoints import Providers, Urls
from histwatch._sinks.log import LogSink
from histwatch._sinks.metrics import MetricSink, sink_for
from histwatch._sinks.recording import RecordingSink
from histwatch._sinks.spans import SpanSink
from histwatch._state.live import Live

if TYPE_CHECKING:
    from histwatch._sinks.otlp import PrivateProviders

_EMITTING = Guard("emitting a call")
_FLUSHING = Guard("flushing telemetry")
_STARTING = Guard("starting the OTLP exporter")


class Outputs:
    """`has_listeners` tells whether code in this process reads the records, so that no exporter is needed.

    `live` gives the conversations for the live gauges.
    """

    def __init__(
        self, has_listeners: Callable[[], bool] = lambda: False, live: Callable[[], list[Live]] = list
    ) -> None:
        self._live = live
        self._has_listeners = has_listeners
        self._given = Providers()
        self._telemetry: _Telemetry | None = None
        self._log = LogSink()

    def configure(
        self, settings: Settings, tracer_provider: TracerProvider | None, meter_provider: MeterProvider | None
    ) -> Sequence[Sink]:
        """The sinks for these settings. A provider given as None keeps the one given earlier."""
        self._given = self._given.updated(tracer_provider, meter_provider)
        urls = Urls.of(settings.endpoint)
        if self._telemetry and self._telemetry.urls != urls:
            self._telemetry.close()
            self._telemetry = None
        if self._telemetry is None:
            self._telemetry = _Telemetry(urls, self._has_listeners, self._live)
        self._telemetry.configure(settings, self._given)
        recording = [RecordingSink(settings.record)] if settings.record else []
        return (*recording, self._telemetry, self._log)

    def prepare(self) -> None:
        """Start histwatch's own exporters if they are needed. At exit it would be too late."""
        if self._telemetry:
            self._telemetry.update_sinks()

    def flush(self, deadline: float) -> bool:
        """Send what waits, until `time.monotonic()` reaches the deadline. False if it was not all sent."""
        return self._telemetry is None or self._telemetry.flush(deadline)

    def flush_own_exporters(self, deadline: float) -> bool:
        exporters = self._telemetry and self._telemetry.exporters
        return exporters is None or exporters.flush(deadline)

    def warn_if_unsent(self) -> None:
        if self._telemetry and self._telemetry.exporters:
            self._telemetry.exporters.warn_if_unsent()

    def close(self) -> None:
        """Flush what histwatch exports itself, and forget the providers. The app's own stay open."""
        if self._telemetry:
            self._telemetry.close()
        self._telemetry = None
        self._given = Providers()
        self._log = LogSink()


class _Telemetry:
    """Sends spans and metrics to the app's providers, and to private ones where `Urls.beside` says so."""

    def __init__(self, urls: Urls, has_listeners: Callable[[], bool], live: Callable[[], list[Live]]) -> None:
        self._live = live
        self.urls = urls
        self._has_listeners = has_listeners
        self._closed = False
        self._spans: list[SpanSink] = []
        self._metrics: list[MetricSink] = []
        self.forget_private_providers()
        _open.add(self)

    def forget_private_providers(self) -> None:
        self._lock = threading.RLock()
        self.exporters: PrivateProviders | None = None
        self._private = Providers()
        self._chosen_for: Providers | None = None  # the app's providers when the sinks were last chosen

    def configure(self, settings: Settings, given: Providers) -> None:
        self._settings = settings
        self._given = given
        self._chosen_for = None
        app = self._given.or_global()
        own = self.urls.beside(given, app)
        if app.meter:
            with _EMITTING:  # do it now, so that the counters are seen at zero before the first call
                self._use_meters(app.meter, self._private.meter if own.metrics else None)
        if own.exist:
            # This import is too slow to make inside a call. The exporters' threads do not start until
            # the first call, because the app may still fork.
            with _STARTING:
                importlib.import_module("histwatch._sinks.otlp")

    def flush(self, deadline: float) -> bool:
        """The app's meter provider is left alone: a reader that is scraped would hold each value twice."""
        app_has_flushed = _start_to_flush(self._given.or_global().tracer)
        sent = self.exporters is None or self.exporters.flush(deadline)
        return wait_until(deadline, app_has_flushed) and sent

    def emit(self, record: CallRecord, request: Request, reply: Reply, parent: Context) -> None:
        # The garbage collector can end a stream or an unanswered call. If it interrupted the OpenTelemetry
        # SDK, this thread may hold one of the SDK's locks, and taking that lock again would never return.
        may_be_in_finaliser = request.stream or reply.input_tokens is None
        if may_be_in_finaliser and _inside_the_sdk():
            if not start_thread(lambda: self._emit(record, request, reply, parent)):
                count_lost(1)
        else:
            self._emit(record, request, reply, parent)

    def _emit(self, record: CallRecord, request: Request, reply: Reply, parent: Context) -> None:
        if self._closed:
            return
        with _EMITTING:
            self.update_sinks()
            for metrics in self._metrics:
                metrics.emit(record, request, reply, parent)
        with _EMITTING:
            for spans in self._spans:
                spans.emit(record, request, reply, parent)
            if self.exporters:
                self.exporters.call_emitted()

    def update_sinks(self) -> None:
        """The app can set its providers at any time."""
        app = self._given.or_global()
        if app is not self._chosen_for and app != self._chosen_for:
            self._choose_sinks(app)

    def _choose_sinks(self, app: Providers) -> None:
        with self._lock:
            if app == self._chosen_for or self._closed:
                return
            own = self.urls.beside(self._given, app)
            # Ours come first, because a processor of the app's may raise.
            tracers = (self._private_tracer_provider(own.traces, app), app.tracer)
            self._spans = [SpanSink(provider, self._settings.genai_spans) for provider in tracers if provider]
            self._use_meters(self._private_meter_provider(own.metrics, app), app.meter)
            self._chosen_for = app
        if not (self._spans or self._metrics):
            self._warn_if_calls_go_nowhere()

    def _warn_if_calls_go_nowhere(self) -> None:
        if self._settings.record or self._settings.prompts or self._has_listeners():
            return
        if self.urls.traces:  # the exporter could not start, and that has been logged
            return
        if not endpoints.switched_off("traces"):
            say_once("nowhere to send", "histwatch has nowhere to send its spans: %s.", _fix_for_nowhere())

    def _private_tracer_provider(self, url: str | None, app: Providers) -> TracerProvider | None:
        if url and not self._private.tracer:
            with _STARTING:
                self._private.tracer = self._own_exporters(app).tracer_provider(url)
        return self._private.tracer if url else None

    def _private_meter_provider(self, url: str | None, app: Providers) -> MeterProvider | None:
        if url and not self._private.meter:
            with _STARTING:
                self._private.meter = self._own_exporters(app).meter_provider(url)
        return self._private.meter if url else None

    def _own_exporters(self, app: Providers) -> "PrivateProviders":
        from histwatch._sinks.otlp import PrivateProviders

        if self.exporters is None:
            self.exporters = PrivateProviders(getattr(app.tracer, "resource", None))
        return self.exporters

    def _use_meters(self, *providers: MeterProvider | None) -> None:
        sinks = [sink_for(provider) for provider in providers if provider]
        for sink in set(self._metrics).difference(sinks):
            sink.release(id(self))
        for sink in sinks:
            sink.label_keys = self._settings.metric_labels
            sink.live = self._live
            sink.users.add(id(self))
        self._metrics = sinks

    def close(self) -> None:
        self._closed = True
        if self.exporters:  # first, so that the last export still has the counters
            self.exporters.flush(time.monotonic() + FLUSH_SECONDS)
            self.exporters.warn_if_unsent()
            self.exporters.close()
        self._use_meters()


_open: weakref.WeakSet[_Telemetry] = weakref.WeakSet()


def _after_fork() -> None:
    """The parent's exporters hold its data and its sockets, so the child starts its own."""
    for telemetry in _open:
        telemetry.forget_private_providers()


process.after_fork(_after_fork)


def _start_to_flush(provider: Any) -> Callable[[], bool]:
    """The result tells whether it has ended. The SDK keeps to no timeout, so this uses another thread."""
    if not hasattr(provider, "force_flush"):
        return lambda: True
    results: list[bool] = []

    def run() -> None:
        try:
            with _FLUSHING:
                provider.force_flush()
        finally:
            results.append(True)

    if not start_thread(run):
        run()
    return lambda: bool(results)


def describe(settings: Settings) -> str:
    """Where spans would go if the app gave no provider to instrument()."""
    url = endpoints.url_for("traces", settings.endpoint)
    if url and settings.endpoint:
        return f"{printable_url(url)} over OTLP/HTTP, and the global tracer provider if the app sets one"
    if provider := Providers().or_global().tracer:
        return f"the global tracer provider ({type(provider).__module__}.{type(provider).__name__})"
    if url:
        return f"{printable_url(url)} over OTLP/HTTP, unless the app sets a tracer provider"
    if endpoints.switched_off("traces"):
        return "nowhere: OTEL_SDK_DISABLED or OTEL_TRACES_EXPORTER switches them off"
    return f"nowhere, unless the app sets a tracer provider: {_fix_for_nowhere()}"


def _fix_for_nowhere() -> str:
    if not endpoints.wants_otlp("traces") and not endpoints.wants_grpc("traces"):
        return (
            "OTEL_TRACES_EXPORTER names an exporter that histwatch does not start itself, so add otlp to "
            "it, or run under opentelemetry-instrument"
        )
    if endpoints.wants_grpc("traces"):
        return (
            "its own exporter does not speak gRPC, so set OTEL_EXPORTER_OTLP_PROTOCOL=http/protobuf with "
            "the receiver's HTTP address, or run under opentelemetry-instrument"
        )
    return (
        'pass endpoint="http://localhost:4318" to instrument(), set OTEL_EXPORTER_OTLP_ENDPOINT, or see '
        "the calls in the terminal with `histwatch run -- python app.py`"
    )


def _inside_the_sdk() -> bool:
    frame: FrameType | None = sys._getframe()
    while frame:
        if frame.f_globals.get("__name__", "").startswith("opentelemetry.sdk."):
            return True
        frame = frame.f_back
    return False
