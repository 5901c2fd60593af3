"""What the conversations would have cost if history had been kept in other ways, and which way to choose."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from heapq import merge
from operator import attrgetter

from histwatch._findings import codes_with
from histwatch._record import CallRecord
from histwatch._report import prices, watermarks
from histwatch._report.conversations import ALARMING_STATUSES, Conversation, has_parts
from histwatch._report.policies import LONGEST_SUMMARY, POLICIES, SHORTEST_SUMMARY, cache_use, rebuild
from histwatch._report.watermarks import WORTH_A_CHANGE, Watermark

_MOST_CALLS = 4_000  # that are simulated; each takes ten times as long as reading it
_FEWEST_SAMPLED = 30  # curves

# From the policy that loses least of the conversation to the one that loses most.
_ACTIONS = {
    "masking": "Mask large old messages, with history.Compactor.",
    "summarising": "Summarise old turns, with history.Compactor and a summariser.",
    "window": "Keep only the newest turns, with history.trim.",
}
_WHY = {
    "masking": "Most of the history is large tool results or documents, so no turn has to be removed.",
    "summarising": "Masking would do too little, and a summary keeps more of the old turns than a window.",
    "window": "Masking would do too little, and summaries would cost too much or not fit.",
}
_RECORDED = "as recorded"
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
    "Every row leaves out failed calls, side calls that write no summary, and conversations whose parts are "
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
        if record.output_tokens is None and record.counted_output_tokens is None:
            # It has no recorded cost, so every policy leaves it out.
            return
        self.cost = prices.plus(self.cost, prices.of_usage(record, usage))

    def add_outcome(self, other: "Outcome", weight: float) -> None:
        self.peak_tokens = max(self.peak_tokens, other.peak_tokens)
        self.peak_where_reached = max(self.peak_where_reached, other.peak_where_reached)
        self.total_tokens += round(weight * other.total_tokens)
        self.cached_tokens += round(weight * other.cached_tokens)
        self.output_tokens += round(weight * other.output_tokens)
        self.tokens_over += round(weight * other.tokens_over)
        if other.cost is not None:
            self.cost = prices.plus(self.cost, weight * other.cost)


@dataclass(frozen=True)
class Advice:
    policy: str | None  # None: none of the policies
    action: str
    reason: str


@dataclass(frozen=True)
class WhatIf:
    watermarks: tuple[Watermark, ...]  # the one that most input has comes first
    recorded: Outcome
    outcomes: tuple[Outcome, ...]  # keeping everything comes first
    advice: Advice
    caveats: tuple[str, ...]  # the one that matters most comes first
    sample_note: str = ""  # empty if every conversation was simulated

    @property
    def assumptions(self) -> tuple[str, ...]:
        return tuple(filter(None, (*self.caveats, self.sample_note, *_METHOD)))

    @property
    def watermark(self) -> int:
        return self.watermarks[0].tokens

    @property
    def has_rows(self) -> bool:
        """If no policy would send anything else than the app did, a table says nothing."""
        return any(outcome.total_tokens != self.recorded.total_tokens for outcome in self.outcomes[1:])

    @property
    def rows(self) -> list[Outcome]:
        """Keeping everything is left out if that is what the app did."""
        is_same = self.outcomes[0].total_tokens == self.recorded.total_tokens
        return [self.recorded, *self.outcomes[1 if is_same else 0 :]]

    @property
    def advised(self) -> Outcome | None:
        return next((outcome for outcome in self.outcomes if outcome.policy == self.advice.policy), None)

    def saving_of(self, outcome: Outcome) -> float:
        """As a share of the recorded cost, or of the recorded input where there is no price."""
        return -_change(outcome, self.recorded)

    @property
    def watermarks_in_words(self) -> str:
        """Such as "a watermark of 90,000 tokens (70% of the model's limit)"."""
        return f"a watermark of {self.watermarks[0].in_words}"

    @property
    def other_watermarks(self) -> str:
        """Such as "650 to 9,000". It is empty if all conversations have the same one."""
        others = sorted({each.tokens for each in self.watermarks} - {self.watermark})
        return " to ".join(f"{tokens:,}" for tokens in dict.fromkeys(others[:1] + others[-1:]))


class _Simulation:
    """One curve, which stands for `weight` curves like it."""

    def __init__(self, all_calls: Sequence[CallRecord], weight: float) -> None:
        calls = _answered(all_calls)
        summarisers = _summarisers(all_calls)
        self.calls = calls
        self.weight = weight
        self.rebuilt = rebuild(calls)
        self.peak = max(call.prompt_size for call in calls)
        self.compacts = any(call.compaction for call in calls)
        self.has_unseen_summariser = None in summarisers
        self._seen_summarisers = [call for call in summarisers if call is not None]
        self._cache = cache_use(calls)

    def outcome(self, policy: str, watermark: Watermark) -> Outcome:
        outcome = Outcome(policy)
        is_reached = self.peak > watermark.tokens
        # Nobody would replace a compaction that works with one that starts later.
        is_left_alone = self.compacts and not is_reached and watermark.basis != "given"
        if policy == _RECORDED or (is_left_alone and policy in _ACTIONS):
            for call in self.calls:
                outcome.add(call, call.prompt_size, prices.usage_of(call), watermark.tokens, is_reached)
            for call in self._seen_summarisers:  # they add to the bill, but not to the peak
                outcome.add(call, 0, prices.usage_of(call), watermark.tokens, is_reached)
            return outcome
        # Until a policy first sends something else than the app did, the bill is the recorded one.
        has_departed = False
        for simulated in POLICIES[policy](self.rebuilt, watermark.tokens):
            record = simulated.record
            has_departed = has_departed or simulated.input_tokens != record.prompt_size
            usage = self._cache.usage(simulated) if has_departed else prices.usage_of(record)
            outcome.add(record, simulated.input_tokens, usage, watermark.tokens, is_reached)
        return outcome


def for_curves(curves: Sequence[Conversation], watermark: int | None) -> WhatIf | None:
    """Of many curves, a sample is simulated."""
    usable = [curve for curve in curves if curve.has_parts]
    if sum(len(curve.calls) for curve in usable) <= _MOST_CALLS:
        return compare(list(map(_with_side_calls, usable)), watermark)
    sample = _sample(usable)
    found = compare(list(map(_with_side_calls, sample)), watermark, list(sample.values()))
    if found is None or len(sample) == len(usable):
        return found
    note = f"The rows are estimates, scaled up from a sample of {len(sample):,} of {len(usable):,} histories."
    return replace(found, sample_note=note)


def _with_side_calls(curve: Conversation) -> list[CallRecord]:
    return list(merge(curve.calls, curve.side_calls, key=attrgetter("started_ns")))


def _sample(curves: Sequence[Conversation]) -> dict[Conversation, float]:
    """Each with the number of curves that it stands for.

    The curves are laid end to end by their input, and one is taken at every equal step. So a costly curve is
    more likely to be taken than a cheap one, and the weighted input of the sample is the input of them all.
    """
    total = sum(curve.tokens_sent for curve in curves)
    usual_length = sum(curve.tokens_sent * len(curve.calls) for curve in curves) / total
    step = total / max(_MOST_CALLS // usual_length, _FEWEST_SAMPLED)
    sample = {max(curves, key=attrgetter("peak_tokens")): 0.0}  # so that the peak is the real one
    start = 0
    for curve in sorted(curves, key=attrgetter("tokens_sent", "id")):
        end = start + curve.tokens_sent
        if times_taken := int(end / step + 0.5) - int(start / step + 0.5):
            sample[curve] = times_taken * step / curve.tokens_sent
        start = end
    return sample


def compare(
    conversations: Sequence[Sequence[CallRecord]], watermark: int | None, weights: Sequence[float] = ()
) -> WhatIf | None:
    """None if no conversation has history to act on."""
    usable = [
        (calls, weight)
        for calls, weight in zip(conversations, weights or [1.0] * len(conversations), strict=True)
        if _answered(calls) and any(map(has_parts, calls))
    ]
    if not any(_has_history(calls) for calls, _ in usable):
        return None
    simulations = [_Simulation(calls, weight) for calls, weight in usable]

    def run(policy: str, chosen: Sequence[Watermark]) -> Outcome:
        total = Outcome(policy)
        for simulation, its_watermark in zip(simulations, chosen, strict=True):
            total.add_outcome(simulation.outcome(policy, its_watermark), simulation.weight)
        return total

    paid = run(_RECORDED, [Watermark(1, "given")] * len(simulations))
    rebuilt = [simulation.rebuilt for simulation in simulations]
    chosen = watermarks.choose(rebuilt, watermark, lambda tried: -_change(run("window", tried), paid))
    recorded = run(_RECORDED, chosen)
    outcomes = tuple(run(policy, chosen) for policy in POLICIES)
    input_by_watermark: Counter[Watermark] = Counter()
    for simulation, its_watermark in zip(simulations, chosen, strict=True):
        input_by_watermark[its_watermark] += round(
            simulation.weight * simulation.peak * len(simulation.calls)
        )
    compacts = any(simulation.compacts for simulation in simulations)
    caveats = (*_CAVEATS, _WITH_CACHE if recorded.cached_tokens else _WITHOUT_CACHE)
    return WhatIf(
        watermarks=tuple(each for each, _ in input_by_watermark.most_common()),
        recorded=recorded,
        outcomes=outcomes,
        advice=_advise(recorded, outcomes, any(_is_at_risk(calls) for calls, _ in usable), simulations),
        caveats=(*caveats, _ALREADY_COMPACTED) if compacts else caveats,
    )


def _answered(calls: Sequence[CallRecord]) -> list[CallRecord]:
    return [call for call in calls if call.kind == "main" and not call.error]


def _summarisers(calls: Sequence[CallRecord]) -> list[CallRecord | None]:
    """For each new summary, the largest side call since the last one. None if no side call was seen."""
    summarisers = []
    side_calls = []
    summary_tokens = 0
    for call in calls:
        if call.error:
            continue
        if call.kind == "side":
            side_calls.append(call)
            continue
        if call.compaction and call.summary_tokens and (side_calls or call.summary_tokens != summary_tokens):
            summarisers.append(max(side_calls, key=attrgetter("input_tokens"), default=None))
            side_calls = []
        summary_tokens = call.summary_tokens
    return summarisers


def _has_history(calls: Sequence[CallRecord]) -> bool:
    answered = _answered(calls)
    return len(answered) > 1 and any(call.parts.history for call in answered)


def _advise(
    recorded: Outcome, outcomes: Sequence[Outcome], is_at_risk: bool, simulations: Sequence[_Simulation]
) -> Advice:
    """The first of `outcomes` keeps everything."""
    holding = _holding_the_watermark(outcomes)
    helping = [outcome for outcome in holding if outcome.tokens_over < recorded.tokens_over]
    saving = [outcome for outcome in helping if _change(outcome, recorded) <= -WORTH_A_CHANGE]
    if advised := saving or (helping if is_at_risk else []):
        best = advised[0]
        why = _WHY[best.policy] if saving else f"A conversation is heading for its limit. {_WHY[best.policy]}"
        return Advice(best.policy, _ACTIONS[best.policy], f"{why} {_effect(best, recorded)}")
    if is_at_risk:
        return _at_risk_without_a_policy(recorded)
    saved_already = -_change(recorded, outcomes[0])
    if any(simulation.compacts for simulation in simulations) and saved_already >= WORTH_A_CHANGE:
        is_cost_known = not any(simulation.has_unseen_summariser for simulation in simulations)
        saves = f", which saves {saved_already:.0%} against keeping everything" if is_cost_known else ""
        reason = f"The app already shortens its history{saves}. No other policy would save much more."
    elif recorded.tokens_over:
        effect = f"save less than {WORTH_A_CHANGE:.0%}"
        if (change := _change(holding[0], recorded)) >= WORTH_A_CHANGE:
            effect = f"{'cost' if recorded.cost else 'send'} {change:.0%} more"
        reason = (
            "No conversation is known to be near its limit, and the policy that keeps the most within the "
            f"watermark ({holding[0].policy}) would {effect}."
        )
    else:
        reason = f"The largest call had {recorded.peak_tokens:,} tokens, so there is little to remove."
    return Advice(None, "Change nothing.", reason)


def _holding_the_watermark(outcomes: Sequence[Outcome]) -> list[Outcome]:
    """The policies that hold it about as well as any does. The one that loses least comes first."""
    by_policy = {outcome.policy: outcome for outcome in outcomes}
    candidates = [by_policy[policy] for policy in _ACTIONS]
    allowed = min(outcome.tokens_over for outcome in candidates) + _ABOUT_AS_GOOD * outcomes[0].tokens_over
    return [outcome for outcome in candidates if outcome.tokens_over <= allowed]


def _is_at_risk(calls: Sequence[CallRecord]) -> bool:
    last = next(call for call in reversed(calls) if call.kind == "main")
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
