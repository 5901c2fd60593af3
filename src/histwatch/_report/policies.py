"""The calls that each way of keeping history would make, and how they would be billed.

A recording has no text. So each conversation is rebuilt as steps of known size, and the rules of
`histwatch.history` are run on those.
"""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

from histwatch._findings import MIN_CACHED_TOKENS
from histwatch._record import CallRecord
from histwatch._report import prices
from histwatch._tokens.rules import PER_MESSAGE
from histwatch.history import _plan
from histwatch.history._plan import Trimmer
from histwatch.history._stand_ins import BIG_DOCUMENT_TOKENS, BIG_RESULT_TOKENS
from histwatch.history._steps import Step

_REFERENCE_TOKENS = 58  # the mean size of a masked result in the airline conversations of tau-bench
_EMPTY_SUMMARY_TOKENS = 14  # the summary's message, without its text
_SUMMARISER_PROMPT_TOKENS = 110  # the summariser's request, without the transcript
# The length that `openai_summarizer` asks for: a share of the transcript, within these numbers of tokens.
_SUMMARY_SHARE = 1 / 6
SHORTEST_SUMMARY = 40
LONGEST_SUMMARY = 500


@dataclass(frozen=True, slots=True)
class Addition:
    step: Step
    maskable_tokens: int  # what masking the step would save


@dataclass(frozen=True, slots=True)
class RebuiltCall:
    record: CallRecord
    fixed_tokens: int  # all that is neither history nor the user's new input
    additions: list[Addition]  # since the call before
    output_tokens: int | None


def rebuild(records: Sequence[CallRecord]) -> list[RebuiltCall]:
    calls = []
    before = None
    for record in records:
        fixed_tokens = record.prompt_size - record.parts.history - record.parts.current
        calls.append(
            RebuiltCall(record, fixed_tokens, _additions(before, record), prices.usage_of(record).output)
        )
        before = record
    return calls


def _additions(before: CallRecord | None, record: CallRecord) -> list[Addition]:
    reply_tokens = record.parts.history  # with the results of its tool calls
    result_tokens = record.tool_result_tokens
    if before is not None:
        if record.turn == before.turn and record.parts == before.parts:  # the same request was sent again
            return []
        reply_tokens -= before.parts.history + before.parts.current
        result_tokens -= before.tool_result_tokens
        if record.compaction or reply_tokens < 0:  # history was removed, so only the reply's size is known
            reply_tokens = (prices.usage_of(before).output or 0) + PER_MESSAGE
            result_tokens = 0
    additions = []
    if reply_tokens:
        maskable = _maskable(min(result_tokens, reply_tokens), BIG_RESULT_TOKENS)
        additions.append(Addition(Step(tokens=reply_tokens), maskable))
    if record.parts.current:
        question = Step(tokens=record.parts.current, opens_turn=True, holds_turn=True)
        additions.append(Addition(question, _maskable(question.tokens, BIG_DOCUMENT_TOKENS)))
    return additions


def _maskable(tokens: int, masked_above: int) -> int:
    return tokens - _REFERENCE_TOKENS if tokens - PER_MESSAGE > masked_above else 0


@dataclass(slots=True)
class SimulatedCall:
    record: CallRecord  # gives the model, and so the price
    input_tokens: int
    unchanged_tokens: int  # at the start of the prompt, since the call before
    output_tokens: int | None


def _keep_everything(calls: Sequence[RebuiltCall], watermark: int) -> Iterator[SimulatedCall]:
    history_tokens = 0
    unchanged = 0
    for call in calls:
        for addition in call.additions:
            history_tokens += addition.step.tokens
        tokens = call.fixed_tokens + history_tokens
        yield SimulatedCall(call.record, tokens, unchanged, call.output_tokens)
        unchanged = tokens


def _window(calls: Sequence[RebuiltCall], watermark: int) -> Iterator[SimulatedCall]:
    window = Trimmer()
    unchanged = 0
    for call in calls:
        for addition in call.additions:
            removed = window.add(addition.step, watermark - call.fixed_tokens)
            if removed:
                unchanged = min(unchanged, call.fixed_tokens)
        tokens = call.fixed_tokens + window.tokens
        yield SimulatedCall(call.record, tokens, unchanged, call.output_tokens)
        unchanged = tokens


def _compact(calls: Sequence[RebuiltCall], watermark: int, summarise: bool) -> Iterator[SimulatedCall]:
    history = _History()
    unchanged = 0
    for call in calls:
        for addition in call.additions:
            history.add(addition)
        floor = call.fixed_tokens + history.summary_tokens  # no compaction removes this
        if floor + history.tokens > watermark:
            aim = _plan.masking_target(floor, watermark)
            unchanged = min(unchanged, floor + history.mask(aim - floor))
            masking_is_enough = _plan.masking_is_enough(floor + history.tokens, floor, watermark)
            if summarise and not masking_is_enough:
                summariser_call = history.summarise(call.record, floor, watermark)
                if summariser_call:
                    unchanged = min(unchanged, call.fixed_tokens)
                    yield summariser_call
        tokens = call.fixed_tokens + history.summary_tokens + history.tokens
        yield SimulatedCall(call.record, tokens, unchanged, call.output_tokens)
        unchanged = tokens


class _History:
    """A history as the compactor would keep it, in numbers only."""

    def __init__(self) -> None:
        self.tokens = 0  # without the summary
        self.summary_tokens = 0
        self._steps: dict[int, Step] = {}  # by position; steps are numbered as they arrive
        self._maskable: deque[tuple[int, int]] = deque()  # a step's position, and what masking it saves
        self._newest = -1
        self._newest_question = -1

    def add(self, addition: Addition) -> None:
        self._newest += 1
        self._place(self._newest, addition.step, addition.step.tokens)
        self.tokens += addition.step.tokens
        if addition.step.opens_turn:
            self._newest_question = self._newest
        if addition.maskable_tokens:
            self._maskable.append((self._newest, addition.maskable_tokens))

    def _place(self, position: int, step: Step, tokens: int) -> None:
        self._steps[position] = Step(
            tokens=tokens, opens_turn=step.opens_turn, holds_turn=step.holds_turn, positions=(position,)
        )

    def mask(self, aim: float) -> int:
        """Mask the oldest steps until the history is within the aim. Returns the tokens before the first."""
        masked = []
        still_needed = []
        while self._maskable and self.tokens > aim:
            position, saving = self._maskable.popleft()
            if position in (self._newest, self._newest_question):
                still_needed.append((position, saving))
            elif step := self._steps.get(position):  # unless a summary has replaced it
                self._place(position, step, step.tokens - saving)
                self.tokens -= saving
                masked.append(position)
        self._maskable.extendleft(reversed(still_needed))
        if not masked:
            return self.tokens
        changed = range(masked[0], self._newest + 1)
        return self.tokens - sum(self._steps[at].tokens for at in changed if at in self._steps)

    def summarise(self, record: CallRecord, floor: int, watermark: int) -> SimulatedCall | None:
        """Replace the oldest steps with a summary, if they are enough. Returns the summariser's call."""
        replaced = _plan.steps_to_summarise(list(self._steps.values()), floor, watermark)
        freed = sum(self._steps.pop(step.positions[0]).tokens for step in replaced)
        if not freed:
            return None
        earlier = max(self.summary_tokens - _EMPTY_SUMMARY_TOKENS, 0)
        is_added_to = _plan.summary_can_grow(earlier, floor - self.summary_tokens, watermark)
        transcript = freed if is_added_to else freed + earlier
        written = min(max(int(_SUMMARY_SHARE * transcript), SHORTEST_SUMMARY), LONGEST_SUMMARY)
        self.tokens -= freed
        self.summary_tokens = written + _EMPTY_SUMMARY_TOKENS + (earlier if is_added_to else 0)
        return SimulatedCall(record, transcript + _SUMMARISER_PROMPT_TOKENS, 0, written)


# By the name that the reader sees. Each takes a conversation's calls and the watermark.
POLICIES: dict[str, Callable[[Sequence[RebuiltCall], int], Iterator[SimulatedCall]]] = {
    "keep everything": _keep_everything,
    "window": _window,
    "masking": partial(_compact, summarise=False),
    "summarising": partial(_compact, summarise=True),
}


@dataclass(frozen=True)
class CacheUse:
    """How one conversation used the provider's cache."""

    read_share: float  # of the tokens that could be read from it
    written_share: float  # of the tokens that were not read from it

    def usage(self, call: SimulatedCall) -> prices.Usage:
        cached = round(self.read_share * _readable(call.unchanged_tokens, call.input_tokens))
        written = round(self.written_share * (call.input_tokens - cached))
        # A hosted search is billed for its further passes under every policy.
        passes = prices.usage_of(call.record).input - call.record.prompt_size
        return prices.Usage(
            input=call.input_tokens + passes, cached=cached, written=written, output=call.output_tokens
        )


def cache_use(calls: Sequence[CallRecord]) -> CacheUse:
    readable = 0
    tokens_before = 0
    for call in calls:
        unchanged = tokens_before
        if call.compaction:  # only what stands before the history is as it was
            unchanged = min(unchanged, call.prompt_size - call.parts.history - call.parts.current)
        readable += _readable(unchanged, call.prompt_size)
        tokens_before = call.prompt_size
    read = sum(call.cached_tokens or 0 for call in calls)
    written = sum(call.cache_written_tokens or 0 for call in calls)
    not_read = sum(call.prompt_size for call in calls) - read
    return CacheUse(read_share=_share(read, readable), written_share=_share(written, not_read))


def _readable(unchanged_tokens: int, input_tokens: int) -> int:
    return min(unchanged_tokens, input_tokens) if unchanged_tokens >= MIN_CACHED_TOKENS else 0


def _share(part: int, whole: int) -> float:
    return min(part / whole, 1.0) if whole > 0 else 0.0
