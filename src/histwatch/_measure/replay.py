"""Put a conversation's recorded calls through the engine again, when no one worker saw all of them."""

from collections.abc import Sequence
from itertools import pairwise

from msgspec.structs import replace

from histwatch._measure.compactions import NOISE
from histwatch._measure.forecast import outlook_of, status_of
from histwatch._measure.room import room_left_of
from histwatch._measure.trend import STEPS_KEPT, Increment, Move, advance, lasting_growth
from histwatch._record import CallRecord, Compaction, TurnBasis
from histwatch._state.curve import Cut, Size, Trend

_MESSAGES_OF_A_CALL = 2
_CALIBRATION_NOISE = 0.8  # two workers may scale the same text so differently


def is_partial(calls: Sequence[CallRecord]) -> bool:
    """Whether the main calls of a conversation disagree with each other, as those of several workers do."""
    if calls[0].conversation_source == "inferred":
        return False  # such an id never leaves its process
    return not all(_follows(before, call) for before, call in pairwise(calls))


def _follows(before: CallRecord, call: CallRecord) -> bool:
    """Whether the worker that served `call` had seen `before`."""
    if before.call is None and call.call is None:
        return call.growth.per_call is not None
    if before.call is None or call.call != before.call + 1:
        return False
    if call.compaction and call.compaction.tokens_before != before.prompt_size:
        return False
    # A span does not carry the curve.
    return call.growth.curve[-2:] in ((), (before.prompt_size, call.prompt_size))


def replay(calls: Sequence[CallRecord]) -> list[CallRecord]:
    """The main calls, with the turns, compactions, growth and forecast that the whole curve shows."""
    first = calls[0]
    sizes = _sizes(calls)
    trend = advance(Trend(start=first.parts), Move(sizes[0]))
    turn = first.turn or 1
    index = first.call or 1
    is_numbered = first.turn is not None  # else the provider holds turns from before the first call here
    was_cut = False
    basis: TurnBasis = "followed" if first.turn_basis in ("given", "followed") else "visible"
    replayed = [replace(first, turn=turn, call=index) if is_numbered else first]

    for number, (before, call) in enumerate(pairwise(calls), 1):
        following = calls[number + 1] if number + 1 < len(calls) else None
        move = Move(sizes[number], messages=call.message_count, watermark=call.watermark)
        if _is_retry(before, call, following, trend):
            index += 1
        else:
            new_turns = _new_turns(before, call, turn)
            new_calls = max((call.call or 0) - index, 1) if _may_follow_a_gap(before, call) else 1
            move.cut = None if _shows_turns(call, turn + new_turns) else _cut(before, call)
            was_cut = was_cut or move.cut is not None
            if not was_cut and call.turn is not None and _resends_history(before, call):
                new_turns = _counted_turns(first, call.turn - turn, new_turns)
            if was_cut and new_calls > 1:  # turns may have come and gone with the calls that are missing
                basis = "visible"
            turn += new_turns
            index += new_calls
            move.began_turn = new_turns > 0
            move.system_growth = _system_tokens(call) - _system_tokens(before)
            growth = round(lasting_growth(sizes[number - 1], move.size) / new_calls)
            move.steps = _even_steps(growth, max(new_turns, 0), 1 if move.cut else new_calls)
        if call.turn_basis == "given" and call.turn is not None:
            turn = call.turn
            is_numbered = True
            basis = "followed"
        trend = advance(trend, move)
        replayed.append(
            replace(
                call,
                turn=turn if is_numbered else None,
                turn_basis=_basis(call, turn, basis) if is_numbered else None,
                call=index if is_numbered else None,
                compaction=move.cut.as_compaction() if move.cut else _small_compaction(before, call),
            )
        )
    replayed[-1] = _with_outlook(replayed[-1], trend)
    return replayed


def _basis(call: CallRecord, turn: int, of_our_count: TurnBasis) -> TurnBasis:
    """A worker's basis speaks only for the turn that it gave."""
    if turn == call.turn and call.turn_basis in ("given", "followed"):
        return call.turn_basis
    return of_our_count


def _new_turns(before: CallRecord, call: CallRecord, turn: int) -> int:
    """A worker's count is too low if it missed turns. If it is ahead of ours, calls were not recorded."""
    added = call.message_count - before.message_count
    goes_back = added < 0 and call.opens_turn is False and _saw(before, call)
    if goes_back and before.turn is not None and call.turn is not None:
        return min(call.turn - before.turn, 0)  # an edit can go back by several turns
    if added == 1 and call.turn is not None and call.turn == before.turn and not call.compaction:
        return 0  # a new turn brings a reply and an input
    opens_turn = call.parts.current > 0 if call.opens_turn is None else call.opens_turn
    ahead = (call.turn or 0) - turn if _may_follow_a_gap(before, call) else 0
    if _resends_history(before, call) and added < _MESSAGES_OF_A_CALL * ahead and not call.compaction:
        ahead = 0  # the new messages are too few for so many turns
    return max(ahead, int(opens_turn))


def _counted_turns(first: CallRecord, by_worker: int, by_records: int) -> int:
    """Every turn is in the prompt. A worker may still be wrong about examples that the app puts first."""
    if first.turn == 1:  # our own count started right
        return by_records
    return by_worker


def _shows_turns(call: CallRecord, turns: int) -> bool:
    """Its worker had seen no earlier call, and counted this many turns in the prompt."""
    return len(call.growth.curve) == 1 and call.turn == turns and not _provider_holds_history(call)


def _resends_history(before: CallRecord, call: CallRecord) -> bool:
    return call.message_count > before.message_count and not _provider_holds_history(call)


def _may_follow_a_gap(before: CallRecord, call: CallRecord) -> bool:
    """A call that only adds a reply and an input follows the last one, whatever its worker has counted."""
    return call.message_count - before.message_count != _MESSAGES_OF_A_CALL or _provider_holds_history(call)


def _saw(before: CallRecord, call: CallRecord) -> bool:
    """Whether the record proves that its worker had seen the call before."""
    return call.growth.curve[-2:] == (before.prompt_size, call.prompt_size)


def _sizes(calls: Sequence[CallRecord]) -> list[Size]:
    # With no diff, a fall is the evidence that something is replaced on every turn and not added to.
    system_is_replaced = _falls([_system_tokens(call) for call in calls])
    documents_are_replaced = _falls([call.parts.retrieval for call in calls])
    sizes = []
    for call in calls:
        passing = call.passing_tokens
        if passing is None:  # an older recording
            passing = call.parts.tool_schemas + (call.parts.retrieval if documents_are_replaced else 0)
        if system_is_replaced:
            passing += _system_tokens(call)
        sizes.append(
            Size(
                total=call.prompt_size,
                source=call.token_source,
                parts=call.parts,
                counted=replace(call.parts, other=call.parts.other + call.prompt_size - call.input_tokens),
                comparable=call.token_source == "reported" and call.prompt_tokens is None,
                passing=passing,
            )
        )
    return sizes


def _falls(sizes: Sequence[int]) -> bool:
    """Whether a size falls more than once. One fall may be a handoff or a new summary."""
    return sum(now < _CALIBRATION_NOISE * before for before, now in pairwise(sizes)) > 1


def _system_tokens(call: CallRecord) -> int:
    if call.system_prompt_tokens is None:  # an older recording
        return call.parts.system + call.parts.state + call.parts.memory
    return call.system_prompt_tokens


def _even_steps(growth: int, new_turns: int, new_calls: int) -> list[Increment]:
    """Calls that were not recorded are taken to be alike, with the right share of them beginning a turn."""
    kept = min(new_calls, STEPS_KEPT)
    return [Increment(growth, began_turn=number * new_calls < new_turns * kept) for number in range(kept)]


def _provider_holds_history(call: CallRecord) -> bool:
    return call.server_tokens > 0 or call.mode == "C"


def _is_retry(before: CallRecord, call: CallRecord, following: CallRecord | None, trend: Trend) -> bool:
    if call.opens_turn is False and call.parts.current and not call.compaction:
        return call.message_count <= before.message_count  # its worker saw that the input is not new
    if call.message_count != before.message_count:
        return False
    if before.error:
        return not _provider_holds_history(call)
    if call.parts.history != before.parts.history or trend.shape == "flat":
        return False
    # A full window can have the same size twice too, but then the next call has no more messages.
    return following is None or following.message_count > call.message_count


def _cut(before: CallRecord, call: CallRecord) -> Cut | None:
    """A compaction that the sizes show: there is less history than the last call left behind."""
    was_sent = before.parts.history + before.parts.current
    left_behind = was_sent + (before.output_tokens or 0)
    messages_are_visible = not _provider_holds_history(call)
    if messages_are_visible and call.message_count <= before.message_count:
        least_history: float = left_behind  # only a history inside one message could grow like this
    elif messages_are_visible and call.message_count >= before.message_count + _MESSAGES_OF_A_CALL:
        least_history = NOISE * before.parts.history  # the input may have come with text for one turn
    else:
        least_history = NOISE * was_sent
    was_compared = call.opens_turn is not None and len(call.growth.curve) > 1
    may_miss_a_cut = call.opens_turn and call.message_count <= before.message_count and not _saw(before, call)
    if was_compared and call.compaction is None and not may_miss_a_cut:
        return None  # its worker compared it with an earlier prompt, and nothing had left
    worker_saw_it = _is_reported_here(before, call) and call.growth.shape in ("flat", "sawtooth")
    if call.parts.history >= least_history and not worker_saw_it:
        return None
    return Cut(
        tokens_before=before.prompt_size,
        share=max(1 - call.parts.history / max(left_behind, 1), 0.0),
        messages_before=before.message_count,
        steady=messages_are_visible and call.message_count == before.message_count,
        summarised=call.summary_tokens not in (0, before.summary_tokens),
    )


def _is_reported_here(before: CallRecord, call: CallRecord) -> bool:
    return call.compaction is not None and call.compaction.tokens_before == before.prompt_size


def _small_compaction(before: CallRecord, call: CallRecord) -> Compaction | None:
    """Some old tool results have left, and that does not bound the curve."""
    if _is_reported_here(before, call):
        return call.compaction
    may_have_one = call.compaction is not None or not _saw(before, call)
    results_shrank = call.tool_result_tokens < _CALIBRATION_NOISE * before.tool_result_tokens
    if may_have_one and results_shrank and call.opens_turn and _resends_history(before, call):
        return Compaction(tokens_before=before.prompt_size, messages_dropped=None)
    return None


def _with_outlook(call: CallRecord, trend: Trend) -> CallRecord:
    outlook = outlook_of(
        trend, turn=call.turn, index=call.call, room_left=room_left_of(call), watermark=call.watermark
    )
    status = status_of(
        refused=call.status == "overflow", near_limit=call.status == "near_limit", climbs=outlook.climbs
    )
    return replace(call, growth=outlook.growth, forecast=outlook.forecast, status=status)
