"""A proxy's log that keeps more than the request's body: its response, or its time."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from histwatch._formats import endings, holds_history, logged_messages, named
from histwatch._formats.logged_values import decoded, first, time_ns, tokens
from histwatch._formats.values import fields, string
from histwatch._logs import chat_logs
from histwatch._logs.chat_logs import ChatLog
from histwatch._logs.options import Warn
from histwatch._logs.source import Source
from histwatch._model import Reply, Request
from histwatch._printable import counted
from histwatch._record import CallRecord

_REQUEST_KEYS = ("request", "request_body", "requestBody", "body", "proxy_server_request")
_RESPONSE_KEYS = ("response", "response_body", "responseBody")
_START_KEYS = ("startTime", "start_time", "timestamp", "created_at", "time")
_STATUS_KEYS = ("status_code", "statusCode", "response_status", "http_status", "status")
_ERROR_KEYS = ("error", "error_str", "error_message", "exception")
_FAILED = ("failure", "failed", "error")
_GATEWAY_KEYS = {*_RESPONSE_KEYS, *_START_KEYS, *_STATUS_KEYS, "error_str"} - {"status", "created_at"}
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
    if not holds_history(entry):
        return None
    has_response = isinstance(first(entry, *_RESPONSE_KEYS), dict)
    # A saved transcript may end with an error too, but it has none of a gateway's keys.
    if not (has_response or (not _GATEWAY_KEYS.isdisjoint(entry) and _failure_in(entry))):
        return None
    return {**fields(entry.get("model_parameters")), **entry}


def _has_broken_body(entry: Mapping[str, Any]) -> bool:
    """Proxies often keep only the start of a long body."""
    sent = decoded(first(entry, *_REQUEST_KEYS))
    body = decoded(fields(sent).get("body", sent))
    return isinstance(body, str) and body.lstrip().startswith("{")


def _asks_for_embeddings(body: Mapping[str, Any]) -> bool:
    """Such a request has a model and an input, as one in OpenAI's Responses format has."""
    return "embed" in str(body.get("model")).lower()


def _response_in(entry: Mapping[str, Any]) -> Any:
    response = decoded(first(entry, *_RESPONSE_KEYS))
    return decoded(fields(response).get("body", response))


def _failure_in(entry: Mapping[str, Any]) -> Reply | None:
    """Gateways put a status and the provider's words in the response, beside it, or in their own notes."""
    response = fields(decoded(first(entry, *_RESPONSE_KEYS)))
    notes = fields(decoded(entry.get("metadata")))
    details = fields(entry.get("error_information") or notes.get("error_information"))  # LiteLLM
    said = [_response_in(entry), decoded(first(entry, *_ERROR_KEYS)), details.get("error_message")]
    statuses = [holder.get(key) for holder in (response, entry) for key in _STATUS_KEYS]
    codes = [code for code in map(tokens, [*statuses, details.get("error_code")]) if code and code >= 400]
    if codes:
        readings = [endings.with_status(Reply(), codes[0], words) for words in said]
    elif said[1] or fields(said[0]).get("error") or any(status in _FAILED for status in statuses):
        readings = [endings.with_error(Reply(), words) for words in said]
    else:
        return None
    return max(readings, key=lambda reply: (reply.overflow, reply.limit is not None))


def _reply_in(entry: Mapping[str, Any], request: Request) -> Reply:
    body = _response_in(entry)
    reply = logged_messages.reply_in(body, request) if isinstance(body, dict) else _streamed(body, request)
    if reply.input_tokens or reply.overflow:
        return reply
    if failure := _failure_in(entry):
        return failure
    if "usage" not in entry or reply.error:
        return reply
    return replace(chat_logs.reply_in(entry), messages=reply.messages)


def _streamed(text: Any, request: Request) -> Reply:
    """A stream is logged as its text. A provider may refuse in an event, after it has sent status 200."""
    events = named(request.api).events()
    for line in string(text).split("\n"):
        if line.startswith("data:") and isinstance(event := decoded(line.removeprefix("data:")), dict):
            events.feed(event)
    return events.reply() if "data:" in string(text) else Reply()


SOURCE = ProxyLog
