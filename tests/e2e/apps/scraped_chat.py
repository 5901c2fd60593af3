"""Chats for ever and serves its metrics: `scraped_chat.py PORT [WATERMARK]`.

Every turn pastes in a long page. With a watermark, the app declares it and drops old turns on reaching it.
"""

import itertools
import random
import sys
import time

from openai import OpenAI
from opentelemetry.exporter.prometheus import PrometheusMetricReader
from opentelemetry.sdk.metrics import MeterProvider
from prometheus_client import start_http_server

import histwatch

WORDS = ["harbour", "market", "garden", "ferry", "bridge", "museum", "tower", "square", "station", "river"]

port, watermark = int(sys.argv[1]), int(sys.argv[2]) if sys.argv[2:] else None
histwatch.instrument(meter_provider=MeterProvider([PrometheusMetricReader()]), watermark=watermark)
start_http_server(port, "127.0.0.1")
client, pages = OpenAI(), random.Random(0)

for number in itertools.count():
    messages = [{"role": "system", "content": "You plan trips."}]
    with histwatch.conversation(f"trip-{number}"):
        for _ in range(20):
            messages.append({"role": "user", "content": " ".join(pages.choices(WORDS, k=1500))})
            reply = client.chat.completions.create(model="gpt-4o-mini", messages=messages)
            messages.append({"role": "assistant", "content": reply.choices[0].message.content})
            if watermark and reply.usage.prompt_tokens >= watermark:
                del messages[1:-2]
            time.sleep(0.5)
