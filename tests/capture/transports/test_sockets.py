"""The WebSocket layer under each client. The frames are those of the Responses API."""

import asyncio
import contextlib
import gc
import inspect
import json
import logging
import sys
import threading
import warnings
import weakref

import pytest

import histwatch

pytest.importorskip("websockets.asyncio.client")

import websockets.asyncio.client
import websockets.sync.client
from websockets.exceptions import ConnectionClosed

from support.socket_server import serving

PAUSE = 0.05


def request(text="Hi"):
    return json.dumps({"type": "response.create", "model": "gpt-4o", "input": text}, ensure_ascii=False)


CREATED = json.dumps({"type": "response.created", "response": {"id": "resp_1", "status": "in_progress"}})
DELTA = json.dumps({"type": "response.output_text.delta", "delta": "你好"}, ensure_ascii=False)
COMPLETED = json.dumps(
    {
        "type": "response.completed",
        "response": {"id": "resp_1", "status": "completed", "usage": {"input_tokens": 42}},
    }
)
REPLY = [CREATED, DELTA, COMPLETED]
NOT_EVENTS = ["ping", "", "[1]", "{broken", b"\xff\x00" * 300, b"{\xff", '{"a":' * 100_000]


def answer(socket):
    """The request's text says how to answer."""
    for frame in socket:
        how = json.loads(frame)["input"]
        if how == "noise":
            for noise in NOT_EVENTS:
                socket.send(noise)
        for event in REPLY:
            if event is COMPLETED and how == "wait":
                socket.recv()
            if event is COMPLETED and how == "crash":
                socket.close(1011)
            if how == "binary":
                socket.send(event.encode())
            else:
                socket.send(list(event) if how == "fragments" else event)


@pytest.fixture(scope="module")
def url():
    with serving(answer) as url:
        yield url + "/v1/responses?key=hunter2"


class Client:
    """One interface for the clients."""

    def __init__(self, connection):
        self.connection = connection

    async def send(self, frame):
        await self.connection.send(frame)

    async def recv(self, timeout=5):
        return await asyncio.wait_for(self.connection.recv(), timeout)

    async def read(self, count=3):
        return [await self.recv() for _ in range(count)]


class SyncClient(Client):
    async def send(self, frame):
        self.connection.send(frame)

    async def recv(self, timeout=5):
        try:
            return self.connection.recv(timeout)
        except TimeoutError:
            raise asyncio.TimeoutError from None


class AiohttpClient(Client):
    async def send(self, frame):
        await (self.connection.send_str if isinstance(frame, str) else self.connection.send_bytes)(frame)

    async def recv(self, timeout=5):
        return (await self.connection.receive(timeout)).data


class WebsocketClient(SyncClient):
    async def send(self, frame):
        (self.connection.send if isinstance(frame, str) else self.connection.send_bytes)(frame)

    async def recv(self, timeout=5):
        self.connection.settimeout(timeout)
        try:
            return self.connection.recv()
        except sys.modules["websocket"].WebSocketTimeoutException:
            raise asyncio.TimeoutError from None


@contextlib.asynccontextmanager
async def with_websocket_client(url, compress=False):
    """This client cannot compress."""
    with contextlib.closing(pytest.importorskip("websocket").create_connection(url)) as connection:
        yield WebsocketClient(connection)
    connection.shutdown()


@contextlib.asynccontextmanager
async def with_sync(url, compress=False):
    with websockets.sync.client.connect(url, compression="deflate" if compress else None) as connection:
        yield SyncClient(connection)


@contextlib.asynccontextmanager
async def with_asyncio(url, compress=False):
    async with websockets.asyncio.client.connect(
        url, compression="deflate" if compress else None
    ) as connection:
        yield Client(connection)


@contextlib.asynccontextmanager
async def with_legacy(url, compress=False):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)
        legacy = pytest.importorskip("websockets.legacy.client")
    async with legacy.connect(url, compression="deflate" if compress else None) as connection:
        yield Client(connection)


@contextlib.asynccontextmanager
async def with_aiohttp(url, compress=False):
    aiohttp = pytest.importorskip("aiohttp")
    async with aiohttp.ClientSession() as http, http.ws_connect(url, compress=15 * compress) as connection:
        yield AiohttpClient(connection)


@pytest.fixture(params=[with_sync, with_asyncio, with_legacy, with_aiohttp, with_websocket_client])
def connect(request):
    return request.param


def in_event_loop(test):
    def run(**fixtures):
        asyncio.run(test(**fixtures))

    run.__signature__ = inspect.signature(test)
    return run


@pytest.mark.parametrize("how", ["text", "compressed", "binary", "fragments"])
@in_event_loop
async def test_a_call_is_recorded_once_and_the_app_gets_the_same_frames(connect, url, calls, how):
    async with connect(url, compress=how == "compressed") as client:
        await client.send(request(how).encode() if how == "binary" else request(how))
        assert await client.read() == ([event.encode() for event in REPLY] if how == "binary" else REPLY)
        assert (calls.only.record.input_tokens, calls.only.said) == (42, "你好")
    assert calls.only.request.server[0] == "127.0.0.1"


@in_event_loop
async def test_frames_that_are_not_events_pass_through(connect, url, calls):
    async with connect(url) as client:
        await client.send(request("noise"))
        assert await client.read(len(NOT_EVENTS) + 3) == NOT_EVENTS + REPLY
    assert calls.only.record.input_tokens == 42


@in_event_loop
async def test_nothing_is_read_before_the_app_reads_it(connect, url, calls):
    async with connect(url) as client:
        await client.send(request())
        await client.read(2)
        await asyncio.sleep(PAUSE)
        assert calls == []


@in_event_loop
async def test_closing_early_records_what_has_arrived_with_no_error(connect, url, calls):
    async with connect(url) as client:
        await client.send(request("wait"))
        await client.read(2)
    assert (calls.only.said, calls.only.reply.input_tokens, calls.only.reply.error) == ("你好", None, None)


@in_event_loop
async def test_the_call_goes_on_after_a_timeout_or_a_cancelled_read(connect, url, calls):
    async with connect(url) as client:
        await client.send(request("wait"))
        await client.read(2)
        with pytest.raises(asyncio.TimeoutError):
            await client.recv(timeout=0.01)
        if not isinstance(client, SyncClient):
            reading = asyncio.create_task(client.recv())
            await asyncio.sleep(0.01)
            reading.cancel()
            with pytest.raises(asyncio.CancelledError):
                await reading
        await client.send("go on")
        assert await client.recv() == COMPLETED
    assert (calls.only.record.input_tokens, calls.only.reply.error) == (42, None)


@in_event_loop
async def test_a_lost_connection_ends_its_call_and_the_next_connection_is_seen(connect, url, calls):
    async with connect(url) as client:
        await client.send(request("crash"))
        await client.read(2)
        if connect is with_aiohttp:
            assert await client.recv() == 1011
        elif connect is with_websocket_client:
            assert await client.recv() == ""
        else:
            with pytest.raises(ConnectionClosed):
                await client.recv()
            assert calls.only.reply.error == "ConnectionClosedError"
        assert calls.only.said == "你好"
    async with connect(url) as client:
        await client.send(request())
        await client.read()
    assert [call.reply.input_tokens for call in calls] == [None, 42]


@in_event_loop
async def test_a_request_that_could_not_be_sent_is_no_call(calls):
    with serving(lambda socket: socket.close()) as url:
        async with with_asyncio(url + "/responses") as client:
            await client.connection.wait_closed()
            with pytest.raises(ConnectionClosed):
                await client.send(request())
    assert calls == []


@in_event_loop
async def test_another_socket_is_left_untouched(connect, url, calls):
    async with connect(url.replace("responses?", "prices?next=/responses&")) as client:
        assert vars(client.connection).keys().isdisjoint(["send", "recv", "send_str", "receive", "close"])
        await client.send(request())
        assert await client.read() == REPLY
    assert calls == []


@in_event_loop
async def test_a_closed_connection_is_freed(connect, url, calls):
    async with connect(url) as client:
        await client.send(request())
        await client.read()
    reference = weakref.ref(client.connection)
    del client
    await asyncio.sleep(PAUSE)
    gc.collect()
    assert reference() is None


@in_event_loop
async def test_an_open_connection_works_and_is_not_watched_after_uninstrument(connect, url, calls):
    async with connect(url) as client:
        histwatch.uninstrument()
        await client.send(request())
        assert await client.read() == REPLY
        assert "close" not in vars(client.connection)
    assert calls == []


@in_event_loop
async def test_the_query_string_is_not_emitted(connect, url, watch, tmp_path, caplog):
    caplog.set_level(logging.DEBUG, "histwatch")
    telemetry = watch(record=tmp_path / "calls.jsonl", genai_spans=True)
    async with connect(url) as client:
        await client.send(request())
        await client.read()
    (span,) = telemetry.spans
    assert "hunter2" not in span.to_json() + (tmp_path / "calls.jsonl").read_text() + caplog.text


def test_a_request_sent_in_fragments_and_a_reply_read_in_fragments(url, calls):
    def through_one_buffer(data):
        buffer = bytearray()
        for byte in data:
            buffer[:] = [byte]
            yield buffer

    with websockets.sync.client.connect(url) as connection:
        connection.send(through_one_buffer(request("fragments").encode()))
        assert ["".join(connection.recv_streaming()) for _ in REPLY] == REPLY
    assert calls.only.record.input_tokens == 42


@in_event_loop
async def test_fragments_with_asyncio(url, calls):
    async def letters():
        for letter in request("fragments"):
            yield letter

    async with websockets.asyncio.client.connect(url) as connection:
        await connection.send(letters())
        for event in REPLY:
            assert "".join([fragment async for fragment in connection.recv_streaming()]) == event
    assert calls.only.record.input_tokens == 42


@pytest.mark.parametrize("message", [{"type": "response.create"}, 7, ["text", b"bytes"]])
def test_the_client_refuses_a_bad_message_itself(url, calls, message):
    with websockets.sync.client.connect(url) as connection, pytest.raises(TypeError):
        connection.send(message)


@in_event_loop
async def test_the_json_methods_and_the_iterator_of_aiohttp(url, calls):
    async with with_aiohttp(url) as client:
        await client.connection.send_json(json.loads(request()))
        await client.connection.receive_json()
        async for message in client.connection:
            if message.data == COMPLETED:
                break
    assert calls.only.record.input_tokens == 42


def test_a_call_has_the_scope_of_its_sender_when_another_thread_reads(url, calls):
    with websockets.sync.client.connect(url) as connection:
        reader = threading.Thread(target=lambda: [connection.recv(5) for _ in REPLY * 2])
        reader.start()
        for name in ("first", "second"):
            with histwatch.conversation(name):
                connection.send(request())
        reader.join()
    assert [call.record.conversation_id for call in calls] == ["first", "second"]


def test_the_time_to_the_first_content_ends_at_the_first_delta(url, calls):
    pause = threading.Event().wait
    with websockets.sync.client.connect(url) as connection:
        connection.send(request())
        for _ in REPLY:
            connection.recv()
            pause(PAUSE)
    record = calls.only.record
    assert PAUSE * 1000 <= record.first_token_ms <= record.duration_ns / 1e6 - PAUSE * 1000


def test_a_seam_that_has_moved_costs_one_warning_and_leaves_the_other_clients_watched(
    url, watch, monkeypatch, caplog
):
    monkeypatch.delattr(websockets.asyncio.client.ClientConnection, "handshake")
    telemetry = watch()
    with websockets.sync.client.connect(url) as connection:
        connection.send(request())
        assert [connection.recv() for _ in REPLY] == REPLY
    assert len(telemetry.spans) == 1
    (warning,) = caplog.messages
    assert "websockets.asyncio.client.ClientConnection.handshake" in warning
