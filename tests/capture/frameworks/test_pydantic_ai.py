import pytest

from support.scenario import (
    MODEL,
    PEOPLE,
    SYSTEM,
    opening_hours,
    profile,
    progress,
)

pytest.importorskip("pydantic_ai")

from pydantic_ai import Agent
from pydantic_ai.capabilities import ProcessHistory
from pydantic_ai.messages import ModelRequest, ModelResponse, TextPart, UserPromptPart


def agent(api="openai-chat", tools=(opening_hours,), **options):
    return Agent(f"{api}:{MODEL}", instructions=SYSTEM, tools=tools, **options)


def turn_starts(messages):
    return [i for i, m in enumerate(messages) if any(isinstance(part, UserPromptPart) for part in m.parts)]


async def whole(guide, text, **options):
    return (await guide.run(text, **options)).all_messages()


async def streamed(guide, text, **options):
    async with guide.run_stream(text, **options) as result:
        await result.get_output()
    return result.all_messages()


@pytest.mark.parametrize("api", ["openai-chat", "openai-responses"])
@pytest.mark.parametrize("run", [whole, streamed])
def test_a_trimmed_history_with_dynamic_instructions(scenario, run, api):
    def last_three_turns(messages):
        return messages[turn_starts(messages)[-3:][0] :]

    ids = {}

    async def talk(person):
        guide, history = agent(api, capabilities=[ProcessHistory(last_three_turns)]), []
        guide.instructions(lambda context: profile(*context.deps)[0])
        guide.instructions(lambda context: progress(*context.deps)[0])
        for turn, text in enumerate(scenario.turns(person), 1):
            history = await run(guide, text, message_history=history, deps=(person, turn))
        ids[person] = history[-1].conversation_id

    scenario.run(talk)
    scenario.check(owner="pydantic-ai", ids=ids, agent="guide", memory=profile, state=progress)
    assert scenario.calls("mira")[-1][1]["message.count"] < 12


def test_a_summarising_history_processor_makes_side_calls(scenario):
    summaries = []

    async def summarise(messages):
        starts = turn_starts(messages)
        if len(starts) < 6:
            return messages
        result = await agent(tools=()).run("Sum that up.", message_history=messages[: starts[-1]])
        summaries.append(result.output)
        summary = ModelRequest.user_text_prompt(f"Summary of the conversation so far: {result.output}")
        return [summary, *messages[starts[-1] :]]

    async def talk(person):
        guide, history = agent(capabilities=[ProcessHistory(summarise)]), []
        for text in scenario.turns(person):
            history = await whole(guide, text, message_history=history)

    scenario.run(talk)
    assert len(summaries) >= 4
    scenario.check(owner="pydantic-ai", side_calls=len(summaries))


def test_an_agent_run_by_a_tool_is_a_side_call_of_its_caller(scenario):
    async def opening_hours(place: str) -> str:
        return (await agent(tools=()).run(f"When does the {place} open?")).output

    async def talk(person):
        guide, history = agent(tools=[opening_hours]), []
        for text in scenario.turns(person):
            history = await whole(guide, text, message_history=history, conversation_id=person)

    scenario.run(talk)
    scenario.check(owner="pydantic-ai", ids=dict(zip(PEOPLE, PEOPLE, strict=True)), side_calls=5)
    assert {call["conversation.id"] for _, call in scenario.calls("mira", "side")} == {"mira"}


def test_a_history_rebuilt_by_the_app_is_not_a_new_conversation_each_turn(scenario):
    def talk(person):
        guide, rows = agent(tools=()), []
        for text in scenario.turns(person):
            history = [
                message
                for asked, answered in rows
                for message in (ModelRequest.user_text_prompt(asked), ModelResponse([TextPart(answered)]))
            ]
            rows.append((text, guide.run_sync(text, message_history=history).output))

    scenario.run(talk)
    scenario.check(owner="pydantic-ai", source=None, agent="guide")
