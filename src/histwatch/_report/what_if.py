"""What the conversations would have cost if history had been kept in other ways, and which way to choose."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import Literal

from histwatch._findings import codes_with
from histwatch._record import CallRecord
from histwatch._report import prices
from histwatch._report.conversations import ALARMING_STATUSES, has_parts
from histwatch._report.policies import LONGEST_SUMMARY, POLICIES, SHORTEST_SUMMARY, cache_use, rebuild

_SHARE_OF_LIMIT = 0.7  # the middle of the range that the findings advise
_LONG_CONVERSATION = 0.9  # the quantile of peak size that stands for a long conversation

Basis = Literal["given", "declared", "limit", "size"]
_WATERMARK_BASES = {
    "given": "",
    "declared": " (the app's own)",
    "limit": f" ({_SHARE_OF_LIMIT:.0%} of the model's limit)",
    "size": " (half of a long history, because the model's limit is not known)",
}

# From the policy that loses least of the conversation to the one that loses most.
_ACTIONS = {
    "masking": "Mask old tool results, with history.Compactor.",
    "summarising": "Summarise old turns, with history.Compactor and a summariser.",
    "window": "Keep only the newest turns, with history.trim.",
}
_WORTH_A_CHANGE = 0.05  # a smaller saving is within the error of the simulation
_ABOUT_AS_GOOD = 0.1  # as a share of the input that keeping everything sends above the watermark

_METHOD = (
    "Every policy is assumed to get the recorded replies and tool calls.",
    "The window removes the oldest turns, as history.trim does. Masking replaces large old tool results and "
    "documents with short references, which the model is assumed never to open. Summarising masks first, "
    "then replaces old turns with a summary.",
    "A peak can be above the watermark, because the system prompt and the newest question and tool results "
    "are always kept.",
    f"The same model writes each summary, at a sixth of the size of what it replaces ({SHORTEST_SUMMARY} to "
    f"{LONGEST_SUMMARY} tokens). Those calls are counted.",
)
_CAVEATS = (
    "This compares sizes and prices. It says nothing of the quality of the answers.",
    "Every row leaves out the recorded side calls and failed calls, and conversations whose parts are "
    "unknown. The total cost includes them.",
)
_WITH_CACHE = (
    "Where the start of a prompt is the same as in the call before, it is read from the provider's cache as "
    "often as in the recorded conversation. Cache writes follow the recording too."
)
_WITHOUT_CACHE = (
    "No call reported cached tokens, so no row assumes any. With caching, a shorter history saves less."
)
_ALREADY_COMPACTED = (
    "The app had already removed history from some calls. For those calls only the last reply is counted as "
    'growth, so the numbers for "keep everything" may be too low.'
)


@dataclass(frozen=True)
class Watermark:
    tokens: int
    basis: Basis


@dataclass
class Outcome:
    policy: str  # as shown to the reader
    peak_tokens: int = 0
    peak_where_reached: int = 0  # in the conversations that, as recorded, passed their watermark
    total_tokens: int = 0  # all input, with the cached tokens and the summariser's input
    cached_tokens: int = 0
    output_tokens: int = 0
    cost: float | None = None  # US dollars, for the calls that have a price; None if none has
    tokens_over: int = 0  # the input above the watermark, summed over the calls

    def add(
        self, record: CallRecord, prompt_size: int, usage: prices.Usage, watermark: int, is_reached: bool
    ) -> None:
        """`record` is the recorded call that this one replaces or prepares."""
        self.peak_tokens = max(self.peak_tokens, prompt_size)
        if is_reached:
            self.peak_where_reached = max(self.peak_where_reached, prompt_size)
        self.total_tokens += usage.input
        self.cached_tokens += usage.cached
        self.output_tokens += usage.output or 0
        self.tokens_over += max(prompt_size - watermark, 0)
        if record.output_tokens is None:  # it has no recorded cost, so every policy leaves it out
            return
        self.cost = prices.plus(self.cost, prices.of_usage(record, usage))


@dataclass(frozen=True)
class Advice:
    policy: str | None  # None: change nothing
    action: str
    reason: str


@dataclass(frozen=True)
class WhatIf:
    watermarks: tuple[Watermark, ...]  # the one that most conversations have comes first
    recorded: Outcome
    outcomes: tuple[Outcome, ...]  # keeping everything comes first
    advice: Advice
    caveats: tuple[str, ...]

    @property
    def assumptions(self) -> tuple[str, ...]:
        return (*self.caveats, *_METHOD)

    @property
    def watermark(self) -> int:
        return self.watermarks[0].tokens

    @property
    def watermarks_in_words(self) -> str:
        """Such as "a watermark of 90,000 tokens (70% of the model's limit)"."""
        usual = self.watermarks[0]
        text = f"a watermark of {usual.tokens:,} tokens{_WATERMARK_BASES[usual.basis]}"
        others = sorted({each.tokens for each in self.watermarks} - {usual.tokens})
        if others:
            sizes = f"{others[0]:,}" if len(others) == 1 else f"{others[0]:,} to {others[-1]:,}"
            text += f", or {sizes} for conversations with another model or watermark"
        return text

    @property
    def is_reached(self) -> bool:
        """If no conversation reaches its watermark, all the policies give the same numbers."""
        return self.outcomes[0].tokens_over > 0


def compare(conversations: Sequence[Sequence[CallRecord]], watermark: int | None) -> WhatIf | None:
    """None if no conversation has history to act on."""
    usable = [calls for calls in conversations if _answered(calls) and any(map(has_parts, calls))]
    if not any(map(_has_history, usable)):
        return None
    chosen = _watermarks(usable, watermark)
    recorded = Outcome("as recorded")
    outcomes = tuple(Outcome(policy) for policy in POLICIES)
    for calls, its_watermark in zip(usable, chosen, strict=True):
        _add(_answered(calls), its_watermark.tokens, recorded, outcomes)
    caveats = (*_CAVEATS, _WITH_CACHE if recorded.cached_tokens else _WITHOUT_CACHE)
    already_compacted = any(call.compaction for calls in usable for call in calls)
    return WhatIf(
        watermarks=tuple(each for each, _ in Counter(chosen).most_common()),
        recorded=recorded,
        outcomes=outcomes,
        advice=_advise(usable, recorded, outcomes),
        caveats=(*caveats, _ALREADY_COMPACTED) if already_compacted else caveats,
    )


def _add(calls: Sequence[CallRecord], watermark: int, recorded: Outcome, outcomes: Sequence[Outcome]) -> None:
    is_reached = any(call.prompt_size > watermark for call in calls)
    for call in calls:
        recorded.add(call, call.prompt_size, prices.usage_of(call), watermark, is_reached)
    rebuilt = rebuild(calls)
    cache = cache_use(calls)
    for outcome in outcomes:
        # Until a policy first sends something else than the app did, the bill is the recorded one.
        has_departed = False
        for simulated in POLICIES[outcome.policy](rebuilt, watermark):
            record = simulated.record
            has_departed = has_departed or simulated.input_tokens != record.prompt_size
            usage = cache.usage(simulated) if has_departed else prices.usage_of(record)
            outcome.add(record, simulated.input_tokens, usage, watermark, is_reached)


def _answered(calls: Sequence[CallRecord]) -> list[CallRecord]:
    return [call for call in calls if call.kind == "main" and not call.error]


def _has_history(calls: Sequence[CallRecord]) -> bool:
    answered = _answered(calls)
    return len(answered) > 1 and any(call.parts.history for call in answered)


def _watermarks(conversations: Sequence[Sequence[CallRecord]], given: int | None) -> list[Watermark]:
    if given:
        return [Watermark(given, "given")] * len(conversations)
    without_limit = Watermark(_halving_history(conversations), "size")
    return [_of_its_own(calls[-1]) or without_limit for calls in conversations]


def _halving_history(conversations: Sequence[Sequence[CallRecord]]) -> int:
    """A watermark that would halve the history of a long conversation."""
    size = attrgetter("prompt_size")
    peaks = sorted((max(calls, key=size) for calls in conversations), key=size)
    peak = peaks[int(_LONG_CONVERSATION * len(peaks))]
    return _to_two_digits(peak.prompt_size - peak.parts.history // 2)


def _of_its_own(last: CallRecord) -> Watermark | None:
    if last.watermark:
        return Watermark(last.watermark, "declared")
    if last.window_limit:
        return Watermark(_to_two_digits(int(_SHARE_OF_LIMIT * last.window_limit)), "limit")
    return None


def _to_two_digits(tokens: int) -> int:
    return max(round(tokens, 2 - len(str(tokens))), 1)


def _advise(
    conversations: Sequence[Sequence[CallRecord]], recorded: Outcome, outcomes: Sequence[Outcome]
) -> Advice:
    """The first of `outcomes` keeps everything."""
    best = _best(outcomes)
    helps = best.tokens_over < recorded.tokens_over
    if any(map(_is_at_risk, conversations)):
        if helps:
            return Advice(best.policy, _ACTIONS[best.policy], _effect(best, recorded))
        return _at_risk_without_a_policy(recorded)
    if helps and _change(best, recorded) <= -_WORTH_A_CHANGE:
        return Advice(best.policy, _ACTIONS[best.policy], _effect(best, recorded))
    if outcomes[0].tokens_over:
        effect = f"save less than {_WORTH_A_CHANGE:.0%}"
        if (change := _change(best, recorded)) >= _WORTH_A_CHANGE:
            effect = f"{'cost' if recorded.cost else 'send'} {change:.0%} more"
        reason = (
            "No conversation is known to be near its limit, and the policy that keeps the most within the "
            f"watermark ({best.policy}) would {effect}."
        )
    else:
        reason = (
            f"The largest call had {recorded.peak_tokens:,} tokens, and no conversation reached its "
            "watermark. To see what a shorter history would save, try "
            f"--watermark {_halving_history(conversations)}."
        )
    return Advice(None, "Change nothing.", reason)


def _best(outcomes: Sequence[Outcome]) -> Outcome:
    """The policy that loses least, among those that hold the watermark about as well as any does."""
    by_policy = {outcome.policy: outcome for outcome in outcomes}
    candidates = [by_policy[policy] for policy in _ACTIONS]
    allowed = min(outcome.tokens_over for outcome in candidates) + _ABOUT_AS_GOOD * outcomes[0].tokens_over
    return next(outcome for outcome in candidates if outcome.tokens_over <= allowed)


def _is_at_risk(calls: Sequence[CallRecord]) -> bool:
    last = calls[-1]
    if last.status in ALARMING_STATUSES:
        return True
    return any(finding.code in codes_with("not bounded") for finding in last.findings)


def _at_risk_without_a_policy(recorded: Outcome) -> Advice:
    if recorded.tokens_over:
        reason = "The input above the watermark is not old history, so no policy would remove it."
        return Advice(None, "Send less in each call.", reason)
    reason = (
        "No call reached the watermark, so no policy would have changed these calls. "
        "But a conversation is on its way to the limit."
    )
    return Advice(None, "Shorten the history at the watermark, before conversations get longer.", reason)


def _change(outcome: Outcome, recorded: Outcome) -> float:
    """As a share of the recorded cost, or of the recorded input where there is no price."""
    if recorded.cost and outcome.cost is not None:
        return outcome.cost / recorded.cost - 1
    return outcome.total_tokens / max(recorded.total_tokens, 1) - 1


def _effect(outcome: Outcome, recorded: Outcome) -> str:
    change = _change(outcome, recorded)
    what = "the cost" if recorded.cost else "the total input"
    amount = f"{abs(change):.0%} {'lower' if change < 0 else 'higher'}"
    if abs(change) < 0.005:
        amount = "the same"
    sizes = f"{outcome.peak_where_reached:,} tokens instead of {recorded.peak_where_reached:,}"
    if outcome.peak_where_reached == outcome.peak_tokens:
        return f"The largest call would have {sizes}, and {what} would be {amount}."
    # Another conversation has larger calls, but a watermark that it did not reach.
    return (
        f"In the conversations that passed their watermark, the largest call would have {sizes}. "
        f"Over all conversations, {what} would be {amount}."
    )
