"""What the HTTP layer adds to a request that is not a model call.

    uv run python benchmarks/transports.py

A whole request takes a hundred times as long as the wrapper, and varies by more than the wrapper costs. So
each library's sending method is replaced by one that returns at once, and histwatch patches that.
"""

import argparse
import asyncio
import sys
import time

import aiohttp
import botocore.client
import checkout  # noqa: F401
import httpx
import httpx2
import requests

import histwatch

TARGET_US = 5
URL = "https://shop.example/v1/customers/42/payments?expand=card"
REQUESTS = 5_000


def returns_at_once(*args, **kwargs):
    return None


def senders(method, session):
    """By library: a function that sends one request."""
    with_httpx = httpx.Client()
    httpx_request = httpx.Request(method, URL)
    with_httpx2 = httpx2.AsyncClient()
    httpx2_request = httpx2.Request(method, URL)
    with_requests = requests.Session()
    prepared = requests.Request(method, URL).prepare()
    with_botocore = object.__new__(botocore.client.BaseClient)
    return {
        "httpx": lambda: with_httpx.send(httpx_request, stream=False),
        "httpx2, async": lambda: with_httpx2.send(httpx2_request, stream=False),
        "requests": lambda: with_requests.send(prepared, timeout=5),
        "aiohttp": lambda: session.request(method, URL, data=None),
        "botocore": lambda: with_botocore._make_api_call("PutObject", {}),
    }


def microseconds(send, rounds):
    """CPU time for one request, in the quickest round."""
    seconds = []
    for _ in range(rounds):
        started = time.process_time()
        for _ in range(REQUESTS):
            send()
        seconds.append(time.process_time() - started)
    return min(seconds) / REQUESTS * 1e6


async def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=15)
    rounds = parser.parse_args().rounds
    httpx.Client.send = returns_at_once
    httpx2.AsyncClient.send = returns_at_once
    requests.Session.send = returns_at_once
    aiohttp.ClientSession._request = returns_at_once
    botocore.client.BaseClient._make_api_call = returns_at_once
    async with aiohttp.ClientSession() as session:
        ways = {
            f"{name}, {method}": send
            for method in ("GET", "POST")
            for name, send in senders(method, session).items()
        }
        unwatched = {name: microseconds(send, rounds) for name, send in ways.items()}
        histwatch.instrument(tokenizer="estimate")
        added = {name: microseconds(send, rounds) - unwatched[name] for name, send in ways.items()}
    for name, cost in added.items():
        print(f"{name:24}{cost:5.1f} µs")
    print(f"most added: {max(added.values()):.1f} µs; target: under {TARGET_US} µs")
    return max(added.values()) >= TARGET_US


if __name__ == "__main__":
    sys.exit(asyncio.run(main()))
