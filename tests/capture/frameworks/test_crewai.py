import json

import pytest

from support.scenario import (
    MEMORIES,
    MODEL,
    PEOPLE,
    SYSTEM,
    opening_hours,
    profile,
    progress,
    reply,
    system_prompt,
)
from support.server import count

pytest.importorskip("crewai")

from crewai import LLM, Agent, Crew, Memory, Task
from crewai.flow import ConversationConfig, ConversationState, Flow
from crewai.flow.conversational import RouterConfig
from crewai.knowledge.source.string_knowledge_source import StringKnowledgeSource
from crewai.tools import tool

IDS = {person: f"chat-{person}" for person in PEOPLE}


@pytest.fixture(autouse=True)
def storage(monkeypatch, tmp_path):
    monkeypatch.setenv("CREWAI_STORAGE_DIR", str(tmp_path))


def agent(stream=False, **options):
    llm = LLM(model=MODEL, stream=stream)
    tools = [tool("opening_hours")(opening_hours)]
    return Agent(role="Guide", goal="Plan the visit", backstory=SYSTEM, llm=llm, tools=tools, **options)


def schema_of(body):
    return body.get("response_format", {}).get("json_schema", {}).get("name")


@pytest.mark.parametrize("stream", [False, True])
def test_an_agent_with_tools_in_a_session(scenario, stream):
    def talk(person):
        guide = agent(stream, conversational=True)
        for turn, text in enumerate(scenario.turns(person), 1):
            guide.backstory = system_prompt(person, turn) + "\n"
            guide.handle_turn(text, session_id=IDS[person])

    scenario.run(talk)
    scenario.check(owner="crewai", ids=IDS, agent="Guide", memory=profile, state=progress)
    assert len(scenario.server.billed) == 24 + 5


@pytest.mark.parametrize("stream", [False, True])
def test_a_conversational_flow_that_routes_and_summarises(scenario, stream):
    def answer(body):
        if schema_of(body):
            return json.dumps({"intent": "converse"})
        if body["messages"][0]["content"] != SYSTEM:
            return "<summary>They plan a day.</summary>"
        return " ".join(f"Stop {len(body['messages'])}.{n} is worth an hour." for n in range(14))

    def talk(person):
        llm = LLM(model=MODEL, context_window_size=1024)

        @ConversationConfig(system_prompt=SYSTEM, llm=llm, router=RouterConfig(llm=LLM(model=MODEL)))
        class Chat(Flow[ConversationState]):
            pass

        chat = Chat()
        for text in scenario.turns(person):
            if stream:
                list(chat.stream_turn(text, session_id=IDS[person]))
            else:
                chat.handle_turn(text, session_id=IDS[person])

    scenario.server.reply = answer
    scenario.run(talk)
    routings = sum(bool(schema_of(body)) for body in scenario.server.requests)
    summaries = len(scenario.server.requests) - 24 - routings
    assert routings == 24 and summaries >= 2
    scenario.check(owner="crewai", ids=IDS, side_calls=routings + summaries)


def test_memory_is_found_and_keeping_it_makes_side_calls(scenario, tmp_path):
    answers = {
        "ExtractedMemories": {"memories": []},
        "QueryAnalysis": {"keywords": [], "suggested_scopes": [], "complexity": "simple"},
    }
    scenario.server.reply = lambda body: (
        json.dumps(answers[name]) if (name := schema_of(body)) else reply(body)
    )
    stores = {}
    for person in PEOPLE:
        stores[person] = Memory(llm=LLM(model=MODEL), storage=str(tmp_path / person))
        for text in MEMORIES[person]:
            stores[person].remember(text, scope="/", categories=[], importance=0.5)

    def talk(person):
        guide = agent(memory=stores[person], conversational=True)
        for text in scenario.turns(person):
            guide.handle_turn(text, session_id=IDS[person])

    def block(person, _):
        asked = (body["messages"][-1]["content"] for body in scenario.server.requests if "tools" in body)
        text = next(text for text in asked if MEMORIES[person][0] in text)
        return [text[text.index("# Memories from past conversations") :]]

    scenario.run(talk)
    side_calls = sum(bool(schema_of(body)) for body in scenario.server.requests)
    assert side_calls >= 24
    scenario.check(owner="crewai", ids=IDS, memory=block, side_calls=side_calls)


def test_a_crews_knowledge_is_retrieval_and_its_run_is_not_a_session(scenario):
    document = " ".join(MEMORIES["mira"])
    scenario.server.reply = lambda body: None if body.get("tools") else document  # the rewritten query
    guide = agent(knowledge_sources=[StringKnowledgeSource(content=document)])
    task = Task(description="Say what the visitor likes.", expected_output="One line", agent=guide)
    Crew(agents=[guide], tasks=[task]).kickoff()
    query, answer = scenario.telemetry.calls
    assert (query["call.kind"], answer["call.kind"]) == ("side", "main")
    assert (answer["history.owner"], answer["conversation.source"]) == ("crewai", "inferred")
    assert answer["tokens.part.retrieval"] == pytest.approx(count(document), rel=0.1)


def test_a_runs_inputs_stay_out_of_the_agents_label(scenario):
    researcher = Agent(
        role="{topic} Researcher", goal="Plan the visit", backstory=SYSTEM, llm=LLM(model=MODEL)
    )
    crew = Crew(
        agents=[researcher], tasks=[Task(description="Plan", expected_output="A plan", agent=researcher)]
    )
    crew.kickoff(inputs={"topic": "Jane's biopsy"})
    crew.copy().kickoff_for_each([{"topic": "Bob's debts"}])
    assert [call["label.agent"] for call in scenario.telemetry.calls] == ["{topic} Researcher"] * 2
