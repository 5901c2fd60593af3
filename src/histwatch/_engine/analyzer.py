"""Analyse a call: observe it, find its conversation in the store, take the step and save the result."""

import os
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace

from opentelemetry.context import Context

from histwatch._engine.finished_call import FinishedCall
from histwatch._engine.step import step
from histwatch._engine.stores.memory import MemoryStore
from histwatch._follow import linking, outer_ids
from histwatch._follow.curves import curve_of
from histwatch._follow.templates import Templates
from histwatch._formats.values import UNKNOWN_MODEL
from histwatch._guard import say_once
from histwatch._measure.models import Model, Models
from histwatch._model import Limit, Reply, Request, Scope, Server
from histwatch._prompt.marks import Marks
from histwatch._prompt.observation import Observation, Observer
from histwatch._record import CallRecord
from histwatch._redis import is_address
from histwatch._settings import Settings
from histwatch._state.conversation import Conversation, Key

Analysed = tuple[CallRecord, FinishedCall]
_Guard = AbstractContextManager[None]

_NO_SCOPE = Scope()
_NO_GUARD = nullcontext()
_MAX_TRIES = 32  # to save a conversation; in a burst, one call can lose to each of the others


class Analyzer:
    """It is not thread-safe: the caller holds a lock."""

    def __init__(self, settings: Settings, marks: Marks, reads_a_log: bool = False) -> None:
        self._marks = marks
        self._reads_a_log = reads_a_log
        self._templates = Templates()
        self.store = MemoryStore(settings.max_conversations)
        self.models = Models()
        self.configure(settings)

    def configure(self, settings: Settings) -> None:
        self._settings = settings
        self._observer = Observer(settings, self._marks, shows_all_tool_names=self._reads_a_log)
        self.store.capacity = settings.max_conversations
        self.models.declare_limits(settings.context_limits)

    def use_store(self, store: MemoryStore | None) -> None:
        """None is this process's memory."""
        self.store = store or MemoryStore(self._settings.max_conversations)

    def limit_for(self, model: str, server: Server | None = None) -> Limit | None:
        return self.models.limit_for(model, server)

    def analyse(
        self,
        request: Request,
        reply: Reply,
        scope: Scope = _NO_SCOPE,
        started_ns: int = 0,
        duration_ns: int = 0,
    ) -> CallRecord:
        call = FinishedCall(request, reply, scope, Context(), started_ns, duration_ns)
        [(record, _)] = self.analyse_all([call], _NO_GUARD)
        return record

    def analyse_all(self, calls: Sequence[FinishedCall], guard: _Guard) -> list[Analysed]:
        """A call whose analysis fails is left out, if the guard lets the others go on."""
        if self.store.is_shared:
            return self._analyse_in_shared_store(calls, guard)
        analysed = []
        for call in calls:
            with guard:
                analysed.append((self._step(self._observe(call), call), call))
        return analysed

    def _analyse_in_shared_store(self, calls: Sequence[FinishedCall], guard: _Guard) -> list[Analysed]:
        """One read and one write serve all the calls. If another worker saves first, they are taken again."""
        store = self.store
        tries = 0
        while True:
            tries += 1
            observed = []
            keys: list[Key] = []
            links: list[int] = []
            for call in calls:
                with guard:
                    seen = self._observe(call)
                    _add_what_it_needs(seen, keys, links)
                    observed.append((seen, call))

            app_texts = len(store.profiles.app_texts)
            store.begin(keys, links)
            analysed = []
            for seen, call in observed:
                with guard:
                    is_read_alike = len(store.profiles.app_texts) == app_texts  # or more has been learnt
                    analysed.append((self._step(seen if is_read_alike else self._observe(call), call), call))
            if store.commit(is_last_try=tries == _MAX_TRIES):
                return analysed

    def _observe(self, call: FinishedCall) -> Observation:
        request = call.request.shown() if call.request.hidden else call.request
        scope = call.scope
        if not scope.agent and scope.labels and "agent" in scope.labels:
            scope = replace(scope, agent=scope.labels["agent"])  # for an app with no framework
        model = call.reply.model or self.models.of(request).name
        app_texts = self.store.profiles.app_texts
        return self._observer.observe(
            request, call.reply, scope, model, call.started_ns, call.duration_ns, app_texts
        )

    def _step(self, seen: Observation, call: FinishedCall) -> CallRecord:
        store = self.store
        request = seen.prompt.request
        model = self.models.learn(request, seen.reply)
        self._templates.name_caller(seen, store.profiles)
        if store.profiles.examples:
            seen.prompt.leave_out_examples(store.profiles.examples)
        before = curve_of(store, store.profiles, self._conversation_of(seen), seen)
        after, record = step(before, store.profiles, model, seen, self._settings, store)
        if after:
            store.save(after, linking.all_links(after))
        if call.first_token_ns is not None:
            record.first_token_ms = call.first_token_ns / 1e6
        if record.kind == "main" and (record.turn_basis != "followed" or model.limit is None):
            follows_a_gap = bool(after and after.live and after.live.follows_a_gap)
            self._say_what_is_unknown(record, request, model, follows_a_gap)
        return record

    def _conversation_of(self, seen: Observation) -> Conversation:
        store = self.store
        if id := seen.scope.conversation_id:
            return store.named(id) or Conversation(id, seen.scope.source)
        if outer := seen.scope.outer_id:
            return outer_ids.conversation_under(outer, store, store.profiles, seen)
        if id := seen.prompt.request.server_conversation:
            return store.named(id) or Conversation(id, "provider")
        found = linking.find(store, store.profiles, seen.prompt)
        # The id is not from `random`, because an app that seeds it would give every worker the same ids.
        return found or Conversation(os.urandom(8).hex(), "inferred")

    def _say_what_is_unknown(
        self, record: CallRecord, request: Request, model: Model, follows_a_gap: bool
    ) -> None:
        lacks_turns = (record.turn is None and follows_a_gap) or self.store.profiles.misses_calls
        if lacks_turns and not (self._reads_a_log or is_address(self._settings.store)):
            say_once(
                "missed calls",
                "histwatch did not see some earlier calls of a conversation, so a turn is left out or may be "
                "too low. If several machines or programs serve one conversation, give them one store: "
                'instrument(store="redis://...") or HISTWATCH_STORE. This is logged once.',
            )
        if model.limit is None and not request.limit and request.model != UNKNOWN_MODEL and not record.error:
            say_once(
                ("unknown limit", request.model),
                "histwatch does not know the context limit of %r, so it cannot say how many turns are left. "
                "Set it with instrument(context_limits={%r: TOKENS}) or HISTWATCH_CONTEXT_LIMITS.",
                request.model,
                request.model,
            )


def _add_what_it_needs(seen: Observation, keys: list[Key], links: list[int]) -> None:
    """What the search for a call's conversation will probably ask the store for."""
    scope = seen.scope
    if id := scope.conversation_id or seen.prompt.request.server_conversation:
        keys.append((id, None))
        return
    if scope.outer_id:
        keys.append((scope.outer_id.id, None))
    links += linking.likely_links(seen.prompt)
