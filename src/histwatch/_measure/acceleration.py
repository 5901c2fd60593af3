"""Growth that speeds up. In every sequence here the newest step is first."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Literal

from msgspec import Struct

from histwatch._state.curve import Trend


class _FactorRule(Struct, frozen=True):
    steps: int
    min_factor: float  # from each step to the next
    max_spread: float  # the largest factor over the smallest
    min_tokens: int = 0  # in the newest step


# Real agents' steps often rise two or three times by chance, but seldom evenly. docs/accuracy.md says how
# often they meet the rules that make us sure. _POSSIBLE only widens the forecast's range.
_SLOW = _FactorRule(steps=6, min_factor=1.15, max_spread=1.08)
_FAST = _FactorRule(steps=5, min_factor=1.4, max_spread=1.35, min_tokens=600)
_LARGE = _FactorRule(steps=4, min_factor=1.4, max_spread=1.2, min_tokens=2_000)
_DOUBLING = _FactorRule(steps=4, min_factor=1.8, max_spread=1.1)
_UNEVEN = _FactorRule(steps=6, min_factor=1.15, max_spread=1.5)
_POSSIBLE = _FactorRule(steps=3, min_factor=1.4, max_spread=1.35)
_MIN_SHARE_OF_GROWTH = 0.25  # that the newest step is of all the steps, unless the rise is slow
_MIN_TOKENS = 300  # in the newest step

_AMOUNT_STEPS = 6
_MAX_AMOUNT_SPREAD = 3.0
_MIN_AMOUNT_SHARE = 0.02  # of the newest step

Unit = Literal["call", "turn"]


class Acceleration(Struct):
    """The next step is `factor * step + amount`."""

    unit: Unit
    steps: Sequence[int]
    factor: float = 1.0
    amount: float = 0.0
    is_sure: bool = True  # False while the steps are too few or too small to rule out chance

    def steps_that_fit(self, room: int) -> float:
        step = self.steps[0]
        room = max(room, 0)
        if self.factor > 1:  # the sum of a geometric series
            return math.log1p(room * (self.factor - 1) / (step * self.factor)) / math.log(self.factor)
        middle = step + self.amount / 2  # the sum of an arithmetic series
        return (math.sqrt(middle**2 + 2 * self.amount * room) - middle) / self.amount


def acceleration_of(trend: Trend, turns: Sequence[int] | None) -> Acceleration | None:
    """`turns` is the growth of each turn, or None if every call began one."""
    if len(trend.steps) < _POSSIBLE.steps or trend.shape in ("flat", "sawtooth"):
        return None
    by_call = _rising(trend.steps, "call")
    if (by_call and by_call.is_sure) or turns is None or sum(trend.began_turn) < _LARGE.steps:
        return by_call
    return _rising(turns, "turn") or by_call


def multiplies(steps: Sequence[int]) -> bool:
    return _even_factor(steps, _DOUBLING) is not None


def _rising(steps: Sequence[int], unit: Unit) -> Acceleration | None:
    if len(steps) < _POSSIBLE.steps or not steps[0] > steps[1] > steps[2] > 0:
        return None
    is_large = steps[0] >= _MIN_TOKENS
    if factor := _even_factor(steps, _SLOW):
        return Acceleration(unit, steps, factor=factor, is_sure=is_large)
    if len(steps) >= _AMOUNT_STEPS and (amount := _even_amount(steps[:_AMOUNT_STEPS])):
        return Acceleration(unit, steps, amount=amount, is_sure=is_large and steps[0] == max(steps))
    if steps[0] < _MIN_SHARE_OF_GROWTH * sum(steps):
        return None
    for rule in (_FAST, _LARGE, _DOUBLING, _UNEVEN):
        if factor := _even_factor(steps, rule):
            return Acceleration(unit, steps, factor=factor, is_sure=is_large)
    if factor := _even_factor(steps, _POSSIBLE):
        return Acceleration(unit, steps, factor=factor, is_sure=False)
    return None


def _even_factor(steps: Sequence[int], rule: _FactorRule) -> float | None:
    newest = steps[: rule.steps]
    if len(newest) < rule.steps or min(newest) <= 0 or newest[0] < rule.min_tokens:
        return None
    factors = [newer / older for newer, older in pairwise(newest)]
    if min(factors) < rule.min_factor or max(factors) > rule.max_spread * min(factors):
        return None
    return factors[0]


def _even_amount(steps: Sequence[int]) -> float | None:
    amounts = [newer - older for newer, older in pairwise(steps)]
    if min(amounts) < _MIN_AMOUNT_SHARE * steps[0] or max(amounts) > _MAX_AMOUNT_SPREAD * min(amounts):
        return None
    return sum(amounts) / len(amounts)
