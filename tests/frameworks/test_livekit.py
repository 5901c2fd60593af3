import asyncio
import gc
import weakref

import pytest

from support.scenario import (
    MODEL,
    SYSTEM,
    opening_hours,
    profile,
    progress,
    system_prompt,
)

pytest.importorskip("livekit.agents")

from livekit.agents import Agent, AgentSession, function_tool
from livekit.plugins import openai


class Guide(Agent):
    def __init__(self, **options):
        super().__init__(instructions=SYSTEM, **options)

    @function_tool
    async def opening_hours(self, place: str) -> str:
        """Give the opening hours of a place."""
        return opening_hours(place)


def new_session():
    """Text in and text out: no room, and no speech models."""
    return AgentSession(llm=openai.LLM(model=MODEL), vad=None, turn_handling={"turn_detection": "manual"})


def test_a_truncated_context_with_state_and_memory(scenario):
    async def talk(person):
        async with new_session() as session:
            await session.start(guide := Guide())
            for turn, text in enumerate(scenario.turns(person), 1):
                await guide.update_chat_ctx(guide.chat_ctx.copy().truncate(max_items=7))
                await guide.update_instructions(system_prompt(person, turn))
                await session.run(user_input=text)

    scenario.run(talk)
    scenario.check(owner="livekit", memory=profile, state=progress)
    assert scenario.calls("mira")[-1][1]["message.count"] < 12


def test_summaries_handoffs_and_idle_prompts_stay_in_one_conversation(scenario):
    async def talk(person):
        async with new_session() as session:
            await session.start(Guide())
            for turn, text in enumerate(scenario.turns(person), 1):
                await session.run(user_input=text)
                if turn == 3:
                    await session.generate_reply(instructions="Ask whether the caller is still there.")
                if turn == 4:
                    await session.say("One moment, please.")
                if turn in (5, 9):
                    context = session.current_agent.chat_ctx.copy(exclude_instructions=True)
                    session.update_agent(Guide(chat_ctx=await context._summarize(session.llm)))
                    await session._update_activity_atask

    scenario.run(talk)
    scenario.check(owner="livekit", side_calls=4)


def test_an_ended_session_is_not_kept_alive_and_its_id_is_not_reused(scenario):
    async def talk():
        async with new_session() as session:
            await session.start(Guide())
            await session.run(user_input="Hi")
        return weakref.ref(session)

    for _ in range(2):
        session = asyncio.run(talk())
        gc.collect()
        assert session() is None
    assert len({call["conversation.id"] for call in scenario.telemetry.calls}) == 2
