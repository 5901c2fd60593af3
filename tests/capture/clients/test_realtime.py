import asyncio
import gc
import json
import logging
import threading
import weakref

import openai
import pytest

pytest.importorskip("openai.resources.realtime")
websockets = pytest.importorskip("websockets.sync.server")

SESSION = {"type": "realtime", "id": "sess_1", "model": "gpt-realtime", "instructions": "Be brief."}
SIZES = [120, 180, 240, 300, 360, 150]  # the server drops old items before the last


def converse(socket):
    def send(kind, **event):
        socket.send(json.dumps({"type": kind, "event_id": "e", **event}))

    def add(item):
        send("conversation.item.added", item=item)
        send("conversation.item.done", item=item)

    sizes = iter(SIZES)
    send("session.created", session=SESSION)
    for n, event in enumerate(map(json.loads, socket)):
        item = {"id": f"item_{n}", "type": "message"}
        if event["type"] == "conversation.item.create":
            add(item | event["item"])
        elif event["type"] == "session.update":
            send("session.updated", session=SESSION | event["session"])
        elif event["type"] == "input_audio_buffer.commit":
            add(item | {"role": "user", "content": [{"type": "input_audio"}]})
        elif event["type"] == "response.create":
            asked = event.get("response", {})
            aside = asked.get("conversation") == "none"
            response = {"id": f"resp_{n}", "conversation_id": None if aside else "conv_1"}
            send("response.created", response=response | {"status": "in_progress"})
            if asked.get("instructions") == "Hang.":
                continue
            item |= {"role": "assistant", "content": [{"type": "output_text", "text": f"Answer {n}."}]}
            add(item)
            usage = {
                "input_tokens": next(sizes),
                "output_tokens": 9,
                "input_token_details": {"cached_tokens": 64},
            }
            send(
                "response.done", response=response | {"status": "completed", "output": [item], "usage": usage}
            )


@pytest.fixture(scope="module")
def options():
    with websockets.serve(converse, "127.0.0.1", 0) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield {"api_key": "none", "websocket_base_url": f"ws://127.0.0.1:{server.socket.getsockname()[1]}"}


@pytest.fixture
def connect(options):
    return lambda: openai.OpenAI(**options).realtime.connect(model="gpt-realtime")


def typed(text):
    return {"type": "message", "role": "user", "content": [{"type": "input_text", "text": text}]}


def respond(connection, until="response.done", **response):
    connection.response.create(response=response)
    while connection.recv().type != until:
        pass


def test_each_response_is_a_call_with_its_usage_turn_and_the_vendors_trimming(connect, calls):
    with connect() as connection:
        for n in range(len(SIZES)):
            if n % 2:
                connection.input_audio_buffer.commit()
            else:
                connection.conversation.item.create(item=typed(f"Question {n}?"))
            respond(connection)
    records = [call.record for call in calls]
    assert [(record.turn, record.input_tokens) for record in records] == list(enumerate(SIZES, 1))
    assert {(r.conversation_id, r.mode, r.model, r.cached_tokens) for r in records} == {
        ("sess_1", "C", "gpt-realtime", 64)
    }
    assert records[4].growth.per_turn == pytest.approx(60)
    assert [r.compaction and r.compaction.tokens_before for r in records] == [None] * 5 + [360]


def test_the_truncation_threshold_and_the_instructions_make_the_watermark(connect, calls):
    truncation = {
        "type": "retention_ratio",
        "retention_ratio": 0.5,
        "token_limits": {"post_instructions": 400},
    }
    with connect() as connection:
        connection.session.update(session={"type": "realtime", "truncation": truncation})
        for n in range(len(SIZES)):
            connection.conversation.item.create(item=typed(f"Question {n}?"))
            respond(connection)
    records = [call.record for call in calls]
    assert all(400 < record.watermark < 415 for record in records)
    assert not any(record.findings or record.growth.unbounded for record in records)


def test_the_async_client_is_seen(options, calls):
    async def talk():
        async with openai.AsyncOpenAI(**options).realtime.connect(model="gpt-realtime") as connection:
            await connection.conversation.item.create(item=typed("Hi"))
            await connection.response.create()
            while (await connection.recv()).type != "response.done":
                pass

    asyncio.run(talk())
    assert (calls.only.said, calls.only.record.input_tokens) == ("Answer 1.", 120)


def test_a_tool_result_is_no_turn_and_an_out_of_band_response_is_a_side_call(connect, calls):
    with connect() as connection:
        connection.conversation.item.create(item=typed("Hi"))
        respond(connection, conversation="none")
        respond(connection)
        connection.conversation.item.create(
            item={"type": "function_call_output", "call_id": "c", "output": "4"}
        )
        respond(connection)
    assert [(call.record.kind, len(call.request.items)) for call in calls] == [
        ("side", 0),
        ("main", 1),
        ("main", 1),
    ]
    assert [call.record.turn for call in calls[1:]] == [1, 1]


def test_hanging_up_finishes_the_open_response_and_frees_the_connection(connect, calls):
    with connect() as connection:
        respond(connection, until="response.created", instructions="Hang.")
        assert calls == []
    assert calls.only.reply.input_tokens is None
    reference = weakref.ref(connection)
    del connection
    gc.collect()
    assert reference() is None


def test_nothing_that_was_said_is_emitted(connect, watch, tmp_path, caplog):
    caplog.set_level(logging.DEBUG, "histwatch")
    telemetry = watch(record=tmp_path / "calls.jsonl", genai_spans=True)
    with connect() as connection:
        connection.conversation.item.create(item=typed("hunter2"))
        connection.conversation.item.create(
            item={"type": "function_call_output", "call_id": "hunter2", "output": "hunter2"}
        )
        respond(connection, instructions="hunter2", metadata={"hunter2": "hunter2"})
    (span,) = telemetry.spans
    metrics = telemetry.reader.get_metrics_data().to_json()
    emitted = span.to_json() + metrics + (tmp_path / "calls.jsonl").read_text() + caplog.text
    assert [text for text in ("hunter2", "Answer", SESSION["instructions"]) if text in emitted] == []


def test_dashscopes_realtime_client_is_seen(options, calls):
    omni = pytest.importorskip("dashscope.audio.qwen_omni")
    answered = threading.Semaphore(0)

    class Listener(omni.OmniRealtimeCallback):
        def on_event(self, message):
            if message["type"] == "response.done":
                answered.release()

    url = options["websocket_base_url"] + "/api-ws/v1/realtime"
    conversation = omni.OmniRealtimeConversation("qwen-omni", Listener(), url=url, api_key="none")
    conversation.connect()
    for _ in range(2):
        conversation.append_audio("AAAA")
        conversation.commit()
        conversation.create_response()
        assert answered.acquire(timeout=10)
    conversation.close()
    assert [(call.record.turn, call.record.input_tokens) for call in calls] == [(1, 120), (2, 180)]
