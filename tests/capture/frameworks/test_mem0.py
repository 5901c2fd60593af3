import json
import os
import tempfile

import openai
import pytest

from support.scenario import MEMORIES, MODEL, PEOPLE, SYSTEM, opening_hours, reply
from support.server import count

_home = tempfile.TemporaryDirectory()  # mem0 writes its config when it is imported
os.environ["MEM0_DIR"] = _home.name
mem0 = pytest.importorskip("mem0")

TOOLS = [{"type": "function", "function": {"name": "opening_hours", "parameters": {"type": "object"}}}]


@pytest.fixture
def config(scenario, tmp_path):
    scenario.server.reply = lambda body: '{"memory": []}' if body.get("response_format") else reply(body)
    return lambda name: {
        "llm": {"provider": "openai", "config": {"model": MODEL}},
        "vector_store": {"provider": "qdrant", "config": {"path": str(tmp_path / name)}},
        "history_db_path": str(tmp_path / f"{name}.db"),
    }


def known(person):
    return [{"role": "user", "content": text} for text in MEMORIES[person]]


def test_unmarked_memories_in_a_streaming_tool_loop_with_a_window(scenario, config):
    stores = {person: mem0.Memory.from_config(config(person)) for person in PEOPLE}
    client = openai.OpenAI()

    def answer(messages):
        with client.chat.completions.stream(model=MODEL, messages=messages) as stream:
            return stream.get_final_completion().choices[0].message.content

    def talk(person):
        store, turns = stores[person], []
        store.add(known(person), user_id=person, infer=False)
        for text in scenario.turns(person):
            found = store.search(text, filters={"user_id": person}, threshold=0)["results"]
            system = {"role": "system", "content": "\n".join([SYSTEM, *(f"- {m['memory']}" for m in found)])}
            turn = [{"role": "user", "content": text}]
            sent = [system, *(message for earlier in turns[-4:] for message in earlier)]
            if text.startswith("Check"):
                asked = client.chat.completions.create(model=MODEL, messages=sent + turn, tools=TOOLS)
                call = asked.choices[0].message
                result = {
                    "role": "tool",
                    "tool_call_id": call.tool_calls[0].id,
                    "content": opening_hours("hall"),
                }
                turn += [call.to_dict(), result]
            turn.append({"role": "assistant", "content": answer(sent + turn)})
            turns.append(turn)
            store.add([turn[0], turn[-1]], user_id=person)

    scenario.run(talk)
    scenario.check(
        owner="app",
        mode="B",
        source="inferred",
        side_calls=24,
        memory=lambda person, _: [f"- {text}" for text in MEMORIES[person]],
    )


def test_async_results_pasted_as_json_are_memory_and_adding_is_a_side_call(scenario, config):
    pasted = {}

    async def talk(person):
        store = mem0.AsyncMemory.from_config(config(person))
        await store.add(known(person), user_id=person, infer=False)
        pasted[person] = json.dumps((await store.get_all(filters={"user_id": person}))["results"])
        messages = [{"role": "user", "content": f"{pasted[person]}\n\nWhere should I eat?"}]
        async with openai.AsyncOpenAI() as client:
            await client.chat.completions.create(model=MODEL, messages=messages)
        await store.add("I have taken up the cello.", user_id=person)

    scenario.run(talk)

    for person in PEOPLE:
        ((_, call),) = scenario.calls(person)
        assert call["tokens.part.memory"] == pytest.approx(count(pasted[person]), rel=0.02)
        assert len(scenario.calls(person, "side")) == 1
