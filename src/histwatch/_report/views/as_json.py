"""A report or a comparison as JSON. Users' programs rely on each key in docs/reference/formats.md."""

import json
import math
from typing import Any, TextIO

from histwatch._model import CallSite
from histwatch._record import PART_NAMES, CallRecord
from histwatch._report.bill import Bill
from histwatch._report.compare import Comparison, FindingChange, Matched
from histwatch._report.conversations import Conversation
from histwatch._report.groups import Groups, Regression
from histwatch._report.large_messages import LargeMessage
from histwatch._report.problems import Problem
from histwatch._report.runs import Figures
from histwatch._report.summary import Summary
from histwatch._report.totals import CostlyMessage, ToolTotal, Totals
from histwatch._report.what_if import Outcome, WhatIf


def write(summary: Summary, file: TextIO) -> None:
    overview = {
        "totals": _totals(summary.totals),
        "verdict": " ".join(
            [summary.verdict.headline, *(each.headline for each in summary.other_regressions)]
        ),
        "service": _service(summary),
        "days": [_day(day, bill) for day, bill in summary.days.rows.items()],
        "regressions": [_regression(each) for each in summary.regressions],
        "costliest_messages": [_costly_message(each) for each in summary.totals.messages],
        "groups": _groups(summary.groups) if summary.groups else None,
        "what_if": _what_if(summary.what_if) if summary.what_if else None,
        "warnings": [*summary.gaps, *summary.warnings],
    }
    file.write(json.dumps(overview).removesuffix("}"))
    # The conversations are written one at a time, so that memory never holds a second copy of every call.
    file.write(', "conversations": [')
    for index, each in enumerate(summary.conversations):
        file.write(",\n" if index else "\n")
        file.write(json.dumps(conversation(each)))
    file.write("\n]}\n")


def _service(summary: Summary) -> dict[str, Any]:
    totals = summary.totals
    dollars = {
        "cost": totals.cost,
        "resent_cost": None if totals.history_cost_share is None else totals.resent_cost,
        "saving": summary.saving.cost if summary.saving else None,
    }
    return {
        **{f"{name}_usd": _rounded(each, 6) for name, each in dollars.items()},
        **{f"monthly_{name}_usd": _rounded(summary.in_a_month(each), 6) for name, each in dollars.items()},
        "conversations_at_risk": totals.at_risk,
        "missing_calls": summary.conversations.coverage.missing_calls,
    }


def _day(day: str, bill: Bill) -> dict[str, Any]:
    return {
        "day": day,
        "calls": bill.calls,
        "input_tokens": bill.input_tokens,
        "cost_usd": _rounded(bill.cost, 6),
    }


def _regression(regression: Regression) -> dict[str, Any]:
    return {
        "key": regression.key,
        "value": regression.value,
        "baseline": regression.baseline,
        "times": round(regression.times, 2),
        "part": regression.part,
        "stopped": regression.has_ended,
        "text": f"{regression.headline} {regression.cause}",
    }


def _costly_message(costly: CostlyMessage) -> dict[str, Any]:
    carried = {"conversation": costly.conversation_id, "calls": costly.message.calls}
    return _large_message(costly.message) | carried


def conversation(whole: Conversation) -> dict[str, Any]:
    return _curve(whole) | {"agents": [_curve(agent) for agent in whole.agents]}


def _curve(conversation: Conversation) -> dict[str, Any]:
    last = conversation.last
    return {
        "id": conversation.id,
        "id_source": last.conversation_source,
        "model": last.model,
        "mode": last.mode,
        "owner": last.owner,
        "status": last.status,
        "turns": last.turn,
        "shape": conversation.shape,
        "slope_per_turn": _rounded(conversation.growth.per_turn, 1),
        "slope_per_call": _rounded(conversation.growth.per_call, 1),
        "growing_part": conversation.growth.part,
        "last_input_tokens": last.input_tokens,
        "peak_input_tokens": conversation.peak_tokens,
        "limit": last.window_limit,
        "watermark": last.watermark,
        "turns_left": conversation.turns_left,
        "calls_left": conversation.calls_left,
        "calls_left_low": last.forecast.calls_left_low if last.forecast else None,
        "calls_left_high": last.forecast.calls_left_high if last.forecast else None,
        "compactions": conversation.compactions,
        "rejoined": conversation.rejoined,
        "cost_usd": _rounded(conversation.cost, 6),
        "findings": [_finding(finding) for finding in conversation.all_findings],
        "labels": dict(last.labels or {}),
        "site": _site(last.site),
        "agent": conversation.curve,
        "largest_messages": [_large_message(message) for message in conversation.largest],
        "calls": [_call(call) for call in conversation.calls],
        "side_calls": [_call(call) for call in conversation.side_calls],
    }


def _finding(finding: Problem) -> dict[str, Any]:
    return {
        "code": finding.code,
        "title": finding.title,
        "evidence": finding.evidence,
        "fix": finding.fix,
        "stopped": finding.stopped,
        "first_turn": finding.first_turn,
        "last_turn": finding.last_turn,
        "position": finding.position,
        "tool": finding.tool,
        "site": _site(finding.site),
        "wasted_tokens": finding.wasted_tokens,
        "cost_usd": _rounded(finding.cost, 6),
    }


def _site(site: CallSite | None) -> dict[str, Any] | None:
    return {"file": site.file, "line": site.line, "function": site.short_function} if site else None


def _groups(groups: Groups) -> list[dict[str, Any]]:
    return [
        {
            "key": groups.key,
            "value": row.value,
            "conversations": row.conversations,
            "with_findings": row.with_findings,
            "calls": row.calls,
            "input_tokens": row.input_tokens,
            "peak_input_tokens": row.peak_tokens,
            "cost_usd": _rounded(row.cost, 6),
            "unpriced_calls": row.unpriced_calls,
        }
        for row in groups.rows
    ]


def _tool(tool: ToolTotal) -> dict[str, Any]:
    return {
        "name": tool.name,
        "schema_tokens": tool.schema_tokens,
        "result_tokens": tool.result_tokens,
        "times_called": tool.times_called,
        "unused": tool.is_unused,
    }


def _totals(totals: Totals) -> dict[str, Any]:
    return {
        "conversations": totals.conversations,
        "calls": totals.calls,
        "input_tokens": totals.input_tokens,
        "cached_tokens": totals.cached_tokens,
        "cache_written_tokens": totals.cache_written_tokens,
        "output_tokens": totals.output_tokens,
        "parts": {part: totals.parts[part] for part in PART_NAMES},
        "history_share": round(totals.history_share, 4) if totals.has_parts else None,
        "tools": [_tool(tool) for tool in totals.tools],
        "side_calls": totals.side.calls,
        "side_input_tokens": totals.side.input_tokens,
        "cost_usd": _rounded(totals.cost, 6),
        "side_cost_usd": _rounded(totals.side.cost, 6),
        "unpriced_calls": totals.unpriced_calls,
        "estimated_calls": totals.estimated_calls,
        "shapes": dict(totals.shapes),
        "findings": {total.finding.code: total.conversations for total in totals.findings},
    }


def _large_message(message: LargeMessage) -> dict[str, Any]:
    return {
        "tokens": message.block.tokens,
        "position": message.block.position,
        "role": message.block.role,
        "tool": message.block.tool,
        "turn": message.turn,
    }


def _call(call: CallRecord) -> dict[str, Any]:
    # Jaeger keeps only microseconds. With no more than that, every source gives the same JSON.
    started_us = call.started_ns // 1000
    duration_us = call.duration_ns // 1000
    return {
        "turn": call.turn,
        "call": call.call,
        "model": call.model,
        "started_at": started_us / 1e6 if started_us else None,
        "duration_ms": duration_us / 1e3 if duration_us else None,
        "message_count": call.message_count,
        "input_tokens": call.input_tokens,
        "token_source": call.token_source,
        "parts": call.parts.by_name(),
        "output_tokens": call.output_tokens,
        "cached_tokens": call.cached_tokens,
        "cache_written_tokens": call.cache_written_tokens,
        "first_token_ms": _rounded(call.first_token_ms, 1),
        "compacted": call.compaction is not None,
        "error": call.error,
    }


def _what_if(what_if: WhatIf) -> dict[str, Any]:
    return {
        "watermark": what_if.watermark,
        "recommendation": {
            "policy": what_if.advice.policy,
            "text": f"{what_if.advice.action} {what_if.advice.reason}",
        },
        "recorded": _outcome(what_if.recorded),
        "outcomes": [_outcome(outcome) for outcome in what_if.outcomes],
        "assumptions": list(what_if.assumptions),
    }


def _outcome(outcome: Outcome) -> dict[str, Any]:
    return {
        "policy": outcome.policy,
        "peak_tokens": outcome.peak_tokens,
        "total_tokens": outcome.total_tokens,
        "cached_tokens": outcome.cached_tokens,
        "output_tokens": outcome.output_tokens,
        "cost_usd": _rounded(outcome.cost, 6),
    }


def _rounded(number: float | None, digits: int) -> float | None:
    return None if number is None else round(number, digits)


def write_comparison(comparison: Comparison, file: TextIO) -> None:
    whole = {
        "verdict": comparison.headline,
        "before": _totals(comparison.before.totals),
        "after": _totals(comparison.after.totals),
        "compared": _matched(comparison.matched) if comparison.matched else None,
        "why_not_compared": comparison.obstacle,
        "findings": [_finding_change(each) for each in comparison.findings],
        "cautions": list(comparison.cautions),
        "warnings": list(comparison.warnings),
    }
    print(json.dumps(whole, indent=2), file=file)


def _matched(matched: Matched) -> dict[str, Any]:
    percent = matched.increase_percent
    return {
        "first_turn": min(matched.turns),
        "last_turn": max(matched.turns),
        "increase_percent": percent if math.isfinite(percent) else None,
        "before": _figures(matched.before),
        "after": _figures(matched.after),
    }


def _figures(figures: Figures) -> dict[str, Any]:
    parts = figures.parts
    return {
        "input_tokens_per_turn": _rounded(figures.input_tokens, 1),
        "cached_tokens_per_turn": _rounded(figures.cached_tokens, 1),
        "output_tokens_per_turn": _rounded(figures.output_tokens, 1),
        "calls_per_turn": _rounded(figures.calls, 3),
        "cost_usd_per_turn": _rounded(figures.cost, 9),
        "parts_per_turn": None if parts is None else {name: _rounded(parts[name], 1) for name in parts},
        "peak_input_tokens": _rounded(figures.peak_tokens, 1),
        "slope_per_turn": _rounded(figures.slope, 1),
        "shape": figures.shape,
        "duration_ms": _rounded(figures.latency_ms, 1),
        "first_token_ms": _rounded(figures.first_token_ms, 1),
    }


def _finding_change(change: FindingChange) -> dict[str, Any]:
    return _finding(change.latest.finding) | {
        "change": change.change,
        "conversations_before": change.conversations_before,
        "conversations_after": change.conversations_after,
    }
