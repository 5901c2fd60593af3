"""What it costs to read other tools' logs, at the usual size and at ten times that.

    uv run python benchmarks/logs.py

The times are CPU time for reading and grouping the calls, after one small log has loaded the vocabulary.
"""

import argparse
import json
import sys
import tempfile
import time
from pathlib import Path

import checkout  # noqa: F401

from histwatch._logs import read_calls
from histwatch._report.conversations import group

WORDS = "the ferry leaves the north pier at noon and comes back before dark " * 5


def say(role, chat, turn):
    return {"role": role, "content": f"Turn {turn} of chat {chat}, by the {role}: {WORDS}"}


def proxy_log(chats, turns):
    histories = [[] for _ in range(chats)]
    for turn in range(turns):
        for chat, history in enumerate(histories):
            history.append(say("user", chat, turn))
            yield {"model": "gpt-4o", "messages": history}
            history.append(say("assistant", chat, turn))


def claude_code(chats, turns):
    for chat in range(chats):
        for turn in range(turns):
            usage = {"input_tokens": 20_000 + 170 * turn, "output_tokens": 85}
            reply = {"id": f"{chat}-{turn}", "model": "claude-sonnet-4-5", "usage": usage}
            line = {"sessionId": str(chat), "isSidechain": False}
            yield line | {"type": "user", "message": say("user", chat, turn)}
            yield line | {"type": "assistant", "message": reply | say("assistant", chat, turn)}


def measure(make, chats, turns):
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder, "log.jsonl")
        with log.open("w") as file:
            file.writelines(json.dumps(line) + "\n" for line in make(chats, turns))
        start = time.process_time()
        conversations = group(read_calls(log))
        seconds = time.process_time() - start
        if [len(conversation.calls) for conversation in conversations] != [turns] * chats:
            sys.exit(f"{chats} chats of {turns} calls were not read as that")
        return seconds, log.stat().st_size / 1e6


CASES = {
    "proxy, more chats": (proxy_log, (20, 20), (200, 20)),
    "proxy, longer chats": (proxy_log, (5, 20), (5, 200)),
    "Claude Code, longer": (claude_code, (2, 100), (2, 1000)),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1, help="multiplies the turns of each chat")
    scale = parser.parse_args().scale
    print(f"{'log':<20} {'calls':>6} {'file MB':>8} {'seconds':>8} {'ratio':>6}")
    for name, (make, usual, tenfold) in CASES.items():
        measure(make, 1, 3)
        before = None
        for chats, usual_turns in (usual, tenfold):
            turns = max(round(usual_turns * scale), 2)
            seconds, size = measure(make, chats, turns)
            ratio = f"{seconds / before:.1f}" if before else ""
            print(f"{name:<20} {chats * turns:>6,} {size:>8.1f} {seconds:>8.2f} {ratio:>6}", flush=True)
            before = seconds


if __name__ == "__main__":
    main()
