import asyncio
import inspect

import pytest

import histwatch
from support.scenario import (
    MODEL,
    PEOPLE,
    SYSTEM,
    opening_hours,
    profile,
    progress,
    reply,
    system_prompt,
)

pytest.importorskip("agents")

import agents
from agents import Agent, OpenAIChatCompletionsModel, OpenAIResponsesModel, Runner, SQLiteSession
from openai import AsyncOpenAI

agents.set_tracing_disabled(True)

IDS = {person: f"chat-{person}" for person in PEOPLE}


def agent(instructions=SYSTEM, model=OpenAIResponsesModel, name="guide", **options):
    options.setdefault("tools", [agents.function_tool(opening_hours)])
    return Agent(name=name, instructions=instructions, model=model(MODEL, AsyncOpenAI()), **options)


async def streamed(*args, **options):
    result = Runner.run_streamed(*args, **options)
    async for _ in result.stream_events():
        pass
    return result


@pytest.mark.parametrize("model", [OpenAIResponsesModel, OpenAIChatCompletionsModel])
@pytest.mark.parametrize("run", [Runner.run, streamed])
def test_a_windowed_session_with_state_and_memory(scenario, run, model):
    def last_three_turns(history, new):
        starts = [i for i, item in enumerate(history) if item.get("role") == "user"]
        return history[starts[-3] if len(starts) > 3 else 0 :] + new

    async def talk(person):
        guide, session = agent(lambda run, _: system_prompt(*run.context), model), SQLiteSession(IDS[person])
        config = agents.RunConfig(session_input_callback=last_three_turns)
        for turn, text in enumerate(scenario.turns(person), 1):
            await run(guide, text, session=session, context=(person, turn), run_config=config)

    scenario.run(talk)
    scenario.check(owner="openai-agents", ids=IDS, agent="guide", memory=profile, state=progress)
    assert scenario.calls("mira")[-1][1]["message.count"] < 12


def test_history_held_by_the_provider_is_followed(scenario):
    async def talk(person):
        guide, previous = agent(), None
        for text in scenario.turns(person):
            previous = (await Runner.run(guide, text, previous_response_id=previous)).last_response_id

    scenario.run(talk)
    scenario.check(owner="openai-agents", source=None)
    assert scenario.calls("theo")[-1][1]["history.server_tokens"] > 300


def test_with_no_session_the_conversation_is_inferred(scenario):
    async def talk(person):
        guide, items = agent(), []
        for text in scenario.turns(person):
            items = (await Runner.run(guide, [*items, {"role": "user", "content": text}])).to_input_list()

    scenario.run(talk)
    scenario.check(owner="openai-agents", source="inferred")


@pytest.mark.parametrize("nested", [False, True])
def test_a_handoff_stays_in_the_turn(scenario, nested):
    def hand_over(body):
        if "transfer_to_clerk" in str(body["tools"]) and "opening hours" in str(body["input"][-1]):
            return {"tool": "transfer_to_clerk"}
        return None

    async def talk(person):
        clerk = agent("You are the clerk who knows when every place opens.", name="clerk", tools=[])
        guide, session = agent(tools=[], handoffs=[clerk]), SQLiteSession(IDS[person])
        config = agents.RunConfig(nest_handoff_history=nested)
        for text in scenario.turns(person):
            await Runner.run(guide, text, session=session, run_config=config)

    scenario.server.reply = hand_over
    scenario.run(talk)
    scenario.check(owner="openai-agents", ids=IDS, agent={"guide", "clerk"})
    assert len(scenario.server.billed) == 24 + 5


def test_guardrails_and_agents_used_as_tools_are_side_calls(scenario):
    @agents.input_guardrail
    async def on_topic(context, _, items):
        await Runner.run(agent(tools=[]), items)  # the same prompt, so the wire cannot tell
        return agents.GuardrailFunctionOutput(None, False)

    def ask_the_clerk(body):
        return reply(body) and {"tool": "opening_hours", "arguments": {"input": "When does it open?"}}

    async def talk(person):
        clerk = agent(tools=[]).as_tool("opening_hours", "Ask the clerk.")
        guide, session = agent(tools=[clerk], input_guardrails=[on_topic]), SQLiteSession(IDS[person])
        for text in scenario.turns(person):
            await Runner.run(guide, text, session=session)

    scenario.server.reply = ask_the_clerk
    scenario.run(talk)
    scenario.check(owner="openai-agents", ids=IDS, side_calls=24 + 5)
    assert {call["conversation.id"] for _, call in scenario.calls("mira", "side")} == {IDS["mira"]}


def test_a_session_that_summarises_with_an_agent_makes_side_calls(scenario):
    class Summarising(SQLiteSession):
        made = 0

        async def add_items(self, items):
            await super().add_items(items)
            history = await self.get_items()
            if len(history) > 10 and history[-1].get("role") == "assistant":
                Summarising.made += 1
                result = await Runner.run(agent(tools=[]), [*history, {"role": "user", "content": "Recap."}])
                await self.clear_session()
                summary = {"role": "system", "content": f"Conversation summary: {result.final_output}"}
                await super().add_items([summary])

    async def talk(person):
        guide, session = agent(), Summarising(IDS[person])
        for text in scenario.turns(person):
            await Runner.run(guide, text, session=session)

    scenario.run(talk)
    assert Summarising.made >= 4
    scenario.check(owner="openai-agents", ids=IDS, side_calls=Summarising.made)


def test_an_explicit_id_wins_and_nothing_outlasts_the_run(scenario):
    async def talk():
        with histwatch.conversation("mine"):
            await Runner.run(agent(), "Hi", session=SQLiteSession("theirs"))
        await streamed(agent(), "Hi", session=SQLiteSession("theirs"))
        await AsyncOpenAI().responses.create(model=MODEL, input="Something else")

    asyncio.run(talk())
    calls = scenario.telemetry.calls
    assert [call["conversation.source"] for call in calls[:2]] == ["explicit", "framework"]
    assert (calls[2]["history.owner"], calls[2]["conversation.id"] != "theirs") == ("app", True)
    assert inspect.iscoroutinefunction(agents.run.AgentRunner.run)


def test_a_session_whose_id_comes_late_is_named_from_its_second_run(scenario):
    class Late(SQLiteSession):
        """As OpenAIConversationsSession does, it refuses to give its id until it has been used."""

        used = False

        async def get_items(self, limit=None):
            self.used = True
            return await super().get_items(limit)

        def __getattribute__(self, name):
            if name == "session_id" and not self.used:
                raise ValueError("Session ID not yet available.")
            return super().__getattribute__(name)

    async def talk():
        session = Late("late")
        for text in ("Hi", "And then?"):
            await Runner.run(agent(), text, session=session)

    asyncio.run(talk())
    seen = [(call["conversation.source"], call["turn.index"]) for call in scenario.telemetry.calls]
    assert seen == [("inferred", 1), ("framework", 2)]
