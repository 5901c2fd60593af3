"""How one call stands against the model's context window."""

from typing import NamedTuple

from histwatch._analysis.models import Model
from histwatch._model import Limit, Reply, Request


class Window(NamedTuple):
    limit: Limit | None
    used: float | None  # by the input and the reserved output
    watermark: int | None


def window_of(
    model: Model, request: Request, reply: Reply, total: int, watermark: int | float | None
) -> Window:
    limit = model.limit
    # A call that was served above a limit disproves it, unless its usage sums several passes.
    if limit is None or ((reply.input_tokens or 0) > limit.window and not (model.declared or reply.error)):
        return Window(None, None, None if isinstance(watermark, float) else watermark)
    used = max(total / limit.input_cap, (total + (request.max_output or 0)) / limit.window)
    return Window(
        limit, used, int(watermark * limit.input_cap) if isinstance(watermark, float) else watermark
    )
