import asyncio

import pytest

pytest.importorskip("llama_index.llms.openai")

from llama_index.core.agent.workflow import AgentWorkflow, FunctionAgent
from llama_index.core.chat_engine import CondensePlusContextChatEngine, SimpleChatEngine
from llama_index.core.llms import ChatMessage
from llama_index.core.memory import (
    ChatSummaryMemoryBuffer,
    FactExtractionMemoryBlock,
    Memory,
    StaticMemoryBlock,
)
from llama_index.core.retrievers import BaseRetriever
from llama_index.core.schema import NodeWithScore, TextNode
from llama_index.core.workflow import Context
from llama_index.llms.openai import OpenAI

from support.scenario import MEMORIES, MODEL, PEOPLE, SYSTEM, opening_hours, reply, state

IDS = {person: f"session-{person}" for person in PEOPLE}
LEAFLETS = (
    "The castle is reached by two hundred steps from the market square, or by a lift behind the town hall.",
    "Lockers at the station take coins only, and the largest of them holds a suitcase and a rucksack.",
)


class Leaflets(BaseRetriever):
    def _retrieve(self, query_bundle):
        return [NodeWithScore(node=TextNode(text=text), score=1.0) for text in LEAFLETS]


def chats(scenario):
    return [body for body in scenario.server.requests if "messages" in body]


def test_an_agent_with_state_memory_blocks_and_fact_extraction(scenario):
    scenario.server.reply = lambda body: reply(body) if body.get("tools") else "<facts></facts>"
    llm = OpenAI(model=MODEL)
    agent = FunctionAgent(name="guide", llm=llm, tools=[opening_hours], system_prompt=SYSTEM)

    async def talk(person):
        blocks = [
            StaticMemoryBlock(name="known", static_content="\n".join(MEMORIES[person])),
            FactExtractionMemoryBlock(name="learnt", llm=llm),
        ]
        memory = Memory.from_defaults(IDS[person], token_limit=300, token_flush_size=90, memory_blocks=blocks)
        context = Context(agent)
        for turn, text in enumerate(scenario.turns(person), 1):
            await context.store.set("state", dict(enumerate(state(person, turn))))
            handler = agent.run(text, memory=memory, ctx=context)
            async for _ in handler.stream_events():
                pass
            await handler

    scenario.run(talk)

    def state_sent(person, turn):
        """The state wraps the user's message for one call only, so it is gone after a tool has run."""
        first = (person, turn) not in begun
        begun.add((person, turn))
        return [f"Current state:\n{dict(enumerate(state(person, turn)))}"] if first else []

    begun = set()
    extractions = sum(not body.get("tools") for body in chats(scenario))
    assert extractions >= 2
    scenario.check(
        owner="llamaindex",
        agent="guide",
        ids=IDS,
        side_calls=extractions,
        memory=lambda person, _: [
            "<memory>\n<known>\n" + "\n".join(MEMORIES[person]) + "\n</known>\n</memory>"
        ],
        state=state_sent,
    )
    for person in PEOPLE:
        assert {call["conversation.id"] for _, call in scenario.calls(person, "side")} == {IDS[person]}


@pytest.mark.parametrize("style", ["stream_chat", "achat"])
def test_an_engine_that_condenses_questions_and_pastes_unmarked_documents(scenario, style):
    def engine(person):
        return CondensePlusContextChatEngine.from_defaults(
            Leaflets(),
            llm=OpenAI(model=MODEL),
            memory=Memory.from_defaults(session_id=IDS[person], token_limit=200, token_flush_size=40),
            context_prompt=SYSTEM + "\n\n{context_str}",
        )

    def stream_chat(person):
        chat = engine(person)
        for text in scenario.turns(person):
            list(chat.stream_chat(text).response_gen)

    async def achat(person):
        chat = engine(person)
        for text in scenario.turns(person):
            await chat.achat(text)

    scenario.run({"stream_chat": stream_chat, "achat": achat}[style])
    scenario.check(owner="llamaindex", ids=IDS, side_calls=22, retrieval=lambda *_: LEAFLETS)


def test_a_summary_buffers_unmarked_summary_is_history(scenario):
    llm = OpenAI(model=MODEL)

    def talk(person):
        memory = ChatSummaryMemoryBuffer.from_defaults(llm=llm, chat_store_key=IDS[person], token_limit=120)
        chat = SimpleChatEngine.from_defaults(llm=llm, memory=memory)
        for text in scenario.turns(person):
            chat.chat(text)

    scenario.run(talk)

    assert len(chats(scenario)) > 24
    scenario.check(owner="llamaindex", ids=IDS, side_calls=len(chats(scenario)) - 24)
    assert scenario.calls("mira")[-1][1]["history.summary_tokens"] > 10


def test_one_engine_that_is_handed_each_users_history_does_not_merge_them(scenario):
    chat = SimpleChatEngine.from_defaults(llm=OpenAI(model=MODEL), system_prompt=SYSTEM)

    async def talk(person):
        history = []
        for text in scenario.turns(person):
            async with one_at_a_time:
                answer = await chat.achat(text, list(history))
            history += [ChatMessage(text), ChatMessage(answer.response, role="assistant")]

    one_at_a_time = asyncio.Lock()
    scenario.run(talk)
    scenario.check(owner="llamaindex", source="inferred")


def test_a_model_call_inside_a_workflows_tool_is_a_side_call(scenario):
    llm = OpenAI(model=MODEL)

    def opening_hours(place: str) -> str:
        """Ask the model."""
        return llm.complete(f"When is the {place} open?").text

    async def run():
        workflow = AgentWorkflow.from_tools_or_functions([opening_hours], llm=llm)
        await workflow.run("Check the opening hours of the museum.", memory=Memory.from_defaults("s"))

    asyncio.run(run())
    assert [call["call.kind"] for call in scenario.telemetry.calls] == ["main", "side", "main"]
    assert scenario.telemetry.calls[-1]["conversation.id"] == "s"
