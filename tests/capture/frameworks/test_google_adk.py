import asyncio
import contextlib
import json

import pytest

from support.scenario import MEMORIES, MODEL, PEOPLE, SYSTEM, opening_hours, reply, state
from support.scripted import Scripted, whole
from support.server import count

pytest.importorskip("google.adk")

import websockets.asyncio.client
from google.adk.agents import LiveRequestQueue, LlmAgent
from google.adk.apps.app import App, EventsCompactionConfig
from google.adk.integrations.openai import OpenAILlm
from google.adk.memory import BaseMemoryService
from google.adk.memory.base_memory_service import SearchMemoryResponse
from google.adk.memory.memory_entry import MemoryEntry
from google.adk.models import Gemini
from google.adk.runners import Runner
from google.adk.sessions import InMemorySessionService
from google.adk.tools import AgentTool, preload_memory
from google.genai import types

from support.socket_server import serving

IDS = {person: f"session-{person}" for person in PEOPLE}


def agent(name="guide", instruction=SYSTEM, tools=(opening_hours,), **options):
    return LlmAgent(
        name=name, model=OpenAILlm(model=MODEL), instruction=instruction, tools=list(tools), **options
    )


def runner(root, compaction=None, **options):
    app = App(name="town", root_agent=root, events_compaction_config=compaction)
    return Runner(app=app, session_service=InMemorySessionService(), auto_create_session=True, **options)


def said(text):
    return types.Content(role="user", parts=[types.Part(text=text)])


def talking_to(town, scenario, ids=IDS):
    async def talk(person):
        for text in scenario.turns(person):
            async for _ in town.run_async(user_id=person, session_id=ids[person], new_message=said(text)):
                pass

    return talk


class Memories(BaseMemoryService):
    async def add_session_to_memory(self, session):
        pass

    async def search_memory(self, *, app_name, user_id, query):
        return SearchMemoryResponse(memories=[MemoryEntry(content=said(text)) for text in MEMORIES[user_id]])


def memory_block(person, _turn):
    return [
        "The following content is from your previous conversations with the user.\n"
        "They may be useful for answering the user's current query.\n<PAST_CONVERSATIONS>\n",
        *MEMORIES[person],
        "\n</PAST_CONVERSATIONS>",
    ]


@pytest.mark.parametrize("style", ["run", "run_async"])
def test_compaction_preloaded_memory_and_state_in_the_instruction(scenario, style):
    guide = agent(instruction=SYSTEM + " {plan} {budget}", tools=[opening_hours, preload_memory])
    town = runner(
        guide, EventsCompactionConfig(compaction_interval=4, overlap_size=1), memory_service=Memories()
    )

    def turns(person):
        for turn, text in enumerate(scenario.turns(person), 1):
            values = dict(zip(("plan", "budget"), state(person, turn), strict=True))
            yield {
                "user_id": person,
                "session_id": IDS[person],
                "new_message": said(text),
                "state_delta": values,
            }

    def run(person):
        for turn in turns(person):
            list(town.run(**turn))

    async def run_async(person):
        for turn in turns(person):
            async for _ in town.run_async(**turn):
                pass

    scenario.run({"run": run, "run_async": run_async}[style])
    scenario.check(owner="google-adk", ids=IDS, agent="guide", side_calls=6, memory=memory_block, state=state)
    assert scenario.summary_tokens("mira") > count("The river ferry will take you past the old harbour") * 2
    assert {call["conversation.id"] for _, call in scenario.calls("mira", "side")} == {IDS["mira"]}


def test_a_transfer_keeps_the_conversation_and_its_turns(scenario):
    def transfer(body):
        is_guide = 'internal name is "guide"' in body["messages"][0]["content"]
        if is_guide and "Check the opening hours" in str(body["messages"][-1]):
            return {"tool": "transfer_to_agent", "arguments": {"agent_name": "clerk"}}
        return None if is_guide else reply(body)

    scenario.server.reply = transfer
    clerk = agent("clerk", "You are the clerk who knows when every place opens.")
    scenario.run(talking_to(runner(agent(tools=(), sub_agents=[clerk])), scenario))
    scenario.check(owner="google-adk", ids=IDS, agent={"guide", "clerk"})


def test_an_agent_used_as_a_tool_makes_side_calls(scenario):
    def ask_the_clerk(body):
        call = reply(body) if body.get("tools") else None
        return call and {"tool": "opening_hours", "arguments": {"request": call["arguments"]["place"]}}

    scenario.server.reply = ask_the_clerk
    clerk = agent("opening_hours", "You know when every place opens.", tools=())
    scenario.run(talking_to(runner(agent(tools=[AgentTool(clerk)])), scenario))
    scenario.check(owner="google-adk", ids=IDS, agent="guide", side_calls=5)
    sides = {(call["conversation.id"], call["label.agent"]) for _, call in scenario.calls("mira", "side")}
    assert sides == {(IDS["mira"], "opening_hours")}


def test_two_users_with_the_same_session_id_are_kept_apart(scenario):
    scenario.run(talking_to(runner(agent()), scenario, ids=dict.fromkeys(PEOPLE, "main")))
    scenario.check(owner="google-adk")


def gemini_runner(url, monkeypatch):
    monkeypatch.setenv("GOOGLE_API_KEY", "none")
    return runner(LlmAgent(name="guide", model=Gemini(model="gemini-2.5-flash", base_url=url)))


def check_two_turns(calls, mode):
    assert [(call["turn.index"], call["tokens.input"]) for call in calls] == [(1, 40), (2, 80)]
    for call in calls:
        assert (call["conversation.id"], call["label.agent"]) == ("visit", "guide")
        assert (call["history.owner"], call["history.mode"]) == ("google-adk", mode)
        assert call["code.file.path"] == __file__


def test_the_default_model_is_gemini(watch, monkeypatch):
    def answer(tokens):
        candidate = {"content": {"role": "model", "parts": [{"text": "Hello."}]}, "finishReason": "STOP"}
        return whole({"candidates": [candidate], "usageMetadata": {"promptTokenCount": tokens}})

    telemetry = watch()
    with Scripted() as server:
        server.answers = [answer(40), answer(80)]
        town = gemini_runner(server.url, monkeypatch)
        for text in ("Hi", "And then?"):
            list(town.run(user_id="mira", session_id="visit", new_message=said(text)))
    check_two_turns(telemetry.calls, "A")


def test_a_live_session(watch, monkeypatch):
    def model(socket):
        socket.recv()
        socket.send(json.dumps({"setupComplete": {}}).encode())
        for turn, _ in enumerate(socket, 1):
            socket.send(json.dumps({"serverContent": {"outputTranscription": {"text": "Hello."}}}).encode())
            end = {"serverContent": {"turnComplete": True}, "usageMetadata": {"promptTokenCount": 40 * turn}}
            socket.send(json.dumps(end).encode())

    async def talk():
        queue = LiveRequestQueue()
        queue.send_content(said("Hi"))
        town = gemini_runner(url, monkeypatch)
        events = town.run_live(user_id="mira", session_id="visit", live_request_queue=queue)
        async with contextlib.aclosing(events):
            await end_of_turn(events)
            queue.send_realtime(types.Blob(data=bytes(960), mime_type="audio/pcm;rate=16000"))
            await end_of_turn(events)

    async def end_of_turn(events):
        while not (await anext(events)).turn_complete:
            pass

    def without_tls(uri, **_):
        return websockets.asyncio.client.connect(uri.replace("wss:", "ws:"))

    monkeypatch.setattr("google.genai.live.ws_connect", without_tls)
    telemetry = watch()
    with serving(model) as url:
        asyncio.run(asyncio.wait_for(talk(), 60))
    check_two_turns(telemetry.calls, "C")
