"""CPU that histwatch adds to one WebSocket frame of audio, beside the cost of decoding that frame's JSON.

    uv run python benchmarks/sockets.py

Each client's wrappers are put on a connection whose own methods do nothing, so that the network adds no
noise. A connection to anything but a model has no wrapper. The exit code is 1 if a frame takes over 2 µs.
"""

import argparse
import asyncio
import inspect
import json
import sys
import time
from dataclasses import dataclass
from types import SimpleNamespace

import checkout  # noqa: F401
from opentelemetry.sdk.trace import TracerProvider

import histwatch
from histwatch._capture import sockets
from histwatch._capture.transports import aiohttp_websockets, websocket_client, websockets

TARGET_US = 2
FRAMES = 5_000
SOUND = "A" * 6_400  # 100 ms of 16-bit sound at 24 kHz, in base64


@dataclass(frozen=True)
class Service:
    path: str
    opening: list[dict]  # the server's events before it speaks
    microphone: dict
    speaker: dict


SERVICES = {
    "Realtime": Service(
        "/v1/realtime",
        [{"type": "session.created", "session": {}}, {"type": "response.created", "response": {"id": "r"}}],
        {"type": "input_audio_buffer.append", "audio": SOUND},
        {"type": "response.output_audio.delta", "event_id": "e" * 27, "response_id": "r", "delta": SOUND},
    ),
    "Gemini Live": Service(
        "/ws/GenerativeService.BidiGenerateContent",
        [{"setupComplete": {}}],
        {"realtime_input": {"audio": {"data": SOUND, "mime_type": "audio/pcm"}}},
        {
            "serverContent": {
                "modelTurn": {"parts": [{"inlineData": {"mimeType": "audio/pcm", "data": SOUND}}]}
            }
        },
    ),
}


class Blocking:
    incoming = None

    def send(self, frame):
        pass

    def recv(self):
        return self.incoming

    recv_data_frame = recv


class Awaiting:
    incoming = None

    async def send(self, frame):
        pass

    async def recv(self):
        return self.incoming

    send_str = send
    receive = recv


@dataclass(frozen=True)
class Client:
    connection: type
    taps: dict
    send: str
    receive: str
    message: object  # makes what the client returns for a frame of this text


CLIENTS = {
    "websockets, sync": Client(Blocking, websockets._SYNC, "send", "recv", str),
    "websockets, asyncio": Client(Awaiting, websockets._ASYNC, "send", "recv", str),
    "websockets, as bytes": Client(Awaiting, websockets._ASYNC, "send", "recv", str.encode),
    "aiohttp": Client(
        Awaiting,
        aiohttp_websockets._TAPS,
        "send_str",
        "receive",
        lambda text: SimpleNamespace(type=1, data=text),
    ),
    "websocket-client": Client(
        Blocking,
        websocket_client._TAPS,
        "send",
        "recv_data_frame",
        lambda text: (1, SimpleNamespace(data=text.encode())),
    ),
}


async def microseconds(method, *args, times=FRAMES):
    is_async = inspect.iscoroutinefunction(method)
    start = time.process_time()
    for _ in range(times):
        await method(*args) if is_async else method(*args)
    return (time.process_time() - start) / times * 1e6


async def best(rounds, method, *args, times=FRAMES):
    return min([await microseconds(method, *args, times=times) for _ in range(rounds)])


async def added(client, service, rounds):
    """The microseconds added to a sent frame, and to a received one."""
    bare = client.connection()
    watched = client.connection()
    sockets.opened(watched, "127.0.0.1", 80, service.path, client.taps)
    assert client.send in vars(watched), "the connection is not watched"
    for event in [*service.opening, service.speaker]:
        watched.incoming = client.message(json.dumps(event))
        await microseconds(getattr(watched, client.receive), times=1)

    async def difference(name, *args):
        with_wrapper = await best(rounds, getattr(watched, name), *args)
        return with_wrapper - await best(rounds, getattr(bare, name), *args)

    return await difference(client.send, json.dumps(service.microphone)), await difference(client.receive)


async def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=30)
    rounds = parser.parse_args().rounds
    histwatch.instrument(tracer_provider=TracerProvider(), tokenizer="estimate")
    worst = 0
    print(f"{'':35}{'sent':>9}{'received':>11}{'of json.loads':>15}")
    for service_name, service in SERVICES.items():
        decoding = await best(rounds, json.loads, json.dumps(service.speaker), times=500)
        for client_name, client in CLIENTS.items():
            sent, received = await added(client, service, rounds)
            slower = max(sent, received)
            worst = max(worst, slower)
            print(
                f"{service_name:13}{client_name:22}{sent:6.2f} µs{received:8.2f} µs{slower / decoding:15.0%}"
            )
    print(f"The slowest frame takes {worst:.2f} µs, and the target is under {TARGET_US} µs.")
    return worst < TARGET_US


if __name__ == "__main__":
    sys.exit(not asyncio.run(main()))
