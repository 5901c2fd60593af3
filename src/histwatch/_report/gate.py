"""Assertions about conversations, for `histwatch check` and the pytest fixture."""

import math
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Literal, NamedTuple

from histwatch._analysis.findings import FIXES
from histwatch._printable import printable
from histwatch._report import wording
from histwatch._report.conversations import Conversation

# A conversation that is too short is passed over, as long as another can be judged.
_Judgement = tuple[Literal["holds", "fails", "unknown", "too short"], str]
_HOLDS: _Judgement = ("holds", "")
_NEED_A_LIMIT = ("unbounded", "near_limit", "output_squeezed", "compaction_late")


class Verdict(NamedTuple):
    """Lines to show. All is well only if `failed` and `unjudged` are both empty."""

    failed: list[str]
    unjudged: list[str]
    held: list[str]


class Gate:
    def __init__(
        self,
        *,
        max_slope: float | None = None,
        min_turns_left: int | None = None,
        require_compaction: bool = False,
        fail_on: str | Iterable[str] = (),
    ) -> None:
        self._rules: dict[str, Callable[[Conversation], _Judgement]] = {}
        for name, number in (("max slope", max_slope), ("min turns left", min_turns_left)):
            if number is not None and not 0 <= number < math.inf:
                raise ValueError(f"{name} must be a number of 0 or more, not {number}")
        if max_slope is not None:
            self._rules[f"max slope {max_slope:g}"] = partial(_slope, max_slope)
        if min_turns_left is not None:
            self._rules[f"min turns left {min_turns_left}"] = partial(_turns_left, min_turns_left)
        if require_compaction:
            self._rules["require compaction"] = _compaction
        for code in [fail_on] if isinstance(fail_on, str) else fail_on:
            if code not in FIXES:
                raise ValueError(f"{code!r} is not a finding; the codes are {', '.join(FIXES)}")
            self._rules[f"fail on {code}"] = partial(_finding, code)
        if not self._rules:
            raise ValueError(
                "nothing to check: give a max slope, min turns left, require compaction or fail on"
            )

    def judge(self, conversations: Sequence[Conversation]) -> Verdict:
        verdict = Verdict([], [], [])
        for name, rule in self._rules.items():
            lines: dict[str, list[str]] = {"holds": [], "fails": [], "unknown": [], "too short": []}
            for conversation in conversations:
                result, why = rule(conversation)
                lines[result].append(f"{name}: {wording.name(conversation.id)} {why}")
            verdict.failed.extend(lines["fails"])
            verdict.unjudged.extend(lines["unknown"])
            if lines["fails"] or lines["unknown"]:
                continue
            if not lines["holds"]:
                verdict.unjudged.extend(lines["too short"] or [f"{name}: there is no conversation"])
                continue
            skipped = f"; {len(lines['too short']):,} too short to judge" if lines["too short"] else ""
            verdict.held.append(
                f"{name}: holds for {wording.count(len(lines['holds']), 'conversation')}{skipped}"
            )
        return verdict


def _too_short(conversation: Conversation) -> _Judgement:
    return "too short", f"has only {wording.count(len(conversation.calls), 'call')}"


def _no_limit(conversation: Conversation) -> _Judgement:
    model = wording.name(conversation.last.model)
    return "unknown", f"uses {model}, whose limit is not known. {wording.how_to_set_limit(conversation)}"


def _slope(most: float, conversation: Conversation) -> _Judgement:
    slope = conversation.growth.per_call
    if slope is None:
        return _too_short(conversation)
    return ("fails", f"grows by {slope:,.1f} tokens a call") if round(slope, 1) > most else _HOLDS


def _turns_left(least: int, conversation: Conversation) -> _Judgement:
    turns, calls, last = conversation.turns_left, conversation.calls_left, conversation.last
    if last.status == "overflow":
        return "fails", f"has 0 turns left: it was refused at {last.input_tokens:,} tokens"
    if turns is not None:
        return ("fails", f"has about {wording.count(turns, 'turn')} left") if turns < least else _HOLDS
    if calls is not None:  # a turn takes at least one call
        left = f"has about {wording.count(calls, 'call')} left"
        return ("fails", left) if calls < least else ("too short", f"{left}, but too few turns to forecast")
    if conversation.shape == "unknown":
        return _too_short(conversation)
    if last.window_limit is None and not conversation.bounded:
        return _no_limit(conversation)
    return _HOLDS


def _compaction(conversation: Conversation) -> _Judgement:
    watermark, peak = conversation.last.watermark, conversation.peak_tokens
    if (missing := _finding("compaction_missing", conversation))[0] == "fails":
        return missing
    if conversation.bounded:
        return _HOLDS
    if conversation.compactions and not watermark:
        return "fails", f"stopped compacting, and has climbed to {conversation.last.input_tokens:,} tokens"
    if conversation.compactions:
        return _HOLDS
    # An app may compact only after the call that passes its watermark.
    if watermark and all(call.input_tokens <= watermark for call in conversation.calls[:-1]):
        return "too short", f"ended at {peak:,} tokens, before it had to compact at {watermark:,}"
    if conversation.shape == "unknown" and not watermark:
        return _too_short(conversation)
    return (
        "fails",
        f"reached {peak:,} tokens in {wording.count(len(conversation.calls), 'call')} and never compacted",
    )


def _finding(code: str, conversation: Conversation) -> _Judgement:
    for finding in conversation.findings:
        if finding.code == code:
            return "fails", printable(f"has {code}: {finding.evidence} {finding.fix}")
    if code == "compaction_missing" and conversation.last.watermark is None:
        return (
            "unknown",
            "declares no watermark. Run the app again with watermark or HISTWATCH_WATERMARK set.",
        )
    if code in _NEED_A_LIMIT and conversation.last.window_limit is None:
        return _HOLDS if code == "unbounded" and conversation.bounded else _no_limit(conversation)
    if code == "silent_truncation" and all(call.token_source != "reported" for call in conversation.calls):
        return "unknown", "has no usage from the provider to compare with"
    if code == "unbounded" and conversation.shape == "unknown":
        return _too_short(conversation)
    return _HOLDS
