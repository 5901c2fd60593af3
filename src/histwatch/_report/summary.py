"""All that a report says. It is worked out once, and every view reads it."""

from collections.abc import Sequence
from dataclasses import dataclass

from histwatch._report import what_if
from histwatch._report.conversations import Conversations
from histwatch._report.totals import Groups, Totals, add_up, group_by
from histwatch._report.verdict import Verdict, verdict_on
from histwatch._report.what_if import WhatIf


@dataclass(frozen=True)
class Summary:
    conversations: Conversations  # worst first
    totals: Totals
    verdict: Verdict
    groups: Groups | None
    what_if: WhatIf | None
    warnings: Sequence[str]  # about the sources


def summarise(
    conversations: Conversations,
    *,
    with_what_if: bool = False,
    watermark: int | None = None,
    by: str | None = None,
    warnings: Sequence[str] = (),
) -> Summary:
    """`watermark` is the input size at which the what-if's policies act. `by` is the key of a label."""
    groups = group_by(by, conversations) if by is not None else None
    comparison = None
    if with_what_if:
        curves = [curve.calls for conversation in conversations for curve in conversation.curves]
        comparison = what_if.compare(curves, watermark)
    totals = add_up(conversations)
    return Summary(conversations, totals, verdict_on(conversations, totals), groups, comparison, warnings)
