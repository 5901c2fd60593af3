"""Decide which steps are masked, summarised or trimmed. Only their sizes are needed.

The `floor` of a request is the tokens that no compaction can remove. The room for history is the
watermark minus the floor.
"""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from histwatch.history._steps import Step

# Shares of the room for history. Each leaves space for some turns before the next compaction.
_SHARE_AFTER_MASKING = 0.5
_SHARE_THAT_NEEDS_NO_SUMMARY = 0.75
_SHARE_AFTER_SUMMARY = 0.35

# Each pass through a summariser loses details, so a summary is only added to until it takes this share.
_SHARE_FOR_SUMMARIES = 0.15

# A summary costs a model call and loses the provider's cache, so it must replace at least this much.
MIN_TURNS_PER_SUMMARY = 3
_MIN_SHARE_OF_WATERMARK = 0.15
_SMALL_SUMMARY_TOKENS = 50  # a summary of 30 words, with its tags
_STEPS_PER_TURN = 3  # a turn with a long tool loop counts as several turns

# The share of the room for history that is still used after a trim. A smaller share wastes the budget.
# A larger share means more frequent trims, and each one loses the provider's cache.
_KEPT_SHARE = 0.5


@dataclass(frozen=True, slots=True)
class _Candidate:
    """Steps that are summarised together or not at all."""

    steps: list[Step]
    is_being_answered: bool = False  # the user's newest message replies to this turn


def masking_target(floor: int, watermark: int) -> float:
    """The size of the request at which masking stops."""
    return _request_size(_SHARE_AFTER_MASKING, floor, watermark)


def masking_is_enough(tokens: int, floor: int, watermark: int) -> bool:
    return tokens <= _request_size(_SHARE_THAT_NEEDS_NO_SUMMARY, floor, watermark)


def tokens_for_each_result(sizes: Sequence[int], floor: int, watermark: int) -> int:
    """The size to which the newest results are cut. Small ones stay whole, and leave more for the others."""
    room = int(_SHARE_AFTER_MASKING * (watermark - floor))
    waiting = sorted(sizes, reverse=True)
    while len(waiting) > 1 and waiting[-1] * len(waiting) <= room:
        room -= waiting.pop()
    return room // max(len(waiting), 1)


def summary_can_grow(summary_tokens: int, fixed: int, watermark: int) -> bool:
    """Whether the next summary is added to this one. Otherwise this one is summarised again with it.

    `fixed` is the tokens of the system prompt, the tools and all else that stays, without the summary.
    """
    return summary_tokens <= _SHARE_FOR_SUMMARIES * (watermark - fixed)


def steps_to_summarise(
    steps: Sequence[Step], fixed: int, watermark: int, limit: int | None = None
) -> list[Step]:
    """The oldest steps, or none if a summary would not help. `fixed` is the rest of the request."""
    tokens = fixed + sum(step.tokens for step in steps)
    # The steps that the model has yet to answer cannot be summarised now. The next call can mask them.
    removable = sum(step.tokens for candidate in _oldest_first(steps) for step in candidate.steps)
    smallest = tokens - removable
    if smallest + _SMALL_SUMMARY_TOKENS <= watermark:
        return _oldest_steps(steps, tokens, smallest, watermark)
    # No summary can reach the watermark. One may still save the call from being refused.
    if limit is not None and smallest + _SMALL_SUMMARY_TOKENS <= limit < tokens:
        return _oldest_steps(steps, tokens, smallest, limit)
    # If the older steps are too large by themselves, waiting would only let them grow.
    floor = fixed + sum(step.tokens for step in steps if step.stays)
    if floor + removable > watermark:
        return _oldest_steps(steps, floor + removable, floor, watermark)
    return []


def _oldest_steps(steps: Sequence[Step], tokens: int, floor: int, watermark: int) -> list[Step]:
    """Enough of them to bring a request of `tokens` well below the watermark."""
    usual_target = _request_size(_SHARE_AFTER_SUMMARY, floor, watermark)
    chosen: list[Step] = []
    turns = 0
    freed = 0
    for candidate in _oldest_first(steps):
        # The model needs the exact words that the user is replying to, so they stay if they fit at all.
        target = watermark if candidate.is_being_answered else usual_target
        if tokens - freed <= target and _is_worth_a_summary(turns, freed, watermark):
            break
        chosen += candidate.steps
        turns += max(len(candidate.steps) // _STEPS_PER_TURN, 1)
        freed += sum(step.tokens for step in candidate.steps)
    return chosen if _is_worth_a_summary(turns, freed, watermark) else []


def _request_size(share: float, floor: int, watermark: int) -> float:
    """The size of the request when history takes this share of its room."""
    return min(floor + share * (watermark - floor), watermark)


def _is_worth_a_summary(turns: int, tokens: int, watermark: int) -> bool:
    return turns >= MIN_TURNS_PER_SUMMARY and tokens >= _MIN_SHARE_OF_WATERMARK * watermark


def _oldest_first(steps: Sequence[Step]) -> Iterator[_Candidate]:
    """Whole turns, and then single steps of the newest turn."""
    turns = _removable_steps_by_turn(steps)
    newest_turn = turns.pop()
    awaits_first_reply = len(newest_turn) <= 1
    for turn in turns:
        if turn:
            yield _Candidate(turn, is_being_answered=awaits_first_reply and turn is turns[-1])
    for step in newest_turn:
        # The model has not seen the last step yet.
        if not step.holds_turn and step is not steps[-1]:
            yield _Candidate([step])


def _removable_steps_by_turn(steps: Sequence[Step]) -> list[list[Step]]:
    turns: list[list[Step]] = [[]]
    for step in steps:
        if step.opens_turn:
            turns.append([])
        if not step.stays:
            turns[-1].append(step)
    return turns


@dataclass(slots=True)
class _Turn:
    """The steps of one turn that may be removed."""

    holding: list[Step] = field(default_factory=list)  # these leave only with the whole turn
    loose: deque[Step] = field(default_factory=deque)  # these can also leave one by one


class Trimmer:
    """Takes a history step by step, so a long history is first trimmed where its beginning was trimmed."""

    def __init__(self) -> None:
        self.tokens = 0
        self._staying_tokens = 0
        self._turns = deque([_Turn()])

    def add(self, step: Step, room: int) -> list[Step]:
        """Add a step, and return the steps that are removed to fit in `room` tokens. It may still not fit."""
        self._append(step)
        if self.tokens <= room:
            return []
        target = self._staying_tokens + _KEPT_SHARE * (room - self._staying_tokens)
        removed = self._remove_old_turns(target, spare=2)
        # The newest message often answers the turn before it, so that turn leaves only if it must.
        removed += self._remove_old_turns(room, spare=1)
        if self.tokens > room:
            removed += self._shorten_newest_turn(target, newest_step=step)
        return removed

    def _append(self, step: Step) -> None:
        self.tokens += step.tokens
        if step.opens_turn:
            self._turns.append(_Turn())
        if step.stays:
            self._staying_tokens += step.tokens
        elif step.holds_turn:
            self._turns[-1].holding.append(step)
        else:
            self._turns[-1].loose.append(step)

    def _remove_old_turns(self, target: float, *, spare: int) -> list[Step]:
        """Remove whole turns, oldest first, but never the newest `spare` turns."""
        removed: list[Step] = []
        while len(self._turns) > spare and self.tokens > target:
            oldest = self._turns.popleft()
            for step in (*oldest.holding, *oldest.loose):
                self.tokens -= step.tokens
                removed.append(step)
        return removed

    def _shorten_newest_turn(self, target: float, *, newest_step: Step) -> list[Step]:
        """A long tool loop has no old turn to remove, so it loses its oldest steps."""
        loose = self._turns[-1].loose
        removed: list[Step] = []
        while loose and self.tokens > target:
            if loose[0] is newest_step:
                break
            step = loose.popleft()
            self.tokens -= step.tokens
            removed.append(step)
        return removed
