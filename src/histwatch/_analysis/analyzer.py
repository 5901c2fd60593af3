"""The analysis's one entry: a request and its reply go in, and a CallRecord comes out."""

import os

from histwatch._analysis import facts, findings, linking
from histwatch._analysis.breakdown import basis_of
from histwatch._analysis.calibration import Calibration
from histwatch._analysis.entries import RESULT
from histwatch._analysis.findings import Window
from histwatch._analysis.forecast import forecast
from histwatch._analysis.head import NO_EDIT, HeadState
from histwatch._analysis.head_cache import Heads
from histwatch._analysis.largest import largest_blocks
from histwatch._analysis.ledger import Answer, Ledger, advance, answer_of
from histwatch._analysis.marks import Marks
from histwatch._analysis.models import Model, Models, say_limit_is_unknown
from histwatch._analysis.observation import Observation, Tokens, measure_tokens
from histwatch._analysis.progress import Progress, progress
from histwatch._analysis.prompt import Prompt
from histwatch._analysis.quotes import quote_of
from histwatch._analysis.sections import Splitter
from histwatch._analysis.side_calls import is_side_call, reconsider
from histwatch._analysis.store import Conversation, Store
from histwatch._analysis.track import Track, Trail
from histwatch._model import (
    Block,
    CallRecord,
    Compaction,
    Finding,
    Growth,
    Limit,
    Reply,
    Request,
    Scope,
    Status,
)
from histwatch._settings import Settings
from histwatch._tokens.counter import counter_for

_NO_SCOPE, _NO_LEDGER, _NO_ANSWER = Scope(), Ledger(), Answer()
_UNCALIBRATED = Calibration()


class Analyzer:
    """Not thread-safe: the caller holds a lock."""

    def __init__(self, settings: Settings, marks: Marks) -> None:
        self._marks = marks
        self._store = Store(settings.max_conversations)
        self._models = Models(settings.context_limits)
        self.configure(settings)

    def configure(self, settings: Settings) -> None:
        self._settings = settings
        self._splitter = Splitter(settings.markers, self._marks)
        self._store.capacity = settings.max_conversations
        self._models.configure(settings.context_limits)
        self._heads = Heads(self._marks)

    def limit_for(self, model: str) -> Limit | None:
        return self._models.limit_for(model)

    def analyse(
        self,
        request: Request,
        reply: Reply,
        scope: Scope = _NO_SCOPE,
        started_ns: int = 0,
        duration_ns: int = 0,
    ) -> CallRecord:
        model = self._models.after(request.model, reply)
        counter = counter_for(model.name, request.api, self._settings.tokenizer)
        prompt = Prompt(request, counter, self._splitter)
        conversation = self._conversation(prompt, scope)
        seen, side = self._observe(prompt, reply, conversation, scope.side)
        calibration = _UNCALIBRATED if counter.exact else _calibrate(model, seen)
        tokens = measure_tokens(seen, calibration)
        total, limit, track = tokens.size.total, model.limit, conversation.track
        used = _used(limit, total, request.max_output)
        watermark = self._watermark(limit)
        status: Status = "overflow" if reply.overflow else "ok"
        if status == "ok" and used is not None and used >= findings.NEAR_LIMIT:
            status = "near_limit"

        growth, ahead, compaction = Growth(), None, None
        found: tuple[Finding, ...] = ()
        if side:
            turn, call = (track.turn, track.call) if track else (0, 0)
            largest = largest_blocks((), prompt, seen.change)
            self._save_side_call(conversation, seen)
        else:
            moved = progress(seen, tokens, calibration)
            turn, call, trend = moved.turn, moved.call, moved.trend
            shape, per_call, calls_per_turn = trend.shape, trend.per_call, _calls_per_turn(moved)
            climbs = shape in ("linear", "step") and (per_call or 0) >= 1
            if limit and (climbs or shape == "unknown"):
                ahead = forecast(limit.room(request.max_output) - total, trend, calls_per_turn)
            elif climbs:
                say_limit_is_unknown(request.model)
            largest = largest_blocks(seen.before.largest if seen.before else (), prompt, seen.change)
            window = Window(limit, used, watermark, ahead)
            found, missing = self._advance(conversation, seen, tokens, moved, window, largest, started_ns)
            growth = Growth(
                shape,
                per_call,
                per_call * calls_per_turn if per_call is not None and calls_per_turn else None,
                None if request.api == "realtime" else trend.part,
                trend.curve,
                climbs and (not watermark or missing),
            )
            if moved.drop:
                compaction = Compaction(moved.drop.tokens_before, moved.drop.messages)
            if status == "ok" and climbs:
                status = "growing"

        head, body, history = seen.head.head.tally, seen.ledger.tally, tokens.parts.history
        scale = history / max(tokens.size.counted.history, 1)
        results = min(round(scale * body.tool_result), history)
        return CallRecord(
            conversation.id,
            conversation.source,
            turn,
            call,
            "side" if side else "main",
            len(request.items) + bool(request.instructions),
            total,
            tokens.source,
            tokens.parts,
            request.model,
            request.provider,
            request.api,
            reply.model,
            started_ns,
            duration_ns,
            reply.error,
            reply.output_tokens,
            reply.cached_tokens,
            results,
            min(round(scale * (head.summary + body.summary)), history - results),
            tokens.server,
            "C" if request.api == "realtime" else "A" if scope.owner or seen.held else "B",
            scope.owner or (request.provider if seen.held else "app"),
            basis_of(head, seen.head.changing, body),
            growth,
            limit.input_cap if limit else None,
            used,
            watermark,
            ahead,
            compaction,
            status,
            found,
            largest,
            scope.trimmed_tokens,
        )

    def _conversation(self, prompt: Prompt, scope: Scope) -> Conversation:
        if id := scope.conversation_id:
            return self._store.named(id) or Conversation(id, scope.source)
        if id := prompt.request.server_conversation:
            return self._store.named(id) or Conversation(id, "provider")
        # Not from `random`: the app may have seeded it, and drawing from it would change the app's numbers.
        return linking.find(self._store, prompt) or Conversation(os.urandom(8).hex(), "inferred")

    def _observe(
        self, prompt: Prompt, reply: Reply, conversation: Conversation, side: bool | None
    ) -> tuple[Observation, bool]:
        """The call set against the conversation's last, and whether it is a side call."""
        request, aside = prompt.request, conversation.aside
        if side is None:
            reconsider(conversation, prompt)
            side = prompt.head_digest in conversation.side_heads or None
        held = bool(request.previous_response_id or request.server_conversation)
        track = None if side else conversation.track
        head, edit = self._heads.follow(prompt, track)
        if side is None and edit.foreign and aside.length and _continues_tool_loop(aside, prompt):
            side = True
        if side or held or track is None:
            ledger, change = advance(aside if side else _NO_LEDGER, _NO_ANSWER, prompt, True)
            if side or held:
                change = change._replace(whole=change.whole or ledger.last(ledger.length))
        else:
            ledger, change = advance(track.ledger, track.answer, prompt, (track.turn or 0) <= 1)
        if side is None:
            side = not held and is_side_call(prompt, track, change, edit.foreign)
        if side:
            alone = HeadState(head.head, head.head.lines)
            return Observation(prompt, reply, None, alone, NO_EDIT, ledger, change, held), True
        return Observation(prompt, reply, track, head, edit, ledger, change, held), False

    def _watermark(self, limit: Limit | None) -> int | None:
        watermark = self._settings.watermark
        if isinstance(watermark, float):
            return int(watermark * limit.input_cap) if limit else None
        return watermark

    def _advance(
        self,
        conversation: Conversation,
        seen: Observation,
        tokens: Tokens,
        moved: Progress,
        window: Window,
        largest: tuple[Block, ...],
        started_ns: int,
    ) -> tuple[tuple[Finding, ...], bool]:
        """Move the conversation on by a main call. Returns its findings, and whether compaction is overdue."""
        prompt, reply, before, head, _, ledger, change, held = seen
        known, lost = before.facts if before else (), 0
        if known and moved.drop and change.whole and not held:
            known, lost = facts.lost_facts(known, prompt, change.whole)
        streaks = findings.follow_streaks(seen, tokens, moved, window.watermark)
        found = tuple(
            [
                Finding(code, evidence, findings.FIXES[code], code not in conversation.raised)
                for code, evidence in findings.detect(seen, tokens, moved, window, streaks, lost)
            ]
        )
        if found:
            conversation.raised += tuple([finding.code for finding in found if finding.first])
        # A stream that was abandoned can end after later calls, and must not take their place.
        if before is None or started_ns >= before.started_ns:
            stored = prompt.request.api == "responses"
            track = Track(
                moved.turn,
                moved.call,
                started_ns,
                head,
                ledger,
                answer_of(reply.messages, reply.error is not None),
                linking.extend_trail(before.trail if before else Trail(), ledger, reply, moved.turn, stored),
                tokens.size,
                moved.trend,
                streaks,
                facts.note_facts(known, prompt, change.added),
                largest,
                bool(prompt.request.tools),
            )
            doubtful = not held and (seen.head_change.foreign or not change.related)
            conversation.earlier = before if doubtful else None
            self._store.save(
                conversation, track, _NO_LEDGER, linking.links_of(track, conversation.summary_link)
            )
        return found, findings.compaction_is_missing(streaks)

    def _save_side_call(self, conversation: Conversation, seen: Observation) -> None:
        if track := conversation.track:
            conversation.summary_link = quote_of(seen.reply.messages) or conversation.summary_link
            aside = seen.ledger if seen.prompt.request.tools else _NO_LEDGER
            self._store.save(conversation, track, aside, linking.links_of(track, conversation.summary_link))


def _continues_tool_loop(aside: Ledger, prompt: Prompt) -> bool:
    return aside.is_prefix_of(prompt) and prompt.reading(len(prompt.body) - 1).kind == RESULT


def _calibrate(model: Model, seen: Observation) -> Calibration:
    """Learn from a call that only appended countable messages to the one before."""
    before, ledger, has_vocabulary = seen.before, seen.ledger, seen.prompt.counter.has_vocabulary
    calibration = model.calibrations[has_vocabulary]
    if before and before.size.reported and seen.reply.input_tokens and seen.change.whole is None:
        was, now = before.ledger.tally, ledger.tally
        if seen.head is before.head and was.uncountable == now.uncountable:
            calibration = model.calibrations[has_vocabulary] = calibration.learn(
                now.tokens - was.tokens,
                now.tool_blocks - was.tool_blocks,
                seen.reply.input_tokens - before.size.total,
            )
    return calibration


def _used(limit: Limit | None, total: int, reserved: int | None) -> float | None:
    return max(total / limit.input_cap, (total + (reserved or 0)) / limit.window) if limit else None


def _calls_per_turn(moved: Progress) -> float | None:
    recent = moved.trend.calls_per_turn()
    if recent is None and moved.turn and moved.call and moved.turn > 1:
        return max(moved.call / moved.turn, 1.0)
    return recent
