"""Fuzz the wire format parsers.

    uv run --with atheris python fuzz/formats.py -max_total_time=120

Add what it finds to FOUND in tests/formats/test_malformed.py.
"""

import sys
from pathlib import Path

import atheris

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
with atheris.instrument_imports(include=["histwatch._formats"]):
    from support.bodies import ODD_VALUES, WORDS, read_every_way

MAX_DEPTH = 7  # of the deepest field that any parser reads


def value_from(data, depth=0):
    """JSON-like data. Random bytes would hardly ever be JSON, let alone spell a field's name."""
    kind = data.ConsumeIntInRange(0, 7 if depth < MAX_DEPTH else 3)
    if kind < 2:
        return data.PickValueInList(ODD_VALUES if kind else WORDS)
    if kind < 4:
        return data.ConsumeUnicode(40) if kind == 2 else data.ConsumeFloat()
    size = range(data.ConsumeIntInRange(0, 4))
    if kind == 4:
        return [value_from(data, depth + 1) for _ in size]
    return {data.PickValueInList(WORDS): value_from(data, depth + 1) for _ in size}


def try_one(raw):
    body = value_from(atheris.FuzzedDataProvider(raw))
    try:
        read_every_way(body)
    except Exception:
        print(f"Failed on {body!r}")
        raise


if __name__ == "__main__":
    atheris.Setup(sys.argv, try_one)
    atheris.Fuzz()
