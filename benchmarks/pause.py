"""How much one request of 5 MB adds to an event loop's longest pause.

    uv run python benchmarks/pause.py

A task wakes every millisecond while the call runs and is analysed. The pause is the most CPU time that the
whole process used between two of its wake-ups, so time in which the worker holds the interpreter counts too.
"""

import argparse
import asyncio
import base64
import logging
import random
import statistics
import time

import checkout  # noqa: F401
import openai
import workload
from rich.console import Console
from rich.table import Table

import histwatch
from histwatch._tokens import vocabulary

BYTES = 5_000_000
AFTER_THE_CALL = 1.0  # seconds; the worker has analysed the call by then


def user(content):
    return [{"role": "user", "content": content}]


def as_base64(rng):
    return base64.b64encode(rng.randbytes(BYTES * 3 // 4)).decode()


def chinese(rng):
    return "".join(
        rng.choices(
            "的一是了我不人在他有这个上们来到时大地为子中你说生国年着就那和要她出也得里后自。", k=BYTES // 3
        )
    )


def tool_result(rng):
    call = {"id": "c1", "type": "function", "function": {"name": "read", "arguments": "{}"}}
    result = {"role": "tool", "tool_call_id": "c1", "content": workload.text(rng, BYTES // 6)}
    return [*user("Read it."), {"role": "assistant", "tool_calls": [call]}, result]


def image(rng):
    return user([{"type": "image_url", "image_url": {"url": f"data:image/png;base64,{as_base64(rng)}"}}])


def repeated(piece, role="user"):
    """The hard cases of patterns and tokenizers. They stand under a heading, so that each line is read."""

    def make(rng):
        page = f"Documents:\n{rng.random()}\n" + piece * (BYTES // len(piece.encode()))
        return [{"role": role, "content": page}, *user("What does it say?")]

    return make


REQUESTS = {
    "base64 as text": lambda rng: user(as_base64(rng)),
    "an image": image,
    "English": lambda rng: user(workload.text(rng, BYTES // 6)),
    "Chinese": lambda rng: user(chinese(rng)),
    "a system prompt": lambda rng: [
        {"role": "system", "content": workload.text(rng, BYTES // 6)},
        *user("Hi"),
    ],
    "Chinese without punctuation": lambda rng: user(chinese(rng).replace("。", "")),
    "blank lines": repeated("\n  \n    \n"),
    "blank lines in a system prompt": repeated("\n", role="system"),
    "short lines": repeated("- a kite\n"),
    "headings and labels": repeated("# a\nb:\n**c**\n"),
    "spaces": repeated(" "),
    "angle brackets": repeated("</<"),
    "punctuation": repeated("#:*"),
    "digits": repeated("1"),
    "one endless word": repeated("a"),
    "a tool result": tool_result,
    "100 messages": lambda rng: [
        {"role": role, "content": workload.text(rng, BYTES // 600)} for role in ["assistant", "user"] * 50
    ],
    "1,000 messages": lambda rng: [
        {"role": role, "content": workload.text(rng, BYTES // 6000)} for role in ["assistant", "user"] * 500
    ],
}


async def longest_pause(messages, wait):
    model = workload.Model()
    model.will_say("Done.", 1_000_000)
    transport = workload.httpx.MockTransport(lambda request: model.response)
    client = openai.AsyncOpenAI(
        api_key="unused",
        base_url="http://model.invalid/v1",
        http_client=workload.httpx.AsyncClient(transport=transport),
    )

    async def call():
        await client.chat.completions.create(model=workload.MODEL, messages=messages)
        await asyncio.sleep(wait)

    task = asyncio.create_task(call())
    longest = 0.0
    while not task.done():
        started = time.process_time()
        await asyncio.sleep(0.001)
        longest = max(longest, time.process_time() - started)
    task.result()
    return longest * 1e3


def pause_with(settings, messages):
    histwatch.uninstrument()
    if settings:
        histwatch.instrument(**settings)
        asyncio.run(longest_pause(user("Hello."), wait=0))
        vocabulary.wait(60)
        histwatch.flush()
    wait = AFTER_THE_CALL if settings.get("background") else 0
    return asyncio.run(longest_pause(messages, wait))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("-k", default="", help="only the requests whose name has this text")
    args = parser.parse_args()
    logging.disable()
    modes = [{}, {"background": False}, {"background": True}]
    table = Table("5 MB of", "pause alone, ms", "added inline", "added in the background")
    for name, make in REQUESTS.items():
        if args.k not in name:
            continue
        alone, *watched = [
            statistics.median(
                pause_with(settings, make(random.Random(f"{settings}{seed}"))) for seed in range(args.rounds)
            )
            for settings in modes
        ]
        table.add_row(name, f"{alone:.0f}", *[f"{max(pause - alone, 0):.0f}" for pause in watched])
    Console().print(table)


if __name__ == "__main__":
    main()
