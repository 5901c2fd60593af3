import asyncio
import contextlib

import pytest

from support.scenario import MEMORIES, MODEL, SYSTEM, opening_hours

pytest.importorskip("pipecat")

from pipecat.frames.frames import EndFrame, LLMMessagesAppendFrame
from pipecat.pipeline.pipeline import Pipeline
from pipecat.pipeline.worker import PipelineWorker
from pipecat.processors.aggregators.llm_context import LLMContext
from pipecat.processors.aggregators.llm_response_universal import (
    LLMAssistantAggregatorParams,
    LLMContextAggregatorPair,
    LLMUserAggregatorParams,
)
from pipecat.services.openai.llm import OpenAILLMService
from pipecat.services.openai.responses.llm import OpenAIResponsesHttpLLMService
from pipecat.turns.user_turn_strategies import ExternalUserTurnStrategies
from pipecat.utils.context.llm_context_summarization import LLMAutoContextSummarizationConfig
from pipecat.workers.runner import WorkerRunner


async def tool(params, place: str):
    """Give the opening hours of a place.

    Args:
        place: Its name.
    """
    await params.result_callback(opening_hours(place))


tool.__name__ = "opening_hours"


class Bot:
    """A real pipeline, with text in place of speech."""

    def __init__(self, service=OpenAILLMService, system=SYSTEM, **assistant_options):
        self.llm = service(
            api_key="stand-in", settings=service.Settings(model=MODEL, system_instruction=system)
        )
        self.user, self.assistant = LLMContextAggregatorPair(
            LLMContext(tools=[tool]),
            user_params=LLMUserAggregatorParams(user_turn_strategies=ExternalUserTurnStrategies()),
            assistant_params=LLMAssistantAggregatorParams(**assistant_options),
        )
        self.worker = PipelineWorker(Pipeline([self.user, self.llm, self.assistant]), enable_rtvi=False)
        self.replies = asyncio.Queue()

        @self.assistant.event_handler("on_assistant_turn_stopped")
        async def replied(_, message):
            if message.content:
                self.replies.put_nowait(message.content)

    @contextlib.asynccontextmanager
    async def running(self):
        runner = WorkerRunner(handle_sigint=False)
        await runner.add_workers(self.worker)
        task = asyncio.create_task(runner.run())
        yield self
        await self.worker.queue_frame(EndFrame())
        await task

    async def hear(self, text, role="user"):
        await self.worker.queue_frame(LLMMessagesAppendFrame([{"role": role, "content": text}], run_llm=True))
        await self.replies.get()


@pytest.mark.parametrize("service", [OpenAILLMService, OpenAIResponsesHttpLLMService])
def test_a_pipeline_that_summarises_and_prompts_an_idle_caller(scenario, service):
    def profile(person, _):
        return ["\n".join(["## User profile", *MEMORIES[person]])]

    async def talk(person):
        bot = Bot(
            service,
            f"{SYSTEM}\n\n{profile(person, 1)[0]}",
            enable_auto_context_summarization=True,
            auto_context_summarization_config=LLMAutoContextSummarizationConfig(max_unsummarized_messages=10),
        )
        async with bot.running():
            for turn, text in enumerate(scenario.turns(person), 1):
                await bot.hear(text)
                if turn == 6:
                    await bot.hear("Ask whether the caller is still there.", role="developer")

    scenario.run(talk)
    summaries = sum(not body.get("stream") for body in scenario.server.requests)
    assert summaries >= 2
    scenario.check(owner="pipecat", memory=profile, side_calls=summaries)
    calls = [call for kind in ("main", "side") for _, call in scenario.calls("mira", kind)]
    assert len({call["conversation.id"] for call in calls}) == 1
    assert any(call.get("history.summary_tokens") for call in calls)


def test_a_speculative_reply_belongs_to_the_conversation(scenario):
    from pipecat.turns.types import UserTurnSpeculation

    async def talk():
        async with Bot().running() as bot:
            await bot.hear("Hi")
            await bot.user._run_speculative_inference(UserTurnSpeculation(text="I would like to"))
            while len(scenario.telemetry.calls) < 2:
                await asyncio.sleep(0.01)

    asyncio.run(asyncio.wait_for(talk(), 60))
    first, second = scenario.telemetry.calls
    assert (second["conversation.id"], second["turn.index"]) == (first["conversation.id"], 2)
