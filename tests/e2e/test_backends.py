"""The examples against a real model, with their spans read back from real backends."""

import json
import re
import sys
import time
import urllib.request
from pathlib import Path

import pytest

from support import recipes
from support.processes import (
    EXAMPLES,
    HISTWATCH,
    eventually,
    fetch,
    fetch_json,
    free_port,
    run,
    serving,
)
from support.server import StandIn

BIN = Path(sys.executable).parent
AGENT = (sys.executable, EXAMPLES / "langgraph_agent.py")
WINDOW = 1024
PARTS = ("system", "history", "state", "memory", "retrieval", "tool_schemas", "current", "other")

# Even turns: the model's vocabulary has one token for each digit.
QUESTIONS = [
    f"On day {day} of my tour I will ride {day + 20} kilometres along the river, with two full bags and a "
    "tent on the rack. What should I check on the bicycle before I set off in the morning?"
    for day in range(10, 50)
]


def model_at(url):
    limits = json.dumps({"smollm2": WINDOW})
    return {"OPENAI_BASE_URL": url, "OPENAI_MODEL": "smollm2", "HISTWATCH_CONTEXT_LIMITS": limits}


def billed(output):
    """The server's own usage, which the agent prints after each answer."""
    return [int(tokens) for tokens in re.findall(r"\[(\d+) input tokens\]", output)]


def recorded(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def unprefixed(attributes):
    return {name.removeprefix("histwatch."): value for name, value in attributes}


def jaeger_spans(url, service, count, query=""):
    def read():
        traces = fetch_json(f"{url}/api/traces?service={service}&limit=200{query}")["data"] or []
        spans = [s for t in traces for s in t["spans"] if s["operationName"].startswith("histwatch ")]
        return len(spans) >= count and sorted(spans, key=lambda span: span["startTime"])

    return [unprefixed((tag["key"], tag["value"]) for tag in span["tags"]) for span in eventually(read)]


def phoenix_spans(url, project, count):
    def read():
        spans = fetch_json(f"{url}/v1/projects/{project}/spans?limit=1000")["data"]
        return len(spans) >= count and sorted(spans, key=lambda span: span["start_time"])

    return [unprefixed(span["attributes"].items()) | {"kind": span["span_kind"]} for span in eventually(read)]


def to_phoenix(url, project):
    return {
        "OTEL_EXPORTER_OTLP_ENDPOINT": url,
        "OTEL_RESOURCE_ATTRIBUTES": f"openinference.project.name={project}",
    }


@pytest.fixture(scope="module")
def refused_chat(llama, jaeger):
    """The unmodified agent talks until the server refuses. Gives the server's usage, and Jaeger's spans."""
    query, zipkin = jaeger
    done = run(
        *(BIN / "opentelemetry-instrument", *AGENT),
        lines=QUESTIONS,
        status=1,
        OTEL_SERVICE_NAME="bicycle-shop",
        OTEL_TRACES_EXPORTER="zipkin_json",
        OTEL_EXPORTER_ZIPKIN_ENDPOINT=zipkin,
        OTEL_METRICS_EXPORTER="none",
        OTEL_LOGS_EXPORTER="none",
        **model_at(llama),
    )
    assert f"context size ({WINDOW} tokens)" in done.stderr
    assert "histwatch failed" not in done.stderr
    usage = billed(done.stdout)
    assert 11 <= len(usage) <= 15
    return usage, jaeger_spans(query, "bicycle-shop", len(usage) + 1)


def test_jaeger_shows_rising_turns_and_history_with_the_servers_totals(refused_chat):
    usage, spans = refused_chat
    assert [int(span["turn.index"]) for span in spans] == list(range(1, len(usage) + 2))
    assert [int(span["tokens.input"]) for span in spans[:-1]] == usage
    history = [int(span["tokens.part.history"]) for span in spans]
    assert history == sorted(set(history))
    assert len({span["conversation.id"] for span in spans}) == 1
    for span in spans:
        assert sum(int(span[f"tokens.part.{part}"]) for part in PARTS) == int(span["tokens.input"])
        assert int(span["tokens.part.state"]) > 0
        assert int(span["tokens.part.memory"]) > 0
        assert (span["history.mode"], span["history.owner"]) == ("A", "langgraph")
    mean_growth = (usage[-1] - usage[0]) / (len(usage) - 1)
    assert spans[-2]["growth.shape"] == "linear"
    assert float(spans[-2]["growth.per_turn"]) == pytest.approx(mean_growth, rel=0.05)


def test_the_forecast_at_turn_5_is_within_one_turn_of_the_refusal(refused_chat):
    usage, spans = refused_chat
    print(f"forecast at turn 5: {spans[4]['forecast.turns_left']} more turns; there were {len(usage) - 5}")
    assert abs(5 + int(spans[4]["forecast.turns_left"]) - len(usage)) <= 1


def test_the_refused_call_can_be_searched_for(refused_chat, jaeger):
    usage, _ = refused_chat
    (span,) = jaeger_spans(jaeger[0], "bicycle-shop", 1, "&tag=histwatch.status:overflow")
    assert int(span["turn.index"]) == len(usage) + 1


def test_a_report_on_jaegers_url_has_the_servers_figures_and_a_page(refused_chat, jaeger, tmp_path):
    usage, spans = refused_chat
    report = (*HISTWATCH, "report", jaeger[0], "--service", "bicycle-shop")
    (conversation,) = json.loads(run(*report, "--json").stdout)["conversations"]
    assert conversation["id"] == spans[0]["conversation.id"]
    assert conversation["shape"] == "linear"
    assert [call["input_tokens"] for call in conversation["calls"]][:-1] == usage
    run(*report, "--html", tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text("utf-8")
    assert conversation["id"] in page
    assert "linear" in page


def test_jaeger_gives_another_instrumentors_calls_through_both_of_its_apis(jaeger, tmp_path):
    query, zipkin = jaeger
    start_us = time.time_ns() // 1000 - 60 * 10**6
    tags = {"gen_ai.operation.name": "chat", "gen_ai.request.model": "gpt-4o", "session.id": "trip"}
    spans = [
        {
            "traceId": "1" * 32,
            "id": str(call) * 16,
            "name": "chat",
            "timestamp": start_us + call * 10**6,
            "duration": 1000,
            "localEndpoint": {"serviceName": "ferries"},
            "tags": tags | {"gen_ai.usage.input_tokens": f"{call}00"},
        }
        for call in (1, 2, 3)
    ]
    fetch(urllib.request.Request(zipkin, json.dumps(spans).encode(), {"Content-Type": "application/json"}))
    search = f"{query}/api/traces?service=ferries"
    eventually(lambda: sum(len(trace["spans"]) for trace in fetch_json(search)["data"] or ()) == 3)
    (tmp_path / "v3.json").write_text(json.dumps(fetch_json(f"{query}/api/v3/traces/{'1' * 32}")))

    for source in (query, tmp_path / "v3.json"):
        report = json.loads(run(*HISTWATCH, "report", source, "--service", "ferries", "--json").stdout)
        (conversation,) = report["conversations"]
        assert [call["input_tokens"] for call in conversation["calls"]] == [100, 200, 300]


def test_auto_trim_takes_the_unmodified_agent_through_40_turns(llama, tmp_path):
    recording = tmp_path / "calls.jsonl"
    done = run(
        *(*HISTWATCH, "run", "--record", recording, "--", *AGENT),
        lines=QUESTIONS,
        HISTWATCH_AUTO_TRIM=1,
        **model_at(llama),
    )
    usage, calls = billed(done.stdout), recorded(recording)
    assert len(usage) == 40
    assert max(usage) < WINDOW - 16
    assert [call["input_tokens"] for call in calls] == usage
    assert [call["turn"] for call in calls] == list(range(1, 41))
    assert not calls[0].get("trimmed_tokens")
    assert calls[-1]["trimmed_tokens"] > WINDOW


def test_the_compactor_takes_the_chat_through_40_turns_and_then_resumes(llama_that_finishes, tmp_path):
    def chat(name, lines):
        command = (*HISTWATCH, "run", "--record", name, "--", sys.executable, EXAMPLES / "compacting_chat.py")
        run(*command, lines=lines, cwd=tmp_path, **model_at(llama_that_finishes))
        (conversation,) = json.loads(run(*HISTWATCH, "report", name, "--json", cwd=tmp_path).stdout)[
            "conversations"
        ]
        return conversation

    # This example asks for longer replies, so short questions give turns of the same size as the agent's.
    first = chat("first.jsonl", [f"What about day {day}?" for day in range(10, 50)])
    sizes = [call["input_tokens"] for call in first["calls"]]
    assert 12 <= 2 + (WINDOW - sizes[0]) // (sizes[1] - sizes[0]) <= 16  # where it would have been refused
    assert [call["turn"] for call in first["calls"]] == list(range(1, 41))
    assert not any(call["error"] or call["parts"]["memory"] for call in first["calls"])
    assert first["shape"] == "sawtooth"
    assert 2 <= first["compactions"] <= 10
    assert len(first["side_calls"]) >= first["compactions"]

    (resumed,) = chat("second.jsonl", ["What about day 50?"])["calls"]
    assert resumed["turn"] == 1
    assert resumed["parts"]["memory"] > 10
    assert resumed["input_tokens"] > first["calls"][0]["input_tokens"] + 10


def test_one_line_and_an_endpoint_reach_a_traces_only_otlp_receiver_quietly(llama, phoenix):
    done = run(
        *(sys.executable, EXAMPLES / "openai_chat.py"),
        lines=QUESTIONS[:3],
        OTEL_METRIC_EXPORT_INTERVAL=200,
        **to_phoenix(phoenix, "chat"),
        **model_at(llama),
    )
    spans = phoenix_spans(phoenix, "chat", 3)
    assert [span["turn.index"] for span in spans] == [1, 2, 3]
    for span in spans:
        assert span["tokens.source"] == "reported"
        assert sum(span[f"tokens.part.{part}"] for part in PARTS) == span["tokens.input"]
    assert len([line for line in done.stderr.splitlines() if "histwatch found" not in line]) <= 1


def test_phoenix_counts_three_calls_as_three_with_its_recipe(backends, phoenix):
    with StandIn() as model:
        program = recipes.program("Phoenix", phoenix)
        python = backends / "phoenix/bin/python"
        done = run(python, "-c", program, OPENAI_BASE_URL=model.url, HISTWATCH_ENDPOINT=phoenix)
    assert not re.search("histwatch (failed|could not)", done.stderr)
    spans = phoenix_spans(phoenix, "shop", 6)
    calls = [span for span in spans if span["kind"] == "LLM"]
    assert [call["llm.token_count.prompt"] for call in calls] == model.billed
    assert [span["turn.index"] for span in spans if span not in calls] == [1, 2, 3]
    # Its provider exports to the endpoint already, so we send no copy, which would have no project.
    assert fetch_json(f"{phoenix}/v1/projects/default/spans")["data"] == []


def test_phoenix_takes_genai_spans_for_the_calls_when_no_other_tool_traces_them(phoenix):
    with StandIn() as model:
        program = recipes.program("Add the lines", phoenix)
        variables = {"OPENAI_BASE_URL": model.url, "HISTWATCH_GENAI_SPANS": 1}
        run(sys.executable, "-c", program, **variables, **to_phoenix(phoenix, "alone"))
    spans = phoenix_spans(phoenix, "alone", 3)
    assert [(span["kind"], span["llm.token_count.prompt"]) for span in spans] == [
        ("LLM", tokens) for tokens in model.billed
    ]


def test_doctor_finds_that_phoenix_takes_spans_and_no_metrics(phoenix):
    output = run(*HISTWATCH, "doctor", "--strict", HISTWATCH_ENDPOINT=phoenix).stdout
    assert f"{phoenix}/v1/traces answers" in output
    assert f"{phoenix}/v1/metrics takes no metrics" in output


def test_the_demo_fills_an_otlp_receiver(phoenix, tmp_path):
    run(*HISTWATCH, "demo", "--record", tmp_path / "demo.jsonl", **to_phoenix(phoenix, "demo"))
    calls = recorded(tmp_path / "demo.jsonl")
    spans = phoenix_spans(phoenix, "demo", len(calls))
    assert sorted(span["tokens.input"] for span in spans) == sorted(call["input_tokens"] for call in calls)
    assert {span.get("growth.shape") for span in spans} >= {"linear", "sawtooth", "step", "flat"}


WEB_APP = """
import json, os
import histwatch, openai

histwatch.instrument()

def ask(messages):
    reply = openai.OpenAI().chat.completions.create(model="gpt-4o-mini", messages=messages)
    return reply.choices[0].message.content

ask([{"role": "user", "content": "Warm up"}])  # so that the fork finds an exporter with a span waiting

def app(environ, start_response):
    start_response("200 OK", [])
    body = environ["wsgi.input"].read()
    return [json.dumps([os.getpid(), ask(json.loads(body)) if body else None]).encode()]
"""


def test_workers_forked_by_gunicorn_preload_export_each_call_once_with_the_right_turn(phoenix, tmp_path):
    (tmp_path / "web.py").write_text(WEB_APP)
    address, messages, workers = f"127.0.0.1:{free_port()}", [], set()
    gunicorn = (
        BIN / "gunicorn",
        "--preload",
        "--workers",
        2,
        "--max-requests",
        3,
        "--bind",
        address,
        "web:app",
    )
    with (
        StandIn() as model,
        serving(
            *(*HISTWATCH, "run", "--record", "calls.jsonl", "--", *gunicorn),
            ready=f"http://{address}",
            cwd=tmp_path,
            OPENAI_BASE_URL=model.url,
            **to_phoenix(phoenix, "web"),
        ) as server,
    ):
        for question in QUESTIONS[:12]:
            messages.append({"role": "user", "content": question})
            request = urllib.request.Request(f"http://{address}", json.dumps(messages).encode())
            worker, answer = json.loads(fetch(request))
            messages.append({"role": "assistant", "content": answer})
            workers.add(worker)
    assert server.returncode == 0
    assert len(workers) >= 4
    assert [call["input_tokens"] for call in recorded(tmp_path / "calls.jsonl")] == model.billed
    spans = phoenix_spans(phoenix, "web", 13)
    assert [span["tokens.input"] for span in spans] == model.billed
    assert [span["turn.index"] for span in spans[1:]] == list(range(1, 13))
    for span in spans[4:]:
        assert span["growth.per_turn"] == pytest.approx(model.billed[-1] - model.billed[-2], rel=0.1)
