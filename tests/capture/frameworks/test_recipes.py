"""Each recipe in docs/fixing.md, run as it is written, turns a climbing curve into a bounded one."""

import asyncio
import re
from pathlib import Path

import pytest

import histwatch
from histwatch import history
from support.scenario import MODEL, SYSTEM

WATERMARK = 700
UNCOUNTED_TOKENS = 120  # the tool's schema and the system prompt, where the hook does not see them
FILLER = "We would like to keep the walking short and to stop for coffee somewhere on the way."
QUESTIONS = [
    "I am allergic to walnuts.",
    *(
        f"Check the opening hours of the museum{turn}." if turn % 5 == 2 else f"Day {turn}. {FILLER} {FILLER}"
        for turn in range(24)
    ),
]


def opening_hours(place: str) -> str:
    """Give the opening hours of a place."""
    return f"The {place} is open from nine to five. " * 30


def recipe(heading, **names):
    """Run the recipes' shared sample and the one under this heading. Returns the names that they define."""
    page = (Path(__file__).parents[3] / "docs" / "fixing.md").read_text(encoding="utf-8")
    for title in ("## Recipes", f"### {heading}"):
        sample = re.search(r"```py\n(.*?)```", page.partition(f"\n{title}\n")[2], re.DOTALL)[1]
        exec(sample.replace("4_000", str(WATERMARK)), names)
    return names


def langgraph(with_recipe):
    from langchain.agents import create_agent
    from langgraph.checkpoint.memory import InMemorySaver

    parts = {"tools": [opening_hours], "checkpointer": InMemorySaver()}
    agent = recipe("LangGraph", **parts)["agent"] if with_recipe else create_agent(f"openai:{MODEL}", **parts)
    for text in QUESTIONS:
        state = agent.invoke({"messages": [("user", text)]}, {"configurable": {"thread_id": with_recipe}})
    assert state["messages"][0].content == QUESTIONS[0]


async def openai_agents(with_recipe):
    import agents
    from openai import AsyncOpenAI

    agents.set_tracing_disabled(True)
    model = agents.OpenAIResponsesModel(MODEL, AsyncOpenAI())
    agent = agents.Agent(
        "guide", instructions=SYSTEM, model=model, tools=[agents.function_tool(opening_hours)]
    )
    run_config = recipe("OpenAI Agents SDK")["run_config"] if with_recipe else None
    session = agents.SQLiteSession(f"chat-{with_recipe}")
    for text in QUESTIONS:
        await agents.Runner.run(agent, text, session=session, run_config=run_config)
    assert (await session.get_items())[0]["content"] == QUESTIONS[0]


async def pydantic_ai(with_recipe):
    from pydantic_ai import Agent

    tools = [opening_hours]
    agent = (
        recipe("pydantic-ai", tools=tools)["agent"] if with_recipe else Agent(f"openai:{MODEL}", tools=tools)
    )
    messages = []
    for text in QUESTIONS:
        messages = (await agent.run(text, message_history=messages, instructions=SYSTEM)).all_messages()


async def pipecat(with_recipe):
    from pipecat.frames.frames import EndFrame, LLMMessagesAppendFrame
    from pipecat.pipeline.pipeline import Pipeline
    from pipecat.pipeline.worker import PipelineWorker
    from pipecat.processors.aggregators import llm_response_universal as aggregators
    from pipecat.processors.aggregators.llm_context import LLMContext
    from pipecat.services.openai.llm import OpenAILLMService
    from pipecat.turns.user_turn_strategies import ExternalUserTurnStrategies
    from pipecat.workers.runner import WorkerRunner

    async def tool(params, place: str):
        """Give the opening hours of a place."""
        await params.result_callback(opening_hours(place))

    tool.__name__ = "opening_hours"
    settings = OpenAILLMService.Settings(model=MODEL, system_instruction=SYSTEM)
    llm = OpenAILLMService(api_key="stand-in", settings=settings)
    user, assistant = aggregators.LLMContextAggregatorPair(
        LLMContext(tools=[tool]),
        user_params=aggregators.LLMUserAggregatorParams(user_turn_strategies=ExternalUserTurnStrategies()),
    )
    replies = asyncio.Queue()

    @assistant.event_handler("on_assistant_turn_stopped")
    async def replied(_, message):
        if message.content:
            replies.put_nowait(message.content)

    if with_recipe:
        pipeline = recipe("Pipecat", user_aggregator=user, llm=llm, assistant_aggregator=assistant)[
            "pipeline"
        ]
    else:
        pipeline = Pipeline([user, llm, assistant])
    worker = PipelineWorker(pipeline, enable_rtvi=False)
    runner = WorkerRunner(handle_sigint=False)
    await runner.add_workers(worker)
    running = asyncio.create_task(runner.run())
    for text in QUESTIONS:
        await worker.queue_frame(LLMMessagesAppendFrame([{"role": "user", "content": text}], run_llm=True))
        await replies.get()
    await worker.queue_frame(EndFrame())
    await running


APPS = {"langgraph": langgraph, "agents": openai_agents, "pydantic_ai": pydantic_ai, "pipecat": pipecat}


@pytest.mark.parametrize("package", APPS)
def test_the_recipe_turns_a_climbing_curve_into_a_bounded_one(package, scenario, tmp_path, monkeypatch):
    pytest.importorskip(package)
    monkeypatch.chdir(tmp_path)  # for the compactor's store

    def main_calls(with_recipe):
        already = len(scenario.telemetry.calls)
        with histwatch.facts(allergy="walnuts"):
            running = APPS[package](with_recipe)
            if running:
                asyncio.run(asyncio.wait_for(running, 120))
        return [call for call in scenario.telemetry.calls[already:] if call["call.kind"] == "main"]

    before = main_calls(with_recipe=False)
    assert before[-1]["growth.shape"] == "linear"
    assert before[-1]["tokens.input"] > 3 * WATERMARK

    after = main_calls(with_recipe=True)
    assert len(after) == len(before)
    assert after[-1]["turn.index"] == len(QUESTIONS)
    assert after[-1]["growth.shape"] == "sawtooth"
    assert max(call["tokens.input"] for call in after) <= WATERMARK + UNCOUNTED_TOKENS
    assert "allergy: walnuts" in str(scenario.server.requests[-1])


def test_pydantic_ais_system_prompt_stays_first_and_any_tool_result_can_be_fetched():
    messages = pytest.importorskip("pydantic_ai.messages")
    from pydantic import BaseModel

    class Hours(BaseModel):
        text: str

    hours = Hours(text=opening_hours("museum"))
    past = [
        messages.ModelRequest([messages.SystemPromptPart(SYSTEM), messages.UserPromptPart("Hi")]),
        messages.ModelResponse([messages.ToolCallPart("opening_hours", {}, "call-1")]),
        messages.ModelRequest([messages.ToolReturnPart("opening_hours", hours, "call-1")]),
    ]
    for text in QUESTIONS:
        past.append(messages.ModelResponse([messages.TextPart("Yes.")]))
        past.append(messages.ModelRequest([messages.UserPromptPart(text)]))
    compactor = history.Compactor(model="qwen3.5", watermark=400, summarize=lambda _: "They spoke.", store={})
    result = compactor.compact(past)
    assert result.problem is None
    assert result.messages[:2] == [past[0], past[3]]
    assert "They spoke." in result.messages[2].parts[0].content
    assert [one.kind for one in result.messages[:5]] == ["request", "response"] * 2 + ["request"]
    assert hours.model_dump_json() in compactor.store.values()


def test_pipecats_signed_thoughts_leave_once_the_messages_before_them_change():
    context = pytest.importorskip("pipecat.processors.aggregators.llm_context")
    past = []
    for text in QUESTIONS:
        thought = context.LLMSpecificMessage(
            "anthropic", {"type": "thought", "text": "Hm.", "signature": "c2ln"}
        )
        past += [{"role": "user", "content": text}, thought, {"role": "assistant", "content": "Yes."}]
    assert history.trim(past, model="claude-fable-5-1", budget=10_000) == past
    kept = history.trim(past, model="claude-fable-5-1", budget=400)
    assert kept == [message for message in past if isinstance(message, dict)][-len(kept) :]
