"""Assertions about conversations, for `histwatch check` and the pytest fixture."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import partial

from histwatch._findings import KINDS, codes_with
from histwatch._printable import counted, printable, shortened
from histwatch._report import wording
from histwatch._report.conversations import Conversation
from histwatch._report.description import how_to_set_limit


class _Result(Enum):
    HOLDS = auto()
    FAILS = auto()
    UNKNOWN = auto()
    TOO_SHORT = auto()  # skipped, as long as another conversation can be judged


@dataclass(frozen=True)
class _Judgement:
    result: _Result
    reason: str = ""  # the rest of a sentence that starts with the conversation's id


_Assertion = Callable[[Conversation], _Judgement]
_HOLDS = _Judgement(_Result.HOLDS)


@dataclass
class Verdict:
    """Lines to show. The gate is passed only if `failed` and `unjudged` are both empty."""

    failed: list[str] = field(default_factory=list)
    unjudged: list[str] = field(default_factory=list)
    held: list[str] = field(default_factory=list)


class Gate:
    def __init__(
        self,
        *,
        max_slope: float | None = None,
        min_turns_left: int | None = None,
        require_compaction: bool = False,
        fail_on: str | Iterable[str] = (),
    ) -> None:
        self._assertions: dict[str, _Assertion] = {}  # by what each one claims
        if max_slope is not None:
            _check_number("max slope", max_slope)
            self._assertions[f"growth of at most {max_slope:g} tokens a call"] = partial(_slope, max_slope)
        if min_turns_left is not None:
            _check_number("min turns left", min_turns_left)
            claim = f"at least {counted(min_turns_left, 'turn')} left"
            self._assertions[claim] = partial(_turns_left, min_turns_left)
        if require_compaction:
            self._assertions["history is compacted"] = _compaction
        for code in [fail_on] if isinstance(fail_on, str) else fail_on:
            if code not in KINDS:
                raise ValueError(f"{code!r} is not a finding; the codes are {', '.join(KINDS)}")
            self._assertions[f"no {code} finding"] = partial(_no_finding, code)
        if not self._assertions:
            raise ValueError(
                "nothing to check: give at least one of --max-slope, --min-turns-left, "
                "--require-compaction and --fail-on (in pytest: max_slope= and so on)"
            )

    def judge(self, conversations: Sequence[Conversation]) -> Verdict:
        verdict = Verdict()
        for claim, assertion in self._assertions.items():
            lines: defaultdict[_Result, list[str]] = defaultdict(list)
            for conversation in conversations:
                for name, judgement in _judge_curves(conversation, assertion):
                    lines[judgement.result].append(f'"{claim}": {name} {judgement.reason}')
            if lines[_Result.FAILS] or lines[_Result.UNKNOWN]:
                verdict.failed += lines[_Result.FAILS]
                verdict.unjudged += lines[_Result.UNKNOWN]
            elif lines[_Result.HOLDS]:
                verdict.held.append(_held(claim, len(lines[_Result.HOLDS]), len(lines[_Result.TOO_SHORT])))
            else:
                verdict.unjudged += lines[_Result.TOO_SHORT] or [f'"{claim}": there is no conversation']
        return verdict


def _judge_curves(conversation: Conversation, assertion: _Assertion) -> list[tuple[str, _Judgement]]:
    """An agent with its own history can fail the gate. It is often too short to judge, which is no fault."""
    name = shortened(conversation.id)
    failures = []
    for agent in conversation.agents:
        judgement = assertion(agent)
        if judgement.result is _Result.FAILS:
            failures.append((f"{name}, {wording.curve(agent.curve or '')},", judgement))
    return [(name, assertion(conversation)), *failures]


def _check_number(name: str, number: float) -> None:
    if not 0 <= number < math.inf:
        raise ValueError(f"{name} must be a number of 0 or more, not {number}")


def _held(claim: str, held: int, too_short: int) -> str:
    line = f'"{claim}" holds for {counted(held, "conversation")}'
    return f"{line}; {too_short:,} more skipped as too short to judge" if too_short else line


def _fails(reason: str) -> _Judgement:
    return _Judgement(_Result.FAILS, reason)


def _too_short(conversation: Conversation) -> _Judgement:
    return _Judgement(_Result.TOO_SHORT, f"has only {counted(len(conversation.calls), 'call')}")


def _unknown_limit(conversation: Conversation) -> _Judgement:
    model = shortened(conversation.last.model)
    advice = how_to_set_limit(conversation)
    return _Judgement(_Result.UNKNOWN, f"uses {model}, whose limit is not known. {advice}")


def _slope(most: float, conversation: Conversation) -> _Judgement:
    slope = conversation.growth.per_call
    if slope is None:
        return _too_short(conversation)
    if round(slope, 1) > most:  # judge the number that the user sees
        per_turn = conversation.growth.per_turn
        if per_turn:
            return _fails(f"grows by {per_turn:,.0f} tokens a turn ({slope:,.1f} a call)")
        return _fails(f"grows by {slope:,.1f} tokens a call")
    return _HOLDS


def _turns_left(least: int, conversation: Conversation) -> _Judgement:
    if conversation.refused:
        return _fails(f"has 0 turns left: a call of {conversation.last.input_tokens:,} tokens was refused")
    if conversation.has_unknown_status:
        return _Judgement(
            _Result.UNKNOWN, "has a status from a later release of histwatch. Upgrade to read it."
        )
    if conversation.turns_left is not None:
        if conversation.turns_left < least:
            return _fails(f"has about {counted(conversation.turns_left, 'turn')} left")
        return _HOLDS
    if conversation.calls_left is not None:
        left = f"has about {counted(conversation.calls_left, 'call')} left"
        if conversation.calls_left < least:  # a turn takes at least one call
            return _fails(left)
        if conversation.last.turn is None:
            return _Judgement(_Result.TOO_SHORT, f"{left}, but the source does not show its turns")
        return _Judgement(_Result.TOO_SHORT, f"{left}, but has had too few turns for a forecast in turns")
    if conversation.shape == "unknown":
        return _too_short(conversation)
    if any(each.code in codes_with("rising peaks") and not each.stopped for each in conversation.findings):
        if conversation.last.window_limit is None:
            return _unknown_limit(conversation)
        return _Judgement(
            _Result.UNKNOWN, "has a summary that keeps growing, and peaks too uneven to forecast"
        )
    if conversation.last.window_limit is None and not conversation.bounded:
        return _unknown_limit(conversation)
    return _HOLDS


def _compaction(conversation: Conversation) -> _Judgement:
    for code, kind in KINDS.items():
        if "watermark" in kind.needs and (failure := _failure_if_found(code, conversation)):
            return failure
    if conversation.shape in ("flat", "sawtooth"):
        return _HOLDS
    watermark = conversation.last.watermark
    if conversation.curve and not watermark:
        return _too_short(conversation)  # an agent that does one task and ends need not compact
    if conversation.compactions:
        if watermark:  # it grows again, but the finding above would say if it passed the watermark
            return _HOLDS
        was_bounded = any(call.growth.shape in ("flat", "sawtooth") for call in conversation.calls)
        what = "stopped compacting" if was_bounded else "removes less history than it adds"
        return _fails(f"{what}, and has grown to {conversation.last.prompt_size:,} tokens")
    peak = conversation.peak_tokens
    if watermark:
        # The last call is left out: an app may compact only after the call that passes its watermark.
        if all(call.prompt_size <= watermark for call in conversation.calls[:-1]):
            reason = f"ended at {peak:,} tokens, before it had to compact at {watermark:,}"
            return _Judgement(_Result.TOO_SHORT, reason)
    elif conversation.shape == "unknown":
        return _too_short(conversation)
    calls = counted(len(conversation.calls), "call")
    return _fails(f"reached {peak:,} tokens in {calls} and never compacted")


def _no_finding(code: str, conversation: Conversation) -> _Judgement:
    if failure := _failure_if_found(code, conversation):
        return failure
    kind = KINDS[code]
    if kind.ends_when_bounded and conversation.bounded:
        return _HOLDS
    return _missing_knowledge(kind.needs, conversation) or _HOLDS


def _failure_if_found(code: str, conversation: Conversation) -> _Judgement | None:
    found = [problem for problem in conversation.findings if problem.code == code]
    if not found:
        return None
    verb = "had" if all(problem.stopped for problem in found) else "has"
    evidence = " ".join(problem.evidence for problem in found)
    site = found[0].site
    where = f" The call is made at {site.file}:{site.line}." if site else ""
    return _fails(printable(f"{verb} {code}: {evidence} {found[0].fix}{where}"))


def _missing_knowledge(needs: Sequence[str], conversation: Conversation) -> _Judgement | None:
    """That a finding was not raised proves nothing if histwatch lacked what it needs to raise it."""
    if "watermark" in needs and conversation.last.watermark is None:
        reason = "declares no watermark. Run the app again with watermark= or HISTWATCH_WATERMARK set."
        return _Judgement(_Result.UNKNOWN, reason)
    if "limit" in needs and conversation.last.window_limit is None:
        return _unknown_limit(conversation)
    if "usage" in needs and all(call.token_source != "reported" for call in conversation.calls):
        return _Judgement(_Result.UNKNOWN, "has no token counts from the provider to compare with")
    if "facts" in needs and (unseen := _unseen_facts(conversation)):
        reason = f"declares facts that histwatch never saw in its prompts: {', '.join(map(repr, unseen))}."
        return _Judgement(_Result.UNKNOWN, printable(f"{reason} Check their spelling."))
    if "shape" in needs and conversation.shape == "unknown":
        return _too_short(conversation)
    return None


def _unseen_facts(conversation: Conversation) -> list[str]:
    facts = [fact for call in conversation.all_calls for fact in (call.facts or {}).items()]
    return sorted({name for name, _ in facts} - {name for name, is_in_prompt in facts if is_in_prompt})
