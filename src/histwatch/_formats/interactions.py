"""Gemini's Interactions API. A history is a list of steps, which the app resends or the server holds."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from histwatch._formats import content, endings, options, readers, tools, values
from histwatch._formats.protocol import Format, NoteStyle
from histwatch._formats.readers import decoded
from histwatch._formats.usage import Usage
from histwatch._formats.values import (
    UNKNOWN_MODEL,
    count,
    elements,
    fields,
    json_text,
    name,
    set_fields,
    string,
)
from histwatch._model import Message, Reply, Request, Role, Server, ToolCall, ToolResult

_STEP_ROLES: dict[str, Role] = {"user_input": "user", "model_output": "assistant", "system_input": "system"}
_OWN_STEPS = frozenset((*_STEP_ROLES, "thought", "function_result"))
_CONTENT_TYPES = frozenset(("text", "image", "audio", "video", "document"))
_PENDING = ("in_progress", "queued")
_FINISH_REASONS = frozenset(("budget_exceeded", "requires_action", "requires_continuation"))
_FETCH_PATH = re.compile(r"/interactions/([^/]+)(?:/cancel)?$")


class Interactions(Format):
    name = "interactions"
    paths = ("/interactions",)
    has_common_paths = True
    provider = "gcp.gemini"
    history_key = "input"
    shared_arguments = frozenset(("system_instruction", "generation_config", "response_format"))
    reply_has_many_items = True

    def claims_body(self, body: Mapping[str, Any]) -> bool:
        return "input" in body and ("model" in body or "agent" in body)

    def parse_request(
        self, body: Any, provider: str | None = None, server: Server | None = None, path: str = ""
    ) -> Request:
        body = fields(body)
        settings = fields(body.get("generation_config"))
        choice = fields(fields(settings.get("tool_choice")).get("allowed_tools"))
        allowed = elements(choice.get("tools"))
        forced_tool = name(allowed[0]) if choice.get("mode") == "any" and len(allowed) == 1 else None
        has_no_choice = settings.get("tool_choice") == "any" and len(elements(body.get("tools"))) == 1
        reply_format = fields(body.get("response_format"))
        previous = name(body.get("previous_interaction_id"))
        return Request(
            api=self.name,
            model=name(body.get("model") or body.get("agent")) or UNKNOWN_MODEL,
            items=_steps(body.get("input")),
            parse=self.parse_item,
            parse_tool=self.parse_tool,
            provider=provider or ("gcp.vertex_ai" if "/locations/" in path else self.provider),
            instructions=string(body.get("system_instruction")) or None,
            tools=list(elements(body.get("tools"))),
            max_output=count(settings.get("max_output_tokens")) or None,
            previous_response_id=previous,
            stream=body.get("stream") is True,
            server=server,
            history="chained" if previous else "resent",
            reply_is_stored=body.get("store") is not False,
            forces_tool=has_no_choice or forced_tool is not None,
            forced_tool=forced_tool,
            structured_reply=reply_format.get("mime_type") == "application/json",
            sampling=options.sampling(settings),
            has_unsent_prefix=bool(body.get("cached_content") or body.get("agent")),
        )

    def parse_item(self, item: Any) -> Message:
        step = fields(item)
        kind = string(step.get("type"))
        if kind in _STEP_ROLES or "role" in step:  # The first version of the API had turns with roles.
            role = _STEP_ROLES.get(kind) or content.role_of(step)
            said = content.read(step.get("content"), role)
            added = tools.names_in(step.get("added_tools"))
            return Message(role, said.text, media=said.media, opaque=said.opaque, offered_tools=added)
        if kind == "function_call":
            call = ToolCall(
                id=string(step.get("id")),
                name=name(step.get("name")) or "",
                arguments=json_text(step.get("arguments")),
            )
            return Message("assistant", tool_calls=(call,))
        if kind == "function_result":
            return _tool_result(step)
        if kind == "thought":
            return Message("reasoning", opaque=True)
        # A hosted tool's work, or a step that is new. Only the provider can size it exactly.
        return Message("assistant", opaque=True, other_text=values.text_in(step))

    def parse_reply(self, body: Any) -> Reply:
        body = fields(body)
        status = string(body.get("status"))
        if status in _PENDING:
            return Reply(model=name(body.get("model")), id=name(body.get("id")), pending=True)
        messages = map(self.parse_item, elements(body.get("steps")))
        reported = _usage(body.get("usage")).in_tier(body.get("service_tier"))
        reply = reported.reply(
            # A fetched interaction has its input among the steps.
            tuple([message for message in messages if message.role in ("assistant", "reasoning")]),
            model=body.get("model"),
            id=body.get("id"),
            finish_reasons=endings.finish_reasons(status, own=_FINISH_REASONS),
        )
        error = body.get("error") or (status == "failed" and body.get("errors"))
        return endings.with_error(reply, error) if error else reply

    def events(self) -> "Events":
        return Events()

    def fetched_reply_id(self, path: str) -> str | None:
        found = _FETCH_PATH.search(path)
        return name(found[1]) if found else None

    def items_in(self, body: Mapping[str, Any]) -> object:
        """Other formats have an "input" too. Without a URL, only steps show that it is this one's."""
        steps = elements(body.get("input"))
        return steps if any(self.owns_item(fields(step)) for step in steps) else None

    def owns_item(self, item: Mapping[str, Any]) -> bool:
        kind = string(item.get("type"))
        if kind == "function_call":  # In the Responses API, the arguments are text.
            return isinstance(item.get("arguments"), Mapping) and "call_id" not in item
        return kind in _OWN_STEPS

    def problem_with(self, item: Mapping[str, Any]) -> str | None:
        if self.owns_item(item) or string(item.get("type")).endswith(("_call", "_result")):
            return None
        return 'has no "type" of step that histwatch knows'

    def text_item(self, role: Role, text: str) -> Any:
        kind = "model_output" if role == "assistant" else "user_input"
        return {"type": kind, "content": [{"type": "text", "text": text}]}

    def note_style(self, model: str) -> NoteStyle:
        return "user"

    def must_stay(self, item: Any) -> bool:
        """A system step can add and remove tools."""
        return fields(item).get("type") == "system_input"

    def rewrite_text(self, item: Any, rewrite: Callable[[str], str]) -> Any:
        if fields(item).get("type") != "function_result":
            return super().rewrite_text(item, rewrite)
        step = set_fields(item)
        result = step.get("result")
        if isinstance(result, Mapping):
            text = json_text(result)
            new_text = rewrite(text)
            return step if new_text == text else {**step, "result": new_text}
        return {**step, "result": content.rewritten(result, rewrite)}


def _steps(sent: object) -> list[Any]:
    """The input is a list of steps, or the content of one user message: a text, a part or a list of parts."""
    if sent is None:
        return []
    if isinstance(sent, str):
        return [FORMAT.text_item("user", sent)]
    items = list(sent) if isinstance(sent, list | tuple) else [sent]
    if items and string(fields(items[0]).get("type")) in _CONTENT_TYPES:
        return [{"type": "user_input", "content": items}]
    return items


def _tool_result(step: Mapping[str, Any]) -> Message:
    result = step.get("result")
    said = content.read(result if isinstance(result, list | tuple) else json_text(set_fields(result)), "tool")
    answer = ToolResult(call_id=string(step.get("call_id")), text=said.text)
    return Message("tool", tool_results=(answer,), media=said.media, opaque=said.opaque)


def _usage(value: object) -> Usage:
    usage = fields(value)
    total = count(usage.get("total_input_tokens"))
    if not total:
        return Usage()
    # An agent makes many passes, which the totals add up. The first pass read only what was sent.
    prompt = count(usage.get("initial_input_tokens")) or total
    billed = total + (count(usage.get("total_tool_use_tokens")) or 0)
    cached = count(usage.get("total_cached_tokens"))
    thoughts = count(usage.get("total_thought_tokens"))
    read = Usage(
        input_tokens=prompt,
        output_tokens=(count(usage.get("total_output_tokens")) or 0) + (thoughts or 0),
        cached_tokens=cached if prompt == total else None,
        reasoning_tokens=thoughts,
        billed_input_tokens=None if billed == prompt else billed,
        billed_cached_tokens=None if billed == prompt else cached,
    )
    return read.with_media(
        sent=usage.get("input_tokens_by_modality"),
        cached=usage.get("cached_tokens_by_modality"),
        output=usage.get("output_tokens_by_modality"),
    )


@dataclass(slots=True)
class _StreamedStep:
    start: Mapping[str, Any]
    pieces: list[str] = field(default_factory=list)

    def whole(self) -> Mapping[str, Any]:
        streamed = "".join(self.pieces)
        if not streamed:
            return self.start
        if self.start.get("type") == "function_call":
            return {**self.start, "arguments": decoded(streamed.encode(errors="replace"))}
        return {**self.start, "content": [*elements(self.start.get("content")), streamed]}


class Events(readers.Events):
    def __init__(self) -> None:
        self._interaction: dict[str, Any] = {}
        self._steps: dict[int | None, _StreamedStep] = {}  # by index

    def feed(self, event: object) -> bool:
        event = fields(event)
        kind = event.get("event_type")
        index = count(event.get("index"))
        if kind == "step.delta" and index in self._steps:
            delta = fields(event.get("delta"))
            self._steps[index].pieces.append(string(delta.get("text") or delta.get("arguments")))
            self.has_content = True
        elif kind == "step.start":
            self._steps[index] = _StreamedStep({**fields(event.get("step"))})
        elif kind == "interaction.created":
            created = fields(event.get("interaction"))
            self._interaction.update(id=created.get("id"), model=created.get("model"))
        elif kind == "interaction.completed":
            self._interaction.update({key: it for key, it in fields(event.get("interaction")).items() if it})
        elif kind == "error":
            self._interaction["error"] = event.get("error")
        return kind in ("interaction.completed", "error")

    def reply(self) -> Reply:
        steps = [step.whole() for step in self._steps.values()]
        return FORMAT.parse_reply({"steps": steps, **self._interaction})


FORMAT = Interactions()
