"""How a model's own token counts relate to ours, learnt from the usage that it reports."""

from histwatch._values import Value

# What we believe before any evidence: a ratio of 1, and no extra tokens for a tool block.
_PRIOR_TOKENS = 60.0**2  # it weighs as much as one step of 60 tokens
_PRIOR_BLOCKS = 4.0

_DECAY = 0.995  # of earlier evidence, at each new step

# Outside these bounds something else happened: a tool ran on the server, or the prompt was cut.
_MIN_RATIO = 0.4
_MAX_RATIO = 3.0
_MAX_BLOCK_TOKENS = 50


class Calibration(Value):
    """A least-squares fit of `reported growth = ratio * counted growth + per_block * new tool blocks`.

    It fits growth and not totals, so that what a model adds to every call is not taken for history.
    """

    ratio: float = 1.0
    per_block: float = 0.0

    # Sums of products over the steps so far.
    _counted_counted: float = 0.0
    _counted_blocks: float = 0.0
    _blocks_blocks: float = 0.0
    _counted_reported: float = 0.0
    _blocks_reported: float = 0.0

    def scaled(self, tokens: int, tool_blocks: int = 0) -> int:
        return round(max(self.ratio * tokens + self.per_block * tool_blocks, 0.0))

    def learn(self, counted: int, blocks: int, reported: int) -> None:
        """Take in the growth of one call."""
        most = _MAX_RATIO * counted + _MAX_BLOCK_TOKENS * blocks
        if counted <= 0 or not _MIN_RATIO * counted <= reported <= most:
            return
        self._counted_counted = _DECAY * self._counted_counted + counted * counted
        self._counted_blocks = _DECAY * self._counted_blocks + counted * blocks
        self._blocks_blocks = _DECAY * self._blocks_blocks + blocks * blocks
        self._counted_reported = _DECAY * self._counted_reported + counted * reported
        self._blocks_reported = _DECAY * self._blocks_reported + blocks * reported
        self._solve()

    def _solve(self) -> None:
        """Cramer's rule, for the fit's two equations."""
        counted = self._counted_counted + _PRIOR_TOKENS
        blocks = self._blocks_blocks + _PRIOR_BLOCKS
        reported = self._counted_reported + _PRIOR_TOKENS
        mixed = self._counted_blocks
        determinant = counted * blocks - mixed * mixed
        ratio = (reported * blocks - mixed * self._blocks_reported) / determinant
        self.ratio = min(max(ratio, _MIN_RATIO), _MAX_RATIO)
        self.per_block = (counted * self._blocks_reported - mixed * reported) / determinant
