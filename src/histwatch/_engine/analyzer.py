"""Take one call through the analysis, and keep what its conversation's next call will need."""

import os
from dataclasses import replace

from msgspec import structs

from histwatch import _findings as findings
from histwatch._engine.first_record import first_record
from histwatch._follow import canned, linking
from histwatch._follow.callers import Caller, Callers
from histwatch._follow.compare import ComparedCall, Comparer
from histwatch._follow.curves import curve_of
from histwatch._follow.last_call import LastCall, Links
from histwatch._follow.quotes import question_of
from histwatch._follow.sharing import shared_turns
from histwatch._follow.snapshot import EMPTY, count_runs
from histwatch._follow.store import Conversation, Store
from histwatch._follow.summaries import SideReply
from histwatch._follow.turns import note_cut, opens_turn, position_of
from histwatch._formats.values import UNKNOWN_MODEL
from histwatch._measure.growth import live
from histwatch._measure.growth.compactions import compaction_of
from histwatch._measure.growth.outlook import outlook_of, status_of
from histwatch._measure.main_call import MainCall
from histwatch._measure.size.calibration import Calibration
from histwatch._measure.size.measure import calibrate, measure
from histwatch._measure.size.models import Models, say_limit_is_unknown
from histwatch._measure.size.room import Room, room_of, watermark_tokens
from histwatch._measure.size.size import Size
from histwatch._model import Limit, Reply, Request, Scope, Server
from histwatch._prompt.marks import Marks
from histwatch._prompt.message import USER
from histwatch._prompt.prompt import Prompt
from histwatch._prompt.sections import Splitter
from histwatch._prompt.system_prompt import SystemPrompts
from histwatch._record import CallRecord
from histwatch._settings import Settings
from histwatch._tokens.counter import counter_for

_NO_SCOPE = Scope()


class Analyzer:
    """It is not thread-safe: the caller holds a lock."""

    def __init__(self, settings: Settings, marks: Marks) -> None:
        self._marks = marks
        self._store = Store(settings.max_conversations)
        self._models = Models()
        self._callers = Callers()
        self.configure(settings)

    def configure(self, settings: Settings) -> None:
        self._settings = settings
        self._splitter = Splitter(settings.markers, self._marks)
        self._comparer = Comparer(SystemPrompts(self._marks), self._callers)
        self._store.capacity = settings.max_conversations
        self._models.declare_limits(settings.context_limits)

    def limit_for(self, model: str, server: Server | None = None) -> Limit | None:
        return self._models.limit_for(model, server)

    def analyse(
        self,
        request: Request,
        reply: Reply,
        scope: Scope = _NO_SCOPE,
        started_ns: int = 0,
        duration_ns: int = 0,
    ) -> CallRecord:
        request = request.shown()
        scope = _with_agent_from_label(scope)
        model = self._models.learn(request, reply)
        counter = counter_for(model.name, request.api, self._settings.tokenizer)
        prompt = Prompt(request, counter, self._splitter, self._callers.canned_replies)

        caller = self._callers.of(prompt, scope)
        question = question_of(prompt)
        self._callers.note_input(caller, prompt, question or 0)
        conversation = curve_of(self._store, self._conversation_of(prompt, scope), prompt, caller, scope)
        if _may_open_a_chat(conversation, prompt, caller, scope) and canned.learn(
            prompt, caller, self._callers.canned_replies
        ):
            prompt.leave_out_canned(self._callers.canned_replies)
        call = self._comparer.compare(prompt, reply, conversation, caller, scope.side)

        calibration = calibrate(model, call)
        size = measure(call, calibration)
        room = room_of(model, request, reply, size.total)

        record = first_record(conversation, call, scope, size, room)
        record.started_ns = started_ns
        record.duration_ns = duration_ns
        record.watermark = watermark_tokens(self._settings.watermark, room, request, size.counted)
        if call.is_side:
            self._take_side_call(conversation, call, record)
            return record

        main = _main_call(call, scope, size, calibration, room, record.watermark, self._settings.auto_trim)
        main.shared = shared_turns(self._store, conversation, call)
        self._take_main_call(conversation, main, record, question)
        if model.limit is None and not request.limit and request.model != UNKNOWN_MODEL and not reply.error:
            say_limit_is_unknown(request.model)
        return record

    def _conversation_of(self, prompt: Prompt, scope: Scope) -> Conversation:
        if id := scope.conversation_id:
            return self._store.named(id) or Conversation(id, scope.source)
        if id := prompt.request.server_conversation:
            return self._store.named(id) or Conversation(id, "provider")
        # The id is not from `random`, because an app that seeds it would give every worker the same ids.
        return linking.find(self._store, prompt) or Conversation(os.urandom(8).hex(), "inferred")

    def _take_side_call(self, conversation: Conversation, call: ComparedCall, record: CallRecord) -> None:
        if last := conversation.last:
            record.turn = last.turn
            record.call = last.index
        elif conversation.source == "inferred" and call.caller.is_side:
            return  # no later call will find it, and it would take the place of a chat in the store

        conversation.add_side_caller(call.caller)
        if call.said.keys:
            asked = (parsed.key for parsed in call.prompt.dialogue_newest_first() if parsed.kind == USER)
            conversation.add_side_reply(SideReply(call.caller, next(asked, 0), call.said))
        conversation.side_snapshot = call.snapshot if call.said.calls_tools else EMPTY
        self._store.save(conversation, linking.all_links(conversation))

    def _take_main_call(
        self, conversation: Conversation, call: MainCall, record: CallRecord, question: int | None
    ) -> None:
        record.turn = call.position.turn
        record.call = call.position.index
        record.opens_turn = opens_turn(call, call.position)
        record.growth = call.outlook.growth
        if call.prompt.request.history == "opaque":  # its parts are not known
            record.growth = structs.replace(record.growth, part=None)
        record.forecast = call.outlook.forecast
        record.compaction = compaction_of(call, call.cut)
        record.status = status_of(
            refused=call.reply.overflow, near_limit=record.status == "near_limit", climbs=call.outlook.climbs
        )

        remembered = call.before.remembered if call.before else findings.NOTHING_REMEMBERED
        if conversation.remembered and conversation.remembered is not remembered:
            remembered = conversation.remembered.back_to(remembered)
        record.findings, remembered = findings.check_all(call, remembered)
        conversation.remembered = remembered
        if call.scope.facts:
            record.facts = findings.facts_in_prompt(call.scope.facts, remembered)

        # A stream that the app left unread can end after later calls, and must not take their place.
        if call.before and record.started_ns < call.before.started_ns:
            return
        note_cut(call, call.cut is not None)
        conversation.before_last = _call_to_go_back_to(conversation, call)
        conversation.last = _as_last_call(call, record, remembered, question)
        conversation.side_snapshot = EMPTY
        self._store.save(conversation, linking.all_links(conversation))


def _with_agent_from_label(scope: Scope) -> Scope:
    """An app with no framework names its agents with `labels(agent=...)`."""
    if scope.agent or not scope.labels or "agent" not in scope.labels:
        return scope
    return replace(scope, agent=scope.labels["agent"])


def _may_open_a_chat(conversation: Conversation, prompt: Prompt, caller: Caller, scope: Scope) -> bool:
    last = conversation.last
    if scope.side or prompt.request.history != "resent":
        return False
    return last is None or (last.caller is not caller and not last.has_history)  # as after a router


def _main_call(
    call: ComparedCall,
    scope: Scope,
    size: Size,
    calibration: Calibration,
    room: Room | None,
    watermark: int | None,
    auto_trim: bool,
) -> MainCall:
    position = position_of(call, hidden_tokens=size.server)
    progress = live.follow(call, position, size, calibration, watermark)
    outlook = outlook_of(
        progress.trend,
        turn=position.turn,
        index=position.index,
        room_left=room.left if room else None,
        watermark=watermark,
        is_trimmed=call.prompt.request.provider_may_trim or (auto_trim and not call.provider_holds_history),
    )
    return MainCall(
        prompt=call.prompt,
        reply=call.reply,
        is_side=False,
        before=call.before,
        system=call.system,
        system_diff=call.system_diff,
        snapshot=call.snapshot,
        diff=call.diff,
        quoted=call.quoted,
        caller=call.caller,
        said=call.said,
        summary_in_system_prompt=call.summary_in_system_prompt,
        position=position,
        size=size,
        room=room,
        watermark=watermark,
        cut=progress.cut,
        trend=progress.trend,
        outlook=outlook,
        scope=scope,
    )


def _call_to_go_back_to(conversation: Conversation, call: MainCall) -> LastCall | None:
    """The last call that is surely a main call, as long as this one may prove to be a side call."""
    if call.before is None:
        return conversation.last
    if conversation.before_last and call.before.caller is call.caller and not call.caller.answers:
        return conversation.before_last
    return call.before if call.may_prove_to_be_side else None


def _has_history(call: MainCall) -> bool:
    if call.provider_holds_history:
        return True
    if call.before and call.diff.related:
        if call.before.has_history:
            return True
        if not count_runs(USER, call.diff.added):
            return False  # a tool loop adds no turn, and to look for one would parse every message again
    return call.prompt.has_earlier_turn()


def _as_last_call(
    call: MainCall, record: CallRecord, remembered: findings.Remembered, question: int | None
) -> LastCall:
    request = call.prompt.request
    before = call.before
    if question is None:
        question = before.question if before else 0
    links = linking.next_links(before.links if before else Links(), call.snapshot, call.said, question)
    previous = request.previous_response_id
    if previous and all(stored.id_hash != hash(previous) for stored in links.stored_replies):
        # Another worker got that reply. A retry or an edit will name it again.
        linking.add_stored_reply(links, previous, record.turn and record.turn - bool(record.opens_turn))
    if request.reply_is_stored and call.reply.id:
        linking.add_stored_reply(links, call.reply.id, record.turn)
    return LastCall(
        turn=record.turn,
        index=record.call,
        started_ns=record.started_ns,
        had_tools=bool(request.tools),
        caller=call.caller,
        agent=call.scope.agent,
        question=question,
        canned_length=call.prompt.canned_length,
        has_history=_has_history(call),
        system=call.system,
        snapshot=call.snapshot,
        reply=call.said,
        links=links,
        size=call.size,
        largest=record.largest,
        trend=call.trend,
        remembered=remembered,
    )
