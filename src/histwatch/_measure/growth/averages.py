"""Averages of a conversation's steps. In every sequence here the newest step is first."""

from collections.abc import Sequence
from operator import mul

STEPS_KEPT = 32
LARGE_TIMES_MEDIAN = 8  # a step this many times the median is one large block

_WEIGHTS = [0.95**age for age in range(STEPS_KEPT)]  # fitted on published coding-agent runs
_WEIGHT_SUMS = [sum(_WEIGHTS[:count]) for count in range(STEPS_KEPT + 1)]


def weighted_mean(steps: Sequence[float]) -> float:
    """Recent steps weigh more."""
    weighted: float = sum(map(mul, steps, _WEIGHTS))
    return weighted / _WEIGHT_SUMS[len(steps)]


def without_lone_block(steps: Sequence[int]) -> Sequence[int]:
    """One large block says nothing of the next call, so it counts only as much as the second largest step."""
    if len(steps) < 3 or 2 * max(steps) < sum(steps):
        return steps
    *_, second, largest = ordered = sorted(steps)
    median = ordered[len(ordered) // 2]
    if largest <= LARGE_TIMES_MEDIAN * max(median, 0):
        return steps
    return [min(step, second) for step in steps]
