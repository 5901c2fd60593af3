"""What the scripts draw for each conversation. It is cut down so that the page stays under 10 MB."""

from collections.abc import Sequence
from typing import Any

from histwatch._logs.options import labels_of
from histwatch._measure.room import room_left_of
from histwatch._printable import counted, printable, shortened
from histwatch._record import CallRecord
from histwatch._report import wording
from histwatch._report.conversations import Conversation, prompt_parts
from histwatch._report.description import Description, Timer, describe, first_token_ms, whole_call_ms
from histwatch._report.groups import Groups
from histwatch._report.problems import Problem
from histwatch._report.summary import Summary
from histwatch._report.totals import Tools
from histwatch._report.views.drawing import peak_calls, peak_indexes
from histwatch._report.views.prompt import PromptText

MAX_CONVERSATIONS = 500
MOST_ROWS = 50  # of findings, tools and groups
_MAX_CURVES_IN_ALL = 750
_MAX_POINTS = 25_000  # on the whole page
_MAX_POINTS_EACH = 600
_MIN_POINTS_EACH = 2
_MAX_CURVES = 20  # of each conversation
_MAX_LABEL_VALUES = 20  # of each key in a conversation
_TOOLS_SHOWN = 5
_MAX_TOOLS_SEARCHED = 40  # of each conversation
_MAX_EVIDENCE = 400  # characters
_FINDINGS_WITH_EVIDENCE = 5  # for each conversation
_MARKED_MESSAGE_TOKENS = 2_000  # several pages of text, which few ordinary messages reach
_SPARKLINE_POINTS = 24


def details(summary: Summary, text: PromptText | None) -> list[dict[str, Any]]:
    """It goes through the conversations once, because their calls may have to be read from disk."""
    shown = _worst_that_fit(summary.conversations)
    curves = [describe(conversation)[:_MAX_CURVES] for conversation in shown]
    most_points = _points_each([len(said.curve.calls) for each in curves for said in each])
    told = [total.finding for total in summary.totals.findings[:MOST_ROWS]]

    def drawn(said: Description) -> dict[str, Any]:
        prompts = text.add(said.curve) if text else None
        return {**_facts(said, told), **_curve(said.curve, most_points), "prompts": prompts}

    return [
        _listing(conversation, summary) | {"curves": [drawn(said) for said in its_curves]}
        for conversation, its_curves in zip(shown, curves, strict=True)
    ]


def _worst_that_fit(conversations: Sequence[Conversation]) -> list[Conversation]:
    shown = []
    curves = 0
    for conversation in conversations[:MAX_CONVERSATIONS]:
        curves += min(len(conversation.curves), _MAX_CURVES)
        if curves > _MAX_CURVES_IN_ALL:
            break
        shown.append(conversation)
    return shown


def _listing(conversation: Conversation, summary: Summary) -> dict[str, Any]:
    calls = conversation.all_calls
    values = labels_of(calls)
    pairs = [wording.label(key, value) for key in values for value in values[key][:_MAX_LABEL_VALUES]]
    findings = conversation.all_findings
    keywords = [
        *(f"{finding.code} {finding.heading}" for finding in findings),
        conversation.last.model,
        *(f"{curve.shape} {wording.PLAIN_SHAPES[curve.shape]}" for curve in conversation.curves),
        *(shortened(tool.name, 64) for tool in Tools(calls).largest_first()[:_MAX_TOOLS_SEARCHED]),
        "at risk" if any(curve.is_at_risk for curve in conversation.curves) else "",
    ]
    return {
        "id": printable(conversation.id),
        "shortId": summary.names[conversation.id],
        "sparkline": _sparkline(conversation.curves_worst_first[0].calls),
        "tone": conversation.tone,
        "growthPerTurn": Description(conversation.curves_worst_first[0]).growth_per_turn,
        "findings": len(findings),
        "labels": pairs,
        "groups": _built_in_groups(calls, summary.groups),
        "keywords": printable(" ".join(keywords)),
    }


def _built_in_groups(calls: Sequence[CallRecord], groups: Groups | None) -> list[str]:
    """Such as "day=2026-03-01", so that a row of that table finds its conversations as a label does."""
    if groups is None or not groups.is_built_in:
        return []
    values = list(dict.fromkeys(filter(None, map(groups.value_of, calls))))
    return [wording.label(groups.key, value) for value in values[:_MAX_LABEL_VALUES]]


def _points_each(lengths: Sequence[int]) -> int:
    most = _MAX_POINTS_EACH
    while sum(min(length, most) for length in lengths) > _MAX_POINTS and most > _MIN_POINTS_EACH:
        most = most * 9 // 10
    return most


def _facts(said: Description, told: Sequence[Problem]) -> dict[str, Any]:
    conversation = said.curve
    last = conversation.last
    outlook = said.outlook
    findings = conversation.findings
    turns = "" if last.turn is None else counted(last.turn, "turn")
    manager = said.manager and f"history kept by {said.manager}"
    subtitle = (said.model, turns, *said.calls, manager, said.rejoined)
    return {
        "agent": shortened(said.agent),
        "subtitle": " · ".join(filter(None, subtitle)),
        "site": said.site,
        "partsNote": said.parts_note,
        "shape": conversation.shape,
        "story": said.story,
        "outlook": wording.capital(outlook.headline),
        "outlookDetail": outlook.detail,
        "arithmetic": outlook.arithmetic,
        "shareOfLimit": said.share_of_limit,
        "firstTokenTrend": said.first_token_trend,
        "wholeCallTrend": said.whole_call_trend,
        "calls": len(conversation.calls),
        "limit": last.window_limit,
        "watermark": last.watermark,
        "forecast": _forecast(conversation),
        "largest": [
            {
                "position": message.block.position,
                "role": message.block.role,
                "tool": shortened(message.block.tool or "", 64),
                "turn": message.turn,
                "tokens": message.block.tokens,
            }
            for message in conversation.largest
        ],
        "tools": _tools(conversation),
        "findings": [
            {
                "code": shortened(finding.code),
                "title": finding.heading,
                "evidence": shortened(finding.evidence, _MAX_EVIDENCE),
                "fix": shortened(finding.fix, _MAX_EVIDENCE),
                "facts": finding.facts,
                "stopped": finding.stopped,
                "isTold": any(finding is each for each in told),
            }
            for finding in findings[:_FINDINGS_WITH_EVIDENCE]
        ],
        "moreFindings": [shortened(finding.code) for finding in findings[_FINDINGS_WITH_EVIDENCE:]],
    }


def _tools(conversation: Conversation) -> list[dict[str, Any]]:
    unused = {tool.name for tool in Tools(conversation.calls).largest_first() if tool.is_unused}
    return [
        {
            "name": shortened(tool.name, 64),
            "schema": tool.schema_tokens,
            "results": tool.result_tokens,
            "unused": tool.name in unused,
        }
        for tool in Tools([conversation.last]).largest_first()[:_TOOLS_SHOWN]
    ]


def _forecast(conversation: Conversation) -> dict[str, int | None] | None:
    last = conversation.last
    if not last.forecast or conversation.refused:
        return None
    room_left = room_left_of(last)
    if room_left is None:
        return None
    forecast = last.forecast
    scale = 1.0
    if last.call == last.turn and forecast.turns_left and forecast.calls_left:
        # Each bar is a turn, so the line ends where the text says.
        scale = forecast.turns_left / forecast.calls_left
    return {
        "turns": forecast.turns_left,
        "calls": round(forecast.calls_left * scale),
        "low": round(forecast.calls_left_low * scale),
        "high": round(forecast.calls_left_high * scale),
        "largestInput": last.prompt_size + room_left,
    }


def _sparkline(calls: Sequence[CallRecord]) -> str:
    """The points of an SVG line in the 96 by 24 box that table.html gives it."""
    sizes = [call.prompt_size for call in peak_calls(calls, _SPARKLINE_POINTS)]
    top = max(*sizes, 1)
    gaps = max(len(sizes) - 1, 1)
    return " ".join(f"{96 * index // gaps},{22 - 20 * size // top}" for index, size in enumerate(sizes))


def _curve(conversation: Conversation, most_points: int) -> dict[str, Any]:
    indexes = peak_indexes(conversation.calls, most_points)
    calls = [conversation.calls[index] for index in indexes]
    places = _places(conversation.calls)
    stacks = [prompt_parts(call) for call in calls]
    parts = {part: [getattr(stack, part) for stack in stacks] for part in wording.PARTS}
    return {
        "x": [places[index] for index in indexes],
        "turn": [call.turn for call in calls],
        "total": [call.prompt_size for call in calls],
        "source": "".join(call.token_source[0] for call in calls),  # curve.js has the words for these letters
        "ms": _times(calls, whole_call_ms),
        "firstToken": _times(calls, first_token_ms),
        "refused": [index for index, call in enumerate(calls) if call.status == "overflow"],
        "parts": {part: sizes for part, sizes in parts.items() if any(sizes)},
        "compactions": _compaction_markers(conversation, places, most_points // 4),
        "largeMessages": _message_markers(conversation, places),
    }


def _places(calls: Sequence[CallRecord]) -> list[int]:
    """Each call's place on the x axis. Calls that sampling or a time filter left out leave a gap."""
    places = []
    place = 0
    for call in calls:
        place = max(place + 1, call.call or 0)
        places.append(place)
    return places


def _times(calls: Sequence[CallRecord], timer: Timer) -> list[float | None]:
    """It is empty if no call has such a time."""
    times = [None if ms is None else round(ms, 1) for ms in map(timer, calls)]
    return times if any(ms is not None for ms in times) else []


def _compaction_markers(conversation: Conversation, places: list[int], most: int) -> list[dict[str, int]]:
    calls = conversation.calls
    indexes = [index for index, call in enumerate(calls) if call.compaction]
    # A sliding window removes something on every call, so only the first time is worth a marker.
    marked = indexes[:1] if conversation.shape == "flat" else indexes[-most:]
    return [
        {"x": places[index], "y": calls[index].prompt_size, "before": calls[max(index - 1, 0)].prompt_size}
        for index in marked
    ]


def _message_markers(conversation: Conversation, places: list[int]) -> list[dict[str, Any]]:
    """The messages that made the curve jump. Those of the first call did not: they were always there."""
    added = [message for message in conversation.largest if message.call_index > 0]
    if not added:
        return []
    largest_tokens = added[0].block.tokens
    if conversation.shape != "step" and largest_tokens < _MARKED_MESSAGE_TOKENS:
        return []
    return [
        {
            "x": places[message.call_index],
            "y": conversation.calls[message.call_index].prompt_size,
            "tokens": message.block.tokens,
            "what": wording.message(message.block),
        }
        for message in added
        if message.block.tokens >= largest_tokens / 2
    ]
