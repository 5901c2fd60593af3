"""Takes logged calls through the same analysis as live calls."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from operator import attrgetter

from msgspec import structs

from histwatch._engine.analyzer import Analyzer
from histwatch._formats.values import UNKNOWN_MODEL
from histwatch._logs import partial_text, totals_only
from histwatch._logs.logged import LoggedCall
from histwatch._logs.options import Options, Warn
from histwatch._model import Request, Scope
from histwatch._printable import counted
from histwatch._prompt.marks import Marks
from histwatch._record import CallRecord
from histwatch._settings import Settings
from histwatch._tokens import vocabulary
from histwatch._tokens.counter import counter_for

_VOCABULARY_WAIT = 20  # seconds; without the vocabulary the counts are estimates, and say so
_ALL_CONVERSATIONS = 10**9  # a report forgets none


class Analysis:
    def __init__(self, options: Options) -> None:
        self._options = options
        self._awaited_models: set[str] = set()
        self._unnamed = 0

    def new_name(self) -> str:
        """For a conversation that has no id. The same files always give the same names."""
        self._unnamed += 1
        return f"chat-{self._unnamed}"

    def of_requests(self, calls: Iterable[LoggedCall]) -> list[CallRecord]:
        """Calls of any conversations, in order, whose requests are logged as they were sent."""
        return self._handed_on(list(self._analysed(calls)))

    def of_transcript(self, calls: Sequence[LoggedCall], owner: str | None = None) -> list[CallRecord]:
        """The calls of one conversation, whose requests were rebuilt from the list of its messages.

        `owner` is the framework or app that kept the history, if the log shows it.
        """
        records = self._of_rebuilt(calls)
        return [structs.replace(record, mode="A", owner=owner) for record in records] if owner else records

    def _of_rebuilt(self, calls: Sequence[LoggedCall]) -> list[CallRecord]:
        if self._options.filters.conversation not in (None, *(call.conversation for call in calls[:1])):
            return []
        analysed = list(self._analysed(calls))
        if any(
            _sent_less_than_saved(call, record) for call, (record, _) in zip(calls, analysed, strict=True)
        ):
            return list(totals_only.records(calls, self._settings, self._options.model))
        return self._handed_on(analysed)

    def of_traced(self, calls: Sequence[LoggedCall], warn: Warn) -> Iterator[CallRecord]:
        """Calls from traces, in any order. Some may have only their totals."""
        with_text: list[LoggedCall] = []
        without_text: list[LoggedCall] = []
        for group in _by_conversation_or_trace(calls):
            # The curve must be whole, so one call without text leaves the parts of all unknown.
            has_text = all(call.request and partial_text.has_text(call.request) for call in group)
            (with_text if has_text else without_text).extend(group)

        if unjoined := sum(call.conversation is None for call in without_text):
            warn(
                f"the log has neither the text nor a conversation id for {counted(unjoined, 'call')}, "
                "so each trace is shown as a conversation; to join them, have your app set a session id"
            )
        with_text.sort(key=attrgetter("started_ns"))
        records, partly_logged = self._of_whole_text(with_text, warn)
        without_text += partly_logged
        records += totals_only.records(without_text, self._settings, self._options.model)
        return map(_with_unknown_owner, records)

    def _of_whole_text(
        self, calls: Sequence[LoggedCall], warn: Warn
    ) -> tuple[list[CallRecord], list[LoggedCall]]:
        """The records, and the calls of conversations whose analysis shows that text is missing."""
        analysed = list(self._analysed(calls))
        with_records = [(call, record) for call, (record, _) in zip(calls, analysed, strict=True)]
        ids = partial_text.conversations(with_records)
        if ids:
            warn(
                f"in {counted(len(ids), 'conversation')} the provider's totals grow much faster than "
                "the logged text, so text is missing from the log; only the totals are used"
            )
        whole = [(record, request) for record, request in analysed if record.conversation_id not in ids]
        partly_logged = [
            replace(call, conversation=record.conversation_id)
            for call, record in with_records
            if record.conversation_id in ids
        ]
        return self._handed_on(whole), partly_logged

    @cached_property
    def _settings(self) -> Settings:
        return replace(Settings.from_environment(), max_conversations=_ALL_CONVERSATIONS)

    def _analysed(self, calls: Iterable[LoggedCall]) -> Iterator[tuple[CallRecord, Request]]:
        analyzer = Analyzer(self._settings, Marks(), reads_a_log=True)
        names: defaultdict[str, str] = defaultdict(self.new_name)  # by the random id that the analyzer gives
        inferred_ids: dict[LoggedCall | None, str] = {}
        for call in calls:
            if call.request is None:
                continue
            request = self._completed(call.request, call)
            self._await_vocabulary(call.reply.model or request.model, request.api)
            scope = Scope(
                conversation_id=call.conversation or inferred_ids.get(call.follows),
                source="explicit" if call.conversation else "inferred",
                side=call.side,
                agent=call.agent,
                labels={"agent": call.agent} if call.agent else None,
            )
            record = analyzer.analyse(request, call.reply, scope, call.started_ns, call.duration_ns)
            if record.conversation_source == "inferred":
                inferred_ids[call] = record.conversation_id
                record.conversation_id = names[record.conversation_id]
            if record.output_tokens is None and call.reply.messages:
                record.output_tokens = record.counted_output_tokens
            yield record, request if self._options.on_request else call.request  # the latter is kept anyway

    def _completed(self, request: Request, call: LoggedCall) -> Request:
        model = request.model
        if model == UNKNOWN_MODEL:
            model = call.model or call.reply.model or self._options.model or UNKNOWN_MODEL
        items = request.items[: call.items_sent]
        provider = call.provider or request.provider
        return replace(request, items=items, model=model, provider=provider, server=call.server)

    def _handed_on(self, analysed: Sequence[tuple[CallRecord, Request]]) -> list[CallRecord]:
        if on_request := self._options.on_request:
            for record, request in analysed:
                on_request(record, request)
        return [record for record, _ in analysed]

    def _await_vocabulary(self, model: str, api: str) -> None:
        if self._settings.tokenizer == "auto" and model not in self._awaited_models:
            self._awaited_models.add(model)
            counter_for(model, api)  # This starts to load the model's own vocabulary.
            vocabulary.wait(_VOCABULARY_WAIT)


def _sent_less_than_saved(call: LoggedCall, record: CallRecord) -> bool:
    """The provider's total is too small for the messages, so the app must have trimmed them."""
    reported = call.reply.input_tokens
    if reported and reported + (call.reply.cached_tokens or 0) < record.input_tokens:
        return True
    return any(finding.code == "silent_truncation" for finding in record.findings)


def _by_conversation_or_trace(calls: Iterable[LoggedCall]) -> Iterable[list[LoggedCall]]:
    groups: defaultdict[str | None, list[LoggedCall]] = defaultdict(list)
    for call in calls:
        groups[call.conversation or call.trace].append(call)
    return groups.values()


def _with_unknown_owner(record: CallRecord) -> CallRecord:
    """A trace does not show whether the app or a framework built the history."""
    return record if record.mode == "A" else structs.replace(record, mode="unknown", owner="unknown")
