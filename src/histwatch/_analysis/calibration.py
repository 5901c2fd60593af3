"""How a model's own token counts relate to ours, learnt from the usage that it reports."""

from typing import NamedTuple

_PRIOR_TOKENS = 60.0**2  # the belief in a ratio of 1 weighs as much as one step of 60 tokens
_PRIOR_BLOCKS = 4.0
_DECAY = 0.995
_BELIEVABLE = (0.4, 3.0)  # outside this, something else changed: a server tool ran, or the prompt was cut


class Calibration(NamedTuple):
    """A least-squares fit of `reported growth = ratio * counted growth + per_block * new tool blocks`.

    Growth is fitted, not totals, so that a model's constant overhead does not inflate history.
    """

    ratio: float = 1.0
    per_block: float = 0.0
    sums: tuple[float, float, float, float, float] = (0.0, 0.0, 0.0, 0.0, 0.0)

    def scaled(self, tokens: int, tool_blocks: int = 0) -> float:
        return max(self.ratio * tokens + self.per_block * tool_blocks, 0.0)

    def learn(self, counted: int, blocks: int, reported: int) -> "Calibration":
        low, high = _BELIEVABLE
        if counted <= 0 or not low * counted <= reported <= high * counted + 50 * blocks:
            return self
        cc, cb, bb, cr, br = self.sums
        cc, cb = _DECAY * cc + counted * counted, _DECAY * cb + counted * blocks
        bb = _DECAY * bb + blocks * blocks
        cr, br = _DECAY * cr + counted * reported, _DECAY * br + blocks * reported
        a, d, y = cc + _PRIOR_TOKENS, bb + _PRIOR_BLOCKS, cr + _PRIOR_TOKENS
        determinant = a * d - cb * cb
        ratio = min(max((y * d - cb * br) / determinant, low), high)
        return Calibration(ratio, (a * br - cb * y) / determinant, (cc, cb, bb, cr, br))
