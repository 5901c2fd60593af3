"""The room that is left under a model's limit. It is worked out here and nowhere else."""

from msgspec import Struct

from histwatch._measure.models import Model
from histwatch._model import Limit, Reply, Request
from histwatch._record import CallRecord, Parts

NEAR_LIMIT_SHARE = 0.81  # just above the default budget of `trim`, whose count may be a little off


class Room(Struct):
    """A model bounds its input, and also its input and output together.

    `taken` and `capacity` are those of the bound that is fuller, so they give the share that is used.
    """

    limit: Limit
    reserved: int  # for the output
    left: int  # input tokens that still fit; below 0 if the call is over the limit
    taken: int
    capacity: int

    @property
    def used(self) -> float:
        return self.taken / self.capacity

    @property
    def is_near_limit(self) -> bool:
        if self.output_takes_window:  # then a smaller input would not help, unless it is large by itself
            input_tokens = self.limit.room(self.reserved) - self.left
            return input_tokens >= NEAR_LIMIT_SHARE * self.limit.input_cap
        return self.used >= NEAR_LIMIT_SHARE

    @property
    def output_takes_window(self) -> bool:
        return self.reserved >= NEAR_LIMIT_SHARE * self.limit.window


def room_of(model: Model, request: Request, reply: Reply, input_tokens: int) -> Room | None:
    """None if the limit is not known."""
    limit = _limit_of(model, request)
    if limit is None or _disproves_limit(reply, limit, model):
        return None
    reserved = request.max_output or 0
    room = Room(
        limit=limit,
        reserved=reserved,
        left=limit.room(reserved) - input_tokens,
        taken=input_tokens,
        capacity=limit.input_cap,
    )
    if (input_tokens + reserved) / limit.window > room.used:
        room.taken = input_tokens + reserved
        room.capacity = limit.window
    return room


def _limit_of(model: Model, request: Request) -> Limit | None:
    if request.limit:
        return Limit(window=request.limit, input_cap=request.limit)
    if request.server_sets_limit and not (model.limit_is_declared or model.refused_at):
        return None
    return model.limit


def _disproves_limit(reply: Reply, limit: Limit, model: Model) -> bool:
    """The provider served a call that is above the limit in our table."""
    if model.limit_is_declared or reply.error or reply.input_is_sum:
        return False
    return (reply.input_tokens or 0) > limit.window


def watermark_tokens(
    setting: int | float | None, room: Room | None, request: Request, parts: Parts
) -> int | None:
    """The lower of the request's own threshold and the setting, which is tokens or a share of the limit."""
    if isinstance(setting, float):
        setting = int(setting * room.limit.input_cap) if room else None
    threshold = request.provider_watermark
    if not threshold:
        return setting
    if request.watermark_excludes_system:
        threshold += parts.system + parts.tool_schemas
    return min(setting or threshold, threshold)


def room_left_of(call: CallRecord) -> int | None:
    """The input tokens that still fit after a recorded call. None if the limit is not known."""
    if call.room_left is not None:
        return call.room_left
    if call.window_limit is None:
        return None
    # Older recordings have only the share that was used, which includes the reserved output.
    taken = max(call.prompt_size, round((call.window_used or 0) * call.window_limit))
    return max(call.window_limit - taken, 0)
