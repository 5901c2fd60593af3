"""Metrics. A call only updates totals and joins a queue. The SDK gets the values when it collects."""

import contextlib
import threading
import weakref
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterable, Iterator
from operator import add
from typing import Any, TypeVar, get_args

from msgspec import Struct, structs
from opentelemetry.context import Context, attach, detach
from opentelemetry.metrics import CallbackOptions, Histogram, Meter, MeterProvider, Observation

from histwatch import _guard
from histwatch._findings import KINDS
from histwatch._model import Reply, Request
from histwatch._process import process
from histwatch._record import PART_NAMES, CallKind, CallRecord, Shape
from histwatch._record.codec import encodable
from histwatch._sinks import SCOPE, scope_version
from histwatch._sinks.attributes import (
    INPUT_TOKENS,
    KIND,
    LABEL_PREFIX,
    PROVIDER,
    REQUEST_MODEL,
    SHAPE,
    WINDOW_USED,
)
from histwatch._sinks.spending import FINDING_CODE, PART, Spending
from histwatch._state.live import Live

_Value = TypeVar("_Value")

SLOPE = "histwatch.growth.slope"

# These limit the number of series. What comes after them has the value OTHER.
MAX_MODELS = 20
MAX_LABEL_VALUES = 20  # for each key
MAX_LABEL_SETS = 100  # of a model and the app's labels together
OTHER = "other"

_MAX_QUEUED = 256  # when this many calls wait, the calling thread records them, which takes a few ms
_KINDS: tuple[CallKind, ...] = ("main", "side")

# Neighbouring bounds are at most a third apart, so a quantile is never further off than that.
_STEPS = (10, 12.5, 15, 20, 25, 30, 40, 50, 60, 80)
BUCKETS: dict[str, list[float]] = {
    INPUT_TOKENS: [step * 10**power for power in range(1, 5) for step in _STEPS] + [1e6, 2e6],
    SLOPE: [0, 5] + [step * 10**power for power in range(3) for step in _STEPS] + [1e4, 2e4, 5e4],
    WINDOW_USED: [0.01, 0.02] + [twentieths / 20 for twentieths in range(1, 21)],
}


class _Model:
    """The totals of one model with one set of the app's labels. Its own labels are built once."""

    def __init__(self, labels: dict[str, str]) -> None:
        self.labels = labels
        self.by_kind = {kind: self.labels | {KIND: kind} for kind in _KINDS}
        self.by_shape = {shape: self.labels | {SHAPE: shape} for shape in get_args(Shape)}
        self.tokens = {kind: [0] * len(PART_NAMES) for kind in _KINDS}
        self.compactions = 0


class _Call(Struct, gc=False):
    """What the histograms need of one call."""

    model: _Model
    kind: CallKind
    input_tokens: int
    shape: Shape
    slope: float | None
    window_used: float | None


class MetricSink:
    """Get one from `sink_for`."""

    def __init__(self, provider: MeterProvider) -> None:
        self.label_keys: tuple[str, ...] = ()  # the app's labels that the metrics carry
        self._provider = provider  # so that no other provider gets its id while this sink lives
        self.live: Callable[[], list[Live]] = list
        self.users: set[int] = set()  # with none, the sink is closed
        self._start_from_zero()
        meter = provider.get_meter(SCOPE, scope_version())
        self._input = _histogram(meter, INPUT_TOKENS, "{token}", "Input tokens of a call")
        self._slope = _histogram(meter, SLOPE, "{token}", "Growth of a conversation's input, per call")
        self._used = _histogram(
            meter, WINDOW_USED, "{window}", "Share of the context window that a call takes"
        )
        self._add_counters(meter)
        self._add_gauges(meter)

    def _add_counters(self, meter: Meter) -> None:
        for name, unit, description, observe in (
            ("histwatch.tokens.sent", "{token}", "Input tokens, by part", self._tokens_by_part),
            ("histwatch.tokens.output", "{token}", "Output tokens", lambda: self._spending.output_tokens()),
            ("histwatch.tokens.cached", "{token}", "Cached input", lambda: self._spending.cached_tokens()),
            ("histwatch.tokens.wasted", "{token}", "Wasted input", lambda: self._spending.wasted_tokens()),
            ("histwatch.cost", "{USD}", "US dollars at list prices, by part", self._costs),
            ("histwatch.compactions", "{call}", "Calls on which history shrank", self._compactions),
            ("histwatch.overflows", "{call}", "Calls too large for the window", self._overflow_count),
            ("histwatch.findings", "{conversation}", "Conversations with a finding", self._finding_counts),
            ("histwatch.errors", "{error}", "Failures inside histwatch", self._errors),
        ):
            meter.create_observable_counter(name, [self._while_open(observe)], unit, description)

    def _add_gauges(self, meter: Meter) -> None:
        for name, unit, description, observe in (
            ("histwatch.live.conversations", "{conversation}", "Live conversations", self._live_by_shape),
            (
                "histwatch.live.steepest_slope",
                "{token}",
                "Steepest growth per call among live, unbounded conversations",
                # With no value, a collector would go on showing the slope from before a cut.
                lambda: self._extreme(max, lambda live: live.unbounded_slope or 0),
            ),
            (
                "histwatch.live.fewest_calls_left",
                "{call}",
                "Fewest calls left among live conversations",
                lambda: self._extreme(min, lambda live: live.calls_left),
            ),
            (
                "histwatch.live.fullest_window",
                "{window}",
                "Largest share of the window among live conversations",
                lambda: self._extreme(max, lambda live: live.window_used),
            ),
        ):
            meter.create_observable_gauge(name, [self._while_open(observe)], unit, description)

    def _start_from_zero(self) -> None:
        self._lock = threading.RLock()  # a finaliser can end a call while this thread holds it
        self._models: dict[tuple[object, ...], _Model] = {}
        self._model_names: set[tuple[str, str]] = set()
        self._label_values: defaultdict[str, set[str]] = defaultdict(set)
        self._live: list[tuple[_Model, Live]] = []  # at the last collection
        # These two drive alerts, so they have no model label and exist before their first increment.
        self._findings = Counter(dict.fromkeys(KINDS, 0))
        self._overflows = 0
        self._spending = Spending()
        self._queued: deque[_Call] = deque()

    def release(self, user: int) -> None:
        """The sink closes when its last user has gone."""
        self._record_queued()
        self.users.discard(user)

    def emit(self, record: CallRecord, request: Request, reply: Reply, parent: Context) -> None:
        if not self.users:
            return
        with self._lock:
            model = self._model_of(record)
            self._add_to_totals(record, model)
        self._queued.append(
            _Call(
                model=model,
                kind=record.kind,
                input_tokens=record.prompt_size,
                shape=record.growth.shape,
                slope=record.growth.per_call,
                window_used=record.window_used,
            )
        )
        if len(self._queued) >= _MAX_QUEUED:
            self._record_queued()

    def _model_of(self, record: CallRecord | Live) -> _Model:
        if not self.label_keys and (known := self._models.get((record.model, record.provider))):
            return known
        name = _capped((record.model, record.provider), self._model_names, MAX_MODELS) or (OTHER, OTHER)
        labels = self._app_labels(record)
        key = (*name, *labels.items())
        if key not in self._models and len(self._models) >= MAX_LABEL_SETS:
            labels = dict.fromkeys(self.label_keys, OTHER)
            key = (*name, *labels.items())
        if key not in self._models:
            model, provider = name
            named = {LABEL_PREFIX + label: encodable(value) for label, value in labels.items()}
            self._models[key] = _Model({REQUEST_MODEL: encodable(model), PROVIDER: provider, **named})
        return self._models[key]

    def _app_labels(self, record: CallRecord | Live) -> dict[str, str]:
        """Every series of a metric has the same keys. Prometheus reads an empty value as no label."""
        labels = {}
        for key in self.label_keys:
            value = record.labels.get(key) if record.labels else None
            if value is None:
                labels[key] = ""
            else:
                labels[key] = _capped(value, self._label_values[key], MAX_LABEL_VALUES) or OTHER
        return labels

    def _add_to_totals(self, record: CallRecord, model: _Model) -> None:
        model.tokens[record.kind] = list(map(add, model.tokens[record.kind], structs.astuple(record.parts)))
        self._spending.add(record, model.by_kind[record.kind])
        if record.compaction:
            model.compactions += 1
        if record.status == "overflow":
            self._overflows += 1
        for finding in record.findings:
            if finding.first:
                self._findings[finding.code] += 1

    def _record_queued(self) -> None:
        token = attach(Context())  # or the span that happens to be current would become their exemplar
        try:
            for call in self._take_queued():
                self._add_to_histograms(call)
        finally:
            detach(token)

    def _take_queued(self) -> Iterator[_Call]:
        with contextlib.suppress(IndexError):  # another thread may be emptying the queue too
            while True:
                yield self._queued.popleft()

    def _add_to_histograms(self, call: _Call) -> None:
        self._input.record(call.input_tokens, call.model.by_kind[call.kind])
        if call.kind != "main":
            return
        if call.slope is not None:  # a histogram drops negative values, so they count as 0
            self._slope.record(max(call.slope, 0), call.model.by_shape[call.shape])
        if call.window_used is not None:
            self._used.record(call.window_used, call.model.labels)

    # What follows runs on the collecting thread. It reads copies, so that calls need not wait for it.

    def _while_open(
        self, observe: Callable[[], Iterable[Observation]]
    ) -> Callable[[CallbackOptions], list[Observation]]:
        def callback(_: CallbackOptions) -> list[Observation]:
            with _guard.Guard("collecting metrics"):
                if self.users:
                    self._record_queued()  # the SDK runs these callbacks before it reads the histograms
                    return list(observe())
            return []

        return callback

    def _tokens_by_part(self) -> Iterator[Observation]:
        for model in list(self._models.values()):
            for kind, labels in model.by_kind.items():
                for part, tokens in zip(PART_NAMES, model.tokens[kind], strict=True):
                    yield Observation(tokens, labels | {PART: part})

    def _costs(self) -> Iterator[Observation]:
        self._spending.load_prices()
        with self._lock:
            self._spending.price_waiting_calls()
        return self._spending.costs()

    def _compactions(self) -> Iterator[Observation]:
        for model in list(self._models.values()):
            yield Observation(model.compactions, model.labels)

    def _overflow_count(self) -> Iterator[Observation]:
        yield Observation(self._overflows)

    def _finding_counts(self) -> Iterator[Observation]:
        for code, count in dict(self._findings).items():
            yield Observation(count, {FINDING_CODE: code})

    def _errors(self) -> Iterator[Observation]:
        yield Observation(_guard.failures.total())

    def _live_by_shape(self) -> Iterator[Observation]:
        """The SDK asks for this gauge first, and the other gauges use what it has found."""
        live = self.live()
        with self._lock:
            self._live = [(self._model_of(each), each) for each in live]
        counts = Counter((model, each.shape) for model, each in self._live)
        for model in list(self._models.values()):
            for shape, labels in model.by_shape.items():
                yield Observation(counts[model, shape], labels)

    def _extreme(
        self, pick: Callable[[list[float]], float], value_of: Callable[[Live], float | None]
    ) -> Iterator[Observation]:
        values: dict[_Model, list[float]] = {}
        for model, live in self._live:
            if (value := value_of(live)) is not None:
                values.setdefault(model, []).append(value)
        for model, candidates in values.items():
            yield Observation(round(pick(candidates), 4), model.labels)


def _capped(value: _Value, seen: set[_Value], most: int) -> _Value | None:
    """The value, if it is one of the first `most` different values."""
    if len(seen) < most:
        seen.add(value)
    return value if value in seen else None


def _histogram(meter: Meter, name: str, unit: str, description: str) -> Histogram:
    advice: dict[str, Any] = {"explicit_bucket_boundaries_advisory": BUCKETS[name]}
    try:
        return meter.create_histogram(name, unit, description, **advice)
    except TypeError:  # before OpenTelemetry 1.30, only the provider's views can set buckets
        return meter.create_histogram(name, unit, description)


# A meter never replaces the first callbacks that it is given, so a provider must get the same sink
# again after uninstrument(). Those callbacks keep the sink alive for as long as the provider lives.
# The key is the provider's id, because some providers, such as Logfire's, cannot be hashed.
_sinks: weakref.WeakValueDictionary[int, MetricSink] = weakref.WeakValueDictionary()


def sink_for(provider: MeterProvider) -> MetricSink:
    sink = _sinks.get(id(provider))
    if sink is None:
        sink = MetricSink(provider)
        _sinks[id(provider)] = sink
    return sink


def _after_fork() -> None:
    """The parent goes on reporting its own calls."""
    for sink in list(_sinks.values()):
        sink._start_from_zero()


process.after_fork(_after_fork)
