"""Amazon Bedrock's InvokeModel. The body is the vendor's own, so most of it is read by another format."""

import base64
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from histwatch._formats import chat, converse, endings, messages, readers
from histwatch._formats.protocol import Format
from histwatch._formats.usage import Usage, additive
from histwatch._formats.values import count, elements, fields, string
from histwatch._guard import ours, suppress
from histwatch._model import Message, Reply, Request, Server

# The same operation makes images and embeddings. A prompt is for a text model if it has one of these.
_OUTPUT_LIMITS = ("max_gen_len", "max_tokens", "max_tokens_to_sample")
_TEXT_SETTINGS = (*_OUTPUT_LIMITS, "temperature", "top_p", "textGenerationConfig")

# Bedrock's own counts, by their names in Anthropic's usage: in the headers, and in a stream's last event.
_COUNT_HEADERS = {
    "input_tokens": "x-amzn-bedrock-input-token-count",
    "output_tokens": "x-amzn-bedrock-output-token-count",
    "cache_read_input_tokens": "x-amzn-bedrock-cache-read-input-token-count",
    "cache_creation_input_tokens": "x-amzn-bedrock-cache-write-input-token-count",
}
_METRICS = "amazon-bedrock-invocationMetrics"
_COUNT_METRICS = {
    "input_tokens": "inputTokenCount",
    "output_tokens": "outputTokenCount",
    "cache_read_input_tokens": "cacheReadInputTokenCount",
    "cache_creation_input_tokens": "cacheWriteInputTokenCount",
}
_CONVERSE_EVENTS = frozenset(("messageStart", "contentBlockStart", "contentBlockDelta", "messageStop"))


class InvokeModel(Format):
    name = "invoke_model"
    paths = ("/invoke", "/invoke-with-response-stream")
    provider = "aws.bedrock"
    stream_framing = readers.AwsEventStream

    def claims_path(self, path: str) -> bool:
        return path.endswith(self.paths) and "/model/" in path

    def claims_body(self, body: Mapping[str, Any]) -> bool:
        if "messages" in body:
            return True
        return bool(_prompt_in(body)) and any(key in body for key in _TEXT_SETTINGS)

    def parse_request(
        self, body: Any, provider: str | None = None, server: Server | None = None, path: str = ""
    ) -> Request:
        body = fields(body)
        if "messages" not in body:
            body = _as_chat(body)
        request = _format_of_request(body).parse_request(body, provider or self.provider, server)
        return replace(
            request, model=converse.model_at(path) or request.model, stream=path.endswith("-stream")
        )

    def parse_item(self, item: Any) -> Message:
        return chat.FORMAT.parse_item(item)

    def parse_reply(self, body: Any) -> Reply:
        body = fields(body)
        if wire_format := _format_of_reply(body):
            return wire_format.parse_reply(body)
        events = _Completion()
        events.feed(body)
        return events.reply()

    def events(self) -> "Events":
        return Events()

    def reader(self, request: Request, status: int, headers: Mapping[str, str]) -> readers.Reader:
        if request.stream or status >= 400:
            return super().reader(request, status, headers)
        counted = _usage_in_headers(headers)
        return readers.Whole(lambda body: _with_usage(self.parse_reply(body), counted))

    def problem_with(self, item: Mapping[str, Any]) -> str | None:
        return "cannot be sized without the vendor's own format"


def reply_from_headers(headers: Mapping[str, str]) -> Reply:
    """What is known of a reply whose body the app never reads."""
    return _with_usage(Reply(), _usage_in_headers(headers))


def _prompt_in(body: Mapping[str, Any]) -> str:
    return string(body.get("prompt") or body.get("inputText"))


def _as_chat(body: Mapping[str, Any]) -> dict[str, Any]:
    """Llama, Mistral and Titan take one text, with the whole history inside it."""
    titan_limit = fields(body.get("textGenerationConfig")).get("maxTokenCount")
    prompt = _prompt_in(body)
    return {
        **body,
        "messages": [{"role": "user", "content": prompt}] if prompt else [],
        "max_tokens": next(filter(None, map(body.get, _OUTPUT_LIMITS)), titan_limit),
    }


def _format_of_request(body: Mapping[str, Any]) -> Format:
    if "anthropic_version" in body:
        return messages.FORMAT
    items = elements(body.get("messages"))
    if items and converse.FORMAT.owns_item(fields(items[0])):  # Nova
        return converse.FORMAT
    return chat.FORMAT


def _format_of_reply(body: Mapping[str, Any]) -> Format | None:
    """For a whole reply, or the first event of a stream. None for a plain completion."""
    if body.get("type") in ("message", "message_start", "error"):
        return messages.FORMAT
    if "output" in body or not _CONVERSE_EVENTS.isdisjoint(body):
        return converse.FORMAT
    first_choice = fields(next(iter(elements(body.get("choices"))), None))
    if "message" in first_choice or "delta" in first_choice:
        return chat.FORMAT
    return None


def _usage_in_headers(headers: Mapping[str, str]) -> Usage:
    counts = {}
    for key, header in _COUNT_HEADERS.items():
        with suppress(ValueError):
            counts[key] = count(int(headers.get(header, "")))
    return additive(counts)


def _with_usage(reply: Reply, counted: Usage) -> Reply:
    """Bedrock's counts, where the vendor gives none."""
    if reply.input_tokens is not None:
        return reply
    return replace(
        reply,
        input_tokens=counted.input_tokens,
        output_tokens=counted.output_tokens,
        cached_tokens=counted.cached_tokens,
        cache_written_tokens=counted.cache_written_tokens,
    )


class _Completion(readers.Events):
    """The reply to a prompt that was one text. Each vendor has its own names for the same two things."""

    def __init__(self) -> None:
        self._text: list[str] = []
        self._reason = ""

    def feed(self, event: object) -> bool:
        body = fields(event)
        listed = elements(body.get("outputs") or body.get("results") or body.get("choices"))
        output = fields(listed[0]) if listed else body
        for key in ("generation", "completion", "outputText", "text"):
            self._text.append(string(output.get(key)))
        self._reason = string(output.get("stop_reason") or output.get("completionReason")) or self._reason
        self.has_content = True
        return False

    def reply(self) -> Reply:
        text = "".join(self._text)
        return Reply(
            messages=(Message("assistant", text),) if text else (),
            finish_reasons=endings.finish_reasons(self._reason.lower(), own=("finish",)),
        )


class Events(readers.Events):
    """Each of Bedrock's events wraps one of the vendor's."""

    def __init__(self) -> None:
        self._vendor: readers.Events | None = None
        self._counted = Usage()
        self._error: Mapping[str, Any] | None = None

    def feed(self, event: object) -> bool:
        event = fields(event)
        self._error = converse.stream_error(event) or self._error
        inner = fields(_decoded(fields(event.get("chunk")).get("bytes")))
        if not inner:
            return self._error is not None
        if self._vendor is None:
            wire_format = _format_of_reply(inner)
            self._vendor = wire_format.events() if wire_format else _Completion()
        is_last = self._vendor.feed(inner)
        self.has_content = self._vendor.has_content
        self.is_whole = self._vendor.is_whole
        if metrics := fields(inner.get(_METRICS)):
            self._counted = additive({key: metrics.get(metric) for key, metric in _COUNT_METRICS.items()})
        return is_last

    def reply(self) -> Reply:
        reply = self._vendor.reply() if self._vendor else Reply()
        return converse.with_stream_error(_with_usage(reply, self._counted), self._error)


def _decoded(data: object) -> object:
    """The wire has base64, which botocore decodes."""
    try:
        raw = base64.b64decode(data) if isinstance(data, str) else data
    except ours(ValueError):
        return None
    return readers.decoded(raw) if isinstance(raw, bytes) else None


FORMAT = InvokeModel()
