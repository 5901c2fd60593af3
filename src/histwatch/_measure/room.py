"""The room that is left under a model's limit. It is worked out here and nowhere else."""

from msgspec import Struct

from histwatch._follow.compare import ComparedCall
from histwatch._measure.blocks import guessed_media_tokens
from histwatch._measure.models import Model
from histwatch._model import Limit, Request
from histwatch._record import CallRecord, Parts
from histwatch._state.curve import Size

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


def room_of(model: Model, call: ComparedCall, size: Size) -> Room | None:
    """None if the limit is not known, or if only a guess brings the prompt near it."""
    request = call.prompt.request
    limit = _limit_of(model, request)
    if limit is None:
        return None
    # A refusal shows that this server does count the output, whatever the model's maker does.
    if call.reply.overflow and size.total <= limit.input_cap:
        limit = Limit(limit.window, limit.input_cap)
    reserved = (request.max_output or 0) if limit.reserves_output else 0
    room = _room(limit, reserved, size.total)
    if size.source == "estimated" and room.is_near_limit and not call.reply.overflow:
        sure_tokens = size.total - guessed_media_tokens(call.prompt, range(len(call.prompt.items)))
        return room if _room(limit, reserved, sure_tokens).is_near_limit else None
    return room


def _room(limit: Limit, reserved: int, input_tokens: int) -> Room:
    left = limit.room(reserved) - input_tokens
    if (input_tokens + reserved) / limit.window > input_tokens / limit.input_cap:
        return Room(limit, reserved, left, taken=input_tokens + reserved, capacity=limit.window)
    return Room(limit, reserved, left, taken=input_tokens, capacity=limit.input_cap)


def _limit_of(model: Model, request: Request) -> Limit | None:
    if request.limit:
        return Limit(window=request.limit, input_cap=request.limit)
    if request.server_sets_limit and not (model.limit_is_declared or model.refused_at):
        return None
    return None if model.limit_is_disproved else model.limit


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
