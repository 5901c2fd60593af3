import copy
from functools import partial

import openai
import pytest
from langchain.agents import create_agent
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver

import histwatch
from histwatch._engine import runtime as _runtime
from histwatch.history import count_tokens
from support.histories import CHAT, FORMATS, MODEL, conversation, words
from support.server import StandIn
from support.transport import Provider


@pytest.fixture(scope="module")
def server():
    with StandIn() as server:
        yield server


@pytest.fixture(scope="module")
def client(server):
    return openai.OpenAI(base_url=server.url, api_key="x")


@pytest.fixture
def records(monkeypatch):
    seen = []
    monkeypatch.setattr(_runtime.current(), "listeners", [seen.append])
    return seen


def test_an_unmodified_agent_runs_40_turns_in_a_small_window_and_keeps_its_whole_store(watch):
    telemetry = watch(auto_trim=True, context_limits={"local": 1_024})
    thread = {"configurable": {"thread_id": "one"}}
    with StandIn(context=1_024) as server:
        model = ChatOpenAI(model="local", base_url=server.url, api_key="x")
        agent = create_agent(model, system_prompt="You plan trips.", checkpointer=InMemorySaver())
        for number in range(40):
            state = agent.invoke({"messages": CHAT.user(words(50, f"question-{number}"))}, thread)
    assert len(state["messages"]) == 80
    assert max(server.billed) <= 0.6 * 1_024
    assert [call["turn.index"] for call in telemetry.calls] == list(range(1, 41))


def test_a_request_over_its_budget_is_trimmed_and_the_record_says_by_how_much(watch, server, client, records):
    watch(auto_trim=True, context_limits={MODEL: 1_000})
    messages = conversation(CHAT, 12)
    before = copy.deepcopy(messages)
    client.chat.completions.create(model=MODEL, messages=messages, max_tokens=300)
    sent = count_tokens(**server.requests[-1])
    assert sent <= 500
    assert records[-1].trimmed_tokens == count_tokens(messages, model=MODEL) - sent > 0
    assert messages == before


def test_responses_input_is_trimmed(watch, server, client):
    watch(auto_trim=True, context_limits={MODEL: 1_000})
    form = FORMATS["responses"]
    client.responses.create(model=MODEL, input=conversation(form, 12, loop=[[50]]), instructions=words(200))
    assert count_tokens(**server.requests[-1]) <= 800
    assert form.accepts(server.requests[-1]["input"])


def test_a_call_that_cannot_meet_the_budget_is_still_kept_within_the_window(watch, server, client, caplog):
    watch(auto_trim=True, context_limits={MODEL: 1_000})
    client.chat.completions.create(model=MODEL, messages=CHAT.system(words(850)) + conversation(CHAT, 12))
    assert 850 < count_tokens(**server.requests[-1]) <= 1_000
    assert "auto_trim cannot bring a call within its budget" in caplog.text


def test_thinking_from_a_trimmed_call_is_left_out_when_the_whole_history_goes_again(watch, server, client):
    model = "claude-fable-5-1"
    watch(auto_trim=True, context_limits={model: 2_000})
    messages = conversation(CHAT, 12)
    create = partial(client.chat.completions.create, model=model)
    large_tool = {"type": "function", "function": {"name": "plan", "description": words(600)}}
    create(messages=messages, tools=[large_tool])
    assert len(server.requests[-1]["messages"]) < len(messages)

    # This question is too large for the budget, but the whole history fits the limit.
    reply = {"role": "assistant", "content": "Yes."}
    thinking = [{"type": "thinking", "thinking": "Hm.", "signature": "c2ln"}]
    question = CHAT.user(words(1_250))
    create(messages=[*messages, {**reply, "thinking_blocks": thinking}, *question])
    assert server.requests[-1]["messages"] == [*messages, reply, *question]


@pytest.mark.parametrize(
    ("settings", "model", "messages"),
    [
        ({}, MODEL, conversation(CHAT, 30)),
        ({"auto_trim": True}, MODEL, conversation(CHAT, 1) + CHAT.tools({"lost": ""})[:1] + CHAT.user("Hi")),
        ({"auto_trim": True}, "unknown-model", conversation(CHAT, 30)),
        ({"auto_trim": True}, MODEL, conversation(CHAT, 30) + CHAT.user(words(2_000))),
    ],
    ids=["off by default", "within the budget", "unknown limit", "cannot fit"],
)
def test_the_call_goes_unchanged(watch, server, client, records, settings, model, messages):
    watch(context_limits={MODEL: 1_000}, **settings)
    client.chat.completions.create(model=model, messages=messages)
    assert server.requests[-1]["messages"] == messages
    assert records[-1].trimmed_tokens is None


def test_a_call_whose_history_the_provider_holds_goes_unchanged(watch, server, client):
    watch(auto_trim=True, context_limits={MODEL: 1_000})
    first = client.responses.create(model=MODEL, input="Hi")
    client.responses.create(model=MODEL, input=conversation(CHAT, 30), previous_response_id=first.id)
    assert server.requests[-1]["input"] == conversation(CHAT, 30)


@pytest.mark.parametrize(("threshold", "is_trimmed"), [(950, False), (5_000, True)])
def test_a_history_may_grow_to_a_threshold_that_the_provider_can_reach(
    watch, server, client, threshold, is_trimmed
):
    watch(auto_trim=True, context_limits={MODEL: 1_000})
    items = [*CHAT.user(words(850)), {"role": "assistant", "content": "Yes."}, *CHAT.user("And?")]
    compaction = {"context_management": [{"type": "compaction", "compact_threshold": threshold}]}
    client.responses.create(model=MODEL, input=items, extra_body=compaction)
    assert (server.requests[-1]["input"] != items) == is_trimmed


def test_a_summariser_is_shown_everything(watch):
    watch(auto_trim=True, context_limits={MODEL: 1_000})
    provider, messages = Provider(openai), conversation(CHAT, 12)
    with histwatch.side_call():
        provider.client().chat.completions.create(model=MODEL, messages=messages)
    assert provider.bodies[-1]["messages"] == messages


def test_a_refusal_sets_the_limit_of_that_server_alone(watch):
    watch(auto_trim=True)
    provider, messages = Provider(openai), conversation(CHAT, 12)
    small, large = (provider.client(base_url=f"http://{name}.invalid/v1") for name in ("small", "large"))
    provider.refusals = [(400, {"error": {"message": "This model's maximum context length is 500 tokens."}})]
    with pytest.raises(openai.BadRequestError):
        small.chat.completions.create(model=MODEL, messages=messages)
    for client in (large, small):
        client.chat.completions.create(model=MODEL, messages=messages)
    assert [body["messages"] == messages for body in provider.bodies] == [True, True, False]
