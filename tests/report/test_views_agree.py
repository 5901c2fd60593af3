"""The spans, the terminal, the page and the gate give the same verdict on the same calls."""

import html
import io
import json
import re

from hypothesis import example, given, settings
from hypothesis import strategies as st
from opentelemetry.context import Context
from rich.console import Console

from histwatch._findings import KINDS
from histwatch._model import Reply
from histwatch._record import Finding
from histwatch._report.conversations import group
from histwatch._report.gate import Gate
from histwatch._report.summary import summarise
from histwatch._report.views import as_json, page, terminal
from histwatch._sinks.attributes import from_attributes
from histwatch._sinks.spans import SpanSink
from simulator import product
from simulator.app import App
from simulator.faults import FAULTS
from support.calls import play
from support.changed import replace
from support.telemetry import Telemetry

NO_PROBLEM = "No problem was found."


def spans_of(records):
    telemetry = Telemetry()
    sink = SpanSink(telemetry.tracer_provider, genai_spans=False)
    for record in records:
        sink.emit(record, None, Reply(), Context())
    return telemetry.spans


def read_back(span):
    events = [event.attributes for event in span.events]
    return from_attributes(span.attributes, span.start_time, span.end_time - span.start_time, events)


def on_spans(spans):
    """`unbounded` is a forecast. It is withdrawn once a later span of its curve shows a bound."""
    codes = {}
    is_bounded = {}
    for call in [span.attributes for span in spans if span.attributes["histwatch.call.kind"] == "main"]:
        curve = (call["histwatch.conversation.id"], call.get("histwatch.conversation.curve"))
        codes.setdefault(curve, set()).update(code for code in KINDS if call.get(f"histwatch.finding.{code}"))
        is_cut = call.get("histwatch.growth.shape") in ("flat", "sawtooth")
        is_bounded[curve] = is_cut and not call.get("histwatch.growth.unbounded")
    return {code for curve in codes for code in codes[curve] if code != "unbounded" or not is_bounded[curve]}


def in_terminal(summary):
    console = Console(file=io.StringIO(), width=100)
    terminal.print_report(summary, console)
    text = " ".join(console.file.getvalue().split())
    return {code for code in KINDS if re.search(rf" {code}(:| in )", text)}, NO_PROBLEM in text


def on_page(summary, path):
    page.write(summary, path)
    text = html.unescape(path.read_text("utf-8").partition("<main>")[2].partition("</main>")[0])
    return {code for code in KINDS if f"<code>{code}</code>" in text}, NO_PROBLEM in text


def in_json(summary):
    file = io.StringIO()
    as_json.write(summary, file)
    report = json.loads(file.getvalue())
    return set(report["totals"]["findings"]), report["verdict"] == NO_PROBLEM


def in_gate(conversations):
    return {code for code in KINDS if Gate(fail_on=code).judge(conversations).failed}


def assert_views_agree(records, folder):
    spans = spans_of(records)
    found = on_spans(spans)
    for source in (records, map(read_back, spans)):
        conversations = group(source)
        summary = summarise(conversations)
        codes, is_all_well = in_terminal(summary)
        assert codes == in_gate(conversations) == found
        assert in_json(summary) == (found, is_all_well)
        assert not (found and is_all_well)
    assert on_page(summary, folder / "page.html") == (found, is_all_well)
    return found


@settings(max_examples=12)
@given(seed=st.integers(0, 10_000), fault=st.sampled_from([*FAULTS, "none"]))
@example(seed=1, fault="summary_holds_the_last")
@example(seed=2, fault="none")
def test_every_view_has_the_same_findings(tmp_path_factory, seed, fault):
    app = App(seed, fault=fault, users="alone")
    assert_views_agree(product.records_of(app), tmp_path_factory.mktemp("views"))


def test_a_finding_on_an_agents_own_curve_is_in_every_view(tmp_path):
    finding = Finding("task_lost", "It lost 9 tokens.", "Keep them.")
    agent = [replace(call, curve="clerk", findings=(finding,)) for call in play(turns=4)]
    assert assert_views_agree([*play(turns=4), *agent], tmp_path) == {"task_lost"}
