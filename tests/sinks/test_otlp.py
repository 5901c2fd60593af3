import os
import socket
import sys

import pytest
from opentelemetry import metrics, trace

from histwatch._settings import Settings
from histwatch._sinks import otlp
from histwatch._sinks.metrics import BUCKETS
from support.lifetimes import START
from support.otlp import Receiver, values
from support.processes import eventually, free_port, run
from support.sink_inputs import FULL, emit


def send_one(outputs, endpoint=None):
    emit(outputs.configure(Settings(endpoint=endpoint), None, None))
    outputs.close()


def test_an_endpoint_gets_spans_and_metrics_and_the_global_providers_stay_unset(outputs):
    before = trace.get_tracer_provider(), metrics.get_meter_provider()
    with Receiver() as receiver:
        emit(outputs.configure(Settings(endpoint=receiver.url), None, None), FULL)
        outputs.close()
    [(_, span)] = receiver.spans
    assert values(span.attributes)["histwatch.tokens.part.history"] == 2000
    received = {metric.name: metric for _, metric in receiver.metrics}
    assert received["histwatch.growth.slope"].histogram.data_points[0].sum == 410.5
    for name, bounds in BUCKETS.items():
        assert list(received[name].histogram.data_points[0].explicit_bounds) == bounds
    assert (trace.get_tracer_provider(), metrics.get_meter_provider()) == before


def test_the_standard_variables_are_enough(outputs, monkeypatch):
    with Receiver() as receiver:
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", receiver.url)
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_HEADERS", "x-team=support")
        monkeypatch.setenv("OTEL_SERVICE_NAME", "shop")
        monkeypatch.setenv("OTEL_METRICS_EXPORTER", "none")
        send_one(outputs)
    assert [resource["service.name"] for resource, _ in receiver.spans] == ["shop"]
    assert [headers["x-team"] for headers in receiver.headers] == ["support"]


def test_a_second_configure_keeps_the_exporter_unless_the_endpoint_changes(outputs):
    with Receiver() as first, Receiver() as second:
        for receiver in (first, first, second):
            emit(outputs.configure(Settings(endpoint=receiver.url), None, None))
        outputs.close()
    assert (len(first.spans), len(second.spans)) == (2, 1)
    assert len({resource["service.instance.id"] for resource, _ in first.spans}) == 1


def test_a_backend_that_takes_only_traces_logs_nothing(outputs, caplog):
    with Receiver({"/v1/metrics": 404}) as receiver:
        send_one(outputs, receiver.url)
    assert (len(receiver.spans), len(receiver.headers)) == (1, 2)
    assert not caplog.messages


def test_a_refusal_is_said_once_with_its_status(outputs, caplog):
    with Receiver({"/v1/traces": 401}) as receiver:
        for _ in range(2):
            send_one(outputs, receiver.url)
    [message] = caplog.messages
    assert f"could not send to {receiver.url}/v1/traces" in message
    assert "401" in message


def test_an_exporter_that_raises_is_said_once(outputs, caplog, monkeypatch):
    monkeypatch.setattr(otlp.OTLPSpanExporter, "export", lambda *_: 1 / 0)
    with Receiver() as receiver:
        send_one(outputs, receiver.url)
    [message] = caplog.messages
    assert "ZeroDivisionError" in message
    assert receiver.metrics


@pytest.mark.parametrize("interval", ["-1", "5s", "nan"])
def test_a_wrong_interval_is_named_and_the_default_is_used(outputs, monkeypatch, caplog, interval):
    monkeypatch.setenv("OTEL_METRIC_EXPORT_INTERVAL", interval)
    with Receiver() as receiver:
        send_one(outputs, receiver.url)
    (warning,) = caplog.messages
    assert "OTEL_METRIC_EXPORT_INTERVAL" in warning and repr(interval) in warning
    assert (len(receiver.spans), bool(receiver.metrics)) == (1, True)


@pytest.mark.parametrize("listening", [False, True], ids=["down", "never answers"])
def test_a_dead_endpoint_does_not_hold_up_the_exit(listening):
    with socket.socket() as dead:
        dead.bind(("127.0.0.1", 0))
        if listening:
            dead.listen()
        url = f"http://127.0.0.1:{dead.getsockname()[1]}"
        # Left to itself, the exporter would outlast run()'s patience.
        done = run(sys.executable, "-c", START + "call()", RECEIVER=url, OTEL_EXPORTER_OTLP_TIMEOUT=1000)
    lines = done.stderr.splitlines()
    assert 1 <= len(lines) <= 2  # at most one for each signal
    assert all(line.startswith("histwatch") and url in line for line in lines)


WORKERS = """
import multiprocessing

def send(calls):
    for _ in range(calls):
        call()

send(1)
worker = multiprocessing.get_context("fork").Process(target=send, args=(2,))
worker.start()
worker.join()
if os.fork():
    os.wait()
else:
    send(3)
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_each_forked_worker_flushes_its_own_calls_under_its_own_instance_id():
    with Receiver() as receiver:
        named = {"OTEL_RESOURCE_ATTRIBUTES": "service.instance.id=pod"}
        run(sys.executable, "-c", START + WORKERS, RECEIVER=receiver.url, **named)
    calls = {
        resource["service.instance.id"]: metric.histogram.data_points[0].count
        for resource, metric in receiver.metrics
        if metric.name == "histwatch.tokens.input"
    }
    assert sorted(calls.values()) == [1, 2, 3]
    assert all(instance.startswith("pod-") for instance in calls)
    assert len(receiver.spans) == 6


def test_a_token_in_the_endpoint_is_sent_and_never_logged(outputs, caplog, monkeypatch):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_TIMEOUT", "1")
    caplog.set_level("INFO")
    with Receiver({"/v1/traces?token=s3cret": 401}) as receiver:
        send_one(outputs, f"{receiver.url}?token=s3cret")
    assert "401" in caplog.text
    send_one(outputs, f"http://user:s3cret@127.0.0.1:{free_port()}/?token=s3cret")  # nothing listens there
    assert len(caplog.messages) > 1
    assert "s3cret" not in caplog.text


def test_metrics_are_sent_at_the_interval_that_the_variable_gives(outputs, monkeypatch):
    monkeypatch.setenv("OTEL_METRIC_EXPORT_INTERVAL", "20")
    with Receiver() as receiver:
        emit(outputs.configure(Settings(endpoint=receiver.url), None, None))
        assert eventually(lambda: len(receiver.headers) >= 3, seconds=30)
        outputs.close()


def errors_sent(receiver):
    errors = [metric for _, metric in receiver.metrics if metric.name == "histwatch.errors"]
    return errors[-1].sum.data_points[0].as_int


def test_spans_that_are_refused_are_counted_and_flush_says_so():
    script = "call(); call(); print(histwatch.flush())"
    with Receiver({"/v1/traces": 401}) as receiver:
        done = run(sys.executable, "-c", START + script, RECEIVER=receiver.url)
    assert (done.stdout.split(), errors_sent(receiver)) == (["False"], 2)


def test_spans_that_find_no_room_are_counted_and_the_next_flush_alone_says_so():
    script = """
for _ in range(10):
    call()
print(histwatch.flush())
call()
print(histwatch.flush())
"""
    limits = {"OTEL_BSP_MAX_QUEUE_SIZE": 3, "OTEL_BSP_SCHEDULE_DELAY": 600_000}
    with Receiver() as receiver:
        done = run(sys.executable, "-c", START + script, RECEIVER=receiver.url, **limits)
    assert (done.stdout.split(), len(receiver.spans), errors_sent(receiver)) == (["False", "True"], 4, 7)
    assert done.stderr.count("dropped") == 1
