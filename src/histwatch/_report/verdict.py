"""The one verdict on all the conversations, which the terminal and the page both give.

A conversation has a problem only if it has a finding or an alarming status, as on its spans and in the gate.
Growth alone is not a problem.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from histwatch._findings import codes_with
from histwatch._report import wording
from histwatch._report.conversations import Conversation
from histwatch._report.description import is_far_from_limit, outlook_of
from histwatch._report.groups import Regression
from histwatch._report.totals import FindingTotal, Totals
from histwatch._report.wording import Tone


@dataclass(frozen=True)
class Verdict:
    tone: Tone
    headline: str
    first_fix: FindingTotal | None = None
    explanation: str = ""  # where there is nothing to fix first
    others: str = ""  # the problems of the conversations that the headline leaves out
    regression: Regression | None = None  # the one that the headline names

    @property
    def sentences(self) -> str:
        """What follows the headline."""
        if self.regression:
            return f"{self.explanation} {self.others}".strip()
        return f"{self.others} {'' if self.first_fix else self.explanation}".strip()


@dataclass(frozen=True)
class _Case:
    applies: Callable[[Conversation], bool]  # to one curve
    tone: Tone
    singular: str
    plural: str
    explanation: str = ""

    def holds_for(self, conversation: Conversation) -> bool:
        return any(map(self.applies, conversation.curves))


def _is_over(curve: Conversation) -> bool:
    return curve.at_the_limit and curve.is_over_limit


def _harms_users(curve: Conversation) -> bool:
    """The limit has cases of its own."""
    of_the_limit = codes_with("at the limit")
    return any(finding.is_urgent and finding.code not in of_the_limit for finding in curve.findings)


_SHORTEN = "Trim or summarise the history before each call."
# The worst comes first.
_CASES = (
    _Case(
        lambda curve: curve.refused, "bad", "was refused as too large", "were refused as too large", _SHORTEN
    ),
    _Case(_harms_users, "bad", "has a problem that affects users", "have a problem that affects users"),
    _Case(_is_over, "bad", "is over the model's limit", "are over the model's limit", _SHORTEN),
    _Case(
        lambda curve: curve.at_the_limit,
        "bad",
        "is close to the model's limit",
        "are close to the model's limit",
        _SHORTEN,
    ),
    _Case(
        lambda curve: any(not finding.stopped for finding in curve.findings),
        "warn",
        "has something to fix",
        "have something to fix",
    ),
    _Case(
        lambda curve: bool(curve.findings) or curve.was_ever_refused,
        "warn",
        "had a problem that has stopped",
        "had a problem that has stopped",
        "A call was refused as too large, and a later one was answered.",
    ),
    _Case(
        lambda curve: curve.has_unknown_status,
        "neutral",
        "cannot be judged",
        "cannot be judged",
        "A later release of histwatch recorded these calls. Upgrade to read their status.",
    ),
)


def verdict_on(
    conversations: Sequence[Conversation], totals: Totals, regression: Regression | None = None
) -> Verdict:
    """A release that made the same turns costlier comes before all that does not harm users."""
    verdict = _on_conversations(conversations, totals)
    if regression is None or verdict.tone == "bad":
        return verdict
    others = "" if verdict.tone == "good" else f"{verdict.headline} {verdict.others}".rstrip()
    return Verdict("warn", regression.headline, verdict.first_fix, regression.cause, others, regression)


def _on_conversations(conversations: Sequence[Conversation], totals: Totals) -> Verdict:
    first_fix = _first_fix(totals)
    # The headline and the first fix must be about the same conversation.
    judged = [first_fix.worst] if first_fix and first_fix.finding.is_urgent else conversations
    if case := _worst_case(judged):
        rest = [conversation for conversation in conversations if not case.holds_for(conversation)]
        return Verdict(
            tone=case.tone,
            headline=_say(len(conversations) - len(rest), len(conversations), case.singular, case.plural),
            first_fix=first_fix if first_fix and case.holds_for(first_fix.worst) else None,
            explanation=case.explanation,
            others=_others(rest),
        )
    curves = [curve for conversation in conversations for curve in conversation.curves]
    if growing := [curve for curve in curves if curve.grows_without_known_limit]:
        number = len({curve.id for curve in growing})
        headline = _say(number, len(conversations), "grows, and its", "grow, and their", "limit is not known")
        return Verdict("neutral", headline, explanation=outlook_of(growing[0]).detail)
    return Verdict("good", "No problem was found.", explanation=_why_all_is_well(curves))


def _worst_case(conversations: Sequence[Conversation]) -> _Case | None:
    return next((case for case in _CASES if any(map(case.holds_for, conversations))), None)


def _others(conversations: Sequence[Conversation]) -> str:
    numbers = Counter(_worst_case([conversation]) for conversation in conversations)
    sentences = []
    for case in _CASES:
        if number := numbers[case]:
            sentences.append(f"{number:,} more {case.singular if number == 1 else case.plural}.")
    return " ".join(sentences)


def _first_fix(totals: Totals) -> FindingTotal | None:
    """A problem that has stopped comes first only if all have."""
    for total in totals.findings:
        if not total.finding.stopped:
            return total
    return totals.findings[0] if totals.findings else None


def _say(number: int, total: int, singular: str, plural: str, ending: str = "") -> str:
    subject = "this conversation" if total == 1 else wording.so_many(number, total)
    words = [subject, singular if number == 1 else plural, ending]
    return f"{wording.capital(' '.join(words).rstrip())}."


def _why_all_is_well(curves: Sequence[Conversation]) -> str:
    nearest = min(curves, key=lambda curve: curve.distance_to_limit)
    if nearest.calls_left is not None:
        if is_far_from_limit(nearest):
            return "Every conversation is far from its limit."
        return (
            "A history that grows is normal while there is room for it. The conversation that is nearest to "
            f"its limit has {outlook_of(nearest).headline}."
        )
    if all(curve.shape == "unknown" for curve in curves):
        return "There are too few calls yet to tell how the history grows."
    return "No conversation is on its way to the model's limit."
