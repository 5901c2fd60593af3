"""OpenAI's chat completions, and the many servers that speak them."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from histwatch._formats import content, endings, options, readers, usage
from histwatch._formats.protocol import Format, NoteStyle
from histwatch._formats.values import UNKNOWN_MODEL, count, elements, fields, json_text, name, plain, string
from histwatch._guard import ours
from histwatch._model import Message, Reply, Request, Role, Server, ToolCall, ToolResult

_OWN_PARTS = frozenset(("image_url", "input_audio", "file"))
_SPEAKERS: tuple[Role, ...] = ("user", "assistant", "system")
_MORE_THAN_TEXT = (
    "tool_calls",
    "function_call",
    "name",
    "refusal",
    "audio",
    "reasoning",
    "reasoning_content",
)
_SIGNED_THINKING_KEYS = ("thinking_blocks", "reasoning_details")
_OPENAI_MODEL = re.compile(r"(?:^|[/:])(?:gpt-(?!oss)|chatgpt-|codex-|o\d)")


class Chat(Format):
    name = "chat"
    paths = ("chat/completions", "agents/completions", "text/chatcompletion_v2")  # also Mistral's, MiniMax's
    required_keys = ("messages",)
    own_arguments = frozenset(("response_format", "functions", "max_completion_tokens"))
    shared_arguments = frozenset(("max_tokens", "tool_choice"))

    def parse_request(
        self, body: Any, provider: str | None = None, server: Server | None = None, path: str = ""
    ) -> Request:
        body = fields(body)
        request = Request(
            api=self.name,
            model=name(body.get("model")) or UNKNOWN_MODEL,
            items=list(elements(body.get("messages"))),
            parse=self.parse_item,
            parse_tool=self.parse_tool,
            provider=provider or self.provider,
            stream=body.get("stream") is True,
            server=server,
            parallel_tools=body.get("parallel_tool_calls") is not False,
            has_unsent_prefix=bool(body.get("agent_id")),  # Mistral stores an agent's instructions
        )
        if offered := body.get("tools") or body.get("functions"):
            request.tools = list(elements(offered))
        if choice := body.get("tool_choice") or body.get("function_call"):
            has_no_choice = choice in ("required", "any") and len(request.tools) == 1
            choice = fields(choice)
            request.forces_tool = has_no_choice or choice.get("type") == "function"
            request.forced_tool = name(fields(choice.get("function", choice)).get("name"))
        if max_output := body.get("max_completion_tokens") or body.get("max_tokens"):
            request.max_output = count(max_output) or None
        if "response_format" in body:
            schema = fields(body["response_format"])
            request.output_schema = schema if schema.get("type") == "json_schema" else None
            request.structured_reply = True
        return options.with_options(request, body)

    def parse_item(self, item: Any) -> Message:
        if type(item) is dict and len(item) == 2:  # most messages, in a third of the time
            role = item.get("role")
            text = item.get("content")
            if role in _SPEAKERS and type(text) is str and not text.startswith(content.THINKING):
                return Message(role, text)
        item = fields(item)
        return _message(content.role_of(item), item)

    def parse_reply(self, body: Any) -> Reply:
        body = fields(body)
        choices = [fields(choice) for choice in elements(body.get("choices"))]
        message = fields(choices[0].get("message")) if choices else None
        reported = usage.inclusive(body.get("usage"), body.get("model")).in_tier(body.get("service_tier"))
        if message and _cites_a_search(message):
            reported = reported.as_sum_of_passes()
        reply = reported.reply(
            (_message("assistant", message),) if message else (),
            model=body.get("model"),
            id=body.get("id"),
            finish_reasons=endings.finish_reasons(*[choice.get("finish_reason") for choice in choices]),
        )
        reply = options.with_edits(reply, body)
        return endings.with_error(reply, body) if body.get("error") else reply

    def events(self) -> "Events":
        return Events()

    def parse_exception(self, error: BaseException) -> Reply:
        # The client's `parse` raises on a reply that was cut short, and puts that reply on the error.
        return endings.with_exception(self.parse_reply(getattr(error, "completion", None)), error)

    def owns_item(self, item: Mapping[str, Any]) -> bool:
        if _calls_in(item) or item.get("role") in ("tool", "function"):
            return True
        return content.has_part(item, _OWN_PARTS)

    def owns_tool(self, tool: Mapping[str, Any]) -> bool:
        return tool.get("type") == "function" and "function" in tool

    def problem_with(self, item: Mapping[str, Any]) -> str | None:
        has_other_content = bool(_calls_in(item) or item.get("refusal") or item.get("audio"))
        has_other_content = has_other_content or bool(_reasoning_in(item))
        return content.problem_with(item, needs_content=not has_other_content)

    def holds_turn(self, item: Any) -> bool:
        return _has_signed_thinking(fields(item))

    def note_style(self, model: str) -> NoteStyle:
        """Many chat templates, such as Qwen's, Mistral's and Gemma's, refuse a second system message."""
        return "system" if _OPENAI_MODEL.search(model.lower()) else "alternating"

    def without_bound_reasoning(self, item: Any, model: str, in_open_turn: bool) -> Any:
        if not _has_signed_thinking(fields(item)) or not content.binds_thinking(model, in_open_turn):
            return item
        kept = {key: value for key, value in plain(item).items() if key not in _SIGNED_THINKING_KEYS}
        return kept if kept.get("content") or _calls_in(kept) else None


def _message(role: Role, item: Mapping[str, Any]) -> Message:
    text: Any = item.get("content")
    has_only_text = type(text) is str and not any(map(item.get, _MORE_THAN_TEXT))
    if has_only_text and role != "tool" and not text.startswith(content.THINKING):
        return Message(role, text)
    author = name(item["name"]) if "name" in item else None
    said = content.read(text or item.get("refusal"), role)
    if role == "tool":
        # The retired function calling has no ids: a call and its result share only a name.
        result = ToolResult(call_id=string(item.get("tool_call_id")) or author or "", text=said.text)
        return Message(
            role,
            tool_results=(result,),
            media=said.media,
            name=author,
            opaque=said.opaque,
            other_text=said.other_text,
            offered_tools=said.offered_tools,
        )
    return Message(
        role,
        said.text,
        tool_calls=tuple(map(_tool_call, _calls_in(item))),
        media=said.media,
        name=author,
        opaque=said.opaque or bool(item.get("audio")),
        is_compaction=said.is_compaction,
        reasoning=said.reasoning or _reasoning_in(item),
        other_text=said.other_text,
        offered_tools=said.offered_tools,
    )


def _cites_a_search(message: Mapping[str, Any]) -> bool:
    """The usage then includes the pages that the provider read, which the next prompt will not hold."""
    notes = message.get("annotations")
    return bool(notes) and any(fields(note).get("type") == "url_citation" for note in elements(notes))


def _reasoning_in(message: Mapping[str, Any]) -> str:
    return string(message.get("reasoning_content") or message.get("reasoning"))


def _has_signed_thinking(message: Mapping[str, Any]) -> bool:
    """LiteLLM carries Claude's thinking in `thinking_blocks`, and OpenRouter in `reasoning_details`."""
    if message.get("thinking_blocks"):
        return True
    details = map(fields, elements(message.get("reasoning_details")))
    return any(string(detail.get("format")).startswith("anthropic") for detail in details)


def _calls_in(message: Mapping[str, Any]) -> Sequence[object]:
    calls = message.get("tool_calls")
    function = message.get("function_call")
    if function and not calls:
        return [{"id": fields(function).get("name"), "function": function}]
    return elements(calls)


def _tool_call(value: object) -> ToolCall:
    call = fields(value)
    tool = fields(call.get("function") or call.get("custom"))
    return ToolCall(
        id=string(call.get("id")),
        name=name(tool.get("name")) or "",
        arguments=json_text(tool.get("arguments", tool.get("input"))),
    )


@dataclass(slots=True)
class _StreamedCall:
    id: str = ""
    name: str = ""
    arguments: list[str] = field(default_factory=list)

    def is_other_than(self, piece: ToolCall) -> bool:
        """Gemini gives all its calls one index, so a new name with a new id begins another call."""
        return bool(piece.name and piece.id) and self.id not in ("", piece.id)


class Events(readers.Events):
    """Follows the first choice of a stream."""

    def __init__(self) -> None:
        self._text: list[str] = []
        self._calls: list[_StreamedCall] = []
        self._call_at: dict[int | None, _StreamedCall] = {}  # by index
        self._id: str | None = None
        self._model: str | None = None
        self._tier: object = None
        self._reason = ""
        self._usage = usage.Usage()
        self._searched = False
        self._error: object = None

    def feed(self, event: Any) -> bool:
        # Nearly every chunk holds some text and nothing else. Reading those directly is several times faster.
        try:
            if type(event) is dict:
                chunk = event
                (choice,) = chunk["choices"]
                delta = choice["delta"]
            else:
                chunk = event.__dict__
                (choice,) = chunk["choices"]
                choice = choice.__dict__
                delta = choice["delta"].__dict__
            more = chunk.get("usage") or choice["finish_reason"] or choice["index"] or delta.get("tool_calls")
            if type(text := delta["content"]) is str and self._text and not more:
                self._text.append(text)
                return False
        except ours(AttributeError, KeyError, TypeError, ValueError):
            pass
        return self._feed_any(fields(event))

    def _feed_any(self, chunk: Mapping[str, Any]) -> bool:
        self._id = self._id or name(chunk.get("id"))
        self._model = self._model or name(chunk.get("model"))
        self._tier = chunk.get("service_tier") or self._tier
        choices = elements(chunk.get("choices"))
        for choice in map(fields, choices):
            if not choice.get("index"):
                self._reason = string(choice.get("finish_reason")) or self._reason
                self.is_whole = bool(self._reason)
                self.add(fields(choice.get("delta")))
        if reported := chunk.get("usage") or fields(chunk.get("x_groq")).get("usage"):
            self._usage = usage.inclusive(reported, self._model)
        self._error = chunk.get("error") or self._error
        return bool(reported and self._reason and not choices)

    def add(self, delta: Mapping[str, Any]) -> None:
        if said := delta.get("content") or delta.get("refusal"):
            self._text.append(string(said) or content.read(said, "assistant").text)
        if said or _calls_in(delta) or _reasoning_in(delta):
            self.has_content = True
        self._searched = self._searched or _cites_a_search(delta)
        for wire_call in _calls_in(delta):
            piece = _tool_call(wire_call)
            index = count(fields(wire_call).get("index"))
            call = self._call_at.get(index)
            if call is None or call.is_other_than(piece):
                call = _StreamedCall()
                self._calls.append(call)
                self._call_at[index] = call
            call.id = call.id or piece.id
            call.name = call.name or piece.name
            call.arguments.append(piece.arguments)

    def reply(self) -> Reply:
        calls = tuple(ToolCall(call.id, call.name, "".join(call.arguments)) for call in self._calls)
        said = content.read("".join(self._text), "assistant")
        message = Message("assistant", said.text, tool_calls=calls, opaque=said.opaque)
        reported = self._usage.as_sum_of_passes() if self._searched else self._usage
        reply = reported.in_tier(self._tier).reply(
            (message,) if self._text or calls or self._reason else (),
            model=self._model,
            id=self._id,
            finish_reasons=endings.finish_reasons(self._reason),
        )
        return endings.with_error(reply, self._error) if self._error else reply


FORMAT = Chat()
