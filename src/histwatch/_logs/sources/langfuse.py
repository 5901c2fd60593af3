"""Langfuse's traces and observations: a download from its UI, an answer of its API, or a batch export."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from histwatch._formats import endings, logged_messages
from histwatch._formats.logged_values import decoded, first, identifier, time_ns, tokens
from histwatch._formats.values import elements, fields, name, string
from histwatch._logs import chat_logs, conventions
from histwatch._logs.logged import LoggedCall, with_usage
from histwatch._logs.options import Warn
from histwatch._logs.source import Source
from histwatch._logs.traces import Span, Step, own_attributes
from histwatch._model import Reply
from histwatch._record import CallRecord

_LISTS = ("observations", "traces", "data")


class LangfuseExport(Source):
    description = "a Langfuse export"
    order = 40

    def recognises(self, value: Any) -> bool:
        return next(_rows_in(value), None) is not None

    def read(self, values: Iterator[Any], warn: Warn) -> Iterator[CallRecord]:
        for value in values:
            for row in _rows_in(value):
                if _is_observation(row):
                    yield from self._read_observation(row)
                elif session := identifier(_field(row, "sessionId")):
                    self.reading.traces.set_conversation(str(row["id"]), session)

    def _read_observation(self, row: Mapping[str, Any]) -> Iterator[CallRecord]:
        metadata = fields(decoded(row.get("metadata")))
        attributes = _group_in(metadata, "attributes")  # of the span that Langfuse made this from
        if own_attributes(attributes):
            yield from self.reading.spans.read([_as_span(row, metadata, attributes)])
        else:
            self.reading.traces.add(_as_step(row, metadata, attributes))


def _field(row: Mapping[str, Any], key: str) -> Any:
    """The API writes `traceId` where a batch export and the Python client write `trace_id`."""
    snake_case = "".join(f"_{letter.lower()}" if letter.isupper() else letter for letter in key)
    return first(row, key, snake_case)


def _is_observation(row: Mapping[str, Any]) -> bool:
    if "id" not in row or not string(row.get("type")).isupper():
        return False
    return _field(row, "traceId") is not None and _field(row, "startTime") is not None


def _is_trace(row: Mapping[str, Any]) -> bool:
    has_session_key = "sessionId" in row or "session_id" in row
    return has_session_key and row.keys() >= {"id", "timestamp", "tags", "release"}


def _rows_in(value: Any) -> Iterator[Mapping[str, Any]]:
    if not isinstance(value, dict):
        return
    if _is_observation(value) or _is_trace(value):
        yield value
    yield from _rows_in(value.get("trace"))
    for key in _LISTS:
        for item in elements(value.get(key)):
            yield from _rows_in(item)


def _group_in(metadata: Mapping[str, Any], group: str) -> dict[str, Any]:
    """It is an object, or JSON text, or spread over keys that start with its name."""
    prefix = f"{group}."
    spread = {key.removeprefix(prefix): value for key, value in metadata.items() if key.startswith(prefix)}
    return {**spread, **fields(decoded(metadata.get(group)))}


def _service_in(metadata: Mapping[str, Any]) -> str | None:
    return identifier(_group_in(metadata, "resourceAttributes").get("service.name"))


def _times_of(row: Mapping[str, Any]) -> tuple[int, int]:
    """Its start and its duration."""
    started_ns = time_ns(_field(row, "startTime"))
    return started_ns, max(time_ns(_field(row, "endTime")) - started_ns, 0)


def _as_span(row: Mapping[str, Any], metadata: Mapping[str, Any], attributes: dict[str, Any]) -> Span:
    started_ns, duration_ns = _times_of(row)
    return Span(
        service=_service_in(metadata),
        attributes=attributes,
        started_ns=started_ns,
        duration_ns=duration_ns,
        events=[],  # Langfuse keeps none
        trace=str(_field(row, "traceId")),
        id=str(row["id"]),
        parent=None,
        instrumentor=None,
        error=None,
        is_among_observations=True,
    )


def _as_step(row: Mapping[str, Any], metadata: Mapping[str, Any], attributes: Mapping[str, Any]) -> Step:
    conversation = identifier(_field(row, "sessionId")) or chat_logs.conversation_in(metadata)
    return Step(
        trace=str(_field(row, "traceId")),
        id=str(row["id"]),
        parent=identifier(_field(row, "parentObservationId")),
        call=_call_in(row, metadata, attributes) if row["type"] == "GENERATION" else None,
        conversation=conversation or conventions.conversation_in(attributes),
        agent=conventions.agent_in(attributes) or identifier(metadata.get("langgraph_node")),
        is_tool=row["type"] == "TOOL",
        service=_service_in(metadata),
        instrumentor=name(_group_in(metadata, "scope").get("name")),
    )


def _call_in(
    row: Mapping[str, Any], metadata: Mapping[str, Any], attributes: Mapping[str, Any]
) -> LoggedCall | None:
    model = name(row.get("model") or _field(row, "providedModelName"))
    if "embed" in (model or "").lower():  # older releases log embeddings as generations
        return None

    # The span's own attributes often have the system prompt and the tools, which the input lacks.
    call = conventions.call_in(attributes, ()) or LoggedCall(None)
    if call.request is None:
        call.request = logged_messages.request_in(row.get("input"), model, metadata.get("tools"))
    if call.request and not call.reply.messages:
        output = logged_messages.reply_in(row.get("output"), call.request)
        call.reply = replace(call.reply, messages=output.messages) if call.reply.input_tokens else output

    reply = _with_own_usage(call.reply, row)
    if row.get("level") == "ERROR":
        reply = endings.with_error(reply, string(_field(row, "statusMessage")))
    started_ns, duration_ns = _times_of(row)
    return replace(call, reply=reply, model=model, started_ns=started_ns, duration_ns=duration_ns)


def _with_own_usage(reply: Reply, row: Mapping[str, Any]) -> Reply:
    details = fields(decoded(_field(row, "usageDetails")))
    counts = {key: tokens(value) or 0 for key, value in details.items()}
    counts.pop("prompt_cache_miss_tokens", None)  # DeepSeek's name for the input that was not cached
    if not counts:
        older = fields(row.get("usage"))
        if older.get("unit") not in (None, "TOKENS"):
            return reply
        counts = {
            "input": tokens(older.get("input") or _field(row, "promptTokens")) or 0,
            "output": tokens(older.get("output") or _field(row, "completionTokens")) or 0,
        }

    def sum_of(*words: str) -> int:
        return sum(count for key, count in counts.items() if any(word in key for word in words))

    written = sum_of("cache_creation", "cache_write")
    has_cache_count = any("cache" in key for key in counts)
    # DeepSeek's cache hits are in its input count too.
    input_tokens = sum_of("input", "prompt", "cache") - sum_of("prompt_cache_hit")
    output_tokens = sum_of("output", "completion", "candidates", "thoughts")
    # Langfuse takes the details out of "input" and "output". Where a client did not, they exceed the total.
    plain_input = first(counts, "input", "input_tokens", "prompt_tokens") or 0
    plain_output = first(counts, "output", "output_tokens", "completion_tokens") or 0
    # The provider's total comes first, because Langfuse's own can be a sum of counts that overlap.
    total = first(counts, "total_tokens", "totalTokenCount", "total_token_count", "total") or 0
    if plain_input + plain_output == total > 0:
        input_tokens = plain_input
        output_tokens = plain_output
    elif output_tokens < total < input_tokens + output_tokens:
        input_tokens = max(total - output_tokens, plain_input)
    return with_usage(
        reply,
        input=input_tokens,
        output=output_tokens,
        cached=sum_of("cache") - written if has_cache_count else None,
        written=written or None,
        reasoning=sum_of("reasoning") or None,
    )


SOURCE = LangfuseExport
