"""Write down what the step has worked out about a call, as its CallRecord."""

from msgspec.structs import replace

from histwatch._follow.compare import ComparedCall
from histwatch._measure.blocks import largest_blocks
from histwatch._measure.compactions import compaction_of
from histwatch._measure.forecast import status_of
from histwatch._measure.main_call import MainCall
from histwatch._measure.parts import basis_of
from histwatch._measure.room import Room, watermark_tokens
from histwatch._model import Scope
from histwatch._prices.hosts import host_of
from histwatch._prompt.observation import Observation
from histwatch._record import CallRecord, Mode
from histwatch._settings import Settings
from histwatch._state.conversation import Conversation
from histwatch._state.curve import Size
from histwatch._state.live import Live


def record_of(
    conversation: Conversation,
    call: ComparedCall,
    seen: Observation,
    size: Size,
    room: Room | None,
    settings: Settings,
) -> CallRecord:
    """With the fields that every call has."""
    scope = seen.scope
    mode, owner = _mode_and_owner(call, scope)
    request = call.prompt.request
    reply = call.reply
    record = CallRecord(
        conversation_id=conversation.id,
        conversation_source=conversation.source,
        curve=conversation.curve,
        caller=_caller(call),
        turn=0,
        call=0,
        kind="side" if call.is_side else "main",
        message_count=len(request.items) + bool(request.instructions),
        input_tokens=size.total,
        token_source=size.source,
        parts=size.parts,
        model=request.model,
        provider=request.provider,
        api=request.api,
        response_model=reply.model,
        started_ns=seen.started_ns,
        duration_ns=seen.duration_ns,
        error=reply.error,
        output_tokens=reply.output_tokens,
        cached_tokens=reply.cached_tokens,
        cache_written_tokens=reply.cache_written_tokens,
        billed_input_tokens=reply.billed_input_tokens,
        billed_cached_tokens=reply.billed_cached_tokens,
        reasoning_tokens=reply.reasoning_tokens or None,
        billing=reply.billing,
        host=host_of(request.server[0]) if request.server else None,
        tools=size.tools,
        server_tokens=size.server,
        mode=mode,
        owner=owner,
        basis=basis_of(call),
        status=status_of(refused=reply.overflow, near_limit=room is not None and room.is_near_limit),
        largest=largest_blocks(call),
        site=scope.site,
        watermark=watermark_tokens(settings.watermark, room, request, size.counted),
        trimmed_tokens=scope.trimmed_tokens,
        passing_tokens=round(size.ratio * size.passing),
        system_prompt_tokens=round(size.ratio * call.system.prompt.lasting_tokens),
    )
    if settings.labels or scope.agent or scope.labels:
        agent = {"agent": scope.agent} if scope.agent else {}
        record.labels = {**settings.labels, **agent, **(scope.labels or {})}
    if reply.output_tokens is None and (reply.messages or (request.stream and not reply.error)):
        record.counted_output_tokens = _counted_output(call)
    if room:
        record.window_limit = room.limit.input_cap
        record.window_used = room.used
        record.room_left = max(room.left, 0)
    _add_shares_of_history(record, call, size)
    if size.other_passes is not None:  # the total stays the provider's own
        record.prompt_tokens = size.total
        record.input_tokens += size.other_passes
        record.token_source = "reported"
        record.parts = replace(size.parts, other=size.parts.other + size.other_passes)
    return record


def _counted_output(call: ComparedCall) -> int:
    """What was seen of the reply. Hidden reasoning is billed too, so the real count can be larger."""
    count = call.prompt.counter.text
    tokens = 0
    for message in call.reply.messages:
        tokens += count(message.reasoning + message.text)
        tokens += sum(count(used.name + used.arguments) for used in message.tool_calls)
    return tokens


def _caller(call: ComparedCall) -> str | None:
    """With this, a report can find the side calls that a worker took for main calls before it knew better."""
    if call.prompt.request.history == "unknown":
        return None
    if call.caller.answers or (call.is_side and not call.caller.is_side):
        return None
    return call.caller.name


def _mode_and_owner(call: ComparedCall, scope: Scope) -> tuple[Mode, str]:
    """A: a framework or the provider builds the history. B: the app does. C: a live session hides it."""
    request = call.prompt.request
    if request.history == "unknown":
        return "unknown", "unknown"
    if call.provider_holds_history:
        return ("C" if request.history == "opaque" else "A"), scope.owner or request.provider
    if scope.owner:
        return "A", scope.owner
    return ("unknown", "unknown") if scope.through_unknown_package else ("B", "app")


def _add_shares_of_history(record: CallRecord, call: ComparedCall, size: Size) -> None:
    results = call.snapshot.counts.tool_result
    summaries = (
        call.system.prompt.counts.summary + call.system.inferred.summary + call.snapshot.counts.summary
    )
    if not results and not summaries:
        return
    history = size.parts.history
    scale = history / max(size.counted.history, 1)
    record.tool_result_tokens = min(round(scale * results), history)
    if call.is_side:
        return  # a summariser's prompt does not show where the old summary ends and the transcript begins
    record.summary_tokens = min(round(scale * summaries), history - record.tool_result_tokens)


def add_what_main_calls_have(record: CallRecord, call: MainCall) -> None:
    record.turn = call.position.turn
    record.turn_basis = call.position.basis
    record.call = call.position.index
    record.opens_turn = call.position.opens_turn
    record.growth = call.outlook.growth
    record.forecast = call.outlook.forecast
    record.compaction = compaction_of(call, call.cut)
    if call.outlook.climbs:
        record.status = status_of(
            refused=call.reply.overflow, near_limit=record.status == "near_limit", climbs=True
        )
    history = call.prompt.request.history
    if history in ("opaque", "unknown"):  # its parts are not known
        record.growth.part = None
    if history == "unknown" and record.growth.shape == "linear" and not call.outlook.climbs:
        record.growth.shape = "flat"  # with no text, a window shows only as a level total


def live_of(record: CallRecord, call: MainCall, label_keys: tuple[str, ...]) -> Live:
    labels = record.labels
    growth = record.growth
    return Live(
        ended_ns=record.started_ns + record.duration_ns,
        pause_ns=record.started_ns - call.before.started_ns if call.before else 0,
        follows_a_gap=call.position.follows_a_gap,
        model=record.model,
        provider=record.provider,
        labels={key: labels[key] for key in label_keys if key in labels} if labels and label_keys else None,
        shape=growth.shape,
        unbounded_slope=growth.per_call if growth.unbounded else None,
        calls_left=record.forecast.calls_left if record.forecast else None,
        window_used=record.window_used,
    )
