import asyncio
import contextlib
import json

import pytest

from support.scenario import (
    MODEL,
    SYSTEM,
    opening_hours,
    profile,
    progress,
    system_prompt,
)

pytest.importorskip("pipecat")

import httpx2
from anthropic import AsyncAnthropic
from pipecat.frames.frames import EndFrame, LLMMessagesAppendFrame, LLMUpdateSettingsFrame
from pipecat.pipeline.pipeline import Pipeline
from pipecat.pipeline.worker import PipelineWorker
from pipecat.processors.aggregators.llm_context import LLMContext
from pipecat.processors.aggregators.llm_response_universal import (
    LLMAssistantAggregatorParams,
    LLMContextAggregatorPair,
    LLMUserAggregatorParams,
)
from pipecat.services.anthropic.llm import AnthropicLLMService
from pipecat.services.openai.llm import OpenAILLMService
from pipecat.services.openai.responses.llm import OpenAIResponsesHttpLLMService
from pipecat.turns.types import UserTurnSpeculation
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

    def __init__(self, service=OpenAILLMService, llm=None, **assistant_options):
        self.llm = llm or service(
            api_key="stand-in", settings=service.Settings(model=MODEL, system_instruction=SYSTEM)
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
    async def talk(person):
        bot = Bot(
            service,
            enable_auto_context_summarization=True,
            auto_context_summarization_config=LLMAutoContextSummarizationConfig(max_unsummarized_messages=10),
        )
        async with bot.running():
            for turn, text in enumerate(scenario.turns(person), 1):
                settings = service.Settings(system_instruction=system_prompt(person, turn))
                await bot.worker.queue_frame(LLMUpdateSettingsFrame(delta=settings))
                await bot.hear(text)
                if turn == 6:
                    await bot.hear("Ask whether the caller is still there.", role="developer")

    scenario.run(talk)
    summaries = sum(not body.get("stream") for body in scenario.server.requests)
    assert summaries >= 2
    scenario.check(owner="pipecat", memory=profile, state=progress, side_calls=summaries)
    calls = [call for kind in ("main", "side") for _, call in scenario.calls("mira", kind)]
    assert len({call["conversation.id"] for call in calls}) == 1
    assert any(call.get("history.summary_tokens") for call in calls)


def test_a_speculative_reply_belongs_to_the_conversation(scenario):
    async def talk():
        async with Bot().running() as bot:
            await bot.hear("Hi")
            await bot.user._run_speculative_inference(UserTurnSpeculation(text="I would like to"))
            while len(scenario.telemetry.calls) < 2:
                await asyncio.sleep(0.01)

    asyncio.run(asyncio.wait_for(talk(), 60))
    first, second = scenario.telemetry.calls
    assert (second["conversation.id"], second["turn.index"]) == (first["conversation.id"], 2)


def test_the_anthropic_service_is_followed_too(watch):
    message = {
        "id": "msg",
        "type": "message",
        "role": "assistant",
        "model": "claude-haiku-4-5",
        "content": [],
    }
    events = [
        {"type": "message_start", "message": {**message, "usage": {"input_tokens": 90, "output_tokens": 0}}},
        {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
        {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": "Hello."}},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_stop"},
    ]
    stream = "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events)
    transport = httpx2.MockTransport(lambda _: httpx2.Response(200, text=stream))

    async def talk():
        client = AsyncAnthropic(api_key="stand-in", http_client=httpx2.AsyncClient(transport=transport))
        async with Bot(llm=AnthropicLLMService(api_key="stand-in", client=client)).running() as bot:
            await bot.hear("Hi")
            await bot.hear("And then?")

    telemetry = watch()
    asyncio.run(asyncio.wait_for(talk(), 60))
    first, second = telemetry.calls
    assert (second["conversation.id"], second["turn.index"]) == (first["conversation.id"], 2)
    assert (second["conversation.source"], second["history.owner"]) == ("framework", "pipecat")
