import pytest

from support import bedrock
from support.scenario import MEMORIES, MODEL, PEOPLE, SYSTEM, opening_hours, progress, reply
from support.scripted import Scripted

pytest.importorskip("strands")

from strands import Agent, tool
from strands.agent.conversation_manager import (
    SlidingWindowConversationManager,
    SummarizingConversationManager,
)
from strands.context_manager import ContextManager, Offload
from strands.memory import MemoryManager
from strands.memory.types import MemoryEntry
from strands.models import BedrockModel
from strands.models.openai import OpenAIModel
from strands.multiagent import GraphBuilder
from strands.session import FileSessionManager
from strands.vended_memory_stores.test_memory_store import TestMemoryStore

IDS = {person: f"session-{person}" for person in PEOPLE}


def agent(tools=(opening_hours,), system=SYSTEM, **options):
    tools = [tool(each) for each in tools]
    return Agent(
        OpenAIModel(model_id=MODEL), tools=tools, system_prompt=system, callback_handler=None, **options
    )


class Memories(TestMemoryStore):
    async def search(self, query, options=None):
        return [MemoryEntry(content=text) for text in MEMORIES[self.name]]


def test_a_stored_session_with_a_summary_and_a_new_agent_for_each_turn(scenario, tmp_path):
    def talk(person):
        for turn, text in enumerate(scenario.turns(person), 1):
            manager = SummarizingConversationManager(summary_ratio=0.6, preserve_recent_messages=2)
            session = FileSessionManager(IDS[person], str(tmp_path))
            system = f"{SYSTEM}\n\n{progress(person, turn)[0]}"
            guide = agent(name="guide", system=system, conversation_manager=manager, session_manager=session)
            if turn in (5, 9):
                manager.reduce_context(guide)
            guide(text)

    scenario.run(talk)
    scenario.check(owner="strands", ids=IDS, agent="guide", side_calls=4, state=progress)
    assert scenario.summary_tokens("mira") > 10
    assert {call["conversation.id"] for _, call in scenario.calls("mira", "side")} == {IDS["mira"]}


def test_a_context_manager_that_summarises(scenario):
    def talk(person):
        summarise = Offload.summarize("*").when(context_utilization=1000, preserve_recent=4)
        manager = ContextManager(strategies=[summarise], archive=False)
        guide = agent(name="guide", system=f"{SYSTEM}\n" * 42, context_manager=manager)
        for text in scenario.turns(person):
            guide(text)

    def asks_for_a_summary(body):
        return "Output only the summary" in str(body["messages"][-1])

    scenario.server.reply = lambda body: None if asks_for_a_summary(body) else reply(body)
    scenario.run(talk)
    summaries = sum(map(asks_for_a_summary, scenario.server.requests))
    assert summaries >= 2
    scenario.check(owner="strands", agent="guide", side_calls=summaries)
    assert scenario.summary_tokens("mira") > 10


def test_a_window_and_injected_memory_with_no_session(scenario):
    ids = {}

    async def talk(person):
        memory = MemoryManager([Memories(name=person, persist=False)], search_tool_config=False)
        window = SlidingWindowConversationManager(window_size=6)
        guide = agent(tools=(), name="guide", conversation_manager=window, memory_manager=memory)
        ids[person] = guide.session_id
        for text in scenario.turns(person):
            async for _ in guide.stream_async(text):
                pass

    def block(person, _turn):
        entries = [f'<entry source="{person}">{text}</entry>' for text in MEMORIES[person]]
        return ["\n".join(["<memory>", *entries, "</memory>"])]

    scenario.run(talk)
    scenario.check(owner="strands", ids=ids, agent="guide", memory=block)


def test_an_agent_run_by_a_tool_makes_side_calls(scenario):
    def opening_hours(place: str) -> str:
        """Ask the clerk."""
        return str(agent(tools=(), system="You know when every place opens.")(place))

    async def talk(person):
        guide = agent(tools=[opening_hours], name="guide")
        for text in scenario.turns(person):
            await guide.invoke_async(text)

    scenario.run(talk)
    scenario.check(owner="strands", agent="guide", side_calls=5)


def test_an_agent_rebuilt_from_the_apps_messages_keeps_its_conversation(scenario):
    def talk(person):
        messages = []
        for text in scenario.turns(person):
            guide = agent(messages=list(messages))
            guide(text)
            messages = guide.messages

    scenario.run(talk)
    scenario.check(owner="strands", source=None)


def test_each_agent_in_a_graph_has_its_own_curve_under_the_graphs_session(scenario, tmp_path):
    def talk(person):
        builder = GraphBuilder()
        for node in ("guide", "clerk"):
            builder.add_node(agent(tools=()), node)
        builder.add_edge("guide", "clerk")
        builder.set_session_manager(FileSessionManager(IDS[person], str(tmp_path)))
        graph = builder.build()
        for text in scenario.turns(person):
            graph(text)

    scenario.run(talk)
    scenario.check_curves("guide", "clerk")
    found = {(call["conversation.id"], call["code.file.path"]) for call in scenario.telemetry.calls}
    assert found == {(name, __file__) for name in IDS.values()}


def test_the_default_model_is_on_bedrock(watch, monkeypatch):
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "none")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "none")
    telemetry = watch()
    with Scripted() as server:
        server.answers = [bedrock.OPERATIONS["converse_stream"][1]]
        model = BedrockModel(endpoint_url=server.url, region_name="us-east-1")
        guide = Agent(model, name="guide", callback_handler=None)
        guide("Hi")
        guide("And then?")
    assert [call["turn.index"] for call in telemetry.calls] == [1, 2]
    for call in telemetry.calls:
        assert (call["conversation.id"], call["history.owner"]) == (guide.session_id, "strands")
        assert (call["label.agent"], call["code.file.path"]) == ("guide", __file__)
