"""Move a conversation's trend on by a live call, whose diff shows what was added and removed."""

from msgspec import structs
from msgspec.structs import replace

from histwatch._follow.compare import ComparedCall
from histwatch._follow.turns import Position, added_messages
from histwatch._measure.compactions import cut_of_held_history, cut_of_resent_history
from histwatch._measure.trend import Increment, Move, advance, lasting_growth
from histwatch._prompt.message import DIALOGUE, REPLY, USER
from histwatch._record import Parts
from histwatch._state.calibration import Calibration
from histwatch._state.conversation import LastCall
from histwatch._state.curve import Cut, Size, Trend
from histwatch._state.snapshot import Messages, MessageSnapshot, count_runs

_MAX_IMPLIED_STEPS = 64


def follow(
    call: ComparedCall, position: Position, size: Size, calibration: Calibration, watermark: int | None
) -> tuple[Trend, Cut | None]:
    """The trend after the call, and the compaction at it."""
    before = call.before
    move = Move(size, began_turn=position.new_turns > 0, watermark=watermark)
    if before is None or position.is_first:
        trend = _from_prompt_alone(call, move, calibration)
    elif call.provider_holds_history:
        trend = _chained(call, before, position, move)
    elif _history_is_whole_again(call, position):
        trend = _from_restored_history(call, before, move, calibration)
    else:
        trend = _resent(call, before, position, move, calibration)
    return trend, move.cut


# Each of the next four functions fills in the move, and gives the trend after it.


def _from_prompt_alone(call: ComparedCall, move: Move, calibration: Calibration) -> Trend:
    messages = added_messages(call)
    move.steps = _implied_steps(messages, calibration)
    move.messages = len(messages)
    if not move.steps:
        return advance(Trend(start=move.size.counted), move)

    trend = Trend(start=_parts_before_messages(call, move.size))
    if call.snapshot.counts.summary:
        # The app has compacted before. We did not see at which size, so we assume twice the present one.
        trend.cut = Cut(
            2 * move.size.total,
            share=0.0,
            messages_before=2 * len(messages),
            summarised=True,
            is_assumed=True,
        )
    return advance(trend, move)


def _from_restored_history(
    call: ComparedCall, before: LastCall, move: Move, calibration: Calibration
) -> Trend:
    move.steps = _implied_steps(call.diff.whole or (), calibration)
    move.messages = call.snapshot.length
    trend = Trend(
        curve=before.trend.curve,
        start=_parts_before_messages(call, move.size),
        points_over_watermark=before.trend.points_over_watermark,
    )
    return advance(trend, move)


def _resent(
    call: ComparedCall, before: LastCall, position: Position, move: Move, calibration: Calibration
) -> Trend:
    trend = before.trend
    counted = move.size.counted
    if call.system_diff.replaced:  # another stage's instructions and tools are not growth
        start = structs.replace(trend.start, system=counted.system, tool_schemas=counted.tool_schemas)
        trend = replace(trend, start=start)
    elif call.system is not before.system:
        move.system_growth = _system_growth(call, before)
    move.messages = call.snapshot.length
    move.cut = cut_of_resent_history(call, before, move.size)

    added = added_messages(call)
    missed_calls = len(added) > 2 and count_runs(REPLY, added) > 1 and not position.duplicated_turns
    if move.cut is None and call.snapshot.length and is_sent_again(call):
        move.began_turn = False
        move.pending = max(trend.pending + lasting_growth(before.size, move.size), 0)
    elif move.cut is None and (missed_calls or call.counter_changed):
        move.steps = _implied_steps(added, calibration)
    else:
        replaced = _replaced_tokens(call, before, counted)
        growth = lasting_growth(before.size, move.size, replaced)
        move.steps = [Increment(growth if replaced else growth + trend.pending, move.began_turn)]
    return advance(trend, move)


def is_sent_again(call: ComparedCall) -> bool:
    """A retry or an edit. It may come with more context, but it does not go on from the last reply."""
    diff = call.diff
    if diff.rewound or diff.is_retry or not diff.added:
        return True
    if diff.holds_reply or not diff.related:
        return False
    kinds = {message.kind for message in diff.added} & DIALOGUE
    return not kinds or (kinds == {USER} and call.caller.answers and diff.whole is None)


def _chained(call: ComparedCall, before: LastCall, position: Position, move: Move) -> Trend:
    earlier = before.size
    size = move.size
    same_kind_of_total = earlier.comparable == size.comparable == bool(call.reply.input_tokens)
    move.follows_a_gap = position.follows_a_gap or not position.follows_last
    if call.reply.error or not position.follows_last or not same_kind_of_total:
        return advance(before.trend, move)

    resent_change = _system_growth(call, before) + size.counted.tool_schemas - earlier.counted.tool_schemas
    growth = size.total - earlier.total - resent_change
    # Audio has one size as output and another as input, so in an opaque session only a fall shows a cut.
    added = earlier.output + call.snapshot.counts.tokens if call.prompt.request.history == "chained" else 0
    move.cut = cut_of_held_history(call, before, size, growth, added, resent_change)

    other_workers_took_turns = position.turn is None and growth > 2 * added + earlier.reasoning
    if added and other_workers_took_turns:
        growth = added
        move.follows_a_gap = True
    move.steps = [Increment(growth, move.began_turn)]
    return advance(before.trend, move)


def _history_is_whole_again(call: ComparedCall, position: Position) -> bool:
    """Messages that had left are back, so what looked like a compaction bounded nothing."""
    return position.all_turns_visible and call.diff.restored and not call.snapshot.counts.summary


def _replaced_tokens(call: ComparedCall, before: LastCall, counted: Parts) -> int:
    """The change in size that comes from text that took the place of other text."""
    tokens = 0
    if call.system_diff.replaced:
        tokens += counted.system - before.size.counted.system
    if call.diff.rewrote_end:
        tokens += counted.current - before.size.counted.current
    return tokens


def _implied_steps(messages: Messages, calibration: Calibration) -> list[Increment]:
    """The steps of the calls that we did not see. Every reply in the messages was the answer to one."""
    calls: list[list[MessageSnapshot]] = []
    previous = None
    for message in messages:
        if message.kind == REPLY and previous != REPLY:
            calls.append([])
        if calls:
            calls[-1].append(message)
        if message.kind in DIALOGUE:
            previous = message.kind

    steps = []
    for added in calls[-_MAX_IMPLIED_STEPS:]:
        tokens = sum(message.counts.tokens for message in added)
        tool_blocks = sum(message.counts.tool_blocks for message in added)
        began_turn = any(message.kind == USER for message in added)
        steps.append(Increment(calibration.scaled(tokens, tool_blocks), began_turn))
    return steps


def _system_growth(call: ComparedCall, before: LastCall) -> int:
    if call.counter_changed:
        return 0
    return call.system.prompt.lasting_tokens - before.system.prompt.lasting_tokens


def _parts_before_messages(call: ComparedCall, size: Size) -> Parts:
    """The parts with which the conversation began: its system prompt and its tools."""
    messages = call.snapshot.counts
    counted = size.counted
    return Parts(
        system=counted.system - messages.system,
        state=counted.state - messages.state,
        memory=counted.memory - messages.memory,
        retrieval=counted.retrieval - messages.retrieval,
        tool_schemas=counted.tool_schemas,
    )
