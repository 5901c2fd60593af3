"""The findings that came and went."""

from dataclasses import dataclass
from typing import Literal

from histwatch._report.runs import Run
from histwatch._report.totals import FindingTotal

Change = Literal["new", "stayed", "gone", "only_before", "only_after"]

_ORDER: tuple[Change, ...] = ("new", "only_after", "stayed", "only_before", "gone")


@dataclass(frozen=True)
class FindingChange:
    """`only_before` and `only_after` mean that the other run lacks the turns at which it was found."""

    change: Change
    latest: FindingTotal  # from the run after, if that has it
    conversations_before: int
    conversations_after: int


def changes_of(before: Run, after: Run) -> list[FindingChange]:
    """What is new comes first."""
    earlier = {total.finding.code: total for total in before.totals.findings}
    later = {total.finding.code: total for total in after.totals.findings}
    changes = []
    for code in later | earlier:
        change: Change
        if code in earlier and code in later:
            change = "stayed"
        elif code in later:
            change = "new" if _could_show(code, found_in=after, other=before) else "only_after"
        else:
            change = "gone" if _could_show(code, found_in=before, other=after) else "only_before"
        changes.append(
            FindingChange(
                change,
                latest=later.get(code) or earlier[code],
                conversations_before=earlier[code].conversations if code in earlier else 0,
                conversations_after=later[code].conversations if code in later else 0,
            )
        )
    return sorted(changes, key=lambda each: _ORDER.index(each.change))


def _could_show(code: str, found_in: Run, other: Run) -> bool:
    """Whether the other run has a turn at which the finding was raised."""
    raised_at = {
        sighting.call.turn
        for conversation in found_in.conversations
        for finding in conversation.all_findings
        if finding.code == code
        for sighting in finding.sightings
    }
    return any(call.turn in raised_at for call in other.calls if call.kind == "main")
