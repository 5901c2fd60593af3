"""A comparison as JSON. docs/reference.md describes each key, and users' programs rely on them."""

import json
import math
from typing import Any, TextIO

from histwatch._report.compare import Comparison, Matched, words
from histwatch._report.compare.findings import FindingChange
from histwatch._report.runs import Figures
from histwatch._report.views.as_json import finding_of, rounded, totals_of


def write(comparison: Comparison, file: TextIO) -> None:
    whole = {
        "verdict": words.headline(comparison),
        "before": totals_of(comparison.before.totals),
        "after": totals_of(comparison.after.totals),
        "compared": _matched(comparison.matched) if comparison.matched else None,
        "why_not_compared": comparison.obstacle,
        "findings": [_finding(each) for each in comparison.findings],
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
        "input_tokens_per_turn": rounded(figures.input_tokens, 1),
        "cached_tokens_per_turn": rounded(figures.cached_tokens, 1),
        "output_tokens_per_turn": rounded(figures.output_tokens, 1),
        "calls_per_turn": rounded(figures.calls, 3),
        "cost_usd_per_turn": rounded(figures.cost, 9),
        "parts_per_turn": None if parts is None else {name: rounded(parts[name], 1) for name in parts},
        "peak_input_tokens": rounded(figures.peak_tokens, 1),
        "slope_per_turn": rounded(figures.slope, 1),
        "shape": figures.shape,
        "duration_ms": rounded(figures.latency_ms, 1),
        "first_token_ms": rounded(figures.first_token_ms, 1),
    }


def _finding(change: FindingChange) -> dict[str, Any]:
    return finding_of(change.latest.finding) | {
        "change": change.change,
        "conversations_before": change.conversations_before,
        "conversations_after": change.conversations_after,
    }
