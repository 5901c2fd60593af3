import subprocess
import sys

import openai
import pytest

from histwatch import conversation, mark
from histwatch._engine import runtime as _runtime
from support.server import StandIn

NOTE = "Prefers a seat by the window, near the front."


def chat(turns, keep=100):
    with StandIn() as server, openai.OpenAI(base_url=server.url, api_key="none") as client:
        history = []
        for turn in range(turns):
            history = [*history, {"role": "user", "content": f"What can I see on day {turn}?"}][-keep:]
            reply = client.chat.completions.create(model="gpt-4o", messages=history).choices[0].message
            history.append({"role": "assistant", "content": reply.content})


@pytest.fixture
def leaves_no_trace():
    yield
    assert (_runtime.active(), _runtime.current().listeners) == (None, [])


@pytest.fixture
def instrumented_before(watch):
    telemetry = watch(watermark=5000)
    with conversation("shared"):
        chat(3)
    yield telemetry
    chat(1)
    assert telemetry.calls[-1]["window.watermark"] == 5000
    assert telemetry.calls[-1]["turn.index"] == 1


def test_a_chat_that_keeps_everything_fails_with_its_name_and_number(leaves_no_trace, histwatch, caplog):
    with histwatch.conversation("trip"):
        chat(5)
    histwatch.check(max_slope=100, min_turns_left=50)
    with pytest.raises(AssertionError, match=r"trip reached \d+ tokens in 5 calls and never compacted"):
        histwatch.check(require_compaction=True)
    assert [(c["id"], c["turns"]) for c in histwatch.conversations] == [("trip", 5)]
    assert not caplog.records


def test_a_chat_with_a_window_passes(leaves_no_trace, histwatch):
    chat(8, keep=5)
    histwatch.check(require_compaction=True, max_slope=5, fail_on="unbounded")


def test_no_calls_and_too_few_calls_are_never_a_pass(histwatch):
    with pytest.raises(AssertionError, match="no model call"):
        histwatch.check(max_slope=100)
    chat(1)
    with pytest.raises(AssertionError, match="cannot judge"):
        histwatch.check(max_slope=100)


def test_earlier_instrumentation_is_lent_and_given_back(instrumented_before, histwatch):
    with histwatch.conversation("shared"):
        chat(1)
    assert len(instrumented_before.calls) == 4
    histwatch.instrument(watermark=100)
    chat(1)
    assert len(instrumented_before.calls) == 5
    assert {(c["turns"], c["watermark"]) for c in histwatch.conversations} == {(1, 5000), (1, 100)}
    histwatch.uninstrument()


@pytest.fixture
def process_with_metrics(watch):
    telemetry = watch()
    mark(NOTE, "memory")
    yield telemetry
    chat(1)
    assert telemetry.metrics()["histwatch.tokens.input"][0].count == 2
    assert _runtime.current().marks.claims_in(NOTE, "user")


@pytest.mark.parametrize("uninstruments", [False, True])
def test_the_process_keeps_its_metrics_and_marks(uninstruments, process_with_metrics, histwatch):
    histwatch.instrument(meter_provider=process_with_metrics.meter_provider, watermark=100)
    chat(1)
    if uninstruments:
        histwatch.uninstrument()


def test_calls_are_still_watched_after_the_test_instruments_anew(leaves_no_trace, histwatch):
    histwatch.uninstrument()
    histwatch.instrument()
    chat(2)
    assert [c["turns"] for c in histwatch.conversations] == [2]


def test_the_plugin_imports_nothing_heavy():
    code = "import sys, histwatch._pytest; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert not loaded & {"openai", "rich", "tiktoken", "jinja2", "plotly", "histwatch._report"}
