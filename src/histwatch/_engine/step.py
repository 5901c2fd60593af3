"""Take a conversation one call further. Live calls and logged calls both come through here.

The step reads no clock and writes to no store. It leaves the conversation that it is given as it was,
and writes what it learns about the app into the profiles.
"""

from typing import Any

from msgspec.structs import astuple, replace

from histwatch import _findings as findings
from histwatch._engine.records import add_what_main_calls_have, live_of, record_of
from histwatch._follow import last_call, side_calls, turns
from histwatch._follow.compare import ComparedCall, compare
from histwatch._follow.linking import Conversations
from histwatch._follow.sharing import shared_turns
from histwatch._measure import growth, lead_ins, lifetimes, watermark
from histwatch._measure.forecast import outlook_of
from histwatch._measure.main_call import MainCall
from histwatch._measure.models import Model
from histwatch._measure.room import room_of
from histwatch._measure.size import calibrate, measure
from histwatch._model import Scope
from histwatch._prompt.observation import Observation
from histwatch._record import CallRecord
from histwatch._settings import Settings
from histwatch._state.conversation import Conversation, LastCall
from histwatch._state.profile import Profiles


def step(
    conversation: Conversation,
    profiles: Profiles,
    model: Model,
    seen: Observation,
    settings: Settings,
    others: Conversations,
) -> tuple[Conversation | None, CallRecord]:
    """The conversation after the call, or None if there is nothing to save, and the call's record.

    `others` is only read, to tell when this call holds the words of another conversation.
    """
    conversation = replace(conversation)
    tool_names = seen.prompt.tool_names
    tool_names.add_earlier(conversation.offered_tools)
    caller = profiles.use(seen.caller, seen.instructions)
    call = compare(conversation, profiles, caller, seen, others)

    calibration = calibrate(profiles, call)
    if not call.is_side and (template := profiles.templates.get(seen.template)):
        samples = profiles.samples_of(seen.template)
        lifetimes.infer(call, template, samples, conversation.side.replies)
        lead_ins.learn(call, conversation, template, samples)
    size = measure(call, calibration)
    room = room_of(model, call, size)
    conversation.offered_tools = tool_names.offered
    record = record_of(conversation, call, seen, size, room, settings)
    if call.is_side:
        return _after_side_call(conversation, call, seen.scope, record), record

    position = turns.position_of(call, profiles, seen.scope.turn, hidden_tokens=size.server)
    trend, cut = growth.follow(call, position, size, calibration, record.watermark)
    watermark.learn(caller, conversation.id, cut if trend.is_held else None, size.total)
    is_trimmed = seen.prompt.request.provider_may_trim or (
        settings.auto_trim and not call.provider_holds_history
    )
    outlook = outlook_of(
        trend,
        turn=position.turn,
        index=position.index,
        room_left=room.left if room else None,
        watermark=record.watermark,
        is_trimmed=is_trimmed,
        is_known_to_cut=watermark.will_cut(caller),
    )
    fields: tuple[Any, ...] = (position, size, room, record.watermark, cut, trend, outlook, seen.scope)
    main = MainCall(*astuple(call), *fields)
    main.shared = shared_turns(others, profiles, conversation, call)
    add_what_main_calls_have(record, main)
    remembered = call.before.remembered if call.before else findings.NOTHING_REMEMBERED
    if conversation.remembered and conversation.remembered is not remembered:
        remembered = conversation.remembered.back_to(remembered)
    record.findings, conversation.remembered = findings.check_all(main, remembered)
    if seen.scope.facts:
        record.facts = findings.facts_in_prompt(seen.scope.facts, conversation.remembered)

    # A stream that the app left unread can end after later calls, and must not take their place.
    if call.before is None or seen.started_ns >= call.before.started_ns:
        _become_last_call(conversation, main, seen, record)
        conversation.live = live_of(record, main, settings.metric_labels)
    return conversation, record


def _after_side_call(
    conversation: Conversation, call: ComparedCall, scope: Scope, record: CallRecord
) -> Conversation | None:
    if last := conversation.last:
        record.turn = last.turn
        record.turn_basis = last.turn_basis
        record.call = last.index
    if scope.turn is not None:
        record.turn = scope.turn
        record.turn_basis = "given"
    if last is None and conversation.source == "inferred" and call.caller.is_side:
        return None  # no later call will find it, and it would take the place of a chat in the store
    side_calls.note_side_call(conversation, call)
    return conversation


def _become_last_call(
    conversation: Conversation, call: MainCall, seen: Observation, record: CallRecord
) -> None:
    question = seen.question
    if question is None:
        question = call.before.question if call.before else 0
    if call.cut:
        turns.note_cut(call)
    side_calls.note_main_call(conversation)
    conversation.before_last = last_call.call_to_go_back_to(conversation, call)
    conversation.last = LastCall(
        started_ns=seen.started_ns,
        caller=seen.caller,
        agent=seen.scope.agent,
        had_tools=bool(call.prompt.request.tools),
        forced_tool=call.prompt.request.forces_tool,
        reply=seen.said,
        turn=call.position.turn,
        turn_basis=call.position.basis,
        index=call.position.index,
        question=question,
        inputs=last_call.inputs_after(call, call.position),
        examples_length=call.prompt.examples_length,
        has_history=last_call.has_history(call),
        system=call.system,
        snapshot=call.snapshot,
        links=last_call.links_after(call, call.position, question),
        size=call.size,
        largest=record.largest,
        trend=call.trend,
        remembered=conversation.remembered,
    )
