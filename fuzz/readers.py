"""Fuzz the report's readers: any file must give a report or a ValueError.

    pip install atheris && python fuzz/readers.py -max_total_time=120

Bytes alone seldom stay JSON, so most inputs are read as edits to the values of a valid file.
"""

import copy
import io
import json
import os
import sys
from pathlib import Path

import atheris

os.environ["HISTWATCH_TOKENIZER"] = "estimate"

with atheris.instrument_imports(include=["histwatch"]):
    from rich.console import Console

    from histwatch._logs import sources
    from histwatch._logs.options import Options
    from histwatch._logs.reader import Reader
    from histwatch._report import conversations
    from histwatch._report.gate import Gate
    from histwatch._report.summary import summarise
    from histwatch._report.views import as_json, details, terminal

    sources.find_all()  # imports them here, so that the fuzzer sees their branches

TESTS = Path(__file__).parents[1] / "tests"
sys.path.append(str(TESTS))
from support import exports  # noqa: E402

SEEDS = [
    [json.loads(line) for line in path.read_text().splitlines()]
    for path in sorted(TESTS.glob("fixtures/*.jsonl"))
]
SEEDS += [json.loads(json.dumps([make()])) for make in exports.EACH_KIND]
ODD_VALUES = [
    None,
    True,
    0,
    -1,
    1,
    2**62,
    10**30,
    0.5,
    1e18,
    float("nan"),
    float("inf"),
    "",
    "\ud800",
    "[/x]",
    [],
    {},
    [[]],
    [{}],
]
WORDS = [
    "side",
    "main",
    "flat",
    "overflow",
    "C",
    "user",
    "assistant",
    "tool",
    "system",
    "function_call",
    "tool_use",
]


def edit(value, choices):
    """Replace or remove one thing, at any depth."""
    key = choices.PickValueInList(list(value) if isinstance(value, dict) else list(range(len(value))))
    if value[key] and isinstance(value[key], dict | list) and choices.ConsumeIntInRange(0, 7):
        edit(value[key], choices)
    elif how := choices.ConsumeIntInRange(0, 4):
        options = (ODD_VALUES, WORDS, [choices.ConsumeIntInRange(0, 300)], [choices.ConsumeUnicode(6)])
        value[key] = copy.deepcopy(choices.PickValueInList(options[how - 1]))
    else:
        del value[key]


def file_from(data):
    choices = atheris.FuzzedDataProvider(data)
    if not (seed := choices.ConsumeIntInRange(0, len(SEEDS))):
        return choices.ConsumeBytes(len(data))
    values = copy.deepcopy(SEEDS[seed - 1])
    indent = choices.PickValueInList([None, None, None, 1])
    while values and choices.remaining_bytes():
        edit(values, choices)
    return "\n".join(json.dumps(value, indent=indent) for value in values).encode()


def report(data):
    try:
        calls = list(Reader(Options(), print).read(io.BytesIO(file_from(data)), lambda _: None))
    except ValueError:
        return
    if not (grouped := conversations.group(calls)):
        return
    summary = summarise(grouped, with_what_if=True)
    text = io.StringIO()
    as_json.write(summary, text)
    json.dumps([json.loads(text.getvalue()), details.details(grouped, summary.names, None)], allow_nan=False)
    assert summary.tiles
    Gate(max_slope=1, min_turns_left=9, require_compaction=True, fail_on="unbounded").judge(grouped)
    terminal.print_report(summary, Console(file=io.StringIO(), width=80))


if __name__ == "__main__":
    atheris.Setup(sys.argv, report)
    atheris.Fuzz()
