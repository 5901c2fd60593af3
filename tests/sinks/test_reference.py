"""docs/reference/, and the shipped rules and dashboard, name exactly what the code emits."""

import re
from dataclasses import fields
from pathlib import Path

from histwatch._model import Reply, Sampling
from histwatch._record import Finding
from histwatch._settings import Settings
from histwatch._sinks.outputs import Outputs
from histwatch._sinks.recording import to_json
from histwatch._state.live import Live
from support.changed import replace
from support.sink_inputs import FULL, REQUEST, emit

ROOT = Path(__file__).parents[2]


def table(heading, page="telemetry"):
    """The names in the first cell of each row under a heading, with that row's other cells."""
    text = (ROOT / f"docs/reference/{page}.md").read_text(encoding="utf-8")
    section = text.split(f"# {heading}\n")[1].split("\n#")[0]
    rows = [row.split("|")[1:-1] for row in section.splitlines() if row.startswith("| `")]
    return {name: cells for first, *cells in rows for name in re.findall("`(.+?)`", first)}


def test_the_attributes_and_the_event_are_documented(sinks, telemetry):
    emit(sinks, FULL)
    emitted = {re.sub(r"(?<=\.finding\.).*", "<code>", name) for name in telemetry.spans[0].attributes}
    emitted = {re.sub(r"(?<=\.label\.).*", "<key>", name) for name in emitted}
    assert set(table("Span attributes")) == emitted
    assert list(table("The finding event")) == list(Finding.__struct_fields__)


def test_the_genai_attributes_are_documented(outputs, sinks, telemetry):
    sampling = Sampling(**{field.name: 2 for field in fields(Sampling)})
    request = replace(
        REQUEST,
        sampling=sampling,
        max_output=9,
        stream=True,
        output_schema={"type": "object"},
        server=("a.test", 1),
    )
    counts = dict.fromkeys(["input_tokens", "output_tokens", "cached_tokens", "reasoning_tokens"], 1)
    reply = Reply(id="r", finish_reasons=("stop",), cache_written_tokens=1, first_chunk_seconds=0.2, **counts)
    emit(sinks, FULL, request, reply)
    emit(outputs.configure(Settings(genai_spans=True), None, None), FULL, request, reply)
    plain, genai = (set(span.attributes) for span in telemetry.spans)
    assert set(table("GenAI spans")) == genai - plain


def test_the_metrics_and_their_labels_are_documented(telemetry):
    outputs = Outputs(live=lambda: [Live(0, 0, False, "gpt-4o", "openai", None, "linear", 300, 20, 0.5)])
    emit(outputs.configure(Settings(), telemetry.tracer_provider, telemetry.meter_provider), FULL)
    labels = {short: cells[0].strip(" `") for short, cells in table("Labels").items()}
    documented = {
        name: {labels[short] for short in re.findall("`(.+?)`", cells[1])}
        for name, cells in table("Metrics").items()
    }
    assert documented == {name: set(points[0].attributes) for name, points in telemetry.metrics().items()}


def test_the_recording_is_documented():
    assert set(table("The recording", "formats")) == set(to_json(FULL))


def test_rules_dashboard_and_searches_use_only_real_names():
    real = {*table("Span attributes"), *table("Metrics"), "histwatch.code", "histwatch.part"}
    real |= {"histwatch.instrument", "histwatch.flush", "histwatch.tokens.part", "histwatch.estimated"}
    known = {name.replace(".", "_") for name in real}
    files = ["examples/observability/alerts.yml", "examples/observability/grafana/dashboard.json"]
    texts = {file: (ROOT / file).read_text("utf-8") for file in [*files, "docs/reference/operation.md"]}
    page = (ROOT / "docs/reference/telemetry.md").read_text("utf-8")
    texts["the searches"] = page.split("# Jaeger searches\n")[1].split("\n#")[0]
    for file, text in texts.items():
        text = re.sub(r"(?<=histwatch\.finding\.)\w+", "<code>", text)
        text = re.sub(r"(?<=histwatch\.label\.)\w+", "<key>", text)
        used = {name.replace(".", "_") for name in re.findall(r"histwatch(?:[._][a-z<>]+)+", text)}
        assert used
        assert {re.sub("_(total|bucket|sum|count)$", "", name) for name in used} <= known, file
