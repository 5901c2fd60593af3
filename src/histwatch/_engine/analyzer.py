"""Analyse a call: observe it, find its conversation in the store, take the step and save the result."""

import os
from dataclasses import replace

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
from histwatch._settings import Settings
from histwatch._state.conversation import Conversation

_NO_SCOPE = Scope()


class Analyzer:
    """It is not thread-safe: the caller holds a lock."""

    def __init__(self, settings: Settings, marks: Marks, reads_a_log: bool = False) -> None:
        self._marks = marks
        self._reads_a_log = reads_a_log
        self.store = MemoryStore(settings.max_conversations)
        self.models = Models()
        self._templates = Templates()
        self.configure(settings)

    def configure(self, settings: Settings) -> None:
        self._settings = settings
        self._observer = Observer(settings, self._marks, shows_all_tool_names=self._reads_a_log)
        self.store.capacity = settings.max_conversations
        self.models.declare_limits(settings.context_limits)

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
        if request.hidden:
            request = request.shown()
        if not scope.agent and scope.labels and "agent" in scope.labels:
            scope = replace(
                scope, agent=scope.labels["agent"]
            )  # so an app with no framework names its agents
        model = self.models.learn(request, reply)
        seen = self._observer.observe(
            request, reply, scope, model.name, started_ns, duration_ns, self.store.profiles.app_texts
        )

        store = self.store
        self._templates.name_caller(seen, store.profiles)
        if store.profiles.examples:
            seen.prompt.leave_out_examples(store.profiles.examples)
        before = curve_of(store, store.profiles, self._conversation_of(seen), seen)
        after, record = step(before, store.profiles, model, seen, self._settings, store)
        if after:
            store.save(after, linking.all_links(after))
        if record.kind == "main" and (record.turn is None or model.limit is None):
            _say_what_is_unknown(record, request, model)
        return record

    def _conversation_of(self, seen: Observation) -> Conversation:
        store = self.store
        if id := seen.scope.conversation_id:
            return store.named(id) or Conversation(id, seen.scope.source)
        if outer := seen.scope.outer_id:
            return outer_ids.conversation_under(outer, store, store.profiles, seen)
        if id := seen.prompt.request.server_conversation:
            return store.named(id) or Conversation(id, "provider")
        # The id is not from `random`, because an app that seeds it would give every worker the same ids.
        return linking.find(store, store.profiles, seen.prompt) or Conversation(
            os.urandom(8).hex(), "inferred"
        )


def _say_what_is_unknown(record: CallRecord, request: Request, model: Model) -> None:
    if record.turn is None and request.history != "unknown":
        say_once(
            "unknown turn",
            "histwatch left out the turn number of a call, because this process did not see the earlier "
            "turns and they are not all in the prompt. Name the conversation with "
            "histwatch.conversation(id). Then send its calls to one worker, or let `histwatch report` join "
            "the workers' records. This is logged once.",
        )
    if model.limit is None and not request.limit and request.model != UNKNOWN_MODEL and not record.error:
        say_once(
            ("unknown limit", request.model),
            "histwatch does not know the context limit of %r, so it cannot say how many turns are left. "
            "Set it with instrument(context_limits={%r: TOKENS}) or HISTWATCH_CONTEXT_LIMITS.",
            request.model,
            request.model,
        )
