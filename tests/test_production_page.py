"""docs/production.md, run from its own text. The recipes that need other tools are in e2e."""

import re
import sys

from support import recipes
from support.otlp import Receiver, values
from support.processes import run
from support.server import StandIn


def chat(heading, receiver, **variables):
    """Gives the attributes of the spans, and the tokens that the model billed."""
    with StandIn() as model:
        program = recipes.program(heading, receiver.url)
        done = run(sys.executable, "-c", program, OPENAI_BASE_URL=model.url, **variables)
    assert not re.search("histwatch (failed|could not)", done.stderr)
    return [values(span.attributes) for _, span in receiver.spans], model.billed


def test_the_lines_give_the_id_the_release_and_the_providers_usage():
    with Receiver() as receiver:
        spans, billed = chat("Add the lines", receiver, **recipes.variables("Add the lines", receiver.url))
    assert {resource["service.name"] for resource, _ in receiver.spans} == {"shop"}
    assert [span["histwatch.tokens.input"] for span in spans] == billed
    names = ("turn.index", "conversation.id", "label.release", "tokens.source")
    assert [[span[f"histwatch.{name}"] for name in names] for span in spans] == [
        [turn, "session-7", "41", "reported"] for turn in (1, 2, 3)
    ]


def test_the_metrics_count_the_calls_that_are_not_sampled():
    with Receiver() as receiver:
        variables = recipes.variables("Add the lines", receiver.url)
        variables |= recipes.variables("Sample the spans", receiver.url) | {"OTEL_TRACES_SAMPLER_ARG": 0}
        spans, billed = chat("Add the lines", receiver, **variables)
    *_, tokens = (metric for _, metric in receiver.metrics if metric.name == "histwatch.tokens.input")
    (point,) = tokens.histogram.data_points
    assert (spans, point.sum) == ([], sum(billed))
    assert values(point.attributes)["histwatch.label.release"] == "41"


def test_jaegers_recipe_is_quiet_with_a_receiver_that_takes_only_traces():
    with Receiver({"/v1/metrics": 404}) as receiver:
        spans, _ = chat("Jaeger", receiver)
    assert [span["histwatch.turn.index"] for span in spans] == [1, 2, 3]
