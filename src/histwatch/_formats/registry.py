"""Find the format of a call by its URL, or of a history that comes without one, as in a log or a remedy."""

import importlib
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache
from typing import Any

from histwatch._discovery import modules_in
from histwatch._formats import chat, langchain, pipecat, pydantic_ai
from histwatch._formats.protocol import Format, UnknownMessages
from histwatch._formats.values import elements, fields, string
from histwatch._model import Api, Request


@cache
def all_formats() -> tuple[Format, ...]:
    """The `FORMAT` of each file that has one, in the order of the files' names."""
    modules = map(importlib.import_module, modules_in("histwatch._formats"))
    return tuple(module.FORMAT for module in modules if hasattr(module, "FORMAT"))


def named(api: Api) -> Format:
    for wire_format in all_formats():
        if wire_format.name == api:
            return wire_format
    raise LookupError(f"histwatch has no wire format named {api!r}")


def for_path(path: str) -> Format | None:
    """The format of a POST to this URL or path. None if it is not a model call."""
    path = path.partition("?")[0]
    for wire_format in all_formats():
        if wire_format.claims_path(path):
            return wire_format
    return None


def for_call(path: str, body: Mapping[str, Any]) -> Format | None:
    """As `for_path`, where any API may be behind the path: the body must be a model call's too."""
    path = path.partition("?")[0]
    for wire_format in all_formats():
        if wire_format.claims_path(path) and wire_format.claims_body(body):
            return wire_format
    return None


def for_socket(path: str) -> Format | None:
    """The format of a WebSocket connection to this URL or path. None if no model is behind it."""
    path = path.partition("?")[0]
    for wire_format in all_formats():
        if wire_format.claims_socket(path):
            return wire_format
    return None


def of(request: Request) -> Format:
    """The format of a request's items."""
    return _adapted(named(request.api), request.items)


def _is_frameworks(item: object) -> bool:
    return type(item) is not dict and any(one.is_message(item) for one in (langchain, pipecat, pydantic_ai))


def _adapted(wire_format: Format, items: Sequence[Any]) -> Format:
    """The format itself, or an adapter around it if any item is a framework's object."""
    objects = [item for item in items if type(item) is not dict]
    if any(map(pydantic_ai.is_message, objects)):
        return pydantic_ai.Adapter(wire_format)
    if any(map(pipecat.is_message, objects)):
        return pipecat.Adapter(wire_format)
    return langchain.adapted(wire_format, objects)


def holds_history(body: Mapping[str, Any]) -> bool:
    """Whether this is a logged request in any format. A text under "input" alone may be any data set."""
    if chat.FORMAT.history_key in body:
        return True
    for wire_format in all_formats():
        is_request = "model" in body or isinstance(body.get(wire_format.history_key), list)
        if is_request and wire_format.items_in(body) is not None:
            return True
    return False


def read_history(body: Mapping[str, Any], items: Sequence[Any] | None = None) -> Request:
    """The request that a call with these arguments would send. `items` replaces those in the body.

    Raises:
        UnknownMessages: An item is in no known format, or the items mix formats.
    """
    if items is None:
        items = _items_in(body)
    wire_format = detect(items, body)
    request = wire_format.parse_request(wire_format.with_items(body, items))
    # An app or a log may use another format's name for these, as in `system=` beside chat messages.
    readings = [request, *(other.parse_request(body) for other in all_formats())]
    return replace(
        request,
        instructions=next((one.instructions for one in readings if one.instructions), None),
        max_output=next((one.max_output for one in readings if one.max_output), None),
        limit=next((one.limit for one in readings if one.limit), None),
    )


def detect(items: Sequence[Any], body: Mapping[str, Any]) -> Format:
    """The format that has the strongest evidence, of those that can read every item."""
    wire_items = _wire_items(items)
    owners = {position: owner for position, item in wire_items.items() if (owner := _owner_of(item))}
    candidates = list(dict.fromkeys(owners.values())) or _suggested(list(wire_items.values()), body)
    problems = []
    for candidate in candidates:
        problem = _first_problem(candidate, wire_items, owners)
        if problem is None:
            return _adapted(candidate, items)
        problems.append(problem)
    raise UnknownMessages(f"{problems[0]}. {_advice()}")


def _advice() -> str:
    known = ", ".join(wire_format.name for wire_format in all_formats() if wire_format.paths)
    return (
        f"Give the messages of one API that histwatch knows ({known}), as dicts, "
        "the client's own objects or LangChain's."
    )


def _items_in(body: Mapping[str, Any]) -> Sequence[Any]:
    for wire_format in all_formats():
        items = wire_format.items_in(body)
        if isinstance(items, list | tuple):
            return items
        if items is not None:
            raise UnknownMessages(f'"{wire_format.history_key}" must be a list, not {type(items).__name__}')
    keys = sorted({f'"{wire_format.history_key}"' for wire_format in all_formats()})
    raise UnknownMessages(f"The request needs messages, under one of these names: {', '.join(keys)}")


def _wire_items(items: Sequence[Any]) -> dict[int, Mapping[str, Any]]:
    """The fields of each item by its position, from 1. A framework's objects fit any format."""
    found = {}
    for position, item in enumerate(items, 1):
        if not isinstance(item, Mapping) and not fields(item):
            raise UnknownMessages(f"Message {position} is a {type(item).__name__}. {_advice()}")
        if not _is_frameworks(item):
            found[position] = fields(item)
    return found


def _owner_of(item: Mapping[str, Any]) -> Format | None:
    for wire_format in all_formats():
        if wire_format.owns_item(item):
            return wire_format
    return None


def _suggested(items: Sequence[Mapping[str, Any]], body: Mapping[str, Any]) -> list[Format]:
    """The formats to try where no item shows its own, with the strongest evidence first."""
    formats = all_formats()
    model = string(body.get("model"))
    # LangChain converts tools for its model, so beside LangChain's messages they show nothing.
    tools = [fields(tool) for tool in elements(body.get("tools"))] if items else []
    # Several formats keep their items under "messages", so only another key is evidence.
    by_key = [] if chat.FORMAT.history_key in body else [one for one in formats if one.items_in(body)]
    return [
        *by_key,
        *(one for one in formats if not one.own_arguments.isdisjoint(body)),
        *(one for one in formats if any(map(one.owns_tool, tools))),
        *(one for one in formats if one.suits_model(model, items)),
        chat.FORMAT,
        *formats,
    ]


def _first_problem(
    candidate: Format, items: Mapping[int, Mapping[str, Any]], owners: Mapping[int, Format]
) -> str | None:
    """The parsers pass over what they do not know. Here that would give a size that is too small."""
    for position, item in items.items():
        problem = candidate.problem_with(item)
        owner = owners.get(position, candidate)
        if owner is not candidate and (problem or _misses_tools(candidate, owner, item)):
            problem = f"is in the {owner.name} format, but an earlier one is in the {candidate.name} format"
        if problem:
            return f"message {position} {problem}"
    return None


def _misses_tools(candidate: Format, owner: Format, item: Mapping[str, Any]) -> bool:
    read = candidate.parse_item(item)
    meant = owner.parse_item(item)
    return len(read.tool_calls) < len(meant.tool_calls) or len(read.tool_results) < len(meant.tool_results)
