"""What `histwatch report --html` costs on large recordings, and how that grows with their size.

    python benchmarks/report.py [CALLS ...]

Each size runs in a process of its own. The times are CPU time. "x json" sets the report against
`json.loads` on the same lines.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import checkout  # noqa: F401

from support.calls import compacted, lines, play, window


def write(path, calls, turns):
    """Conversations of each shape, some of them served by four workers."""
    limits = {"gpt-4o": 100 * turns + 500}
    kinds = [
        lines(play("ID", turns, keep, workers, context_limits=limits)).splitlines(keepends=True)
        for keep, workers in ((list, 1), (window, 1), (compacted, 1), (compacted, 4))
    ]
    with open(path, "w") as file:
        for number in range(calls // turns):
            name = json.dumps(f"conversation-{number}")
            file.writelines(line.replace('"ID"', name) for line in kinds[number % len(kinds)])


def seconds_to_parse(path):
    began = time.process_time()
    with open(path) as file:
        for line in file:
            json.loads(line)
    return time.process_time() - began


def measure(calls, turns):
    with tempfile.TemporaryDirectory() as folder:
        recording, page = Path(folder, "calls.jsonl"), Path(folder, "report.html")
        write(recording, calls, turns)
        parsing = seconds_to_parse(recording)
        command = [sys.executable, "-m", "histwatch", "report", recording, "--html", page]
        child = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        _, status, usage = os.wait4(child.pid, 0)
        if status:
            sys.exit(f"the report failed with status {status}")
        peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
        return usage.ru_utime + usage.ru_stime, parsing, peak / 1e6, page.stat().st_size / 1e6


def main():
    sizes = [int(size) for size in sys.argv[1:]] or [20_000, 200_000]
    print(f"{'calls':>10} {'turns each':>10} {'seconds':>8} {'x json':>6} {'peak MB':>8} {'page MB':>8}")
    for turns in (20, 1000):
        for calls in sizes:
            seconds, parsing, memory, page = measure(calls, turns)
            ratio = seconds / parsing
            print(
                f"{calls:>10,} {turns:>10,} {seconds:>8.1f} {ratio:>6.1f} {memory:>8.0f} {page:>8.1f}",
                flush=True,
            )


if __name__ == "__main__":
    main()
