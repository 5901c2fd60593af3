"""The examples, run as their docstrings say, against the stand-in model."""

import json
import sys

import pytest

from histwatch._record.codec import from_json
from support.processes import EXAMPLES, HISTWATCH, run
from support.server import StandIn

QUESTIONS = ["Hello", "Where is my order?", "Thanks. Do you fit mudguards?", "And lights?"]


def calls_of(*command, recording, reply=None):
    with StandIn(reply) as server:
        done = run(*command, lines=QUESTIONS, OPENAI_BASE_URL=server.url, HISTWATCH_RECORD=recording)
    calls = [from_json(json.loads(line)) for line in recording.read_text().splitlines()]
    assert len(done.stdout.splitlines()) == len(QUESTIONS)
    assert [call.input_tokens for call in calls] == server.billed
    assert len({call.conversation_id for call in calls}) == 1
    assert all(call.parts.state and call.parts.memory for call in calls)
    history = [call.parts.history for call in calls]
    assert history == sorted(set(history))
    return calls


def test_the_plain_chat_is_seen_through_its_one_line(tmp_path):
    calls = calls_of(sys.executable, EXAMPLES / "openai_chat.py", recording=tmp_path / "calls.jsonl")
    assert [call.turn for call in calls] == [1, 2, 3, 4]
    assert (calls[-1].mode, calls[-1].owner) == ("B", "app")


def test_the_langgraph_agent_is_seen_with_no_line_at_all(tmp_path):
    pytest.importorskip("langgraph")

    def look_up_orders(body):
        if body["messages"][-1]["content"] == "Where is my order?":
            return {"tool": "order_status", "arguments": {"order": 1042}}

    calls = calls_of(
        *(*HISTWATCH, "run", "--", sys.executable, EXAMPLES / "langgraph_agent.py"),
        recording=tmp_path / "calls.jsonl",
        reply=look_up_orders,
    )
    assert [call.turn for call in calls] == [1, 2, 2, 3, 4]
    assert calls[-1].conversation_id.startswith("shop-")
    assert (calls[-1].mode, calls[-1].owner) == ("A", "langgraph")
    assert calls[-1].tool_result_tokens > 0
