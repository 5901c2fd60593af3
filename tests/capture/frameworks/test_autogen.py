import asyncio
import gc
import inspect
import weakref

import pytest

from support.scenario import (
    MEMORIES,
    MODEL,
    SYSTEM,
    opening_hours,
    profile,
    progress,
    system_prompt,
)

pytest.importorskip("autogen_agentchat")

from autogen_agentchat.agents import AssistantAgent
from autogen_agentchat.teams import RoundRobinGroupChat, SelectorGroupChat
from autogen_core import CancellationToken
from autogen_core.memory import ListMemory, MemoryContent, MemoryQueryResult, UpdateContextResult
from autogen_core.model_context import BufferedChatCompletionContext, HeadAndTailChatCompletionContext
from autogen_core.models import SystemMessage
from autogen_ext.models.openai import OpenAIChatCompletionClient
from openai import AsyncOpenAI


def agent(name="guide", system=SYSTEM, **options):
    client = OpenAIChatCompletionClient(model=MODEL)
    return AssistantAgent(
        name, client, system_message=system, tools=[opening_hours], reflect_on_tool_use=True, **options
    )


def contents(person):
    return [MemoryContent(content=text, mime_type="text/plain") for text in MEMORIES[person]]


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    "context", [lambda: BufferedChatCompletionContext(6), lambda: HeadAndTailChatCompletionContext(2, 5)]
)
def test_a_trimmed_context(scenario, context, stream):
    async def talk(person):
        guide = agent(model_context=context(), model_client_stream=stream)
        for text in scenario.turns(person):
            await guide.run(task=text)

    scenario.run(talk)
    scenario.check(owner="autogen", agent="guide")
    assert scenario.calls("mira")[-1][1]["message.count"] < 10


def test_every_copy_of_list_memory_is_counted_and_the_pile_is_reported(scenario):
    def copies(person, turn):
        lines = [f"{number}. {text}" for number, text in enumerate(MEMORIES[person], 1)]
        return ["\n".join(["Relevant memory content (in chronological order):", *lines])] * turn

    async def talk(person):
        guide = agent(memory=[ListMemory(memory_contents=contents(person))])
        for text in scenario.turns(person):
            await guide.run(task=text)

    scenario.run(talk)
    scenario.check(owner="autogen", memory=copies)
    assert any(call.get("finding.repeated_content") for _, call in scenario.calls("mira"))


def test_memory_with_no_marker_is_found_by_provenance(scenario):
    class Unmarked(ListMemory):
        """Writes what RedisMemory writes."""

        async def update_context(self, model_context):
            await model_context.add_message(
                SystemMessage(content="\n\n".join(m.content for m in self.content))
            )
            return UpdateContextResult(memories=MemoryQueryResult(results=self.content))

    async def talk(person):
        guide = agent(memory=[Unmarked(memory_contents=contents(person))])
        for text in scenario.turns(person):
            await guide.run(task=text)

    scenario.run(talk)
    scenario.check(owner="autogen", memory=lambda person, turn: MEMORIES[person] * turn)


def test_an_agent_rebuilt_for_every_request_keeps_its_conversation(scenario):
    async def talk(person):
        saved = None
        for turn, text in enumerate(scenario.turns(person), 1):
            guide = agent(system=system_prompt(person, turn))
            if saved:
                await guide.load_state(saved)
            await guide.run(task=text)
            saved = await guide.save_state()

    scenario.run(talk)
    scenario.check(owner="autogen", source=None, memory=profile, state=progress)


def test_a_reset_starts_a_new_conversation_and_the_context_is_not_kept_alive(scenario):
    async def talk():
        guide = agent()
        await guide.run(task="Hi")
        await guide.run(task="And then?")
        await guide.on_reset(CancellationToken())
        await guide.run(task="Hi")
        return weakref.ref(guide.model_context)

    context = asyncio.run(talk())
    gc.collect()
    first, second, third = (
        (call["conversation.id"], call["turn.index"]) for call in scenario.telemetry.calls
    )
    assert (second, third[1]) == ((first[0], 2), 1)
    assert third[0] != first[0]
    assert context() is None


def test_the_consumer_of_a_stream_is_outside_the_conversation(scenario):
    async def talk():
        assert inspect.isasyncgen(agent().on_messages_stream([], CancellationToken()))
        async for event in agent(model_client_stream=True).run_stream(task="Hi"):
            if getattr(event, "content", None) == " minutes.":
                question = [{"role": "user", "content": "Something else"}]
                await AsyncOpenAI().chat.completions.create(model=MODEL, messages=question)

    asyncio.run(talk())
    assert sorted(call["history.owner"] for call in scenario.telemetry.calls) == ["app", "autogen"]


def test_choosing_a_speaker_is_a_side_call(scenario):
    scenario.server.reply = lambda body: None if body.get("tools") else "clerk"
    members = [agent(), agent("clerk")]
    team = SelectorGroupChat(members, OpenAIChatCompletionClient(model=MODEL), max_turns=1)
    asyncio.run(team.run(task="Hi"))
    assert [call["call.kind"] for call in scenario.telemetry.calls] == ["side", "main"]


def test_a_team_is_one_conversation_with_a_curve_for_each_member(scenario):
    async def talk(person):
        team = RoundRobinGroupChat([agent(), agent("clerk", "You check the guide's advice.")], max_turns=2)
        for text in scenario.turns(person):
            await team.run(task=text)

    scenario.server.reply = None
    scenario.run(talk)
    scenario.check_curves("guide", "clerk")


def test_a_team_that_is_reset_starts_a_new_conversation(scenario):
    async def talk():
        team = RoundRobinGroupChat([agent(), agent("clerk")], max_turns=2)
        await team.run(task="Hi")
        await team.reset()
        await team.run(task="Hi")

    asyncio.run(talk())
    first, second, third, fourth = (call["conversation.id"] for call in scenario.telemetry.calls)
    assert first == second != third == fourth
