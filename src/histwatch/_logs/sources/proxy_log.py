"""A proxy's log that keeps more than the request's body: its response, or its time."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from histwatch._formats import holds_history, logged_messages, named
from histwatch._formats.logged_values import decoded, first, time_ns
from histwatch._formats.values import fields
from histwatch._logs import chat_logs
from histwatch._logs.chat_logs import ChatLog
from histwatch._logs.options import Warn
from histwatch._logs.source import Source
from histwatch._model import Reply, Request
from histwatch._printable import counted
from histwatch._record import CallRecord

_REQUEST_KEYS = ("request", "request_body", "requestBody", "body")
_RESPONSE_KEYS = ("response", "response_body", "responseBody")
_START_KEYS = ("startTime", "start_time", "timestamp", "created_at", "time")
_END_KEYS = ("endTime", "end_time")


class ProxyLog(Source):
    description = "a chat log"
    order = 75

    def recognises(self, value: Any) -> bool:
        if not isinstance(value, dict):
            return False
        return _body_in(value) is not None or "model" in _sent(value) or _has_broken_body(value)

    def goes_on_with(self, value: Any) -> bool:
        """A proxy also logs requests that are no chat, such as for embeddings."""
        return isinstance(value, dict) and first(value, *_REQUEST_KEYS) is not None

    def read(self, values: Iterator[Any], warn: Warn) -> Iterator[CallRecord]:
        logs = self.reading.chat_logs
        unreadable = 0
        for entry in values:
            body = _body_in(entry)
            if body is None:
                unreadable += _has_broken_body(entry)
                continue
            request = logs.request_of(body)
            started_ns = time_ns(first(entry, *_START_KEYS) or first(_sent(entry), *_START_KEYS))
            ended_ns = time_ns(first(entry, *_END_KEYS))
            log = ChatLog(
                request,
                conversation=chat_logs.conversation_in(entry) or chat_logs.conversation_in(body),
                response=_reply_in(entry, request),
                started_ns=started_ns,
                duration_ns=max(ended_ns - started_ns, 0) if started_ns else 0,
            )
            logs.add(log)
        if unreadable:
            warn(f"skipped {counted(unreadable, 'request')} whose body is cut off or is not JSON")
        return iter(())


def _sent(entry: Mapping[str, Any]) -> Mapping[str, Any]:
    return fields(decoded(first(entry, *_REQUEST_KEYS)))


def _body_in(entry: Mapping[str, Any]) -> Mapping[str, Any] | None:
    sent = _sent(entry)
    for body in (sent, fields(decoded(sent.get("body")))):
        if holds_history(body) and not _asks_for_embeddings(body):
            return body
    # LiteLLM keeps the messages and the response side by side.
    has_response = isinstance(first(entry, *_RESPONSE_KEYS), dict)
    return entry if has_response and holds_history(entry) else None


def _has_broken_body(entry: Mapping[str, Any]) -> bool:
    """Proxies often keep only the start of a long body."""
    sent = decoded(first(entry, *_REQUEST_KEYS))
    body = decoded(fields(sent).get("body", sent))
    return isinstance(body, str) and body.lstrip().startswith("{")


def _asks_for_embeddings(body: Mapping[str, Any]) -> bool:
    """Such a request has a model and an input, as one in OpenAI's Responses format has."""
    return "embed" in str(body.get("model")).lower()


def _reply_in(entry: Mapping[str, Any], request: Request) -> Reply:
    response = decoded(first(entry, *_RESPONSE_KEYS))
    status = first(fields(response), "status_code", "status") or first(entry, "status_code", "status")
    body = decoded(fields(response).get("body", response))
    if str(status).isdecimal() and int(status) >= 400:
        return named(request.api).parse_refusal(int(status), body)
    # A streamed response is logged as text, of which the reply is only a part.
    reply = logged_messages.reply_in(body, request) if isinstance(body, dict) else Reply()
    if reply.input_tokens or "usage" not in entry:
        return reply
    return replace(chat_logs.reply_in(entry), messages=reply.messages)


SOURCE = ProxyLog
