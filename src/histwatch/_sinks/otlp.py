"""histwatch's private OTLP/HTTP providers. Import it only when it is needed.

The SDK's batch processor and periodic reader are not used. They drop spans without counting them, keep to
no time limit, start again in a forked child with the parent's socket, and cannot work without a thread.
"""

import logging
import math
import os
import re
import threading
import time
import uuid
from collections import deque
from typing import Any

from opentelemetry import context
from opentelemetry.exporter.otlp.proto.http.metric_exporter import OTLPMetricExporter
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import MetricExportResult, MetricsData, PeriodicExportingMetricReader
from opentelemetry.sdk.metrics.view import ExplicitBucketHistogramAggregation, View
from opentelemetry.sdk.resources import SERVICE_INSTANCE_ID, SERVICE_NAME, OTELResourceDetector, Resource
from opentelemetry.sdk.trace import ReadableSpan, SpanProcessor, TracerProvider
from opentelemetry.sdk.trace.export import SpanExportResult

from histwatch._guard import Guard, count_lost, logger, lost_calls, ours, say_once, suppress
from histwatch._printable import printable_url
from histwatch._process import process, start_thread, wait_until
from histwatch._sinks.endpoints import Signal
from histwatch._sinks.metrics import BUCKETS

_SPAN_DELAY_MS = 400  # with the wait for analysis, a span leaves within a second of its call
_METRIC_INTERVAL_MS = 60_000  # from OpenTelemetry's specification
_BATCH_SPANS = 512  # likewise
_QUEUED_SPANS = 4096

# With no thread of ours, the app's thread sends. It must not wait long, nor often for a receiver that fails.
_INLINE_TIMEOUT_SECONDS = 1
_INLINE_PAUSE_SECONDS = 30

_SENDING = Guard("sending telemetry")
_SECRETS = re.compile(r"\?\S+|(?<=//)\S+@")  # a reason can quote the URL, with its query or password

_exporting = threading.local()


def _divert(line: logging.LogRecord) -> bool:
    """Our exporters log every failed attempt. Hold those lines back; let other exporters' lines pass."""
    complaints = getattr(_exporting, "complaints", None)
    if complaints is not None:
        complaints.append(line.getMessage())
    return complaints is None


for _exporter in (OTLPSpanExporter, OTLPMetricExporter):
    logging.getLogger(_exporter.__module__).addFilter(_divert)


class _Exporter:
    """Wraps an OTLP exporter. It never raises, and logs a failure only once."""

    def __init__(self, exporter: Any, url: str, failure: SpanExportResult | MetricExportResult) -> None:
        self.url = printable_url(url)
        self.has_failed = False  # at the latest attempt
        self._exporter = exporter
        self._failure = failure

    def __getattr__(self, name: str) -> Any:
        return getattr(self._exporter, name)

    def export(self, *args: Any, **kwargs: Any) -> Any:
        result, reason = self.attempt(*args, **kwargs)
        self.has_failed = False
        if reason is not None:
            self._note_failure(reason)
        return result

    def attempt(self, *args: Any, **kwargs: Any) -> tuple[Any, str | None]:
        """The exporter's result, and the reason if that is a failure."""
        # With this key, the app's instrumentor for HTTP makes no span of our request.
        token = context.attach(context.set_value(context._SUPPRESS_INSTRUMENTATION_KEY, True))
        complaints = _exporting.complaints = []
        try:
            result = self._exporter.export(*args, **kwargs)
        except ours(Exception) as error:
            result = self._failure
            complaints.append(type(error).__name__)
        finally:
            _exporting.complaints = None
            context.detach(token)
        if result is not self._failure:
            return result, None
        reason = _SECRETS.sub("", complaints[0]) if complaints else "no reason given"
        return result, " ".join(reason[:200].split())

    def _note_failure(self, reason: str) -> None:
        if self._failure is MetricExportResult.FAILURE and takes_no_metrics(reason):
            logger.debug("%s takes no metrics, as is usual for Jaeger.", self.url)
            return
        self.has_failed = True
        say_once(
            ("export", self.url),
            "histwatch could not send to %s (%s). Check that an OTLP/HTTP receiver listens there, usually "
            "on port 4318. It keeps trying, and the app is unaffected. This is logged once.",
            self.url,
            reason,
        )


def takes_no_metrics(reason: str) -> bool:
    """Jaeger has no such path. Phoenix serves a page there, to which nothing can be posted."""
    return "code: 404" in reason or "code: 405" in reason


def why_refused(signal: Signal, url: str, seconds: int) -> str | None:
    """Send an empty batch, with the headers and certificates of a real one. None if the receiver takes it."""
    if signal == "traces":
        exporter = _Exporter(OTLPSpanExporter(url, timeout=seconds), url, SpanExportResult.FAILURE)
        _, reason = exporter.attempt([])
    else:
        exporter = _Exporter(OTLPMetricExporter(url, timeout=seconds), url, MetricExportResult.FAILURE)
        _, reason = exporter.attempt(MetricsData([]))
    exporter.shutdown()
    return reason


class _Sender:
    """Sends one signal at an interval and on request, from a thread that we can stop waiting for."""

    def __init__(self, exporter: _Exporter, seconds: float) -> None:
        self.exporter = exporter
        self._seconds = seconds
        self._process_id = process.id
        self._requests = 0
        self._answered = 0
        self._is_stopped = False
        self._inline_at = 0.0  # by time.monotonic()
        self._asleep = threading.Lock()  # releasing it wakes the thread; unlike Event.set, that never waits
        self._asleep.acquire()
        self._has_thread = start_thread(self._run)

    def _send(self) -> None:
        raise NotImplementedError

    def request(self) -> None:
        """Have all that waits sent. `has_answered` tells when that has been tried."""
        self._requests += 1
        if self._has_thread:
            self._wake()
        else:
            self._answer()

    def has_answered(self) -> bool:
        return self._answered >= self._requests

    def send_inline_if_due(self) -> None:
        if self._has_thread or time.monotonic() < self._inline_at:
            return
        self._inline_at = time.monotonic() + self._seconds
        self._answer()
        if self.exporter.has_failed:
            self._inline_at += _INLINE_PAUSE_SECONDS

    def stop(self) -> None:
        self._is_stopped = True
        self._wake()

    def _wake(self) -> None:
        with suppress(RuntimeError):  # it has been woken already
            self._asleep.release()

    def _answer(self) -> None:
        requests = self._requests
        with _SENDING:
            self._send()
        self._answered = requests

    def _run(self) -> None:
        while True:
            self._asleep.acquire(timeout=self._seconds)
            if self._process_id != process.id:  # a greenlet goes on in a forked child
                return
            if self._is_stopped:
                break
            self._answer()
        with _SENDING:
            self.exporter.shutdown()


class _SpanSender(_Sender, SpanProcessor):
    def __init__(self, exporter: _Exporter) -> None:
        self._queue: deque[ReadableSpan] = deque()
        self._batch: list[ReadableSpan] = []  # on its way
        self._capacity = _from_environment("OTEL_BSP_MAX_QUEUE_SIZE", _QUEUED_SPANS)
        self._batch_size = math.ceil(_from_environment("OTEL_BSP_MAX_EXPORT_BATCH_SIZE", _BATCH_SPANS))
        super().__init__(exporter, _from_environment("OTEL_BSP_SCHEDULE_DELAY", _SPAN_DELAY_MS) / 1000)

    @property
    def unsent(self) -> int:
        return len(self._queue) + len(self._batch)

    def on_end(self, span: ReadableSpan) -> None:
        if not span.context.trace_flags.sampled:
            return
        if len(self._queue) >= self._capacity:
            count_lost(
                1,
                "%s takes spans more slowly than histwatch makes them, and %d are waiting. Further ones are "
                "dropped until there is room. Each one is counted in histwatch.errors. This is logged once.",
                self.exporter.url,
                len(self._queue),
            )
            return
        self._queue.append(span)
        if len(self._queue) == self._batch_size:
            self._wake()

    def _send(self) -> None:
        """Spans that end meanwhile wait for the next time, so that a flush ends in a busy app too."""
        due = len(self._queue)
        while due > 0 and self._queue and not self._is_stopped:
            batch = [self._queue.popleft() for _ in range(min(self._batch_size, len(self._queue)))]
            due -= len(batch)
            self._batch = batch
            self.exporter.export(batch)
            self._batch = []
            if self.exporter.has_failed:
                count_lost(len(batch))
                if not self._has_thread:
                    return


class _MetricSender(_Sender):
    def __init__(self, exporter: Any) -> None:
        self.reader = PeriodicExportingMetricReader(exporter, export_interval_millis=math.inf)  # no thread
        self.is_ready = False  # the reader has its provider
        milliseconds = _from_environment("OTEL_METRIC_EXPORT_INTERVAL", _METRIC_INTERVAL_MS)
        super().__init__(exporter, milliseconds / 1000)

    def _send(self) -> None:
        if self.is_ready:
            self.reader.collect()


def _from_environment(name: str, default: int) -> float:
    """By the specification, a wrong value gets a warning and the default."""
    text = os.environ.get(name, "").strip()
    try:
        number = float(text or default)
    except ours(ValueError):
        number = 0
    if number > 0:
        return min(number, threading.TIMEOUT_MAX)
    say_once(name, "%s must be a number above 0, not %r. histwatch uses %d.", name, text, default)
    return default


def _resource_of_this_process(of_the_app: Resource | None) -> Resource:
    """Workers that share an instance id would overwrite each other's metrics."""
    from_variables = OTELResourceDetector().detect()
    named = from_variables.attributes.get(SERVICE_INSTANCE_ID)
    instance = {SERVICE_INSTANCE_ID: f"{named!s}-{process.id}" if named else str(uuid.uuid4())}
    service = of_the_app.attributes.get(SERVICE_NAME) if of_the_app else None
    if service and SERVICE_NAME not in from_variables.attributes:  # the app has named itself in code
        instance[SERVICE_NAME] = str(service)
    try:
        return Resource.create(instance)
    except ours(RuntimeError):  # it uses a thread pool, which Python refuses once the main thread has ended
        return Resource({SERVICE_NAME: "unknown_service", **from_variables.attributes, **instance})


def _timeout() -> int | None:
    """None leaves it to OpenTelemetry's variables."""
    can_start_threads = start_thread(lambda: None)
    return None if can_start_threads else _INLINE_TIMEOUT_SECONDS


class PrivateProviders:
    """The providers of one process. They are never made global."""

    def __init__(self, resource_of_the_app: Resource | None) -> None:
        self._resource = _resource_of_this_process(resource_of_the_app)
        self._senders: list[_Sender] = []

    def tracer_provider(self, url: str) -> TracerProvider:
        sender = _SpanSender(
            _Exporter(OTLPSpanExporter(url, timeout=_timeout()), url, SpanExportResult.FAILURE)
        )
        provider = TracerProvider(resource=self._resource, shutdown_on_exit=False)
        provider.add_span_processor(sender)
        self._senders.append(sender)
        return provider

    def meter_provider(self, url: str) -> MeterProvider:
        exporter = OTLPMetricExporter(url, timeout=_timeout())
        sender = _MetricSender(_Exporter(exporter, url, MetricExportResult.FAILURE))
        views = [  # these set the buckets on every version of the SDK
            View(instrument_name=name, aggregation=ExplicitBucketHistogramAggregation(bounds))
            for name, bounds in BUCKETS.items()
        ]
        provider = MeterProvider([sender.reader], self._resource, shutdown_on_exit=False, views=views)
        sender.is_ready = True
        self._senders.append(sender)
        return provider

    def call_emitted(self) -> None:
        for sender in self._senders:
            sender.send_inline_if_due()

    def flush(self, deadline: float) -> bool:
        """Send what waits. False if a receiver refused, or had not answered by the deadline."""
        lost = lost_calls()
        in_time = self._send_until(deadline)
        if in_time and lost_calls() != lost:  # the metrics left before those spans were counted
            self._send_until(deadline)
        return in_time and not any(sender.exporter.has_failed for sender in self._senders)

    def _send_until(self, deadline: float) -> bool:
        for sender in self._senders:
            sender.request()
        return wait_until(deadline, lambda: all(sender.has_answered() for sender in self._senders))

    def warn_if_unsent(self) -> None:
        """The process may end before the receiver answers."""
        late = [sender for sender in self._senders if not sender.has_answered()]
        if late:
            say_once(
                ("export", late[0].exporter.url),
                "histwatch stopped waiting for %s, so the last telemetry may be lost (spans: %d). Check that "
                "an OTLP/HTTP receiver listens there, usually on port 4318.",
                late[0].exporter.url,
                sum(sender.unsent for sender in late if isinstance(sender, _SpanSender)),
            )

    def close(self) -> None:
        for sender in self._senders:
            sender.stop()
