import pytest

from support.scenario import MEMORIES, MODEL, PEOPLE, SYSTEM, opening_hours, progress

pytest.importorskip("agent_framework_openai")

from agent_framework import (
    Agent,
    AgentSession,
    CompactionProvider,
    ContextProvider,
    InMemoryHistoryProvider,
    Message,
    SummarizationStrategy,
)
from agent_framework.openai import OpenAIChatClient, OpenAIChatCompletionClient

IDS = {person: f"session-{person}" for person in PEOPLE}


def agent(client=OpenAIChatCompletionClient, tools=(opening_hours,), name="guide", **options):
    return Agent(client=client(model=MODEL), name=name, instructions=SYSTEM, tools=list(tools), **options)


def memories(person, _turn):
    return ["\n".join(["## Memories", *MEMORIES[person]])]


class Recall(ContextProvider):
    async def before_run(self, *, agent, session, context, state):
        visit = session.state["visit"]
        context.extend_instructions(self.source_id, "\n" + progress(*visit)[0])
        context.extend_messages(self.source_id, [Message("user", memories(*visit))])


def talking_to(guide, scenario, stream=False):
    async def talk(person):
        session = AgentSession(session_id=IDS[person])
        for turn, text in enumerate(scenario.turns(person), 1):
            session.state["visit"] = [person, turn]
            if stream:
                async for _ in guide.run(text, session=session, stream=True):
                    pass
            else:
                await guide.run(text, session=session)

    return talk


@pytest.mark.parametrize("stream", [False, True])
def test_a_summarised_history_with_memory_and_state_from_a_provider(scenario, stream):
    summarise = SummarizationStrategy(
        client=OpenAIChatCompletionClient(model=MODEL), target_count=3, threshold=5
    )
    history = InMemoryHistoryProvider(skip_excluded=True)
    compaction = CompactionProvider(after_strategy=summarise, history_source_id=history.source_id)
    guide = agent(context_providers=[history, compaction, Recall("recall")])

    scenario.run(talking_to(guide, scenario, stream))
    summaries = sum("tools" not in body for body in scenario.server.requests)
    assert summaries >= 4
    scenario.check(
        owner="agent-framework", ids=IDS, agent="guide", side_calls=summaries, memory=memories, state=progress
    )
    assert scenario.summary_tokens("mira") > 10
    assert {call["conversation.id"] for call in scenario.telemetry.calls} == set(IDS.values())


def test_the_default_client_leaves_the_history_with_the_provider(scenario):
    scenario.run(talking_to(agent(OpenAIChatClient), scenario))
    scenario.check(owner="agent-framework", ids=IDS, agent="guide")
    assert "previous_response_id" in scenario.server.requests[-1]


def test_an_agent_used_as_a_tool_makes_side_calls(scenario):
    clerk = agent(tools=(), name="clerk").as_tool(name="opening_hours", arg_name="place")
    scenario.run(talking_to(agent(tools=[clerk]), scenario))
    scenario.check(owner="agent-framework", ids=IDS, agent="guide", side_calls=5)
    assert {call["label.agent"] for _, call in scenario.calls("mira", "side")} == {"clerk"}
