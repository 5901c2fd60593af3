"""Two runs side by side. It is worked out once, and every view reads it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from histwatch._report.compare import fairness
from histwatch._report.compare.findings import FindingChange, changes_of
from histwatch._report.runs import Figures, Run, Weights, figures_of, weights_of

__all__ = ["Comparison", "Run", "compare"]


@dataclass(frozen=True)
class Matched:
    """The figures of both runs, over the turns that both have."""

    turns: Weights
    before: Figures
    after: Figures

    @property
    def increase_percent(self) -> float:
        """Of the input tokens per turn. It is negative for a fall."""
        if not self.before.input_tokens:
            return math.inf if self.after.input_tokens else 0.0
        # Rounded, so that the error of a sum cannot fail two equal runs.
        return round(100 * (self.after.input_tokens / self.before.input_tokens - 1), 6) + 0.0


@dataclass(frozen=True)
class Comparison:
    before: Run
    after: Run
    matched: Matched | None  # None if the runs cannot be compared
    obstacle: str | None  # why not
    findings: Sequence[FindingChange]
    cautions: Sequence[str]  # what the figures leave out, and what else may explain a difference
    warnings: Sequence[str]  # about the sources


def compare(before: Run, after: Run, warnings: Sequence[str] = ()) -> Comparison:
    weights = weights_of(before, after)
    obstacle = fairness.obstacle(before, after, weights)
    matched = None if obstacle else Matched(weights, figures_of(before, weights), figures_of(after, weights))
    return Comparison(
        before=before,
        after=after,
        matched=matched,
        obstacle=obstacle,
        findings=changes_of(before, after),
        cautions=[] if obstacle else fairness.cautions(before, after, weights),
        warnings=warnings,
    )
