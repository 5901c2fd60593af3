import asyncio
import copy
import gc
import inspect
import pickle
import weakref

import pytest

pytest.importorskip("langchain_openai")

from langchain_core.caches import InMemoryCache
from langchain_core.documents import Document
from langchain_core.language_models import BaseChatModel, FakeListChatModel
from langchain_core.messages import AIMessage, AIMessageChunk, HumanMessage, SystemMessage, ToolMessage
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, ChatResult
from langchain_core.retrievers import BaseRetriever
from langchain_openai import ChatOpenAI

import histwatch
from histwatch._formats import langchain
from histwatch._model import Message, ToolCall, ToolResult
from support.transport import ANSWER, MESSAGES

SAID = "".join(ANSWER)


def usage(sent, made):
    return {"input_tokens": sent, "output_tokens": made, "total_tokens": sent + made}


class Unstreamed(BaseChatModel):
    """A model that touches no client."""

    model: str = "homemade"
    failure: str | None = None
    _llm_type = "homemade"

    def _generate(self, messages, stop=None, run_manager=None, **kwargs):
        if self.failure:
            raise RuntimeError(self.failure)
        return ChatResult(generations=[ChatGeneration(message=AIMessage(SAID, usage_metadata=usage(41, 7)))])


class Homemade(Unstreamed):
    def _stream(self, messages, stop=None, run_manager=None, **kwargs):
        for piece, used in zip(ANSWER, [usage(41, 1), None, usage(0, 6)], strict=True):
            yield ChatGenerationChunk(message=AIMessageChunk(piece, usage_metadata=used))


class Router(Unstreamed):
    inner: BaseChatModel

    def _generate(self, messages, stop=None, run_manager=None, **kwargs):
        return ChatResult(generations=[ChatGeneration(message=self.inner.invoke(messages))])


def chat_openai(provider):
    return ChatOpenAI(
        model="gpt-4o",
        api_key="none",
        base_url="http://model.invalid/v1",
        http_client=provider.client()._client,
        http_async_client=provider.client("AsyncOpenAI")._client,
    )


async def astreamed(model, config):
    return "".join([chunk.content async for chunk in model.astream(MESSAGES, config)])


MODELS = {
    "homemade": lambda _: Homemade(),
    "unstreamed": lambda _: Unstreamed(),
    "openai": chat_openai,
    "routed": lambda provider: Router(inner=chat_openai(provider)),
}
WAYS = {
    "invoke": lambda model, config: model.invoke(MESSAGES, config).content,
    "ainvoke": lambda model, config: asyncio.run(model.ainvoke(MESSAGES, config=config)).content,
    "batch": lambda model, config: model.batch([MESSAGES], config)[0].content,
    "stream": lambda model, config: "".join(c.content for c in model.stream(input=MESSAGES, config=config)),
    "astream": lambda model, config: asyncio.run(astreamed(model, config)),
}


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("model", MODELS)
def test_any_model_makes_one_record_with_the_id_in_its_config(model, way, provider, calls):
    assert WAYS[way](MODELS[model](provider), {"configurable": {"thread_id": 7}}) == SAID
    record = calls.only.record
    request = calls.only.request
    reply = calls.only.reply
    assert (record.conversation_id, record.conversation_source) == ("7", "framework")
    assert (request.items, calls.only.said, reply.input_tokens, reply.output_tokens) == (
        MESSAGES,
        SAID,
        41,
        7,
    )
    assert record.model == ("gpt-4o" if model in ("openai", "routed") else "homemade")


@pytest.mark.skipif(not hasattr(BaseChatModel, "_iter_v2_events"), reason="LangChain is too old")
@pytest.mark.filterwarnings("ignore:.*beta")
@pytest.mark.parametrize("model", ["homemade", "openai"])
def test_protocol_events_make_one_record(model, provider, calls):
    model = MODELS[model](provider)

    async def ask():
        return await (await model.astream_events(MESSAGES, version="v3"))

    assert str(model.stream_events(MESSAGES, version="v3").text) == asyncio.run(ask()).text == SAID
    assert [(call.said, call.reply.input_tokens) for call in calls] == [(SAID, 41)] * 2


def test_an_explicit_id_wins_over_the_configs(calls):
    with histwatch.conversation("mine"):
        Homemade().invoke("Hi", {"metadata": {"session_id": "theirs"}})
    assert calls.only.record.conversation_id == "mine"


def test_a_call_made_between_chunks_neither_claims_the_stream_nor_takes_its_id(provider, calls):
    stream = Homemade().stream("Hi", {"configurable": {"thread_id": "t"}})
    assert inspect.isgenerator(stream)
    next(stream)
    provider.client().chat.completions.create(model="gpt-4o", messages=MESSAGES)
    list(stream)
    assert [(c.record.model, c.record.conversation_source) for c in calls] == [
        ("gpt-4o", "inferred"),
        ("homemade", "framework"),
    ]


@pytest.mark.parametrize("ending", ["closed", "dropped"])
def test_an_unfinished_stream_is_recorded_once_and_keeps_nothing_alive(ending, calls):
    model = Homemade()
    stream, reference = model.stream("Hi"), weakref.ref(model)
    next(stream)
    if ending == "closed":
        stream.close()
    del stream, model
    gc.collect()
    assert (calls.only.said, reference()) == ("Gate 4 ", None)


def test_no_record_is_made_where_no_model_is_called(calls):
    model = Homemade(cache=InMemoryCache())
    model.invoke("Hi")
    calls.clear()
    model.invoke("Hi")
    model.stream("Never started").close()
    with pytest.raises(ValueError, match="Invalid input type"):
        next(model.stream(4))
    assert calls == []


def test_a_models_own_overflow_is_recorded(calls):
    with pytest.raises(RuntimeError, match="too long"):
        Homemade(failure="prompt is too long: 9 tokens > 4096 maximum").invoke("Hi")
    assert (calls.only.record.error, calls.only.record.window_limit) == ("RuntimeError", 4096)


def test_a_growing_history_is_one_conversation(calls):
    history = []
    for question in ("Where is gate 4?", "And gate 5?", "Is there a lift?"):
        history.append(HumanMessage(question))
        history.append(Homemade().invoke(history))
    assert [call.record.turn for call in calls] == [1, 2, 3]
    assert len({call.record.conversation_id for call in calls}) == 1


@pytest.mark.parametrize(
    ("message", "read"),
    [
        (SystemMessage("Hi", id="1"), Message("system", "Hi")),
        (HumanMessage(["a", {"type": "text", "text": "b"}]), Message("user", "a\nb")),
        (ToolMessage("found", tool_call_id="c1"), Message("tool", tool_results=(ToolResult("c1", "found"),))),
        (
            AIMessage(
                [{"type": "tool_use", "id": "c1"}], tool_calls=[{"id": "c1", "name": "f", "args": {"x": 1}}]
            ),
            Message("assistant", tool_calls=(ToolCall("c1", "f", '{"x":1}'),)),
        ),
    ],
)
def test_a_message_is_read(message, read):
    assert langchain.parse_item(message) == read


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy, lambda f: pickle.loads(pickle.dumps(f))])
def test_a_patched_method_can_be_copied_and_pickled(watch, duplicate):
    telemetry, model = watch(), FakeListChatModel(responses=["Hello"])
    asked = [[HumanMessage("Hi")]]
    assert duplicate(model.generate)(asked).generations[0][0].text == "Hello"
    assert duplicate(BaseChatModel.generate)(model, asked).generations[0][0].text == "Hello"
    assert len(telemetry.spans) == 2


def test_a_retrievers_lazy_result_is_left_for_the_app(watch):
    class Lazy(BaseRetriever):
        def _get_relevant_documents(self, query):
            return map(Document, "ab")

    watch()
    assert [document.page_content for document in Lazy().invoke("Which?")] == ["a", "b"]
