"""How many more calls and turns should fit."""

import math
from collections.abc import Sequence
from operator import mul

from histwatch._model import Forecast

# Fitted on published coding-agent runs, so that the range holds the truth about four times in five.
_Z = 1.28
_DRIFT = 0.25  # how much the pace itself changes over a run, in log units
_EFFECTIVE_STEPS = 19
_MIN_VARIATION = 1.0


def forecast(
    room: int, per_call: float | None, steps: Sequence[int], calls_per_turn: float | None
) -> Forecast | None:
    """`room` is the tokens still free."""
    if not steps or per_call is None or per_call < 1:
        return None
    calls = max(room, 0) / per_call
    count = len(steps)
    mean = max(sum(steps) / count, 1.0)
    variation = max(sum(map(mul, steps, steps)) / count / mean**2 - 1, _MIN_VARIATION)
    sampling = 1 / min(count, _EFFECTIVE_STEPS) + 1 / max(calls, 1.0)
    spread = math.exp(_Z * math.sqrt(min(variation * sampling, 2.0) + _DRIFT**2))
    turns = int(calls / calls_per_turn) if calls_per_turn else None
    return Forecast(turns, int(calls), int(calls / spread), math.ceil(calls * spread))
