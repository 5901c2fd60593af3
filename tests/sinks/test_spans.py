import contextlib
import importlib.metadata
import sys
import time

import anthropic
import openai
import pytest
from opentelemetry import context, trace
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.sampling import ALWAYS_OFF, ALWAYS_ON

from histwatch._model import Reply, Sampling
from histwatch._record import Block, Finding
from histwatch._settings import Settings
from histwatch._sinks import spans
from support.changed import replace
from support.sink_inputs import BARE, FULL, REQUEST, emit
from support.transport import MESSAGES, Provider


def test_the_span_has_the_time_and_the_parent_of_the_call(sinks, telemetry):
    tracer = telemetry.tracer_provider.get_tracer("app")
    caller = tracer.start_span("caller")
    with tracer.start_as_current_span("whatever is current when the call ends"):
        emit(sinks, FULL, parent=trace.set_span_in_context(caller))
        emit(sinks, BARE)
    child, root = telemetry.spans
    assert (child.name, child.kind) == ("histwatch claude-sonnet-4-5", trace.SpanKind.INTERNAL)
    assert (child.start_time, child.end_time) == (FULL.started_ns, FULL.started_ns + FULL.duration_ns)
    assert child.parent.span_id == caller.get_span_context().span_id
    assert root.parent is None


def test_a_failed_call_is_an_error_with_no_message(sinks, telemetry):
    emit(sinks, FULL)
    emit(sinks, BARE)
    failed, fine = telemetry.spans
    assert (failed.status.status_code, failed.status.description) == (trace.StatusCode.ERROR, None)
    assert failed.attributes["error.type"] == "APIConnectionError"
    assert fine.status.status_code is trace.StatusCode.UNSET


def test_a_finding_is_an_attribute_and_an_event(sinks, telemetry):
    emit(sinks, FULL)
    [span] = telemetry.spans
    assert span.attributes["histwatch.finding.large_block"] is True
    assert [(event.name, Finding(**event.attributes)) for event in span.events] == [
        ("histwatch.finding", finding) for finding in FULL.findings
    ]


def test_usage_is_not_billed_twice_by_default(sinks, telemetry):
    emit(sinks, FULL)
    assert not [name for name in telemetry.spans[0].attributes if name.startswith("gen_ai.usage")]


def test_genai_spans_follow_the_conventions(outputs, telemetry):
    sinks = outputs.configure(Settings(genai_spans=True), telemetry.tracer_provider, None)
    sampling = Sampling(temperature=1.0, seed=7)
    request = replace(REQUEST, max_output=64, sampling=sampling, server=("models.test", 443), stream=True)
    reply = Reply(id="r1", input_tokens=30, output_tokens=9, cached_tokens=0, finish_reasons=("stop",))
    emit(sinks, BARE, request, reply)
    [span] = telemetry.spans
    assert (span.name, span.kind) == ("chat gpt-4o", trace.SpanKind.CLIENT)
    assert {name: value for name, value in span.attributes.items() if not name.startswith("histwatch")} == {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": "openai",
        "gen_ai.request.model": "gpt-4o",
        "gen_ai.request.max_tokens": 64,
        "gen_ai.request.temperature": 1.0,
        "gen_ai.request.seed": 7,
        "gen_ai.request.stream": True,
        "gen_ai.response.id": "r1",
        "gen_ai.response.finish_reasons": ("stop",),
        "gen_ai.usage.input_tokens": 30,
        "gen_ai.usage.output_tokens": 9,
        "gen_ai.usage.cache_read.input_tokens": 0,
        "server.address": "models.test",
        "server.port": 443,
    }


@pytest.mark.parametrize(("genai_spans", "kind"), [(False, "CHAIN"), (True, None)])
def test_only_a_genai_span_passes_for_a_model_call(genai_spans, kind, outputs, telemetry):
    emit(outputs.configure(Settings(genai_spans=genai_spans), telemetry.tracer_provider, None))
    assert telemetry.spans[0].attributes.get("openinference.span.kind") == kind


def test_the_scope_has_our_version(sinks, telemetry):
    emit(sinks)
    [metrics] = telemetry.reader.get_metrics_data().resource_metrics[0].scope_metrics
    version = importlib.metadata.version("histwatch")
    assert (telemetry.spans[0].instrumentation_scope.version, metrics.scope.version) == (version, version)


def test_geminis_operation_is_generate_content(outputs, telemetry):
    sinks = outputs.configure(Settings(genai_spans=True), telemetry.tracer_provider, None)
    emit(sinks, replace(BARE, model="gemini-2.5-flash"), replace(REQUEST, api="gemini"))
    [span] = telemetry.spans
    assert span.name == "generate_content gemini-2.5-flash"
    assert span.attributes["gen_ai.operation.name"] == "generate_content"


def test_a_stream_has_its_cache_writes_and_its_first_chunk_before_its_first_token(watch):
    telemetry, client = watch(genai_spans=True), Provider(anthropic).client()
    for _ in client.messages.create(model="claude-test", max_tokens=9, messages=MESSAGES[1:], stream=True):
        time.sleep(0.01)
    attributes = telemetry.spans[0].attributes
    assert attributes["gen_ai.usage.cache_write.input_tokens"] == 6
    first_chunk_ms = attributes["gen_ai.response.time_to_first_chunk"] * 1000
    assert 0 < first_chunk_ms < attributes["histwatch.call.first_token_ms"] - 9


class Bot:
    def answer(self, stream=False):
        reply = (
            Provider(openai)
            .client()
            .chat.completions.create(model="gpt-4o", messages=MESSAGES, stream=stream)
        )
        return list(reply) if stream else reply


def test_the_function_has_its_module_and_class(watch):
    telemetry = watch()
    Bot().answer()
    function = "Bot.answer" if sys.version_info >= (3, 11) else "answer"
    assert telemetry.spans[0].attributes["code.function.name"] == f"{__name__}.{function}"


@contextlib.contextmanager
def suppressed(key=context._SUPPRESS_INSTRUMENTATION_KEY):
    token = context.attach(context.set_value(key, True))
    yield
    context.detach(token)


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    "key", [context._SUPPRESS_INSTRUMENTATION_KEY, "suppress_instrumentation"], ids=lambda key: key[:25]
)
def test_a_suppressed_call_is_not_recorded(key, stream, watch):
    telemetry = watch()
    with telemetry.tracer_provider.get_tracer("app").start_as_current_span("request"), suppressed(key):
        assert Bot().answer(stream)
    Bot().answer(stream)
    assert len(telemetry.spans) == telemetry.metrics()["histwatch.tokens.input"][0].count == 1


@pytest.mark.parametrize("sampler", [ALWAYS_ON, ALWAYS_OFF])
def test_a_call_is_recorded_if_its_own_instrumentor_suppresses_what_is_below(sampler, watch):
    telemetry = watch()
    tracer = TracerProvider(sampler, shutdown_on_exit=False).get_tracer("other")
    with tracer.start_as_current_span("chat", attributes={"gen_ai.operation.name": "chat"}), suppressed():
        Bot().answer()
    assert telemetry.metrics()["histwatch.tokens.input"][0].count == 1


def test_our_own_count_is_never_passed_off_as_usage(outputs, telemetry):
    emit(outputs.configure(Settings(genai_spans=True), telemetry.tracer_provider, None), reply=Reply())
    assert "gen_ai.usage.input_tokens" not in telemetry.spans[0].attributes


def test_a_span_sampled_out_builds_no_attributes_and_still_counts(outputs, telemetry, monkeypatch):
    built = []
    monkeypatch.setattr(spans, "to_attributes", built.append)
    provider = TracerProvider(sampler=ALWAYS_OFF, shutdown_on_exit=False)
    emit(outputs.configure(Settings(), provider, telemetry.meter_provider))
    assert not built
    assert telemetry.metrics()["histwatch.tokens.input"][0].sum == 30


def test_half_a_surrogate_pair_does_not_spoil_the_batch(sinks, telemetry):
    half = "a\ud83d"
    words = {"evidence": half, "template": half, "values": {"name": half}}
    finding = replace(FULL.findings[0], **words, topic=half, tool=half)
    names = {"model": half, "response_model": half, "conversation_id": half}
    emit(
        sinks,
        replace(BARE, **names, largest=(Block(9, 1, "tool", half),), findings=(finding,)),
    )
    [encoded] = encode_spans(telemetry.spans).resource_spans[0].scope_spans[0].spans
    assert encoded.name == "histwatch a?"
    assert len(encoded.attributes) == len(telemetry.spans[0].attributes)
    assert len(encoded.events[0].attributes) == len(Finding.__struct_fields__)
