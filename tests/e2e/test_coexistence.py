"""Beside another instrumentor, in either order, each makes its own span and no token is counted twice."""

import asyncio
import importlib
import json
import os
import sys

import pytest

from support.processes import run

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


def among_peers(function, *arguments):
    if not (python := os.environ.get("E2E_PEERS_PYTHON")):
        pytest.skip("needs the other instrumentors: run `.ci/run coexistence`")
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
