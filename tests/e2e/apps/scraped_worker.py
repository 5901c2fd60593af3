"""One worker of a service: `scraped_worker.py PORT OVERFLOWS TURNS`.

Its overflows and half of its turns come before it serves its metrics, so their first sample is not zero.
"""

import contextlib
import random
import sys
import threading
import time

from openai import BadRequestError, OpenAI
from opentelemetry.exporter.prometheus import PrometheusMetricReader
from opentelemetry.sdk.metrics import MeterProvider
from prometheus_client import start_http_server

import histwatch

WORDS = ["harbour", "market", "garden", "ferry", "bridge", "museum", "tower", "square", "station", "river"]

port, overflows, turns = map(int, sys.argv[1:])
histwatch.instrument(meter_provider=MeterProvider([PrometheusMetricReader()]))
client = OpenAI()
pages = random.Random(port)
messages = [{"role": "system", "content": "You plan trips."}]


def page(words):
    return {"role": "user", "content": " ".join(pages.choices(WORDS, k=words))}


def chat(turns, pause):
    for _ in range(turns):
        time.sleep(pause)
        messages.append(page(1500))
        with histwatch.conversation(f"trip-{port}"):
            reply = client.chat.completions.create(model="gpt-4o", messages=messages)
        messages.append({"role": "assistant", "content": reply.choices[0].message.content})


for _ in range(overflows):
    with contextlib.suppress(BadRequestError):
        client.chat.completions.create(model="gpt-4o", messages=[page(50_000)])
chat(turns // 2, pause=0)
histwatch.flush()
start_http_server(port, "127.0.0.1")
chat(turns - turns // 2, pause=1.5)
threading.Event().wait()
