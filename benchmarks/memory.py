"""Memory that histwatch holds beyond its vocabulary. It needs Linux.

    uv run python benchmarks/memory.py

Calls go in where a patched client hands them over, so that the client's own garbage is not measured.
"""

import argparse
import gc
import logging
import os
import random
from pathlib import Path

import checkout  # noqa: F401
import workload
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader
from opentelemetry.sdk.trace import TracerProvider

import histwatch
from histwatch._capture.call import Call
from histwatch._formats import chat
from histwatch._model import Message, Reply
from histwatch._tokens import vocabulary

rng = random.Random(0)
SYSTEM = {"role": "system", "content": workload.text(rng, 400)}


def megabytes():
    gc.collect()
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 1e6


def converse(turns, window=None):
    messages = []
    for _ in range(turns):
        messages = [*messages, {"role": "user", "content": workload.text(rng, 15)}][-(window or 2 * turns) :]
        answer = workload.text(rng, 15)
        request = chat.FORMAT.parse_request({"model": workload.MODEL, "messages": [SYSTEM, *messages]})
        Call(request).finish(Reply((Message("assistant", answer),), input_tokens=500 + 22 * len(messages)))
        messages.append({"role": "assistant", "content": answer})


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--conversations", type=int, default=10_000)
    conversations = parser.parse_args().conversations
    logging.disable()
    meters = MeterProvider(metric_readers=[InMemoryMetricReader()])
    histwatch.instrument(tracer_provider=TracerProvider(), meter_provider=meters)
    vocabulary.wait(60)
    converse(20)
    base = megabytes()

    def show(what):
        print(f"{megabytes() - base:6.1f} MB  {what}", flush=True)

    for _ in range(conversations):
        converse(20)
    show(f"{conversations:,} live conversations of 20 turns")
    for quarter in range(1, 5):
        for _ in range(conversations // 4):
            converse(20)
        show(f"after {quarter * (conversations // 4) * 20:,} more calls, of ever-new conversations")
    converse(10 * conversations, window=21)
    show(f"after one conversation of {10 * conversations:,} turns under a window")


if __name__ == "__main__":
    main()
