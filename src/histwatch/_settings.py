"""One frozen Settings, from arguments and HISTWATCH_* variables."""

import dataclasses
import importlib.util
import json
import os
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, get_args
from urllib.parse import urlsplit
from uuid import UUID

from histwatch import _redis
from histwatch._guard import ours
from histwatch._model import MarkKind

MAX_LABELS = 16
MAX_LABEL_CHARS = 128  # a label is copied to every span

_FLAG_WORDS = {
    **dict.fromkeys(("1", "true", "yes", "on"), True),
    **dict.fromkeys(("0", "false", "no", "off"), False),
}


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
    labels: Mapping[str, str] = field(default_factory=dict)
    metric_labels: tuple[str, ...] = ()
    prompts: str | None = None
    background: bool | None = None  # None: only where histwatch's own exporter is the sole output
    disable: tuple[str, ...] = ()
    store: str | None = field(default=None, repr=False)  # None shares among the workers of a server

    def __post_init__(self) -> None:
        if self.prompts and self.record and os.path.realpath(self.prompts) == os.path.realpath(self.record):
            raise ValueError(f"prompts and record must be two files, but both are {self.prompts!r}")
        if self.store and self.store in (self.record, self.prompts):
            raise ValueError(f"store needs a file of its own, but {self.store!r} is also record or prompts")
        if _redis.is_address(self.store) and not importlib.util.find_spec("redis"):
            raise ValueError(_redis.MISSING)

    @classmethod
    def from_environment(cls, *only: str) -> "Settings":
        values = {}
        for name in only or _RULES:
            rule = _RULES[name]
            variable = f"HISTWATCH_{name.upper()}"
            if text := os.environ.get(variable, "").strip():
                try:
                    values[name] = _checked(name, rule.from_text(text))
                except ours(ValueError, KeyError):
                    raise ValueError(f"{variable} must be {rule.expected}, not {_shown(text)}") from None
        return cls(**values)

    def updated(self, **given: object) -> "Settings":
        """A copy with the given settings replaced. None means not given."""
        return dataclasses.replace(
            self, **{name: _checked(name, value) for name, value in given.items() if value is not None}
        )


@dataclass(frozen=True)
class _Rule:
    clean: Callable[[object], object]  # gives the value to keep, or None if the value is wrong
    from_text: Callable[[str], object]  # reads the environment variable
    expected: str  # for the error: what the value must be


def _checked(name: str, value: object) -> Any:
    rule = _RULES[name]
    cleaned = rule.clean(value)
    if cleaned is None:
        raise ValueError(f"{name} must be {rule.expected}, not {_shown(value)}")
    return cleaned


def _shown(value: object) -> str:
    """An address can hold a password."""
    return repr(_redis.shown(value) if isinstance(value, str) and "://" in value else value)


def _store(value: object) -> str | None:
    if not isinstance(value, str) or (value != "memory" and "://" not in value):
        return _file(value)
    return value if value == "memory" or _redis.is_address(value) else None


def _url(value: object) -> str | None:
    if not isinstance(value, str):
        return None
    try:
        url = urlsplit(value)
    except ours(ValueError):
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


def _labels(value: object) -> dict[str, str] | None:
    if not isinstance(value, Mapping) or len(value) > MAX_LABELS:
        return None
    labels = {key: label_text(key, text) for key, text in value.items()}
    return {key: text for key, text in labels.items() if text} if all(labels.values()) else None


def label_text(key: object, value: object) -> str | None:
    """A label's value as text, or None if the key or the value cannot be a label's."""
    if not isinstance(key, str) or not 0 < len(key) <= MAX_LABEL_CHARS:
        return None
    if not isinstance(value, str | int | float | UUID):
        return None
    text = str.__str__(value) if isinstance(value, str) else str(value)  # a string enum gives its value
    return text if 0 < len(text) <= MAX_LABEL_CHARS else None


def _names(value: object) -> tuple[str, ...] | None:
    if isinstance(value, str):
        return (value,)
    if isinstance(value, Collection) and all(isinstance(name, str) for name in value):
        return tuple(value)
    return None


def _names_from_text(text: str) -> list[str]:
    return text.replace(",", " ").split()


def _tokenizer(value: object) -> object:
    return value if value in ("auto", "estimate") else None


def _flag(value: object) -> bool | None:
    return value if isinstance(value, bool) else None


def _flag_from_text(text: str) -> bool:
    return _FLAG_WORDS[text.lower()]


_RULES = {
    "endpoint": _Rule(_url, str, "an http or https URL, such as http://localhost:4318"),
    "record": _Rule(_file, str, "the path of a file in a directory that exists"),
    "context_limits": _Rule(_limits, json.loads, 'model names and token counts, such as {"my-model": 8192}'),
    "watermark": _Rule(_watermark, json.loads, "a whole number of tokens, or a share of the limit below 1"),
    "markers": _Rule(
        _markers,
        json.loads,
        'lists of headings or tags under "state", "memory" or "retrieval", such as {"memory": ["## Notes"]}',
    ),
    "tokenizer": _Rule(_tokenizer, str, '"auto" or "estimate"'),
    "genai_spans": _Rule(_flag, _flag_from_text, "true or false"),
    "auto_trim": _Rule(_flag, _flag_from_text, "true or false"),
    "max_conversations": _Rule(_count, int, "a whole number above 0"),
    "labels": _Rule(
        _labels,
        json.loads,
        f'up to {MAX_LABELS} keys and values of 1 to {MAX_LABEL_CHARS} characters, like {{"release": "41"}}',
    ),
    "metric_labels": _Rule(_names, _names_from_text, "a list of label keys, such as release"),
    "prompts": _Rule(_file, str, "the path of a file in a directory that exists"),
    "store": _Rule(
        _store, str, '"memory", a redis:// or rediss:// address, or a file in a directory that exists'
    ),
    "background": _Rule(_flag, _flag_from_text, "true or false"),
    "disable": _Rule(_names, _names_from_text, "a list of names from `histwatch doctor`, such as requests"),
}
