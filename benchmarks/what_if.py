"""How close the report's what-if comes to really running each policy.

    uv run python benchmarks/what_if.py LOGS.jsonl WATERMARK...

Each line of the file is a conversation with `model`, `messages` and maybe `tools`.
"""

import json
import sys
from pathlib import Path

import checkout  # noqa: F401

from histwatch._report.what_if import compare
from support.policies import really_sent, recorded


def main(path, *watermarks):
    logs = [json.loads(line) for line in Path(path).read_text(encoding="utf-8").splitlines()]
    conversations = [recorded(log) for log in logs]
    print(f"{'watermark':>9}  {'policy':16}{'total':>11}{'error':>8}{'peak':>8}{'error':>8}")
    for watermark in map(int, watermarks):
        for outcome in compare(conversations, watermark).outcomes:
            sizes = [size for log in logs for size in really_sent(log, outcome.policy, watermark)]
            total, peak = sum(sizes), max(sizes)
            print(
                f"{watermark:9,}  {outcome.policy:16}{total:11,}{outcome.total_tokens / total - 1:+8.1%}"
                f"{peak:8,}{outcome.peak_tokens / peak - 1:+8.1%}"
            )


if __name__ == "__main__":
    main(*sys.argv[1:])
