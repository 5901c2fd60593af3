import dataclasses
import threading

import pytest
from opentelemetry import metrics, trace
from opentelemetry.exporter.otlp.proto.http.metric_exporter import OTLPMetricExporter
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics._internal import aggregation
from opentelemetry.sdk.metrics.export import PeriodicExportingMetricReader
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import SpanProcessor, TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SimpleSpanProcessor

from histwatch._settings import Settings
from histwatch._sinks.endpoints import exports_to
from histwatch._sinks.outputs import Outputs, describe
from support.otlp import Receiver
from support.processes import eventually
from support.sink_inputs import BARE, FULL, REQUEST, emit
from support.telemetry import Telemetry


@pytest.fixture
def make_global(monkeypatch):
    """OpenTelemetry lets a process set its global providers only once."""

    def make(telemetry):
        monkeypatch.setattr(trace, "get_tracer_provider", lambda: telemetry.tracer_provider)
        monkeypatch.setattr(metrics, "get_meter_provider", lambda: telemetry.meter_provider)

    return make


def test_a_given_provider_wins_and_is_kept_by_a_later_call(outputs, sinks, telemetry, make_global):
    make_global(everyones := Telemetry())
    emit(sinks)
    emit(outputs.configure(Settings(genai_spans=True), None, None))
    assert [span.name for span in telemetry.spans] == ["histwatch gpt-4o", "chat gpt-4o"]
    assert not everyones.spans
    assert not everyones.metrics()


def calls_counted(receiver):
    """By each process or provider that sent metrics, in its last export."""
    return list(
        {
            resource.get("service.instance.id"): sum(point.count for point in metric.histogram.data_points)
            for resource, metric in receiver.metrics
            if metric.name == "histwatch.tokens.input"
        }.values()
    )


@pytest.mark.parametrize("calls_before", [0, 1])
def test_the_endpoint_gets_every_call_beside_global_providers(calls_before, outputs, telemetry, make_global):
    with Receiver() as receiver:
        settings = Settings(endpoint=receiver.url)
        emit(outputs.configure(settings, None, None) * calls_before)
        make_global(telemetry)
        emit(outputs.configure(settings, None, None) * 2)
        assert telemetry.metrics()["histwatch.tokens.input"][0].count == 2
        outputs.close()
    assert len(telemetry.spans) == 2
    assert len(receiver.spans) == calls_before + 2
    assert calls_counted(receiver) == [calls_before + 2]


def test_the_endpoint_gets_the_service_name_that_the_app_gave_in_code(outputs, telemetry, make_global):
    telemetry.tracer_provider = TracerProvider(resource=Resource({"service.name": "shop"}))
    make_global(telemetry)
    with Receiver() as receiver:
        emit(outputs.configure(Settings(endpoint=receiver.url), None, None))
        outputs.close()
    assert [resource["service.name"] for resource, _ in receiver.spans] == ["shop"]


@pytest.mark.parametrize("processor", [SimpleSpanProcessor, BatchSpanProcessor, None])
def test_nothing_arrives_twice_if_a_global_provider_exports_there(processor, outputs, telemetry, make_global):
    with Receiver() as receiver:
        reader = PeriodicExportingMetricReader(OTLPMetricExporter(f"{receiver.url}/v1/metrics"))
        telemetry.meter_provider = MeterProvider([reader])
        make_global(telemetry)
        sinks = outputs.configure(Settings(endpoint=receiver.url), None, None)
        if processor:
            exporter = OTLPSpanExporter(f"{receiver.url}/v1/traces")
            telemetry.tracer_provider.add_span_processor(processor(exporter))
        emit(sinks)
        telemetry.tracer_provider.shutdown()
        telemetry.meter_provider.shutdown()
        outputs.close()
    assert len(receiver.spans) == 1
    assert calls_counted(receiver) == [1]


@pytest.mark.parametrize(
    ("theirs", "ours", "is_same"),
    [
        ("http://localhost:4318/v1/traces", "http://127.0.0.1:4318/v1/traces", True),
        ("https://A.test:443/v1/traces", "https://me:secret@a.test/v1/traces", True),
        ("a.test:4317", "http://a.test:4318/v1/traces", True),
        ("a.test:4317", "http://a.test:6006/v1/traces", False),
        ("b.test:4317", "http://a.test:4318/v1/traces", False),
        ("https://a.test/api/public/otel/v1/traces", "https://a.test/v1/traces", False),
    ],
)
def test_one_receiver_is_known_under_its_other_addresses(theirs, ours, is_same):
    provider = TracerProvider(shutdown_on_exit=False)
    provider.add_span_processor(SimpleSpanProcessor(OTLPSpanExporter(theirs)))
    assert exports_to(provider, ours) is is_same


def test_a_meter_provider_that_stands_alone_is_not_copied(outputs, telemetry, monkeypatch):
    monkeypatch.setattr(metrics, "get_meter_provider", lambda: telemetry.meter_provider)
    with Receiver() as receiver:
        emit(outputs.configure(Settings(endpoint=receiver.url), None, None))
        outputs.close()
    assert (len(receiver.spans), receiver.metrics) == (1, [])


def test_a_global_provider_takes_over_from_otels_variable(outputs, telemetry, make_global, monkeypatch):
    with Receiver() as receiver:
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", receiver.url)
        sinks = outputs.configure(Settings(), None, None)
        emit(sinks, BARE)
        make_global(telemetry)
        emit(sinks, FULL)
        outputs.close()
    assert [span.name for _, span in receiver.spans] == ["histwatch gpt-4o"]
    assert [span.name for span in telemetry.spans] == ["histwatch claude-sonnet-4-5"]
    assert telemetry.metrics()["histwatch.tokens.input"][0].sum == FULL.input_tokens


def test_nowhere_to_send_is_said_once_with_the_fix_and_not_before_a_call(outputs, caplog):
    sinks = outputs.configure(Settings(), None, None)
    assert not caplog.messages
    emit(sinks * 2)
    [message] = caplog.messages
    assert "nowhere to send" in message
    assert "OTEL_EXPORTER_OTLP_ENDPOINT" in message


@pytest.mark.parametrize("reason", ["recording", "meter", "listener", "switched off"])
def test_nowhere_to_send_is_not_said_where_it_is_noise(reason, tmp_path, monkeypatch, caplog):
    outputs = Outputs(has_listeners=lambda: reason == "listener")
    monkeypatch.setenv("OTEL_SDK_DISABLED", str(reason == "switched off"))
    settings = Settings(record=str(tmp_path / "calls.jsonl") if reason == "recording" else None)
    emit(outputs.configure(settings, None, Telemetry().meter_provider if reason == "meter" else None))
    assert not caplog.messages


@pytest.mark.parametrize(
    ("endpoint", "variables", "expected"),
    [
        ("http://a.test:4318/", {"ENDPOINT": "http://b.test"}, "http://a.test:4318/v1/traces over"),
        ("http://a.test/v1/traces", {}, "http://a.test/v1/traces over"),
        ("https://me:secret@a.test/otlp", {}, "https://a.test/otlp/v1/traces over"),
        (None, {"ENDPOINT": "http://b.test"}, "http://b.test/v1/traces over"),
        (None, {"ENDPOINT": "http://b.test", "TRACES_ENDPOINT": "http://c.test/in"}, "http://c.test/in over"),
        (None, {"ENDPOINT": "http://b.test:4317", "PROTOCOL": "grpc"}, "does not speak gRPC"),
        (None, {}, "nowhere"),
    ],
)
def test_describe_says_where_spans_would_go(endpoint, variables, expected, monkeypatch):
    for name, value in variables.items():
        monkeypatch.setenv(f"OTEL_EXPORTER_OTLP_{name}", value)
    assert expected in describe(Settings(endpoint=endpoint))


def test_a_span_processor_that_raises_costs_no_metric(sinks, telemetry, swallowed):
    class Raising(SpanProcessor):
        def on_end(self, span):
            raise RuntimeError

    telemetry.tracer_provider.add_span_processor(Raising())
    emit(sinks * 2)
    swallowed.clear()  # older SDKs pass the error on to our guard
    assert len(telemetry.spans) == 2
    assert telemetry.metrics()["histwatch.tokens.input"][0].count == 2


def test_a_stream_finalised_while_the_sdk_holds_its_lock_does_not_deadlock(sinks, telemetry, monkeypatch):
    class AbandonedStream:
        def __del__(self):
            emit(sinks, request=dataclasses.replace(REQUEST, stream=True))

    class CollectingLock:
        """The SDK's lock, with a finaliser running just after it is taken."""

        def __init__(self):
            self.lock = threading.Lock()

        def __enter__(self):
            assert self.lock.acquire(timeout=10), "deadlock"
            abandoned.clear()

        def __exit__(self, *_):
            self.lock.release()

    abandoned = [AbandonedStream()]
    monkeypatch.setattr(aggregation, "Lock", CollectingLock)
    emit(sinks)
    telemetry.metrics()
    assert eventually(lambda: len(telemetry.spans) == 2, seconds=20)
