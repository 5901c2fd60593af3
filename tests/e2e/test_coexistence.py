"""Beside another instrumentor, in either order, each makes its own span and no token is counted twice."""

import asyncio
import importlib
import json
import os
import re
import sys

import pytest

from support import recipes
from support.otlp import Receiver, values
from support.processes import run
from support.server import StandIn

PEERS = {
    "official": "opentelemetry.instrumentation.genai.openai",
    "traceloop": "opentelemetry.instrumentation.openai",
    "openinference": "openinference.instrumentation.openai",
}
BILLED = ("gen_ai.usage.input_tokens", "gen_ai.usage.prompt_tokens", "llm.token_count.prompt")


@pytest.mark.parametrize("first", ["histwatch", "peer"])
@pytest.mark.parametrize("peer", PEERS)
def test_each_tool_makes_its_own_span_and_only_the_peer_bills(peer, first):
    seen = among_peers(observe, peer, first)
    assert seen.pop("failures") == {}
    assert len(seen) == 8
    for way, (together, alone) in seen.items():
        assert together["said"] == alone["said"] == "Gate 4 is past the bakery.", way
        assert (together["ours"], alone["ours"]) == ([41], []), way
        assert together["billed"] == alone["billed"] == [41], way


def test_the_sessions_of_langfuse_and_openinference_name_the_conversation():
    names = ["openinference", "langfuse", "langfuse unsampled", "langfuse in another service"]
    assert among_peers(observe_sessions) == [[name, "session"] for name in names]


def follow_recipe(tool, backend, before="", **variables):
    """Gives the input tokens that the model billed. The tool's client sends to the receiver `backend`."""
    keys = {"LANGFUSE_PUBLIC_KEY": "none", "LANGFUSE_SECRET_KEY": "none", "LOGFIRE_TOKEN": "none"}
    urls = {"LANGFUSE_BASE_URL": backend.url, "LOGFIRE_BASE_URL": backend.url}
    variables["LOGFIRE_SEND_TO_LOGFIRE"] = "true"  # under pytest it would send nothing
    with StandIn() as model:
        program = before + recipes.program(tool, backend.url)
        done = run(peers_python(), "-c", program, OPENAI_BASE_URL=model.url, **keys, **urls, **variables)
    assert not re.search("histwatch (failed|could not)", done.stderr)
    return model.billed


def ended_spans(receiver):
    spans = [values(span.attributes) for _, span in receiver.spans]
    return [span for span in spans if span.get("logfire.span_type") != "pending_span"]


def ours_in(receiver):
    return [span for span in ended_spans(receiver) if "histwatch.tokens.input" in span]


@pytest.mark.parametrize("before", ["", "import histwatch; histwatch.instrument()\n"], ids=["last", "first"])
@pytest.mark.parametrize("tool", ["Langfuse", "Logfire"])
def test_a_recipe_sends_each_call_once_to_the_tool_and_once_to_the_endpoint(tool, before):
    with Receiver() as backend, Receiver() as endpoint:
        billed = follow_recipe(tool, backend, before, HISTWATCH_ENDPOINT=endpoint.url)
    for receiver in (backend, endpoint):
        assert [span["histwatch.tokens.input"] for span in ours_in(receiver)] == billed
        kinds = {
            (span["gen_ai.conversation.id"], span["openinference.span.kind"]) for span in ours_in(receiver)
        }
        assert kinds == {("session-7", "CHAIN")}
    assert "histwatch.tokens.input" in {metric.name for _, metric in endpoint.metrics}
    assert [tokens for span in ended_spans(backend) if (tokens := usage_in(span))] == billed


def usage_in(span):
    of_langfuse = json.loads(span.get("langfuse.observation.usage_details", "{}"))
    return of_langfuse.get("prompt_tokens") or span.get("gen_ai.usage.input_tokens")


def test_an_endpoint_that_logfire_exports_to_gets_each_call_once():
    with Receiver() as backend, Receiver() as both:
        billed = follow_recipe(
            "Logfire", backend, HISTWATCH_ENDPOINT=both.url, OTEL_EXPORTER_OTLP_ENDPOINT=both.url
        )
    assert [span["histwatch.tokens.input"] for span in ours_in(both)] == billed


def test_logfire_hides_only_the_calls_that_the_app_suppresses():
    assert among_peers(observe_suppression) == {"spans": ["sampled"], "calls counted": 2, "billed": [41]}


def observe_suppression():
    import logfire
    import openai
    from opentelemetry.sdk.trace.export import SimpleSpanProcessor

    import histwatch
    from support.telemetry import Telemetry
    from support.transport import MESSAGES, Provider

    telemetry, client = Telemetry(), Provider(openai).client()
    histwatch.instrument(meter_provider=telemetry.meter_provider, genai_spans=True)
    logfire.instrument_openai()
    for name, share in (("sampled", 1), ("not sampled", 0)):
        logfire.configure(
            send_to_logfire=False,
            console=False,
            sampling=logfire.SamplingOptions(head=share),
            additional_span_processors=[SimpleSpanProcessor(telemetry.exporter)],
        )
        with logfire.span("request"):
            with histwatch.conversation(name):
                client.chat.completions.create(model="gpt-4o", messages=MESSAGES)
            with logfire.suppress_instrumentation():
                client.chat.completions.create(model="gpt-4o", messages=MESSAGES)
    spans = [span.attributes for span in telemetry.exporter.get_finished_spans()]
    return {
        "spans": [call["conversation.id"] for call in telemetry.calls],
        "calls counted": telemetry.metrics()["histwatch.tokens.input"][0].count,
        "billed": [tokens for span in spans if (tokens := usage_in(span))],
    }


def peers_python():
    if not (python := os.environ.get("E2E_PEERS_PYTHON")):
        pytest.skip("needs the other instrumentors: run `.ci/run coexistence`")
    return python


def among_peers(function, *arguments):
    python = peers_python()
    tests = os.path.dirname(os.path.dirname(__file__))
    return json.loads(run(python, __file__, function.__name__, *arguments, PYTHONPATH=tests).stdout)


def observe_sessions():
    import openai
    from langfuse import Langfuse, propagate_attributes
    from openinference.instrumentation import using_session
    from opentelemetry import context, propagate, trace
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
    from opentelemetry.sdk.trace.sampling import ALWAYS_OFF, ALWAYS_ON

    import histwatch
    from support.telemetry import Telemetry
    from support.transport import MESSAGES, Provider

    telemetry, client = Telemetry(), Provider(openai).client()
    telemetry.tracer_provider.sampler = ALWAYS_ON
    histwatch.instrument(tracer_provider=telemetry.tracer_provider)

    def ask():
        client.chat.completions.create(model="gpt-4o", messages=MESSAGES)

    with using_session("openinference"):
        ask()
    for name, sampler in (("langfuse", ALWAYS_ON), ("langfuse unsampled", ALWAYS_OFF)):
        langfuse = Langfuse(
            public_key=name,
            secret_key="none",
            base_url="http://langfuse.invalid",
            tracer_provider=TracerProvider(sampler),
            span_exporter=InMemorySpanExporter(),
        )
        with (
            langfuse.start_as_current_observation(name="request"),
            propagate_attributes(session_id=name),
            langfuse.start_as_current_observation(name="step"),
        ):
            assert trace.get_current_span().is_recording() == (sampler is ALWAYS_ON)
            ask()
    headers = {}
    with propagate_attributes(session_id="langfuse in another service", as_baggage=True):
        propagate.inject(headers)
    context.attach(propagate.extract(headers))
    ask()
    return [[call["conversation.id"], call["conversation.source"]] for call in telemetry.calls]


def observe(peer, first):
    """Runs in a process of its own: each way to call, with both tools and then with the peer alone."""
    import openai
    from langchain_openai import ChatOpenAI

    import histwatch
    from histwatch import _guard
    from support.telemetry import Telemetry
    from support.transport import MESSAGES, Provider

    telemetry, provider = Telemetry(), Provider(openai)
    provider.fresh_ids = True  # Traceloop makes no second span for a response id that it has seen
    tools = [histwatch.instrument, importlib.import_module(PEERS[peer]).OpenAIInstrumentor().instrument]
    for instrument in tools if first == "histwatch" else reversed(tools):
        instrument(tracer_provider=telemetry.tracer_provider)
    ask, chat = {"model": "gpt-4o", "messages": MESSAGES}, provider.client().chat.completions
    responses, async_chat = provider.client().responses, provider.client("AsyncOpenAI").chat.completions
    model = ChatOpenAI(
        api_key="none", base_url="http://model.invalid/v1", http_client=provider.client()._client
    )

    def joined(chunks):
        return "".join(choice.delta.content or "" for chunk in chunks for choice in chunk.choices)

    async def async_stream():
        return joined([chunk async for chunk in await async_chat.create(**ask, stream=True)])

    ways = {
        "chat": lambda: chat.create(**ask).choices[0].message.content,
        "stream": lambda: joined(chat.create(**ask, stream=True)),
        "async": lambda: asyncio.run(async_chat.create(**ask)).choices[0].message.content,
        "async stream": lambda: asyncio.run(async_stream()),
        "responses": lambda: responses.create(model="gpt-4o", input="Hi").output_text,
        "responses stream": lambda: (
            [*responses.create(model="gpt-4o", input="Hi", stream=True)][-1].response.output_text
        ),
        "langchain": lambda: model.invoke(MESSAGES).content,
        "langchain stream": lambda: "".join(chunk.content for chunk in model.stream(MESSAGES)),
    }

    def look(way):
        telemetry.exporter.clear()
        said = way()
        spans = [span.attributes for span in telemetry.exporter.get_finished_spans()]
        billed = [max(found) for span in spans if (found := [span[key] for key in BILLED if key in span])]
        return {"said": said, "ours": [call["tokens.input"] for call in telemetry.calls], "billed": billed}

    together, failures = {name: look(way) for name, way in ways.items()}, dict(_guard.failures)
    histwatch.uninstrument()
    return {name: (together[name], look(way)) for name, way in ways.items()} | {"failures": failures}


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]](*sys.argv[2:])))
