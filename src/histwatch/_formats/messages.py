"""Anthropic's Messages API."""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import unquote

from histwatch._formats import content, endings, options, readers, tools, usage
from histwatch._formats.protocol import Format, NoteStyle
from histwatch._formats.values import UNKNOWN_MODEL, count, elements, fields, json_text, name, string
from histwatch._guard import suppress
from histwatch._model import Message, Reply, Request, Server, ToolCall, ToolResult

_VERTEX_PATH = re.compile(r"publishers/anthropic/models/([^/:]+):(?:rawPredict|streamRawPredict)$")
# A request names only a toolset, such as the browser. The provider marks each call of one of its members.
_TOOLSET_MEMBER = re.compile(r"[a-z_]{1,32}")
_TOOL_CHANGES = frozenset(("tool_addition", "tool_removal"))
_HOSTED_CALLS = frozenset(("server_tool_use", "mcp_tool_use"))
_OWN_BLOCKS = frozenset({
    "tool_use", "tool_result", "image", "document", "compaction", "search_result", "container_upload",
    *content.THINKING_BLOCKS, *_TOOL_CHANGES, *_HOSTED_CALLS,
})  # fmt: skip

# By a delta's type, the field that holds its piece of the block.
_PIECES = {"text_delta": "text", "input_json_delta": "partial_json", "compaction_delta": "content"}
# By a block's type, the field that its pieces of text make up.
_STREAMED_TEXT = {"text": "text", "compaction": "content"}


class Messages(Format):
    name = "messages"
    paths = ("v1/messages", ":rawPredict", ":streamRawPredict")
    provider = "anthropic"
    own_arguments = frozenset(("system", "output_config", "output_format"))
    shared_arguments = frozenset(("max_tokens", "tool_choice"))

    def claims_path(self, path: str) -> bool:
        return path.endswith("v1/messages") or _model_on_vertex(path) is not None

    def claims_body(self, body: Mapping[str, Any]) -> bool:
        """SMS services have a /v1/messages too. On Vertex, the body has a version and no model."""
        return "messages" in body and ("model" in body or "anthropic_version" in body)

    def parse_request(
        self, body: Any, provider: str | None = None, server: Server | None = None, path: str = ""
    ) -> Request:
        body = fields(body)
        schema = fields(fields(body.get("output_config")).get("format") or body.get("output_format"))
        choice = fields(body.get("tool_choice"))
        has_no_choice = choice.get("type") == "any" and len(elements(body.get("tools"))) == 1
        items = list(elements(body.get("messages")))
        thread = fields(body.get("thread"))
        previous_id = name(thread.get("previous_message_id"))
        request = Request(
            api=self.name,
            model=name(body.get("model")) or _model_on_vertex(path) or UNKNOWN_MODEL,
            items=items,
            parse=self.parse_item,
            parse_tool=self.parse_tool,
            provider=provider or self.provider,
            instructions=content.read(body.get("system"), "system").text or None,
            tools=tools.in_prompt(body.get("tools")),
            output_schema=schema or None,
            max_output=count(body.get("max_tokens")) or None,
            stream=body.get("stream") is True,
            server=server,
            previous_response_id=previous_id,
            history="chained" if previous_id else "resent",
            reply_is_stored=bool(thread),
            forces_tool=has_no_choice or choice.get("type") == "tool",
            forced_tool=name(choice.get("name")),
            parallel_tools=choice.get("disable_parallel_tool_use") is not True,
            structured_reply=bool(schema),
            is_compaction=bool(body.get("compaction")),
            hidden=_hidden(items),
        )
        return options.with_options(request, body)

    def parse_item(self, item: Any) -> Message:
        item = fields(item)
        role = content.role_of(item)
        blocks = item.get("content")
        if type(blocks) is str:
            return Message(role, blocks)
        calls = []
        results = []
        outputs = []
        other_blocks: list[Any] = []
        for element in elements(blocks):
            block = fields(element)
            kind = block.get("type")
            if kind == "tool_use":
                calls.append(_tool_call(block))
            elif kind == "tool_result":
                output = content.read(block.get("content"), "tool")
                outputs.append(output)
                call_id = string(block.get("tool_use_id"))
                results.append(ToolResult(call_id, output.text, is_late=bool(other_blocks)))
            else:
                other_blocks.append(element)
        said = content.read(other_blocks if calls or results else blocks, role)
        return Message(
            "tool" if results else role,
            said.text,
            tool_calls=tuple(calls),
            tool_results=tuple(results),
            media=tuple(media for part in (said, *outputs) for media in part.media),
            opaque=any(part.opaque for part in (said, *outputs)),
            is_compaction=said.is_compaction,
            reasoning=said.reasoning,
            other_text="".join(part.other_text for part in (said, *outputs)),
            offered_tools=tuple(tool for part in (said, *outputs) for tool in part.offered_tools),
        )

    def parse_reply(self, body: Any) -> Reply:
        body = fields(body)
        blocks = body.get("content")
        reported = usage.additive(body.get("usage"))
        if content.has_part(body, _HOSTED_CALLS) and not fields(body.get("usage")).get("iterations"):
            reported = reported.as_sum_of_passes()
        reply = reported.reply(
            (self.parse_item({"role": "assistant", "content": blocks}),) if blocks else (),
            model=body.get("model"),
            id=body.get("id"),
            finish_reasons=endings.finish_reasons(body.get("stop_reason")),
        )
        reply = options.with_edits(reply, body)
        return endings.with_error(reply, body) if body.get("error") else reply

    def events(self) -> "Events":
        return Events()

    def owns_item(self, item: Mapping[str, Any]) -> bool:
        return "clear_at" in item or "output_config" in item or content.has_part(item, _OWN_BLOCKS)

    def owns_tool(self, tool: Mapping[str, Any]) -> bool:
        return "input_schema" in tool

    def suits_model(self, model: str, items: Sequence[Mapping[str, Any]]) -> bool:
        """Claude with a system message is called through a gateway that speaks chat."""
        has_system = any(content.role_of(item) == "system" for item in items)
        return "claude" in model.lower() and not has_system

    def problem_with(self, item: Mapping[str, Any]) -> str | None:
        return content.problem_with(item, needs_content="output_config" not in item)

    def holds_turn(self, item: Any) -> bool:
        """Anthropic wants the thinking that began a tool loop for as long as the loop runs."""
        return content.has_part(fields(item), content.THINKING_BLOCKS)

    def note_style(self, model: str) -> NoteStyle:
        return "user"

    def must_stay(self, item: Any) -> bool:
        message = fields(item)
        return bool(message.get("output_config")) or content.has_part(message, _TOOL_CHANGES)

    def links(self, item: Any) -> Iterable[str]:
        """The work of a hosted tool can span messages, as when its code calls one of the app's tools."""
        for block in map(fields, elements(fields(item).get("content"))):
            kind = string(block.get("type"))
            if kind.endswith("_tool_use"):
                yield string(block.get("id"))
            elif kind.endswith("_tool_result"):
                yield string(block.get("tool_use_id"))
            if caller := string(fields(block.get("caller")).get("tool_id")):
                yield caller

    def without_bound_reasoning(self, item: Any, model: str, in_open_turn: bool) -> Any:
        if not self.holds_turn(item) or not content.binds_thinking(model, in_open_turn):
            return item
        message = fields(item)
        blocks = content.without_thinking(message["content"])
        has_content = any(fields(block).get("type") != "fallback" for block in blocks)
        return {"role": message.get("role"), "content": blocks} if has_content else None


def _model_on_vertex(path: str) -> str | None:
    match = _VERTEX_PATH.search(path)
    return name(unquote(match[1])) if match and match[1] != "count-tokens" else None


def _hidden(items: Sequence[Any]) -> frozenset[int]:
    """The API ignores all before the last compaction, and a one-turn system message after its turn."""
    hidden: list[int] = []
    user_spoke_later = False
    for position in reversed(range(len(items))):
        item = fields(items[position])
        role = item.get("role")
        if role == "user":
            user_spoke_later = True
        elif role == "system":
            if user_spoke_later and item.get("clear_at") == "next_user_message":
                hidden.append(position)
        elif _has_compaction(item.get("content")):
            hidden += range(position)
            break
    return frozenset(hidden)


def _has_compaction(blocks: object) -> bool:
    for block in map(fields, elements(blocks)):
        if block.get("type") == "compaction" and block.get("content"):  # One with no text has failed.
            return True
    return False


def _tool_call(block: Mapping[str, Any]) -> ToolCall:
    tool = name(block.get("name")) or ""
    return ToolCall(
        id=string(block.get("id")),
        name=tool,
        arguments=json_text(block.get("input")),
        is_providers=bool(block.get("toolset_name") and _TOOLSET_MEMBER.fullmatch(tool)),
    )


@dataclass(slots=True)
class _StreamedBlock:
    start: dict[str, Any]
    pieces: list[str] = field(default_factory=list)

    def whole(self) -> dict[str, Any]:
        streamed = "".join(self.pieces)
        if key := _STREAMED_TEXT.get(string(self.start.get("type"))):
            return {**self.start, key: string(self.start.get(key)) + streamed}
        arguments = streamed or self.start.get("input")
        with suppress(ValueError, RecursionError):  # The stream may have been cut.
            arguments = json.loads(streamed)
        return {**self.start, "input": arguments}


class Events(readers.Events):
    def __init__(self) -> None:
        self._body: dict[str, Any] = {}
        self._usage: dict[str, Any] = {}
        self._blocks: dict[int | None, _StreamedBlock] = {}  # by index

    def feed(self, event: Any) -> bool:
        # Nearly every event is a client's model with a piece of text. Reading those directly is faster.
        try:
            own = event.__dict__
            delta = own["delta"].__dict__
            if delta["type"] == "text_delta" and type(text := delta["text"]) is str:
                self._blocks[own["index"]].pieces.append(text)
                return False
        except (AttributeError, KeyError, TypeError):
            pass
        return self._feed_any(fields(event))

    def _feed_any(self, event: Mapping[str, Any]) -> bool:
        kind = event.get("type")
        delta = fields(event.get("delta"))
        index = count(event.get("index"))
        if kind == "content_block_delta":
            if index in self._blocks and (key := _PIECES.get(string(delta.get("type")))):
                self._blocks[index].pieces.append(string(delta.get(key)))
        elif kind == "content_block_start":
            self.has_content = True
            self._blocks[index] = _StreamedBlock({**fields(event.get("content_block"))})
        elif kind == "message_start":
            message = fields(event.get("message"))
            self._body.update(id=message.get("id"), model=message.get("model"))
            # The output count here is only a placeholder.
            self._usage = {**fields(message.get("usage")), "output_tokens": None}
        elif kind == "message_delta":
            self.is_whole = True
            self._body["stop_reason"] = delta.get("stop_reason")
            self._body["context_management"] = event.get("context_management")
            self._usage.update({key: value for key, value in fields(event.get("usage")).items() if value})
        elif kind == "error":
            self._body["error"] = event.get("error")
        return kind in ("message_stop", "error")

    def reply(self) -> Reply:
        blocks = [block.whole() for block in self._blocks.values()]
        return FORMAT.parse_reply({**self._body, "content": blocks, "usage": self._usage})


FORMAT = Messages()
