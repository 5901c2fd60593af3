"""LangSmith's runs: from `Client.list_runs`, from its API, or a trace with its child runs inside."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from histwatch._formats import endings, logged_messages
from histwatch._formats.logged_values import decoded, first, identifier, time_ns, tokens, with_counts
from histwatch._formats.usage import inclusive
from histwatch._formats.values import elements, fields, name, string
from histwatch._logs import chat_logs
from histwatch._logs.logged import LoggedCall, with_usage
from histwatch._logs.options import Warn
from histwatch._logs.source import Source
from histwatch._logs.traces import Step
from histwatch._model import Reply, Request
from histwatch._record import CallRecord


class LangSmithRuns(Source):
    description = "LangSmith's runs"
    order = 35  # a run has a `session_id`, which is its project, and may have a trace's keys

    def recognises(self, value: Any) -> bool:
        return next(_runs_in(value), None) is not None

    def read(self, values: Iterator[Any], warn: Warn) -> Iterator[CallRecord]:
        for value in values:
            for run in _runs_in(value):
                self.reading.traces.add(_as_step(run))
        return iter(())


def _runs_in(value: Any) -> Iterator[Mapping[str, Any]]:
    holder = fields(value)
    if "run_type" in holder and "id" in holder:
        yield holder
    for inner in elements(holder.get("runs") or holder.get("child_runs")):
        yield from _runs_in(inner)


def _as_step(run: Mapping[str, Any]) -> Step:
    extra = fields(decoded(run.get("extra")))
    metadata = fields(extra.get("metadata") or run.get("metadata"))
    is_call = run["run_type"] in ("llm", "chat_model")
    return Step(
        trace=str(first(run, "trace_id", "id")),
        id=str(run["id"]),
        parent=identifier(run.get("parent_run_id")),
        call=_call_in(run, metadata, fields(extra.get("invocation_params"))) if is_call else None,
        conversation=chat_logs.conversation_in(metadata),
        agent=identifier(first(metadata, "lc_agent_name", "langgraph_node")),
        is_tool=run["run_type"] == "tool",
    )


def _call_in(run: Mapping[str, Any], metadata: Mapping[str, Any], settings: Mapping[str, Any]) -> LoggedCall:
    inputs = fields(decoded(run.get("inputs")))
    outputs = fields(decoded(run.get("outputs")))
    model = name(metadata.get("ls_model_name") or first({**settings, **inputs}, "model", "model_name"))
    request = logged_messages.request_in(inputs, model, settings.get("tools"))
    if request:
        request.max_output = request.max_output or tokens(metadata.get("ls_max_tokens"))

    reply = _with_runs_usage(_reply_in(outputs, request), run, outputs)
    if run.get("error"):
        reply = endings.with_error(reply, string(run["error"]))
    started_ns = time_ns(run.get("start_time"))
    return LoggedCall(
        request,
        reply,
        model=model,
        provider=name(metadata.get("ls_provider")),
        started_ns=started_ns,
        duration_ns=max(time_ns(run.get("end_time")) - started_ns, 0),
    )


def _reply_in(outputs: Mapping[str, Any], request: Request | None) -> Reply:
    """LangChain logs a batch of generations. The wrappers of clients log the response."""
    generations = outputs.get("generations")
    while isinstance(generations, list) and generations:
        generations = generations[0]
    message = fields(generations).get("message")
    if logged_messages.is_langchain_message(message) and request:
        said = logged_messages.reply_in([message], request).messages
        return replace(logged_messages.langchain_reply(fields(message)), messages=said)
    return logged_messages.reply_in(outputs, request) if request else Reply()


def _with_runs_usage(reply: Reply, run: Mapping[str, Any], outputs: Mapping[str, Any]) -> Reply:
    """The wrappers move the usage out of the response. The run's own counts are there without any text."""
    moved = inclusive(with_counts(outputs).get("usage_metadata"))
    details = fields(run.get("prompt_token_details"))
    return with_usage(
        reply,
        input=moved.input_tokens or tokens(run.get("prompt_tokens")),
        output=moved.output_tokens or tokens(run.get("completion_tokens")),
        cached=moved.cached_tokens or tokens(details.get("cache_read")),
        written=moved.cache_written_tokens or tokens(details.get("cache_creation")),
        reasoning=moved.reasoning_tokens,
    )


SOURCE = LangSmithRuns
