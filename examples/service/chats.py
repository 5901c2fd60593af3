"""Send the service one chat for each policy that is named: `python chats.py window summary runaway`.

Each question pastes in a long page, so a chat that keeps everything grows by about 1,500 tokens a turn.
"""

import argparse
import json
import random
import time
import urllib.request
import uuid

PLACES = ["harbour", "market", "garden", "ferry", "bridge", "museum", "tower", "square", "station", "river"]
PAGE_WORDS = 1_500


def take_turn(url, chat):
    question = f"What should I see first? My notes: {' '.join(random.choices(PLACES, k=PAGE_WORDS))}"
    body = json.dumps(chat | {"question": question}).encode()
    with urllib.request.urlopen(url, body, timeout=60) as response:
        chat["history"] = json.load(response)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("policies", nargs="+", choices=["window", "summary", "runaway"])
    parser.add_argument("--turns", type=int, default=20)
    parser.add_argument("--pause", type=float, default=0.5, help="seconds between turns")
    parser.add_argument("--url", default="http://127.0.0.1:8000")
    args = parser.parse_args()

    chats = [
        {"chat": f"{name}-{uuid.uuid4().hex[:8]}", "policy": name, "history": []} for name in args.policies
    ]
    for _ in range(args.turns):
        for chat in chats:
            take_turn(args.url, chat)
        time.sleep(args.pause)
    for chat in chats:
        print(f"{chat['chat']}: {args.turns} turns, {len(chat['history'])} messages kept")


if __name__ == "__main__":
    main()
