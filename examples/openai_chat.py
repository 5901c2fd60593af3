"""A plain chat that keeps all of its history, and the one line that shows what that costs.

It reads one message a line, and talks to any OpenAI-compatible endpoint:

    export OPENAI_API_KEY=...           # and OPENAI_BASE_URL and OPENAI_MODEL, for another server
    OTEL_EXPORTER_OTLP_ENDPOINT=http://localhost:4318 python examples/openai_chat.py
"""

import os
import sys

from openai import OpenAI

import histwatch

histwatch.instrument()

SYSTEM = """You help people plan trips. Answer in a sentence or two.

## User profile
Vegetarian. Prefers trains to flights.

Current state:
stage: choosing a destination
"""

client = OpenAI()
model = os.environ.get("OPENAI_MODEL", "gpt-4o-mini")
messages = [{"role": "system", "content": SYSTEM}]

for line in filter(None, map(str.strip, sys.stdin)):
    messages.append({"role": "user", "content": line})
    answer = client.chat.completions.create(model=model, messages=messages).choices[0].message.content
    messages.append({"role": "assistant", "content": answer})
    print(answer, flush=True)
