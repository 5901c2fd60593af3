"""CPU that histwatch adds to a busy app, on the caller's thread and in the whole process.

    uv run --with-requirements benchmarks/requirements.txt python benchmarks/background.py

Each tool runs in its own process, and they take turns at the same 200 calls: 25 chats of 8 turns. A tool's
time is that of its process, less that of a process with no tool. The figures are ratios to the official
instrumentor. Flushing is included; exporting is not.

Start-up is the time for which importing the tool and switching it on hold up a new process.
"""

import argparse
import contextlib
import logging
import multiprocessing
import random
import statistics
import tempfile
import time
from dataclasses import dataclass, field

from overhead import switch_on
from rich.console import Console
from rich.table import Table

CHATS = 25
TURNS = 8
WARM_UP_ROUNDS = 2
STARTS = 3


@dataclass(frozen=True)
class Setup:
    tool: str
    settings: dict[str, object] = field(default_factory=dict)


@dataclass(frozen=True)
class Spent:
    caller: float
    process: float


def play(model, seed, flush):
    import workload

    rng = random.Random(seed)
    chats = [[{"role": "system", "content": "You answer questions about Python."}] for _ in range(CHATS)]
    texts = [workload.text(rng) for _ in range(2 * CHATS * TURNS)]
    for text in texts:
        workload.tokens(text)  # now, because tiktoken lets other threads run while it counts
    caller, process = time.thread_time(), time.process_time()
    for messages in chats * TURNS:
        messages.append({"role": "user", "content": texts.pop()})
        answer = texts.pop()
        model.will_answer(messages, answer)
        model.client.chat.completions.create(model=workload.MODEL, messages=messages)
        messages.append({"role": "assistant", "content": answer})
    caller = time.thread_time() - caller
    flush()
    return Spent(caller, time.process_time() - process)


def serve(setup, pipe):
    import workload
    from opentelemetry.sdk.metrics import MeterProvider
    from opentelemetry.sdk.metrics.export import InMemoryMetricReader
    from opentelemetry.sdk.trace import TracerProvider

    import histwatch

    logging.disable()
    meter_provider = MeterProvider(metric_readers=[InMemoryMetricReader()])
    switch_on(setup.tool, TracerProvider(), meter_provider, **setup.settings)
    model = workload.Model()
    with contextlib.suppress(EOFError):
        while True:
            pipe.send(play(model, pipe.recv(), histwatch.flush))


def time_start_up(setup):
    import openai.resources.chat.completions  # noqa: F401 - the app pays for this with any tool
    from opentelemetry.sdk.metrics import MeterProvider
    from opentelemetry.sdk.trace import TracerProvider

    providers = TracerProvider(), MeterProvider()
    started = time.perf_counter()
    switch_on(setup.tool, *providers, **setup.settings)
    return time.perf_counter() - started


def start_up(setup):
    """The least of a few starts, since other work on the machine only adds to one."""
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        return min(pool.map(time_start_up, [setup] * STARTS, chunksize=1))


def measure(setups, rounds):
    pipes = {}
    for name, setup in setups.items():
        pipes[name], theirs = multiprocessing.Pipe()
        multiprocessing.get_context("spawn").Process(target=serve, args=(setup, theirs), daemon=True).start()
    results = []
    for seed in range(WARM_UP_ROUNDS + rounds):
        spent = {}
        for name in random.Random(seed).sample(list(setups), len(setups)):
            pipes[name].send(seed)
            spent[name] = pipes[name].recv()
        results.append(spent)
    return results[WARM_UP_ROUNDS:]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rounds", type=int, default=25)
    with tempfile.TemporaryDirectory() as folder:
        ours = {
            "In the background": Setup("histwatch", {"background": True}),
            "Inline": Setup("histwatch", {"background": False}),
            "Inline, with prompts=": Setup("histwatch", {"prompts": f"{folder}/prompts.db"}),
        }
        setups = {"none": Setup("none"), "official": Setup("official"), **ours}
        results = measure(setups, parser.parse_args().rounds)
        starts = {name: start_up(setups[name]) for name in ("official", *ours)}

    def added(name, clock):
        return statistics.median(getattr(r[name], clock) - getattr(r["none"], clock) for r in results)

    official_us = added("official", "process") / (CHATS * TURNS) * 1e6
    table = Table(
        "histwatch",
        "caller's thread",
        "whole process",
        "start-up",
        caption=f"1 is {official_us:.0f} µs a call",
    )
    for name in ours:
        ratios = [added(name, clock) / added("official", clock) for clock in ("caller", "process")]
        ratios.append(starts[name] / starts["official"])
        table.add_row(name, *[f"{ratio:.2f}" for ratio in ratios])
    Console().print(table)


if __name__ == "__main__":
    main()
