import json

import pytest

from support.scenario import MEMORIES, MODEL, PEOPLE, SYSTEM, opening_hours, reply, state

pytest.importorskip("agno")

from agno.agent import Agent
from agno.compaction import Compaction
from agno.db.in_memory import InMemoryDb
from agno.db.schemas import UserMemory
from agno.db.sqlite import SqliteDb
from agno.models.message import Message
from agno.models.openai import OpenAIChat
from agno.team import Team

IDS = {person: f"session-{person}" for person in PEOPLE}


def agent(name="guide", tools=(opening_hours,), **options):
    model = OpenAIChat(id=MODEL)
    return Agent(name=name, model=model, instructions=SYSTEM, tools=list(tools), telemetry=False, **options)


def summarising(body):
    if "response_format" in body:
        return json.dumps({"summary": f"The visitor plans a day, in {len(str(body))} letters.", "topics": []})
    return reply(body)


def session_state(person, turn):
    return dict(zip(("plan", "budget"), state(person, turn), strict=True))


def memory_block(person, _turn):
    lines = [f"- {text}" for text in MEMORIES[person]]
    return [
        "\n".join(["<memories_from_previous_interactions>", *lines, "</memories_from_previous_interactions>"])
    ]


@pytest.mark.parametrize("style", ["run", "run_stream", "arun", "arun_stream"])
def test_memories_state_and_a_session_summary(scenario, style):
    scenario.server.reply = summarising
    db = InMemoryDb()
    for person in PEOPLE:
        for text in MEMORIES[person]:
            db.upsert_user_memory(UserMemory(memory=text, user_id=person))

    def turns(person):
        guide = agent(
            db=db,
            add_history_to_context=True,
            num_history_runs=3,
            update_memory_on_run=True,
            enable_session_summaries=True,
            add_session_state_to_context=True,
        )
        for turn, text in enumerate(scenario.turns(person), 1):
            names = {"user_id": person, "session_id": IDS[person], "run_id": f"run-{person}-{turn}"}
            yield guide, {"input": text, "session_state": session_state(person, turn), **names}

    def run(person):
        for guide, turn in turns(person):
            guide.run(**turn)

    def run_stream(person):
        for guide, turn in turns(person):
            list(guide.run(**turn, stream=True))

    async def arun(person):
        for guide, turn in turns(person):
            await guide.arun(**turn)

    async def arun_stream(person):
        for guide, turn in turns(person):
            async for _ in guide.arun(**turn, stream=True):
                pass

    def state_block(person, turn):
        values = {**session_state(person, turn), "current_user_id": person, "current_session_id": IDS[person]}
        values["current_run_id"] = f"run-{person}-{turn}"
        return [f"<session_state>\n{values}\n</session_state>"]

    scenario.run({"run": run, "run_stream": run_stream, "arun": arun, "arun_stream": arun_stream}[style])
    scenario.check(
        owner="agno", ids=IDS, agent="guide", side_calls=48, memory=memory_block, state=state_block
    )
    assert scenario.summary_tokens("mira") > 10
    assert {call["conversation.id"] for call in scenario.telemetry.calls} == set(IDS.values())


def test_compaction(scenario, tmp_path):
    def talk(person):
        db = SqliteDb(db_file=str(tmp_path / f"{person}.db"))
        compaction = Compaction(compact_at_tokens=220, uncompacted_runs=1)
        guide = agent(db=db, add_history_to_context=True, num_history_runs=20, compaction=compaction)
        for text in scenario.turns(person):
            guide.run(text, session_id=IDS[person])

    scenario.run(talk)
    summaries = sum("tools" not in body for body in scenario.server.requests)
    assert summaries >= 2
    scenario.check(owner="agno", ids=IDS, side_calls=summaries)
    assert scenario.summary_tokens("mira") > 10


def test_a_teams_member_makes_side_calls(scenario):
    def delegate(body):
        last = body["messages"][-1]
        if body.get("tools") and last["role"] == "user" and "Check the opening" in last["content"]:
            return {
                "tool": "delegate_task_to_member",
                "arguments": {"member_id": "clerk", "task": "Look it up."},
            }
        return None

    def talk(person):
        members = [agent("clerk", tools=())]
        model = OpenAIChat(id=MODEL)
        team = Team(
            members, name="desk", model=model, db=InMemoryDb(), add_history_to_context=True, telemetry=False
        )
        for text in scenario.turns(person):
            team.run(text, session_id=IDS[person])

    scenario.server.reply = delegate
    scenario.run(talk)
    scenario.check(owner="agno", ids=IDS, agent="desk", side_calls=5)
    assert {call["label.agent"] for _, call in scenario.calls("mira", "side")} == {"clerk"}


def test_users_who_share_an_agent_with_no_session_are_kept_apart(scenario):
    guide = agent(tools=())

    async def talk(person):
        history = []
        for text in scenario.turns(person):
            history.append(Message(role="user", content=text))
            answer = await guide.arun(list(history))
            history.append(Message(role="assistant", content=answer.content))

    scenario.run(talk)
    scenario.check(owner="agno", source="inferred")


def test_a_member_that_keeps_a_history_has_its_own_curve(scenario):
    def delegate(body):
        last = body["messages"][-1]
        if body.get("tools") and last["role"] == "user":
            arguments = {"member_id": "clerk", "task": f"Advise on this: {last['content']}"}
            return {"tool": "delegate_task_to_member", "arguments": arguments}
        return None

    def talk(person):
        history = {"add_history_to_context": True, "num_history_runs": 20}
        members = [agent("clerk", tools=(), **history)]
        team = Team(
            members, name="desk", model=OpenAIChat(id=MODEL), db=InMemoryDb(), telemetry=False, **history
        )
        for text in scenario.turns(person):
            team.run(text, session_id=IDS[person])

    scenario.server.reply = delegate
    scenario.run(talk)
    scenario.check_curves("desk", "clerk")
