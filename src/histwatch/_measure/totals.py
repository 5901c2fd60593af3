"""The totals have the last word. While they keep rising, nothing that we read in the messages hides it.

Say that a block moves on every turn, and we take that for a window which drops it:

    totals        500  590  680  770
    our reading        cut  cut  cut    "flat"

No cut slowed the totals, so none is a bound. In the same way, growth that we take for a retry or for this
turn's documents counts after all, if it never goes away. In every sequence of steps, the newest is first.
"""

from array import array
from collections.abc import Sequence
from itertools import pairwise, takewhile

from histwatch._measure.acceleration import multiplies
from histwatch._state.curve import CURVE_KEPT, Trend
from histwatch._values import NO_INTEGERS, Integers

_REAL_FALL = 0.8  # a total that falls to this share shows a bound, whatever else happened
_SHARE_OF_USUAL = 1 / 3  # a cut that leaves this much of the usual growth bounds nothing
_MIN_RISE_TOKENS = 8
_ROUNDING_TOKENS = 2

# The totals rise if each is above the one before it, or above that of the same call in the turn before.
_PERIODS = (1, 2, 3)  # in calls
_CALLS_OF_PERIODS = [(period, call) for period in _PERIODS[1:] for call in range(period)]
_MIN_PERIODS = 4
_FAR_TOO_LOW = 0.7  # a slope, as a share of the totals' smaller rises
_HIDDEN_SHARE = 0.25  # of the rise, that our steps leave out
_SINGLE_EVENTS = 2  # such as new tools or a longer system prompt, which are rightly left out

# A healthy window rises by chance on every second call, so it takes more to say that it is none.
_WINDOW_PERIODS = 7
_WINDOW_TURNS = 4  # one long tool loop swells any window
_WINDOW_RISE_SHARE = 1 / 3  # of the history
_SURE_WINDOW_CALLS = 10  # then a smaller rise is enough


def rise_through_cut(before: Trend, total: int, growth: int, began_turn: bool) -> bool:
    """Whether the totals rose almost as usual, although history seemed to leave."""
    if before.sliding or not before.curve or total < _REAL_FALL * before.curve[-1]:
        return False
    if before.outgrew_window and total > before.curve[-2]:
        return True
    usual = before.per_call or 0.0
    if began_turn and before.steps:  # whole turns are compared, as the calls of one turn differ
        turns = sum(before.began_turn)
        inside_turn = before.began_turn.index(1) if turns else len(before.steps)
        growth += sum(before.steps[:inside_turn])
        usual = sum(before.steps[inside_turn:]) / turns if turns else usual
    return growth >= max(_SHARE_OF_USUAL * usual, _MIN_RISE_TOKENS)


def outgrow_window(trend: Trend, history: int) -> bool:
    """Whether the totals have kept rising since a sliding window seemed to hold them."""
    curve = trend.curve[-1 - len(trend.steps) :]
    for period in _PERIODS:
        calls = _rising_calls(curve, period)
        if calls < _WINDOW_PERIODS * period or sum(trend.began_turn[:calls]) < _WINDOW_TURNS:
            continue
        if calls >= _SURE_WINDOW_CALLS or curve[-1] - curve[-1 - calls] >= _WINDOW_RISE_SHARE * history:
            return True
    return False


def with_left_out(earlier: Integers, tokens: int) -> Integers:
    """`Trend.left_out` after a call whose steps were this far below the rise of its total."""
    if abs(tokens) <= _ROUNDING_TOKENS and not any(earlier):
        return NO_INTEGERS
    return array("q", [tokens, *earlier[: CURVE_KEPT - 2]])


def overruling_steps(trend: Trend) -> list[int] | None:
    """The totals' own steps, if they show that the trend's slope is far too low."""
    if len(trend.curve) <= _MIN_PERIODS:
        return None
    rises = [newer - older for newer, older in pairwise(reversed(trend.curve))]
    if trend.calls_since_gap < len(rises) and multiplies(rises):
        return rises[: _rising_calls(trend.curve, 1)]  # other workers take no such even share of the calls
    return _steps_left_out(trend, rises) or _steps_under_noise(trend, rises)


def _steps_left_out(trend: Trend, rises: list[int]) -> list[int] | None:
    """Our steps have left out much of the rise, time after time."""
    for period in _PERIODS if trend.left_out else ():
        starts = range(0, _rising_calls(trend.curve, period), period)
        if len(starts) < _MIN_PERIODS:
            continue
        periods = [(sum(trend.left_out[at : at + period]), sum(rises[at : at + period])) for at in starts]
        usual = sorted(periods)[:-_SINGLE_EVENTS]
        if sum(left_out for left_out, _ in usual) > _HIDDEN_SHARE * sum(rise for _, rise in usual):
            return _evened([rise for _, rise in periods], period)
    return None


def _steps_under_noise(trend: Trend, rises: list[int]) -> list[int] | None:
    """One call of each turn rises steadily, although the others come with large text that does not last."""
    rises = rises[: trend.calls_since_gap]
    for period, newest in _CALLS_OF_PERIODS:
        periods = [sum(rises[at : at + period]) for at in range(newest, len(rises) - period + 1, period)]
        rising = list(takewhile(lambda rise: rise > 0, periods))
        if len(rising) < _MIN_PERIODS or min(rises[: newest + period * len(rising)]) > 0:
            continue
        small_rise = sorted(rising)[1]
        if period * (trend.per_call or 0.0) < _FAR_TOO_LOW * small_rise:
            return _evened(rising[:1], period)[:newest] + _evened(rising, period)
    return None


def _evened(rises: Sequence[int], period: int) -> list[int]:
    """Each period's rise, shared among its calls."""
    return [(rise + call) // period for rise in rises for call in range(period)]


def _rising_calls(curve: Sequence[int], period: int) -> int:
    """How many of the newest totals are above the total that is `period` calls earlier."""
    calls = 0
    while calls + period < len(curve) and curve[-1 - calls] > curve[-1 - calls - period]:
        calls += 1
    return calls
