"""Fuzz the report's readers: any file must give a report or a ValueError.

    uv run --with atheris python fuzz/readers.py -max_total_time=120

Bytes alone seldom stay JSON, so most inputs are read as edits to the values of a valid file.
"""

import copy
import io
import json
import os
import sys
import tempfile
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path

import atheris

os.environ["HISTWATCH_TOKENIZER"] = "estimate"

with atheris.instrument_imports(include=["histwatch"]):
    from histwatch._cli import main
    from histwatch._logs import read_calls, sources

    sources.find_all()  # imports them here, so that the fuzzer sees their branches

TESTS = Path(__file__).parents[1] / "tests"
sys.path.append(str(TESTS))
from support import exports  # noqa: E402

FOLDER = tempfile.TemporaryDirectory()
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


def run(*arguments):
    """The exit status and what was printed."""
    with redirect_stdout(io.StringIO()) as out, redirect_stderr(io.StringIO()) as err:
        status = main([str(argument) for argument in arguments])
    return status, out.getvalue(), err.getvalue()


def no_constant(name):
    raise AssertionError(f"the report's JSON has {name}")


def report(data):
    log = Path(FOLDER.name, "log")
    log.write_bytes(file_from(data))
    try:
        calls = read_calls(log, warn=lambda _: None)
    except ValueError:
        return
    if not any(call.kind == "main" for call in calls):
        return
    status, out, err = run("report", log, "--json")
    assert status == 0, err
    json.loads(out, parse_constant=no_constant)
    if len(data) % 4 == 0:  # these are slow
        status, _, err = run("report", log, "--html", Path(FOLDER.name, "page.html"))
        assert status == 0, err
        run("check", log, "--max-slope", 1, "--min-turns-left", 9, "--require-compaction")


if __name__ == "__main__":
    atheris.Setup(sys.argv, report)
    atheris.Fuzz()
