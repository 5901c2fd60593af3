"""What a shared store costs: CPU in the app, and memory and CPU in Redis. It starts its own redis-server.

    uv run --with-requirements benchmarks/requirements.txt python benchmarks/stores.py

The app's CPU is measured as in background.py. For Redis, each call is read and written on its own, as in a
service whose many workers each get few calls. The exit code is 1 if a target is missed.
"""

import argparse
import logging
import random
import shutil
import statistics
import sys
import tempfile

import checkout  # noqa: F401
import workload
from background import CHATS, TURNS, Setup, measure
from opentelemetry.sdk.trace import TracerProvider
from rich.console import Console
from rich.table import Table

import histwatch
from support.redis_server import RedisServer

TARGETS = {"caller": 0.25, "process": 2.0}
CHATS_BY_MESSAGES = {10: 100, 100: 10, 1_000: 1}
CALLS_A_DAY = 10_000_000
SECONDS_A_DAY = 24 * 3600  # also how long Redis keeps a conversation


def cpu_in_the_app(stores, rounds):
    """The table, and whether the shared stores keep to the targets."""
    ours = {name: Setup("histwatch", {"background": True, "store": store}) for name, store in stores.items()}
    results = measure({"none": Setup("none"), "official": Setup("official"), **ours}, rounds)

    def added(name, clock):
        return statistics.median(getattr(r[name], clock) - getattr(r["none"], clock) for r in results)

    official_us = added("official", "process") / (CHATS * TURNS) * 1e6
    table = Table("store", "caller's thread", "whole process", caption=f"1 is {official_us:.0f} µs a call")
    is_met = True
    for name in ours:
        ratios = {clock: added(name, clock) / added("official", clock) for clock in TARGETS}
        is_met &= name == "memory" or all(ratios[clock] <= most for clock, most in TARGETS.items())
        table.add_row(name, *[f"{ratio:.2f}" for ratio in ratios.values()])
    table.add_row("target", *[f"{most:.2f}" for most in TARGETS.values()])
    return table, is_met


def chat(model, rng, length):
    """It has no id, so it is found by its links, which is the most work for the store."""
    messages = [{"role": "system", "content": "You answer questions about Python."}]
    while len(messages) < length:
        messages.append({"role": "user", "content": workload.text(rng)})
        answer = workload.text(rng)
        model.will_answer(messages, answer)
        model.client.chat.completions.create(model=workload.MODEL, messages=messages)
        messages.append({"role": "assistant", "content": answer})
        histwatch.flush()


def load_on_redis(server, longest):
    redis = server.client()

    def cpu_seconds():
        used = redis.info("cpu")
        return used["used_cpu_sys"] + used["used_cpu_user"]

    def conversations_bytes():
        """States and links, by the server's own count. Profiles do not grow with the traffic."""
        return sum(redis.memory_usage(key, samples=0) for key in redis.scan_iter("*}:[sl]:*"))

    histwatch.instrument(store=server.url, tracer_provider=TracerProvider())
    model = workload.Model()
    rng = random.Random(0)
    table = Table(
        *("messages", "state, bytes", "with its links", "calls a second", "memory", "cores"),
        caption=f"Memory and cores are for {CALLS_A_DAY:,} calls a day, in conversations of that length",
    )
    for length, chats in CHATS_BY_MESSAGES.items():
        if length > longest:
            break
        redis.flushall()
        began = cpu_seconds()
        for _ in range(chats):
            chat(model, rng, length)
        calls = length // 2
        calls_a_second = chats * calls / (cpu_seconds() - began)
        states = [redis.strlen(key) for key in redis.scan_iter("*}:s:*")]
        assert len(states) == chats
        whole = conversations_bytes() / chats
        table.add_row(
            *[f"{number:,.0f}" for number in (length, statistics.mean(states), whole, calls_a_second)],
            f"{CALLS_A_DAY / calls * whole / 1e9:.1f} GB",
            f"{CALLS_A_DAY / SECONDS_A_DAY / calls_a_second:.2f}",
        )
    histwatch.uninstrument()
    return table


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rounds", type=int, default=25)
    parser.add_argument("--longest", type=int, default=1_000, help="the most messages in a conversation")
    args = parser.parse_args()
    if not shutil.which("redis-server"):
        parser.error("It needs redis-server.")
    logging.getLogger("histwatch").setLevel(logging.ERROR)
    with tempfile.TemporaryDirectory() as folder, RedisServer(folder) as server:
        stores = {"memory": "memory", "SQLite": f"{folder}/chats.db", "Redis": server.url}
        table, is_met = cpu_in_the_app(stores, args.rounds)
        Console().print(table)
        Console().print(load_on_redis(server, args.longest))
    return not is_met


if __name__ == "__main__":
    sys.exit(main())
