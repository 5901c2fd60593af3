"""CPU that histwatch and its peers add to an openai call, as ratios to the official instrumentor.

    uv run --with-requirements benchmarks/requirements.txt python benchmarks/overhead.py

Each tool runs in its own process, with its defaults, and all take turns on one core. A tool's time is what
passes outside the client's own code, less the same for a process with no tool. Collecting metrics is
included; exporting is not.
"""

import argparse
import contextlib
import functools
import gc
import logging
import multiprocessing
import os
import random
import statistics
import time
from dataclasses import dataclass

import checkout  # noqa: F401
from rich.console import Console
from rich.table import Table

TOOLS = ("none", "histwatch", "official", "traceloop", "openinference")
CALLS = 8
CHUNKS = 2_000


@dataclass(frozen=True)
class Case:
    messages: int
    rebuilt: bool = False  # the strings are new objects on each call, as when loaded from a store
    sliding: bool = False
    markdown: bool = False  # for each new reply and question
    tools: int = 0
    first_sight: bool = False
    live: int = 0  # other conversations
    stream: bool = False


CASES = {
    "10 messages": Case(10),
    "100 messages": Case(100),
    "1,000 messages": Case(1_000),
    "10, strings rebuilt": Case(10, rebuilt=True),
    "100, strings rebuilt": Case(100, rebuilt=True),
    "1,000, strings rebuilt": Case(1_000, rebuilt=True),
    "sliding window of 20": Case(20, sliding=True),
    "10 messages, Markdown": Case(10, markdown=True),
    "10 messages, 20 tools": Case(10, tools=20),
    "10,000 messages": Case(10_000),
    "first sight of 100,000 tokens": Case(1_000, first_sight=True),
    "streamed chunk": Case(2, stream=True),
    "10 messages, 10,000 live": Case(10, live=10_000),
}


def switch_on(tool, tracer_provider, meter_provider, **settings):
    if tool == "histwatch":
        import histwatch

        return histwatch.instrument(
            tracer_provider=tracer_provider, meter_provider=meter_provider, **settings
        )
    if tool == "official":
        from opentelemetry.instrumentation.genai.openai import OpenAIInstrumentor
    elif tool == "traceloop":
        from opentelemetry.instrumentation.openai import OpenAIInstrumentor
    elif tool == "openinference":
        from openinference.instrumentation.openai import OpenAIInstrumentor
    else:
        return None
    return OpenAIInstrumentor().instrument(tracer_provider=tracer_provider, meter_provider=meter_provider)


class Subject:
    """One tool's process. Tools patch `create` or `request`, so both are timed from above and from below."""

    def __init__(self, tool):
        import openai
        import workload
        from openai.resources.chat.completions import Completions
        from opentelemetry.sdk.metrics import MeterProvider
        from opentelemetry.sdk.metrics.export import InMemoryMetricReader
        from opentelemetry.sdk.trace import TracerProvider

        logging.disable()
        self.tool, self.workload, self.spent, self.crowded = tool, workload, 0, False
        self.reader = InMemoryMetricReader()
        providers = TracerProvider(), MeterProvider(metric_readers=[self.reader])
        seams = (Completions, "create"), (openai.OpenAI, "request")
        for seam in seams:
            self.time(*seam, sign=-1)
        started = time.process_time_ns()
        switch_on(tool, *providers)
        self.startup_us = (time.process_time_ns() - started) / 1e3
        for seam in seams:
            self.time(*seam, sign=1)
        self.model, self.chunks = workload.Model(), []
        openai.Stream.__stream__ = lambda _: (chunk for chunk in self.chunks)  # parsed beforehand
        for seed in range(3):
            self.run(Case(10), -1 - seed)
        gc.freeze()

    def time(self, owner, name, sign):
        method = getattr(owner, name)

        @functools.wraps(method, updated=())
        def timed(instance, *args, **kwargs):
            bound, started = method.__get__(instance, type(instance)), time.process_time_ns()
            try:
                return bound(*args, **kwargs)
            finally:
                self.spent += sign * (time.process_time_ns() - started)

        setattr(owner, name, timed)

    def call(self, messages, answer, **options):
        self.model.will_answer(messages, answer, options.get("tools"))
        self.spent = 0
        self.model.client.chat.completions.create(model=self.workload.MODEL, messages=messages, **options)
        return self.spent / 1e3

    def run(self, case, seed):
        """Microseconds per call, or per chunk."""
        rng = random.Random(f"{case}{seed}")
        text = self.workload.markdown if case.markdown else self.workload.text
        messages = self.workload.history(rng, case.messages)
        if case.stream:
            return self.stream(messages)
        if case.live and self.tool == "histwatch" and not self.crowded:
            self.crowded = [self.call(self.workload.history(rng, 2), text(rng)) for _ in range(case.live)]
        options = {"tools": [tool_schema(rng, text) for _ in range(case.tools)]} if case.tools else {}
        self.reader.get_metrics_data()
        spent = []
        for _ in range(1 if case.first_sight else 3 if case.messages > 1_000 else CALLS + 1):
            answer = text(rng)
            if case.rebuilt:
                messages = [{**m, "content": m["content"].encode().decode()} for m in messages]
            spent.append(self.call(messages, answer, **options))
            messages += [{"role": "assistant", "content": answer}, {"role": "user", "content": text(rng)}]
            if case.sliding:
                del messages[1:3]
        if case.first_sight:
            return spent[0]
        # A tool may put work off until collection, so charge what a collection costs beyond an idle one.
        busy, idle = self.collect(), self.collect()
        return statistics.median(spent[1:]) + max(busy - idle, 0) / len(spent) * (not case.live)

    def collect(self):
        started = time.process_time_ns()
        self.reader.get_metrics_data()
        return (time.process_time_ns() - started) / 1e3

    def stream(self, messages):
        from openai.types.chat import ChatCompletionChunk

        choice = {"index": 0, "delta": {"content": " word"}, "finish_reason": None}
        chunk = {
            "id": "c",
            "object": "chat.completion.chunk",
            "created": 1,
            "model": "m",
            "choices": [choice],
        }
        self.chunks = [ChatCompletionChunk.model_validate(chunk) for _ in range(CHUNKS + 1)]
        self.model.will_stream()
        create = self.model.client.chat.completions.create
        chunks = iter(create(model=self.workload.MODEL, messages=messages, stream=True))
        started = time.process_time_ns()
        for _ in range(CHUNKS):
            next(chunks)
        spent = time.process_time_ns() - started
        list(chunks)
        return spent / 1e3 / CHUNKS


def tool_schema(rng, text):
    properties = {f"p{n}": {"type": "string", "description": text(rng, 8)} for n in range(4)}
    function = {"name": f"f{rng.getrandbits(20)}", "description": text(rng, 20)}
    return {
        "type": "function",
        "function": function | {"parameters": {"type": "object", "properties": properties}},
    }


def serve(tool, pipe):
    subject = Subject(tool)
    pipe.send(subject.startup_us)
    with contextlib.suppress(EOFError):
        while True:
            pipe.send(subject.run(*pipe.recv()))


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--rounds", type=int, default=15)
    parser.add_argument("-k", default="", help="only the cases whose name has this text")
    args = parser.parse_args()
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    pipes, startup = {}, {}
    for tool in TOOLS:
        pipes[tool], theirs = multiprocessing.Pipe()
        multiprocessing.get_context("spawn").Process(target=serve, args=(tool, theirs), daemon=True).start()
        startup[tool] = pipes[tool].recv()
    table = Table("Added CPU", "official, µs", "histwatch", "traceloop", "openinference")

    def add_row(name, added):
        ratios = [f"{added[tool] / added['official']:.2f}" for tool in ("histwatch", *TOOLS[3:])]
        table.add_row(name, f"{added['official']:,.1f}", *ratios)

    for name, case in CASES.items():
        if args.k in name:
            spent = {tool: [] for tool in TOOLS}
            for seed in range(max(args.rounds * 10 // max(case.messages // 25, 10), 2)):
                for tool in random.Random(seed).sample(TOOLS, len(TOOLS)):
                    pipes[tool].send((case, seed))
                    spent[tool].append(pipes[tool].recv())
            add_row(name, {t: statistics.median(spent[t]) - statistics.median(spent["none"]) for t in TOOLS})
    add_row("start-up", startup)
    Console().print(table)


if __name__ == "__main__":
    main()
