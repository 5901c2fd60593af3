"""A comparison as one page that opens offline."""

import os
from dataclasses import asdict

from histwatch._printable import printable
from histwatch._report import wording
from histwatch._report.compare import Comparison, words
from histwatch._report.runs import curve_of, unit_of
from histwatch._report.views.page import write_page


def write(comparison: Comparison, path: str | os.PathLike[str]) -> None:
    write_page(
        path,
        "compare.html",
        data={"chart": _chart(comparison)},
        comparison=comparison,
        matched=comparison.matched,
        words=words,
        warnings=[printable(warning) for warning in wording.first_warnings(comparison.warnings)],
    )


def _chart(comparison: Comparison) -> dict[str, object] | None:
    if comparison.matched is None:
        return None
    unit = unit_of(comparison.before, comparison.after)
    turns = comparison.matched.turns
    runs = (comparison.before, comparison.after)
    return {
        "unit": unit,
        "before": [asdict(point) for point in curve_of(comparison.before, unit)],
        "after": [asdict(point) for point in curve_of(comparison.after, unit)],
        "compared": [min(turns), max(turns)] if unit == "turn" else None,
        # A line is drawn only if it holds for every conversation that it is drawn over.
        "limit": _only({each.last.window_limit for run in runs for each in run.conversations}),
        "watermark": _only({each.last.watermark for each in comparison.after.conversations}),
    }


def _only(values: set[int | None]) -> int | None:
    return next(iter(values)) if len(values) == 1 else None
