"""A session of Google's Agent Development Kit, as `adk run --save_session` or its web server writes it.

It lists events. Each reply of a model was one call, which sent the events before it. The agents'
instructions and tools are not in it.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from histwatch._formats import endings, named
from histwatch._formats.logged_values import identifier, time_ns, with_counts
from histwatch._formats.values import elements, fields, name, snake_fields, string
from histwatch._logs.logged import LoggedCall, as_summary
from histwatch._logs.options import Warn
from histwatch._logs.source import Source
from histwatch._model import Reply
from histwatch._record import CallRecord

_FORMAT = named("gemini")


@dataclass(frozen=True, slots=True)
class _Said:
    """An item of the history. A summary stands for the period from its start to its end."""

    content: Mapping[str, Any]
    branch: str
    start_ns: int
    end_ns: int


class AdkSession(Source):
    description = "an ADK session"
    order = 45

    def recognises(self, value: Any) -> bool:
        session = fields(value)
        return isinstance(session.get("events"), list) and ("appName" in session or "app_name" in session)

    def read(self, values: Iterator[Any], warn: Warn) -> Iterator[CallRecord]:
        analysis = self.reading.analysis
        for session in values:
            events = [snake_fields(event) for event in session["events"]]
            conversation = identifier(session.get("id")) or analysis.new_name()
            calls = list(_calls_in([event for event in events if not event.get("partial")], conversation))
            yield from analysis.of_transcript(calls, owner="google-adk")


def _calls_in(events: Sequence[Mapping[str, Any]], conversation: str) -> Iterator[LoggedCall]:
    has_usage = any("usage_metadata" in event for event in events)
    model = next(filter(None, (name(event.get("model_version")) for event in events)), None)
    history: list[_Said] = []
    before_invocation: dict[str, list[_Said]] = {}
    for event in events:
        if (invocation := string(event.get("invocation_id"))) not in before_invocation:
            before_invocation[invocation] = list(history)
        actions = snake_fields(event.get("actions"))
        if rewound := string(actions.get("rewind_before_invocation_id")):
            history = list(before_invocation.get(rewound, history))
        elif "compaction" in actions:
            history = _compacted(history, snake_fields(actions["compaction"]))
        else:
            content = _content_of(event)
            branch = string(event.get("branch"))
            now_ns = time_ns(event.get("timestamp"))
            sent = [said.content for said in history if _is_seen_from(branch, said.branch)]
            if sent and _is_call(event, content, has_usage):
                model = name(event.get("model_version")) or model
                request = replace(_FORMAT.parse_request({"model": model}), items=sent, has_unsent_prefix=True)
                yield LoggedCall(
                    request,
                    _reply_in(event, content),
                    model,
                    conversation=conversation,
                    started_ns=now_ns,
                    agent=identifier(event.get("author")),
                    side=False,
                )
            if content:
                history.append(_Said(content, branch, now_ns, now_ns))


def _content_of(event: Mapping[str, Any]) -> Mapping[str, Any]:
    """In a voice session, the words are in transcriptions."""
    for key, role in (("input_transcription", "user"), ("output_transcription", "model")):
        if text := fields(event.get(key)).get("text"):
            return {"role": role, "parts": [{"text": text}]}
    content = fields(event.get("content"))
    return content if elements(content.get("parts")) else {}


def _is_call(event: Mapping[str, Any], content: Mapping[str, Any], has_usage: bool) -> bool:
    """A callback can write a reply too. Where the model's replies have their usage, that one has none."""
    if "usage_metadata" in event or "error_code" in event:
        return True
    return not has_usage and content.get("role") == "model"


def _reply_in(event: Mapping[str, Any], content: Mapping[str, Any]) -> Reply:
    # A reply with no reason would be taken for a cut stream. Older releases save none.
    candidate = {"content": content, "finish_reason": event.get("finish_reason", "STOP")}
    usage = with_counts(event).get("usage_metadata")
    reply = _FORMAT.parse_reply({"candidates": [candidate], "usage_metadata": usage})
    if "error_code" in event and not reply.input_tokens:
        return endings.with_error(reply, {"code": event["error_code"], "message": event.get("error_message")})
    return reply


def _is_seen_from(branch: str, its_branch: str) -> bool:
    """Agents that run side by side each have a branch, such as "root.search", and see only those above."""
    return not (branch and its_branch) or f"{branch}.".startswith(f"{its_branch}.")


def _compacted(history: Sequence[_Said], compaction: Mapping[str, Any]) -> list[_Said]:
    start_ns = time_ns(compaction.get("start_timestamp"))
    end_ns = time_ns(compaction.get("end_timestamp"))
    text = _FORMAT.parse_item(compaction.get("compacted_content")).text
    summary = _Said({"role": "user", "parts": [{"text": as_summary(text)}]}, "", start_ns, end_ns)
    earlier = [said for said in history if said.start_ns < start_ns]
    later = [said for said in history if said.start_ns >= start_ns and said.end_ns > end_ns]
    return [*earlier, summary, *later]


SOURCE = AdkSession
