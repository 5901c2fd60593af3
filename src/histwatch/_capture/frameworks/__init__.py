"""What each framework knows that a request does not show: ids, owners, side calls and marks."""

import inspect
import json
from collections.abc import Awaitable, Callable, Iterable, Iterator
from itertools import islice
from typing import Any

from histwatch._capture.patching import Arguments, Keywords, Wrapper
from histwatch._capture.scoping import as_side_call
from histwatch._engine import runtime as _runtime
from histwatch._guard import Guard, ours
from histwatch._prompt.claims import Kind

_MAX_TEXTS = 200  # from one lookup; a longer result is a listing, and not meant for one prompt
_MIN_SUMMARY_CHARS = 20  # a shorter text could be in any reply by chance
_READING = Guard("reading what a store or retriever returned")


def lookup(kind: Kind, texts_of: Callable[[Any], Iterable[object]]) -> Wrapper:
    """A wrapper for a sync or async lookup. Its model calls are side calls, and its texts are marked."""

    def wrapper(wrapped: Callable[..., Any], instance: Any, args: Arguments, kwargs: Keywords) -> Any:
        def mark(result: Any) -> Any:
            if isinstance(result, Iterator):  # reading it would take it from the app
                return result
            with _READING:
                mark_returned(texts_of(result), kind, _query(args, kwargs))
            return result

        async def later(start: Callable[[], Awaitable[Any]]) -> Any:
            return mark(await start())

        if inspect.iscoroutinefunction(wrapped):
            return later(lambda: as_side_call(wrapped, instance, args, kwargs))
        result = as_side_call(wrapped, instance, args, kwargs)
        return later(lambda: result) if inspect.iscoroutine(result) else mark(result)

    return wrapper


def _query(args: Arguments, kwargs: Keywords) -> str:
    query = kwargs.get("query") or kwargs.get("input")
    if not query and args:
        query = args[0]
    return query if isinstance(query, str) else ""


def mark_returned(texts: Iterable[object], kind: Kind, query: str = "") -> None:
    marks = _runtime.current().marks
    for text in islice(texts, _MAX_TEXTS):
        # A store of past messages also finds what the user has just written, which is not a memory.
        if isinstance(text, str) and text not in query:
            marks.add_returned(text, kind)


def mark_summary(text: str | None) -> None:
    """For a summary that has no heading. A worker that did not see it written could not tell it otherwise."""
    if text and len(text) >= _MIN_SUMMARY_CHARS:
        _runtime.current().marks.add(text, "summary")


def printed(value: object) -> tuple[str, ...]:
    """The ways in which apps paste a whole structure into a prompt."""
    try:
        return str(value), json.dumps(value), json.dumps(value, ensure_ascii=False)
    except ours(TypeError, ValueError):
        return (str(value),)
