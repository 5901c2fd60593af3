"""The counters of output, cached and wasted tokens, and of cost."""

import json
import sys

import openai
import pytest

import histwatch
from histwatch._cli import main
from support.changed import replace
from support.processes import run
from support.sink_inputs import BARE, FULL, emit
from support.transport import MESSAGES, Provider, chat_events, chat_reply


def totals(telemetry, name, label):
    sums = {}
    for point in telemetry.metrics().get(f"histwatch.{name}", ()):
        sums[point.attributes[label]] = sums.get(point.attributes[label], 0) + point.value
    return {key: value for key, value in sums.items() if value}


def test_tokens_add_up_over_the_calls_that_were_billed(sinks, telemetry):
    answered = replace(FULL, token_source="reported", output_tokens=40, billed_cached_tokens=None)
    refused = replace(answered, token_source="counted", status="overflow")
    for record in (answered, answered, refused):
        emit(sinks, record)
    assert totals(telemetry, "tokens.output", "histwatch.call.kind") == {"main": 80}
    assert totals(telemetry, "tokens.cached", "histwatch.call.kind") == {"main": 2 * FULL.cached_tokens}
    assert totals(telemetry, "tokens.wasted", "histwatch.code") == {"large_block": 2200}


def test_a_model_with_no_price_has_no_cost_series(sinks, telemetry):
    emit(sinks, replace(BARE, model="home-made", output_tokens=5))
    assert not telemetry.metrics().get("histwatch.cost")


def test_the_counter_and_the_report_agree_and_a_stream_with_no_usage_is_an_estimate(watch, tmp_path, capsys):
    recording = tmp_path / "calls.jsonl"
    telemetry = watch(record=recording)
    provider = Provider(openai)
    client = provider.client(base_url="https://openrouter.ai/api/v1")
    usage = {"prompt_tokens": 4000, "completion_tokens": 700}
    provider.reply = chat_reply(model="openai/gpt-4o", usage=usage)
    client.chat.completions.create(model="openai/gpt-4o", messages=MESSAGES)
    provider.events = chat_events()[:-1]
    list(client.chat.completions.create(model="openai/gpt-4o", messages=MESSAGES, stream=True))
    histwatch.flush()

    _, stream = telemetry.calls
    assert (stream["call.host"], "tokens.output" in stream) == ("openrouter", False)
    assert 6 <= stream["tokens.counted_output"] <= 10
    estimate = stream["tokens.input"] * 2.5e-6 + stream["tokens.counted_output"] * 1e-5
    costs = totals(telemetry, "cost", "histwatch.estimated")
    assert costs == pytest.approx({"false": 0.01 + 0.007, "true": estimate})

    assert main(["report", str(recording), "--json"]) == 0
    reported = json.loads(capsys.readouterr().out)["totals"]["cost_usd"]
    assert reported == pytest.approx(sum(costs.values()), abs=1e-6)


APP = """
import sys, threading, httpx, histwatch
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader

class Watcher:
    def find_spec(self, name, *_):
        if name == "genai_prices.data" and threading.get_ident() == threading.main_thread().ident:
            print("imported by the app")

sys.meta_path.insert(0, Watcher())
if sys.argv[2] == "absent":
    sys.modules["genai_prices"] = None
reader = InMemoryMetricReader()
histwatch.instrument(meter_provider=MeterProvider([reader]), background=False, tokenizer="estimate")
reply = {"choices": [], "usage": {"prompt_tokens": 10, "completion_tokens": 1000}}
client = httpx.Client(transport=httpx.MockTransport(lambda _: httpx.Response(200, json=reply)))
for _ in range(int(sys.argv[1])):
    body = {"model": "gpt-4o", "messages": [{"role": "user", "content": "Hi"}]}
    client.post("https://api.openai.com/v1/chat/completions", json=body)

def collect():
    metrics = reader.get_metrics_data().resource_metrics[0].scope_metrics[0].metrics
    for name in ("histwatch.cost", "histwatch.errors"):
        print(round(sum(p.value for m in metrics if m.name == name for p in m.data.data_points), 2))

collector = threading.Thread(target=collect)
collector.start()
collector.join()
"""


@pytest.mark.parametrize(
    ("calls", "prices", "cost"), [(2, "", "0.02"), (400, "", "4.01"), (2, "absent", "0")]
)
def test_prices_are_loaded_off_the_apps_thread_and_no_early_call_is_lost(calls, prices, cost):
    pytest.importorskip("httpx")
    assert run(sys.executable, "-c", APP, calls, prices).stdout.split() == [cost, "0"]
