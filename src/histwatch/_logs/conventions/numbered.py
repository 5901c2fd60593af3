"""A list that is spread over many attributes, such as `gen_ai.prompt.0.role`."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any


def numbered(attributes: Mapping[str, Any], name: str) -> list[dict[str, Any]]:
    """For each number after the name, the attributes below it. A number that is missing has none."""
    entries: defaultdict[int, dict[str, Any]] = defaultdict(dict)
    prefix = f"{name}."
    for key, value in attributes.items():
        if key.startswith(prefix):
            number, _, rest = key.removeprefix(prefix).partition(".")
            if number.isdecimal():
                entries[int(number)][rest] = value
    return [entries.get(number, {}) for number in range(len(entries))]
