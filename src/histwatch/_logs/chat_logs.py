"""Turns lists of messages into the calls that made them.

A list is a transcript, in which each reply was a call, or one request of many, as a proxy logs them.
Only the other lists show which, so all are kept until the last file is read.
"""

import json
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from histwatch._formats import read_history, usage
from histwatch._formats.logged_call_ids import with_paired_ids
from histwatch._formats.logged_values import first_identifier, identifier, with_counts
from histwatch._formats.values import UNKNOWN_MODEL, elements, fields, name
from histwatch._logs.analysis import Analysis
from histwatch._logs.continuations import Dialogue, Link, ReplyRun, links_between
from histwatch._logs.logged import LoggedCall
from histwatch._logs.options import Options, Warn
from histwatch._model import Message, Reply, Request
from histwatch._printable import shortened
from histwatch._record import CallRecord

# Of the logs that have a history, this share must continue another for all to be taken as requests.
# In a proxy's log nearly all do. Among transcripts a few may seem to, through a reply that many chats have.
_MIN_CONTINUING_SHARE = 1 / 3
_MAX_MESSAGES = 50_000  # in one chat; each call looks at all before it, so the time grows by the square
# Where apps and data sets keep a list of messages.
MESSAGE_KEYS = ("messages", "conversations", "conversation", "history", "chat_history", "traj", "items")

_CONVERSATION_KEYS = (
    *("conversation_id", "conversationId", "session_id", "sessionId"),
    *("thread_id", "threadId", "chat_id", "chatId"),
)


@dataclass(slots=True, eq=False)
class ChatLog:
    request: Request
    id: str | None = None  # of the conversation, or of only this request
    conversation: str | None = None  # an id that is surely the conversation's
    response: Reply | None = None  # logged beside the messages, which are then surely one request
    usage: Mapping[int, Reply] = field(default_factory=dict)  # by the position of a reply in the messages
    times: Mapping[int, int] = field(default_factory=dict)  # when each reply began, by the same position
    started_ns: int = 0
    duration_ns: int = 0


class ChatLogs:
    """The logs of one report."""

    def __init__(self, analysis: Analysis, options: Options) -> None:
        self._analysis = analysis
        self._default_model = options.model
        self._logs: list[ChatLog] = []
        self._dialogues: dict[ChatLog, Dialogue] = {}
        self._items: dict[tuple[str, int], tuple[Any, Message]] = {}
        self._tools: dict[int, Sequence[Any]] = {}
        self._name_uses: Counter[str] = Counter()

    def request_of(self, body: Mapping[str, Any], model: str | None = None) -> Request:
        """`model` is for a body that names none. A ValueError says why this is no request."""
        # The model can decide the format, so it is needed first.
        body = {**body, "model": body.get("model") or model or self._default_model}
        # The formats pass over a value of the wrong type, which here would give a wrong size.
        if not isinstance(body["model"], str | None):
            raise ValueError('"model" must be text')
        if not isinstance(body.get("tools"), list | None):
            raise ValueError('"tools" must be a list')
        request = read_history(body)
        if not request.items:
            raise ValueError('"messages" must be a list of at least one message')
        if len(request.items) > _MAX_MESSAGES:
            raise ValueError(
                f"a chat has {len(request.items):,} messages, and the limit is {_MAX_MESSAGES:,}; "
                "if these are many chats, give each a conversation_id"
            )
        return with_paired_ids(request)

    def of_transcript(self, log: ChatLog, owner: str) -> list[CallRecord]:
        """For a log that is surely a whole conversation, so that it need not wait for the others."""
        dialogue = Dialogue(list(map(log.request.parse, log.request.items)), has_response=False)
        if not dialogue.answers:
            return []
        name = log.conversation or self._analysis.new_name()
        return self._analysis.of_transcript(_calls_in(log, name, dialogue.answers), owner)

    def add(self, log: ChatLog) -> None:
        # A proxy logs each message again with every request. Keeping it once saves most of the memory.
        request = log.request
        known = [self._known(item, request) for item in request.items]
        request.items = [item for item, _ in known]
        request.tools = self._tools.setdefault(hash(json.dumps(request.tools)), request.tools)
        self._logs.append(log)
        self._dialogues[log] = Dialogue([message for _, message in known], log.response is not None)

    def add_saved(self, body: Mapping[str, Any], replies: Mapping[int, Reply] | None = None) -> None:
        """A saved chat. `replies` has the model and usage of each reply by position, if messages lack it."""
        if replies is None:
            saved = enumerate(map(fields, elements(body.get("messages"))))
            replies = {position: reply_in(one) for position, one in saved if "usage" in one or "model" in one}
        models = (reply.model for reply in replies.values() if reply.model)
        request = self.request_of(body, next(models, None))
        # Beside a transcript this may be the sum of many calls, so it counts only for a single request.
        replies = {**replies, len(request.items): reply_in(body)} if "usage" in body else replies
        self.add(ChatLog(request, identifier(body.get("id")), conversation_in(body), usage=replies))

    def _known(self, item: Any, request: Request) -> tuple[Any, Message]:
        key = (request.api, hash(repr(item)))
        if key not in self._items:
            self._items[key] = (item, request.parse(item))
        return self._items[key]

    def calls(self, warn: Warn) -> Iterator[CallRecord]:
        logs = sorted(self._logs, key=lambda log: log.started_ns)
        id_uses = Counter(log.id for log in logs)
        ids = [log.conversation or (log.id if id_uses[log.id] > 1 else None) for log in logs]
        dialogues = [self._dialogues[log] for log in logs]

        links = links_between(dialogues, ids)
        with_history = sum(dialogue.has_history for dialogue in dialogues)
        are_requests = bool(links) and len(links) >= _MIN_CONTINUING_SHARE * with_history
        continued_ids = {ids[later] for later in links} - {None}
        if not are_requests:
            links = {later: link for later, link in links.items() if ids[later]}
        # The next request has the reply that this one got.
        replies = {link.earlier: link.reply.messages for link in links.values()}

        requests: dict[int, LoggedCall] = {}
        transcripts: dict[int, list[LoggedCall]] = {}  # by the position of the latest log of each
        for position, log in enumerate(logs):
            dialogue = dialogues[position]
            link = links.get(position)
            is_request = are_requests or ids[position] in continued_ids
            if log.response or (is_request and not dialogue.is_answered):
                requests[position] = _one_call(log, ids[position], replies.get(position, ()))
                requests[position].follows = requests.get(link.earlier) if link else None
                continue
            earlier = transcripts.pop(link.earlier, None) if link else None
            if earlier:
                earlier += _calls_in(log, earlier[0].conversation, _replies_after(link, dialogue))
                transcripts[position] = earlier
            else:
                name = self._name(log.conversation or log.id, warn)
                transcripts[position] = _calls_in(log, name, dialogue.answers)

        for calls in transcripts.values():
            yield from self._analysis.of_transcript(calls)
        yield from self._analysis.of_requests(requests.values())

    def _name(self, given: str | None, warn: Warn) -> str:
        numbered = self._analysis.new_name()  # so that chat-3 is the third, whichever others have ids
        name = given or numbered
        self._name_uses[name] += 1
        uses = self._name_uses[name]
        if uses == 1:
            return name
        if uses == 2:
            warn(f"several logs have the id {shortened(name)}; each is shown as its own conversation")
        return f"{name} ({uses})"


def _one_call(log: ChatLog, conversation: str | None, reply_seen_later: tuple[Message, ...]) -> LoggedCall:
    reply = log.response or log.usage.get(len(log.request.items)) or Reply()
    if not reply.messages and not reply.error:
        reply = replace(reply, messages=reply_seen_later)
    return LoggedCall(
        log.request, reply, conversation=conversation, started_ns=log.started_ns, duration_ns=log.duration_ns
    )


def _replies_after(link: Link | None, dialogue: Dialogue) -> list[ReplyRun]:
    return [reply for reply in dialogue.answers if link is None or reply.start > link.reply.start]


def _calls_in(log: ChatLog, name: str | None, replies: Sequence[ReplyRun]) -> list[LoggedCall]:
    """One call for each reply. Messages after the last reply were sent only if there is no reply at all."""
    whole = log.request
    if not replies:
        return [LoggedCall(whole, conversation=name, side=False)]
    calls = []
    for reply in replies:
        usage = log.usage.get(reply.start) or Reply()
        request = replace(whole, model=usage.model or whole.model)
        model = None if request.model == UNKNOWN_MODEL else request.model
        answer = usage if usage.error else replace(usage, messages=reply.messages)
        calls.append(
            LoggedCall(
                request,
                answer,
                model,
                conversation=name,
                started_ns=log.times.get(reply.start, 0),
                side=False,
                items_sent=reply.start,
            )
        )
    return calls


def conversation_in(holder: Mapping[str, Any]) -> str | None:
    own = first_identifier(holder, *_CONVERSATION_KEYS)
    return own or first_identifier(fields(holder.get("metadata")), *_CONVERSATION_KEYS)


def reply_in(holder: Mapping[str, Any]) -> Reply:
    counts = fields(with_counts(holder).get("usage"))
    is_anthropics = "input_tokens" in counts and "total_tokens" not in counts
    is_anthropics = is_anthropics and "input_tokens_details" not in counts
    read = usage.additive(counts) if is_anthropics else usage.inclusive(counts)
    return read.reply((), model=name(holder.get("model")), id=None, finish_reasons=())
