import json

import pytest

from support.exports import langsmith, langsmith_run
from support.logs import answer, conversations, request, sizes, turns, write

RUNS = [langsmith_run(turn) for turn in (1, 2, 3)]
CHAIN = {
    "id": "chain",
    "trace_id": "chain",
    "run_type": "chain",
    "prompt_tokens": 540,
    "extra": RUNS[0]["extra"],
}
CHILDREN = [run | {"trace_id": "chain", "parent_run_id": "chain", "extra": None} for run in RUNS]


def read(tmp_path, values):
    return conversations(write(tmp_path / "runs", values))


@pytest.mark.parametrize("values", [RUNS, [RUNS], [langsmith()], [CHAIN | {"child_runs": CHILDREN}]])
def test_runs_are_joined_by_their_thread_and_not_by_their_project(tmp_path, values):
    (chat,) = read(tmp_path, values).values()
    assert (chat.id, sizes(chat), turns(chat), chat.last.output_tokens) == (
        "trip",
        [140, 180, 220],
        [1, 2, 3],
        9,
    )


def test_with_hidden_inputs_the_runs_own_totals_give_the_curve(tmp_path):
    hidden = [langsmith_run(turn, inputs={}, outputs={}, prompt_tokens=100 * turn) for turn in (1, 2)]
    assert sizes(read(tmp_path, hidden)["trip"]) == [100, 200]


def test_a_refusal_is_seen(tmp_path):
    error = 'BadRequestError("This model\'s maximum context length is 150 tokens.")\n\nTraceback'
    assert read(tmp_path, [RUNS[0], langsmith_run(2, outputs=None, error=error)])["trip"].refused


def test_the_runs_that_langchains_own_tracer_makes_are_read(tmp_path):
    pytest.importorskip("langchain_core")
    from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
    from langchain_core.messages import AIMessage
    from langchain_core.tracers.run_collector import RunCollectorCallbackHandler

    collector = RunCollectorCallbackHandler(_schema_format="original+chat")  # as LangSmith's tracer sets it
    for turn in (1, 2):
        counts = {"input_tokens": 100 + 40 * turn, "output_tokens": 9, "total_tokens": 109 + 40 * turn}
        reply = AIMessage(answer(turn)["content"], usage_metadata=counts)
        settings = {"callbacks": [collector], "metadata": {"thread_id": "trip"}}
        GenericFakeChatModel(messages=iter([reply])).invoke(request(turn), settings)
    runs = [json.loads(json.dumps(run.model_dump(), default=str)) for run in collector.traced_runs]
    chat = read(tmp_path, runs)["trip"]
    assert (sizes(chat), turns(chat), chat.last.parts.system > 0) == ([140, 180], [1, 2], True)
