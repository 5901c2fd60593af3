import asyncio
import json
import sys
import uuid

import pytest

pytest.importorskip("deepagents")

from deepagents import create_deep_agent
from deepagents.backends import FilesystemBackend
from deepagents.middleware import SummarizationMiddleware as DeepSummarization
from langchain.agents import create_agent
from langchain.agents.middleware import SummarizationMiddleware, dynamic_prompt
from langchain_core.chat_history import InMemoryChatMessageHistory
from langchain_core.documents import Document
from langchain_core.messages import trim_messages
from langchain_core.prompts import ChatPromptTemplate
from langchain_core.retrievers import BaseRetriever
from langchain_core.runnables import RunnableLambda, RunnableParallel, RunnablePassthrough
from langchain_core.runnables.history import RunnableWithMessageHistory
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.store.memory import InMemoryStore

import histwatch
from support.scenario import MEMORIES, MODEL, PEOPLE, SYSTEM, opening_hours, state
from support.server import count

IDS = {person: f"thread-{person}" for person in PEOPLE}
GUIDE = (
    "The museum has a lift to every floor, lends folding stools, and is free on the first Friday of a month.",
    "Trams leave the station every eight minutes.\nA day ticket also covers the ferry across the river.",
)


def thread(name):
    return {"configurable": {"thread_id": name}}


def said(text):
    return {"messages": [{"role": "user", "content": text}]}


def state_block(person, turn):
    return "Current state:\n" + "\n".join(state(person, turn))


class Guide(BaseRetriever):
    def _get_relevant_documents(self, query):
        return [Document(text) for text in GUIDE]


@pytest.mark.parametrize("style", ["invoke", "astream"])
def test_an_agent_that_summarises_and_pastes_unmarked_memories(scenario, style):
    store, turn = InMemoryStore(), {}
    for person in PEOPLE:
        for key, text in enumerate(MEMORIES[person]):
            store.put((person,), str(key), {"text": text})

    @dynamic_prompt
    def prompt(request):
        person = request.runtime.context["person"]
        recalled = " ".join(item.value["text"] for item in request.runtime.store.search((person,)))
        return f"{SYSTEM}\n\n{recalled}\n\n{state_block(person, turn[person])}"

    model = ChatOpenAI(model=MODEL)
    summariser = SummarizationMiddleware(model, trigger=("messages", 10), keep=("messages", 3))
    agent = create_agent(
        model, [opening_hours], middleware=[summariser, prompt], checkpointer=InMemorySaver(), store=store
    )

    def invoke(person):
        for number, text in enumerate(scenario.turns(person), 1):
            turn[person] = number
            agent.invoke(said(text), thread(IDS[person]), context={"person": person})

    async def astream(person):
        for number, text in enumerate(scenario.turns(person), 1):
            turn[person] = number
            options = {"context": {"person": person}, "stream_mode": "messages"}
            async for _ in agent.astream(said(text), thread(IDS[person]), **options):
                pass

    scenario.run({"invoke": invoke, "astream": astream}[style])

    summaries = sum("tools" not in body for body in scenario.server.requests)
    assert summaries >= 4
    scenario.check(
        owner="langgraph",
        ids=IDS,
        side_calls=summaries,
        memory=lambda person, _: MEMORIES[person],
        state=lambda person, turn: [state_block(person, turn)],
    )
    for person in PEOPLE:
        assert {call["conversation.id"] for _, call in scenario.calls(person, "side")} == {IDS[person]}
        assert scenario.calls(person)[-1][1]["history.summary_tokens"] > 0
    assert not any("label.agent" in call for _, call in scenario.calls("mira"))


@pytest.mark.filterwarnings("ignore:.*deprecated")
def test_a_streaming_chain_with_message_history_a_window_and_a_retriever(scenario):
    histories = {name: InMemoryChatMessageHistory() for name in IDS.values()}
    window = trim_messages(max_tokens=4, token_counter=len, start_on="human")
    chain = (
        RunnablePassthrough.assign(
            notes=lambda given: "\n\n".join(d.page_content for d in Guide().invoke(given["text"])),
            past=lambda given: window.invoke(given["past"]),
        )
        | ChatPromptTemplate(
            [("system", SYSTEM + "\n\n{notes}"), ("placeholder", "{past}"), ("user", "{text}")]
        )
        | ChatOpenAI(model=MODEL)
    )
    chat = RunnableWithMessageHistory(
        chain,
        lambda session_id: histories[session_id],
        input_messages_key="text",
        history_messages_key="past",
    )

    def talk(person):
        for text in scenario.turns(person):
            list(chat.stream({"text": text}, {"configurable": {"session_id": IDS[person]}}))

    scenario.run(talk)
    scenario.check(owner="langchain", ids=IDS, retrieval=lambda *_: GUIDE)


def test_a_chain_with_an_id_but_no_history_of_its_own_leaves_the_app_as_owner(scenario):
    name = uuid.uuid4()
    RunnableLambda(lambda text: ChatOpenAI(model=MODEL).invoke(text)).invoke("Hi", thread(name))
    (call,) = scenario.telemetry.calls
    assert (call["conversation.id"], call["history.owner"]) == (str(name), "app")


def test_an_explicit_id_wins_and_the_owner_stays(scenario):
    agent = create_agent(ChatOpenAI(model=MODEL), checkpointer=InMemorySaver())
    with histwatch.conversation("mine"):
        agent.invoke(said("Hi"), thread(7))
    (call,) = scenario.telemetry.calls
    assert (call["conversation.id"], call["conversation.source"]) == ("mine", "explicit")
    assert call["history.owner"] == "langgraph"


def test_a_model_call_inside_a_tool_is_a_side_call(scenario):
    model = ChatOpenAI(model=MODEL)

    def opening_hours(place: str) -> str:
        """Ask another agent."""
        return create_agent(model).invoke(said(f"When is the {place} open?"))["messages"][-1].text

    agent = create_agent(model, [opening_hours], checkpointer=InMemorySaver())
    agent.invoke(said("Check the opening hours of the museum."), thread("t"))
    found = [(call["conversation.id"], call["call.kind"]) for call in scenario.telemetry.calls]
    assert found == [("t", "main"), ("t", "side"), ("t", "main")]


@pytest.mark.parametrize("paste", [json.dumps, str])
def test_a_stored_value_pasted_whole_is_memory(scenario, paste):
    store, profile = InMemoryStore(), {"name": "Zoë", "age": 41, "likes": ["tea", "maps"], "seat": "aisle"}
    store.put(("people",), "zoe", profile)
    assert store.get(("people",), "nobody") is None

    item = asyncio.run(store.aget(("people",), "zoe"))
    ChatOpenAI(model=MODEL).invoke([("system", f"{SYSTEM}\n{paste(item.value)}"), ("user", "Hi")])

    assert scenario.telemetry.calls[0]["tokens.part.memory"] == pytest.approx(count(paste(profile)), abs=2)


def test_a_document_that_is_the_query_is_not_credited(scenario):
    Guide().invoke(f"Is this true?\n{GUIDE[0]}")
    ChatOpenAI(model=MODEL).invoke(f"Is this true?\n{GUIDE[0]}")
    assert scenario.telemetry.calls[0]["tokens.part.retrieval"] == 0


def test_a_moved_config_is_said_once_and_the_wire_takes_over(scenario, monkeypatch, swallowed, caplog):
    model = ChatOpenAI(model=MODEL)
    RunnableLambda(model.invoke).invoke("Hi", thread("t"))
    monkeypatch.setitem(sys.modules, "langchain_core.runnables.config", object())

    for _ in range(2):
        model.root_client.chat.completions.create(model=MODEL, messages=said("Hello")["messages"])

    sources = [call["conversation.source"] for call in scenario.telemetry.calls]
    assert sources == ["framework", "inferred", "inferred"]
    assert len(swallowed) == caplog.text.count("asking langchain for the conversation") == 1
    swallowed.clear()


def test_a_deep_agent_with_a_memory_file_and_a_summary(scenario, tmp_path):
    def memory_file(person, _turn):
        return ["\n".join(["<agent_memory>", f"/{person}.md\n", *MEMORIES[person], "\n</agent_memory>"])]

    async def talk(person):
        (tmp_path / f"{person}.md").write_text("\n".join(MEMORIES[person]))
        model = ChatOpenAI(model=MODEL)
        files = FilesystemBackend(root_dir=tmp_path, virtual_mode=True)
        agent = create_deep_agent(
            model,
            [opening_hours],
            name="guide",
            backend=files,
            memory=[f"/{person}.md"],
            middleware=[
                DeepSummarization(model, backend=files, trigger=("messages", 10), keep=("messages", 3))
            ],
            checkpointer=InMemorySaver(),
        )
        for text in scenario.turns(person):
            await agent.ainvoke(said(text), thread(IDS[person]))

    scenario.run(talk)
    summaries = sum("tools" not in body for body in scenario.server.requests)
    assert summaries >= 4
    scenario.check(owner="langgraph", ids=IDS, agent="guide", side_calls=summaries, memory=memory_file)
    assert scenario.summary_tokens("mira") > 40


def test_an_agent_with_no_name_is_labelled_with_the_node_that_holds_it(scenario):
    graph = StateGraph(MessagesState).add_node("desk", create_agent(ChatOpenAI(model=MODEL), [opening_hours]))
    app = graph.add_edge(START, "desk").compile(checkpointer=InMemorySaver())

    async def talk(person):
        for text in scenario.turns(person):
            await asyncio.create_task(app.ainvoke(said(text), thread(IDS[person])))

    scenario.run(talk)
    scenario.check(owner="langgraph", ids=IDS, agent="desk")


def test_nodes_that_keep_separate_messages_have_a_curve_each(scenario):
    class State(MessagesState):
        reviews: list

    model = ChatOpenAI(model=MODEL)

    def guide(state):
        return {"messages": [model.invoke([("system", SYSTEM), *state["messages"]])]}

    def clerk(state):
        reviews = [*state.get("reviews", ()), ("user", f"The guide said: {state['messages'][-1].text}")]
        answer = model.invoke([("system", "You know when every place opens."), *reviews])
        return {"reviews": [*reviews, answer]}

    graph = StateGraph(State).add_sequence([guide, clerk]).add_edge(START, "guide")
    app = graph.compile(checkpointer=InMemorySaver())

    def talk(person):
        for text in scenario.turns(person):
            app.invoke(said(text), thread(IDS[person]))

    scenario.run(talk)
    scenario.check_curves("guide", "clerk", from_turn=3)  # at first, the clerk looks like a side call


def test_calls_that_run_side_by_side_have_the_apps_line(scenario):
    model = ChatOpenAI(model=MODEL)
    both = RunnableParallel(first=model, second=model)

    async def in_tasks():
        await model.abatch(["Hi", "Hello"])
        await both.ainvoke("Hi")

    model.batch(["Hi", "Hello"])
    list(model.batch_as_completed(["Hi", "Hello"]))
    both.invoke("Hi")
    list(both.stream("Hi"))
    asyncio.run(in_tasks())
    assert [call.get("code.file.path") for call in scenario.telemetry.calls] == [__file__] * 12
