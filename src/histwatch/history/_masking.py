"""Move the big texts of a message to a store, and leave references in their place."""

import hashlib
import re
from collections.abc import Callable, Mapping, MutableMapping, Sequence
from typing import Any

from histwatch.history._wire import is_langchain

Facts = Sequence[str | re.Pattern[str]]

BIG_RESULT_TOKENS = 200  # a reference takes about 60, so moving less saves little
BIG_DOCUMENT_TOKENS = 1_000  # a user's message below this is talk, which the summary should cover
_PREVIEW_CHARS = 80
_OPENING = "[Moved to the store as "

references_in = re.compile(r"\bref-[0-9a-f]{16}\b").findall


def block_key(reference: str) -> str:
    return f"block:{reference}"


def facts_in(text: str, facts: Facts) -> list[str]:
    """The named texts that occur, and what the patterns match, once each."""
    found: list[str] = []
    for fact in facts:
        if not isinstance(fact, str):
            found += (match[0] for match in fact.finditer(text))
        elif fact in text:
            found.append(fact)
    return list(dict.fromkeys(filter(None, found)))


def mask(item: Any, is_big: Callable[[str], bool], store: MutableMapping[str, str], facts: Facts) -> Any:
    """A copy of the item, made once its big texts are in the store."""

    def move(text: str) -> str:
        if text.startswith(_OPENING) or not is_big(text):
            return text
        reference = "ref-" + hashlib.sha256(text.encode("utf-8", "surrogatepass")).hexdigest()[:16]
        found = facts_in(text, facts)
        mentions = f" It mentions: {'; '.join(found)}" if found else ""
        stub = f"{_OPENING}{reference}. It begins: {text[:_PREVIEW_CHARS]}…{mentions}]"
        if len(stub) >= len(text):
            return text
        store[block_key(reference)] = text
        return stub

    if is_langchain(item):
        return item.model_copy(update={"content": _rewritten(item.content, move)})
    return _rewritten(item, move)


def _rewritten(value: Any, rewrite: Callable[[str], str]) -> Any:
    """Every format keeps its text under one of a few keys, so ids and media are never touched."""
    if hasattr(value, "model_dump"):  # an SDK's own object, as the SDK would send it
        value = value.model_dump(exclude_unset=True, by_alias=True, mode="json")
    if isinstance(value, str):
        return rewrite(value)
    if isinstance(value, list | tuple):
        return [_rewritten(part, rewrite) for part in value]
    if not isinstance(value, Mapping):
        return value
    # An Anthropic document has a source, whose data is text only if its type says so.
    keys = ("content", "output", "text", "source", *(("data",) if value.get("type") == "text" else ()))
    return {key: _rewritten(part, rewrite) if key in keys else part for key, part in value.items()}
