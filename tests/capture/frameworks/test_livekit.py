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

import aiohttp
from livekit import rtc
from livekit.agents import Agent, AgentSession, function_tool
from livekit.plugins import openai

from support.socket_server import SocketModel, serving


class Guide(Agent):
    def __init__(self, **options):
        super().__init__(instructions=SYSTEM, **options)

    @function_tool
    async def opening_hours(self, place: str) -> str:
        """Give the opening hours of a place."""
        return opening_hours(place)


class Cashier(Guide):
    pass


def new_session(llm=None):
    """Text in and text out: no room, and no speech models."""
    return AgentSession(
        llm=llm or openai.LLM(model=MODEL), vad=None, turn_handling={"turn_detection": "manual"}
    )


def test_a_truncated_context_with_state_and_memory(scenario):
    async def talk(person):
        async with new_session() as session:
            await session.start(guide := Guide())
            for turn, text in enumerate(scenario.turns(person), 1):
                await guide.update_chat_ctx(guide.chat_ctx.copy().truncate(max_items=7))
                await guide.update_instructions(system_prompt(person, turn))
                await session.run(user_input=text)

    scenario.run(talk)
    scenario.check(owner="livekit", agent="guide", memory=profile, state=progress)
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


async def talk_with_a_handoff(session, turns):
    await session.start(Guide())
    for turn, text in enumerate(turns, 1):
        await session.run(user_input=text)
        if turn == 5:
            session.update_agent(Cashier(chat_ctx=session.current_agent.chat_ctx))
            await session._update_activity_atask


def check_totals_and_agents(scenario):
    assert sorted(call["tokens.input"] for call in scenario.telemetry.calls) == sorted(scenario.server.billed)
    for turn, call in scenario.calls("mira"):
        assert call["label.agent"] == ("guide" if turn <= 5 else "cashier")


def test_responses_over_a_websocket(scenario):
    async def talk(person):
        llm = openai.responses.LLM(model=MODEL, base_url=url + "/v1/responses")
        async with aiohttp.ClientSession() as llm._ws._session, llm, new_session(llm) as session:
            await talk_with_a_handoff(session, scenario.turns(person))

    with serving(SocketModel(scenario.server)) as url:
        scenario.run(talk)
    assert any("previous_response_id" in body for body in scenario.server.requests)
    scenario.check(owner="livekit")
    check_totals_and_agents(scenario)


def realtime_model(url, http):
    return openai.realtime.RealtimeModel(
        base_url=url + "/v1", http_session=http, modalities=["text"], turn_detection=None
    )


def test_a_realtime_session(scenario):
    async def talk(person):
        async with aiohttp.ClientSession() as http, new_session(realtime_model(url, http)) as session:
            await talk_with_a_handoff(session, scenario.turns(person))

    with serving(SocketModel(scenario.server)) as url:
        scenario.run(talk)
    scenario.check(owner="livekit", mode="C")
    check_totals_and_agents(scenario)


def test_a_realtime_conversation_goes_on_after_a_reconnection_and_with_speech(scenario):
    model = SocketModel(scenario.server)
    speech = rtc.AudioFrame(bytes(4_800), sample_rate=24_000, num_channels=1, samples_per_channel=2_400)

    async def talk():
        async with aiohttp.ClientSession() as http, new_session(realtime_model(url, http)) as session:
            await session.start(guide := Guide())
            for text in ("Hi", "Check the opening hours of the museum.", "Thanks"):
                await session.run(user_input=text)
            reconnected = asyncio.Event()
            guide.realtime_llm_session.on("session_reconnected", lambda _: reconnected.set())
            await asyncio.to_thread(model.sockets[0].close, 1011)
            await reconnected.wait()
            await session.run(user_input="Are you there?")
            guide.realtime_llm_session.push_audio(speech)
            while len(scenario.telemetry.calls) < 6:
                await asyncio.sleep(0.01)

    with serving(model) as url:
        asyncio.run(asyncio.wait_for(talk(), 30))
    calls = scenario.telemetry.calls
    assert len(model.sockets) == 2
    assert [call["turn.index"] for call in calls] == [1, 2, 2, 3, 4, 5]
    assert len({call["conversation.id"] for call in calls}) == 1
