"""Pairs tool calls and results whose ids a log left out. The model got them with ids, so no pair is broken.

A call with no id is known by its tool's name, as in the formats that have no ids.
A result takes the id of the call that has its id or its name, or else of the next call in order.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import groupby
from typing import Any

from histwatch._formats import chat
from histwatch._formats.values import elements, fields, string
from histwatch._model import Request

_NO_NAME = "tool"


def with_paired_ids(request: Request) -> Request:
    """Tools that write messages in a form of their own are all read in the chat format."""
    if request.api != chat.FORMAT.name or not any(map(_lacks_an_id, request.items)):
        return request
    items: list[Any] = []
    for are_results, run in groupby(request.items, key=_is_result):
        if are_results and items:
            items[-1:] = _paired(items[-1], list(run))
        else:
            items += map(_with_call_ids, run)
    return replace(request, items=items)


def _is_result(item: Any) -> bool:
    return fields(item).get("role") == "tool"


def _calls_of(item: Any) -> list[Mapping[str, Any]]:
    return [fields(call) for call in elements(fields(item).get("tool_calls"))]


def _name_of(call: Mapping[str, Any]) -> str:
    return string(fields(call.get("function")).get("name")) or _NO_NAME


def _lacks_an_id(item: Any) -> bool:
    if _is_result(item):
        return not item.get("tool_call_id")
    return "tool_calls" in fields(item) and not all(call.get("id") for call in _calls_of(item))


def _with_call_ids(item: Any) -> Any:
    if not (calls := _calls_of(item)):
        return item
    return {**item, "tool_calls": [{**call, "id": call.get("id") or _name_of(call)} for call in calls]}


def _paired(reply: Any, results: Sequence[Any]) -> list[Any]:
    """The reply and its results. Results that are too many or too few stay so."""
    waiting = _calls_of(reply)
    if not waiting and fields(reply).get("role") == "assistant" and all(map(_lacks_an_id, results)):
        # The log has left out the calls too.
        calls = [{"function": {"name": result.get("name")}} for result in results]
        return _paired(_with_call_ids({**reply, "tool_calls": calls}), results)
    paired = [reply]
    for result in results:
        call = _call_for(result, waiting)
        if call is not None:
            waiting.remove(call)
        paired.append(result if call is None else {**result, "tool_call_id": call["id"]})
    return paired


def _call_for(result: Mapping[str, Any], calls: Sequence[Mapping[str, Any]]) -> Mapping[str, Any] | None:
    if own_id := result.get("tool_call_id"):
        with_its_id = [call for call in calls if call["id"] == own_id]
        calls = with_its_id or [call for call in calls if call["id"] == _name_of(call)]
    with_its_name = [call for call in calls if _name_of(call) == result.get("name")]
    return next(iter(with_its_name or calls), None)
