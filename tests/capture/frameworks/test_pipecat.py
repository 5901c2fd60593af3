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
import websockets.asyncio.client
from anthropic import AsyncAnthropic
from google.genai.types import HttpOptions
from pipecat.frames.frames import EndFrame, InputAudioRawFrame, LLMMessagesAppendFrame, LLMUpdateSettingsFrame
from pipecat.pipeline.pipeline import Pipeline
from pipecat.pipeline.worker import PipelineWorker
from pipecat.processors.aggregators.llm_context import LLMContext
from pipecat.processors.aggregators.llm_response_universal import (
    LLMAssistantAggregatorParams,
    LLMContextAggregatorPair,
    LLMUserAggregatorParams,
)
from pipecat.services.anthropic.llm import AnthropicLLMService
from pipecat.services.aws.llm import AWSBedrockLLMService
from pipecat.services.google.gemini_live.llm import GeminiLiveLLMService
from pipecat.services.google.llm import GoogleLLMService
from pipecat.services.openai.llm import OpenAILLMService
from pipecat.services.openai.realtime.llm import OpenAIRealtimeLLMService
from pipecat.services.openai.responses.llm import OpenAIResponsesHttpLLMService, OpenAIResponsesLLMService
from pipecat.turns.types import UserTurnSpeculation
from pipecat.turns.user_turn_strategies import ExternalUserTurnStrategies
from pipecat.utils.context.llm_context_summarization import LLMAutoContextSummarizationConfig
from pipecat.workers.runner import WorkerRunner

from support import bedrock
from support.scripted import Scripted, streamed
from support.socket_server import SocketModel, serving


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


def test_responses_over_a_websocket_with_a_history_that_is_edited(scenario):
    async def talk(person):
        settings = OpenAIResponsesLLMService.Settings(model=MODEL, system_instruction=SYSTEM)
        llm = OpenAIResponsesLLMService(api_key="stand-in", ws_url=url + "/v1/responses", settings=settings)
        async with Bot(llm=llm).running() as bot:
            for turn, text in enumerate(scenario.turns(person), 1):
                if turn == 9:  # Pipecat then sends the whole history again
                    bot.user.context.set_messages(bot.user.context.get_messages()[4:])
                await bot.hear(text)

    with serving(SocketModel(scenario.server)) as url:
        scenario.run(talk)
    assert sum("previous_response_id" not in body for body in scenario.server.requests) == 4
    scenario.check(owner="pipecat")
    assert sorted(call["tokens.input"] for call in scenario.telemetry.calls) == sorted(scenario.server.billed)


def test_a_realtime_session_with_spoken_turns(scenario):
    async def talk(person):
        llm = OpenAIRealtimeLLMService(api_key="stand-in", base_url=url + "/v1/realtime")
        async with Bot(llm=llm).running() as bot:
            for turn, text in enumerate(scenario.turns(person), 1):
                if turn == 1:
                    await bot.hear(text)
                else:
                    await bot.worker.queue_frame(InputAudioRawFrame(bytes(960), 24_000, num_channels=1))
                    await bot.replies.get()

    with serving(SocketModel(scenario.server)) as url:
        scenario.run(talk)
    scenario.check(owner="pipecat", mode="C")
    assert sorted(call["tokens.input"] for call in scenario.telemetry.calls) == sorted(scenario.server.billed)


def check_two_turns(telemetry, make_service, totals):
    async def talk():
        async with Bot(llm=make_service()).running() as bot:
            await bot.hear("Hi")
            await bot.hear("And then?")

    asyncio.run(asyncio.wait_for(talk(), 60))
    calls = telemetry.calls
    assert [(call["turn.index"], call["tokens.input"]) for call in calls] == list(enumerate(totals, 1))
    assert len({call["conversation.id"] for call in calls}) == 1
    assert {(call["conversation.source"], call["history.owner"]) for call in calls} == {
        ("framework", "pipecat")
    }


def test_the_bedrock_service(watch, monkeypatch):
    _, answer = bedrock.OPERATIONS["converse_stream"]
    keys = {"aws_access_key": "none", "aws_secret_key": "none", "aws_region": "us-east-1"}
    with Scripted() as server:
        server.answers = [answer, answer]
        monkeypatch.setenv("AWS_ENDPOINT_URL", server.url)
        check_two_turns(watch(), lambda: AWSBedrockLLMService(**keys), totals=[41, 41])


def test_the_gemini_service(watch):
    def answer(tokens):
        candidate = {"content": {"role": "model", "parts": [{"text": "Hello."}]}, "finishReason": "STOP"}
        return streamed([{"candidates": [candidate], "usageMetadata": {"promptTokenCount": tokens}}])

    with Scripted() as server:
        server.answers = [answer(40), answer(50)]
        options = HttpOptions(base_url=server.url)
        check_two_turns(
            watch(), lambda: GoogleLLMService(api_key="none", http_options=options), totals=[40, 50]
        )


def test_a_gemini_live_session(watch, monkeypatch):
    def model(socket):
        socket.recv()
        socket.send(json.dumps({"setupComplete": {}}).encode())
        for turn in (1, 2):
            socket.recv()
            said = {"outputTranscription": {"text": "Hello."}}
            socket.send(json.dumps({"serverContent": said}).encode())
            end = {"serverContent": {"turnComplete": True}, "usageMetadata": {"promptTokenCount": 40 * turn}}
            socket.send(json.dumps(end).encode())
        list(socket)  # whatever else Pipecat sends gets no answer

    async def talk():
        llm = GeminiLiveLLMService(api_key="none", http_options=HttpOptions(base_url=url))
        async with Bot(llm=llm).running() as bot:
            await bot.hear("Hi")
            await bot.worker.queue_frame(InputAudioRawFrame(bytes(960), 16_000, num_channels=1))
            await bot.replies.get()

    def without_tls(uri, **_):
        return websockets.asyncio.client.connect(uri.replace("wss:", "ws:"))

    monkeypatch.setattr("google.genai.live.ws_connect", without_tls)
    telemetry = watch()
    with serving(model) as url:
        asyncio.run(asyncio.wait_for(talk(), 30))
    calls = telemetry.calls
    assert [(call["turn.index"], call["tokens.input"]) for call in calls] == [(1, 40), (2, 80)]
    assert len({call["conversation.id"] for call in calls}) == 1
    assert {(call["history.owner"], call["history.mode"]) for call in calls} == {("pipecat", "C")}
