"""One frozen Settings, from arguments and HISTWATCH_* variables."""

import dataclasses
import json
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, get_args
from urllib.parse import urlsplit

from histwatch._model import MarkKind


@dataclass(frozen=True)
class Settings:
    endpoint: str | None = None
    record: str | None = None
    context_limits: Mapping[str, int] = field(default_factory=dict)
    watermark: int | float | None = None
    markers: Mapping[MarkKind, tuple[str, ...]] = field(default_factory=dict)
    tokenizer: Literal["auto", "estimate"] = "auto"
    genai_spans: bool = False
    auto_trim: bool = False
    max_conversations: int = 10_000

    @classmethod
    def from_environment(cls, *only: str) -> "Settings":
        values = {}
        for name in only or _RULES:
            _, from_text, expected = _RULES[name]
            variable = f"HISTWATCH_{name.upper()}"
            if text := os.environ.get(variable, "").strip():
                try:
                    values[name] = _checked(name, from_text(text))
                except (ValueError, KeyError):
                    raise ValueError(f"{variable} must be {expected}, not {text!r}") from None
        return cls(**values)

    def updated(self, **given: object) -> "Settings":
        """A copy with the given settings replaced. None means not given."""
        return dataclasses.replace(
            self, **{name: _checked(name, value) for name, value in given.items() if value is not None}
        )


def _checked(name: str, value: object) -> Any:
    clean, _, expected = _RULES[name]
    if (cleaned := clean(value)) is None:
        raise ValueError(f"{name} must be {expected}, not {value!r}")
    return cleaned


def _url(value: object) -> str | None:
    if not isinstance(value, str):
        return None
    try:
        url = urlsplit(value)
    except ValueError:
        return None
    return value if url.scheme in ("http", "https") and url.hostname else None


def _file(value: object) -> str | None:
    if not isinstance(value, str | os.PathLike):
        return None
    path = os.path.abspath(os.path.expanduser(value))  # the app may change directory later
    return path if os.path.isdir(os.path.dirname(path)) and not os.path.isdir(path) else None


def _count(value: object) -> int | None:
    return value if type(value) is int and value > 0 else None


def _limits(value: object) -> dict[str, int] | None:
    if isinstance(value, Mapping) and all(isinstance(k, str) and _count(v) for k, v in value.items()):
        return dict(value)
    return None


def _watermark(value: object) -> int | float | None:
    return value if isinstance(value, float) and 0 < value < 1 else _count(value)


def _markers(value: object) -> dict[str, tuple[str, ...]] | None:
    if not isinstance(value, Mapping) or not set(value) <= set(get_args(MarkKind)):
        return None
    for texts in value.values():
        if not isinstance(texts, list | tuple) or not all(isinstance(t, str) and t.strip() for t in texts):
            return None
    return {kind: tuple(texts) for kind, texts in value.items()}


def _tokenizer(value: object) -> object:
    return value if value in ("auto", "estimate") else None


def _flag(value: object) -> bool | None:
    return value if isinstance(value, bool) else None


def _flag_from_text(text: str) -> bool:
    words = {"1": True, "true": True, "yes": True, "on": True}
    return (words | {"0": False, "false": False, "no": False, "off": False})[text.lower()]


# For each setting: its check, which gives None for a wrong value; how its variable is read; what it must be.
_RULES: dict[str, tuple[Callable[[object], object], Callable[[str], object], str]] = {
    "endpoint": (_url, str, "an http or https URL, such as http://localhost:4318"),
    "record": (_file, str, "the path of a file in a directory that exists"),
    "context_limits": (_limits, json.loads, 'model names and token counts, such as {"my-model": 8192}'),
    "watermark": (_watermark, json.loads, "a whole number of tokens, or a share of the limit below 1"),
    "markers": (
        _markers,
        json.loads,
        'lists of headings or tags under "state", "memory" or "retrieval", such as {"memory": ["## Notes"]}',
    ),
    "tokenizer": (_tokenizer, str, '"auto" or "estimate"'),
    "genai_spans": (_flag, _flag_from_text, "true or false"),
    "auto_trim": (_flag, _flag_from_text, "true or false"),
    "max_conversations": (_count, int, "a whole number above 0"),
}
