"""Amazon Bedrock's Converse API, as it is on the wire and as botocore decodes it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import unquote

from histwatch._formats import (
    claude,
    content,
    context_edits,
    converse_content,
    endings,
    framing,
    readers,
    sampling,
)
from histwatch._formats.converse_content import blocks_of, has_block, is_block
from histwatch._formats.protocol import Format
from histwatch._formats.spelling import snake_fields
from histwatch._formats.usage import Usage, additive
from histwatch._formats.values import UNKNOWN_MODEL, count, elements, fields, name, string
from histwatch._hashing import fingerprint
from histwatch._model import Message, Reply, Request, Role, Server, Tool

# From botocore's model of the service.
_FINISH_REASONS = frozenset(
    ("content_filtered", "guardrail_intervened", "malformed_model_output", "malformed_tool_use")
)
_STREAM_ERRORS = frozenset({
    "internalServerException", "modelStreamErrorException", "modelTimeoutException",
    "serviceUnavailableException", "throttlingException", "validationException",
})  # fmt: skip


class Converse(Format):
    name = "converse"
    paths = ("/converse", "/converse-stream")
    provider = "aws.bedrock"
    stream_framing = framing.AwsEventStream
    own_arguments = frozenset(("toolConfig", "inferenceConfig", "outputConfig"))
    shared_arguments = frozenset(("system", "additionalModelRequestFields"))

    def claims_path(self, path: str) -> bool:
        return path.endswith(self.paths) and "/model/" in path

    def parse_request(
        self, body: Any, provider: str | None = None, server: Server | None = None, path: str = ""
    ) -> Request:
        body = fields(body)
        model = model_at(path) or name(body.get("modelId") or body.get("model")) or UNKNOWN_MODEL
        items = list(elements(body.get("messages")))
        tool_config = fields(body.get("toolConfig"))
        tools = [fields(tool) for tool in elements(tool_config.get("tools") or body.get("tools"))]
        forced_tool = name(fields(fields(tool_config.get("toolChoice")).get("tool")).get("name"))
        settings = snake_fields(body.get("inferenceConfig"))
        schema = _output_schema(body)
        vendor_settings = fields(body.get("additionalModelRequestFields"))
        is_claude = "claude" in model
        marked = _marked_items(items, [*tools, *elements(body.get("system"))])
        return Request(
            api=self.name,
            model=model,
            items=items,
            parse=self.parse_item,
            identity=self.identity,
            parse_tool=self.parse_tool,
            provider=provider or self.provider,
            instructions=converse_content.text_of(body.get("system")) or None,
            tools=[tool for tool in tools if "cachePoint" not in tool],
            output_schema=schema if is_claude else None,  # For other models it only restricts the sampling.
            max_output=count(settings.get("max_tokens", settings.get("max_new_tokens"))) or None,
            stream=path.endswith("-stream"),
            server=server,
            forces_tool=forced_tool is not None,
            forced_tool=forced_tool,
            structured_reply=schema is not None,
            provider_may_trim=context_edits.are_asked_for(vendor_settings),
            provider_watermark=context_edits.watermark(vendor_settings),
            sampling=sampling.read(settings),
            has_unsent_prefix=":prompt/" in model,  # a prompt that Bedrock keeps
            cache_needs_marker=marked is not None or is_claude,
            cache_marked_items=marked,
        )

    def parse_item(self, item: Any) -> Message:
        return converse_content.read(item)

    def identity(self, item: Any) -> int:
        """Apps move the cache point to the newest message on every call."""
        blocks = [block for block in blocks_of(item) if "cachePoint" not in block]
        return fingerprint([fields(item).get("role"), blocks])

    def parse_tool(self, tool: Any) -> Tool:
        spec = fields(fields(tool).get("toolSpec"))
        if not spec:
            return Tool(name=string(fields(fields(tool).get("systemTool")).get("name")), is_function=False)
        return Tool(
            name=string(spec.get("name")),
            description=string(spec.get("description")),
            parameters=fields(fields(spec.get("inputSchema")).get("json")),
        )

    def parse_reply(self, body: Any) -> Reply:
        body = fields(body)
        if "message" in body and "output" not in body:  # Bedrock's errors have no other field.
            return endings.with_error(Reply(), body)
        blocks = blocks_of(fields(body.get("output")).get("message"))
        reported = _usage(body.get("usage"))
        if any("toolResult" in block for block in blocks):  # The provider ran a tool of its own.
            reported = reported.as_sum_of_passes()
        return reported.reply(
            (self.parse_item({"role": "assistant", "content": blocks}),) if blocks else (),
            model=None,
            id=None,
            finish_reasons=endings.finish_reasons(body.get("stopReason"), own=_FINISH_REASONS),
        )

    def events(self) -> "Events":
        return Events()

    def owns_item(self, item: Mapping[str, Any]) -> bool:
        return any(is_block(fields(block)) for block in elements(item.get("content")))

    def problem_with(self, item: Mapping[str, Any]) -> str | None:
        if string(item.get("role")) not in content.ROLES or not blocks_of(item):
            return 'must have a "role", and a "content" that is a list of blocks'
        if not all(map(is_block, blocks_of(item))):
            return "has a block that is not one of Converse's"
        return None

    def text_item(self, role: Role, text: str) -> Any:
        return {"role": role, "content": [{"text": text}]}

    def holds_turn(self, item: Any) -> bool:
        """Claude wants the reasoning that began a tool loop for as long as the loop runs."""
        return has_block(item, "reasoningContent")

    def must_stay(self, item: Any) -> bool:
        return has_block(item, "toolAddition") or has_block(item, "toolRemoval")

    def without_bound_reasoning(self, item: Any, model: str, in_open_turn: bool) -> Any:
        if not has_block(item, "reasoningContent") or not claude.binds_thinking(model, in_open_turn):
            return item
        blocks = [block for block in blocks_of(item) if "reasoningContent" not in block]
        return {**item, "content": blocks} if blocks else None

    def rewrite_text(self, item: Any, rewrite: Callable[[str], str]) -> Any:
        return converse_content.rewritten(item, rewrite)


def model_at(path: str) -> str | None:
    """The model in /model/MODEL/OPERATION. It may be an ARN, with a slash of its own."""
    return name(unquote(path.partition("/model/")[2].rpartition("/")[0]))


def stream_error(event: Mapping[str, Any]) -> dict[str, Any] | None:
    """An event that ends a stream with an error, in the shape that other providers give theirs."""
    for kind in _STREAM_ERRORS.intersection(event):
        return {"code": kind, "message": fields(event[kind]).get("message")}
    return None


def with_stream_error(reply: Reply, error: Mapping[str, Any] | None) -> Reply:
    return endings.with_error(reply, error, _STREAM_ERRORS) if error else reply


def _output_schema(body: Mapping[str, Any]) -> Mapping[str, Any] | None:
    text_format = fields(fields(body.get("outputConfig")).get("textFormat"))
    spec = fields(fields(text_format.get("structure")).get("jsonSchema"))
    if not spec:
        return None
    return {**spec, "schema": framing.decoded(string(spec.get("schema")).encode(errors="replace"))}


def _marked_items(items: Sequence[Any], blocks_before: Sequence[Any]) -> int | None:
    """How many messages the last cache point covers."""
    for position in reversed(range(len(items))):
        if has_block(items[position], "cachePoint"):
            return position + 1
    return 0 if any("cachePoint" in fields(block) for block in blocks_before) else None


def _usage(value: object) -> Usage:
    """As in Anthropic's API, the input's count leaves out the cache. Nova's own API has the longer names."""
    usage = fields(value)
    read = usage.get("cacheReadInputTokens", usage.get("cacheReadInputTokenCount"))
    written = usage.get("cacheWriteInputTokens", usage.get("cacheWriteInputTokenCount"))
    return additive(
        {
            "input_tokens": usage.get("inputTokens"),
            "output_tokens": usage.get("outputTokens"),
            "cache_read_input_tokens": read,
            "cache_creation_input_tokens": written,
        }
    )


@dataclass(slots=True)
class _StreamedBlock:
    kind: str
    start: dict[str, Any] = field(default_factory=dict)
    pieces: list[str] = field(default_factory=list)

    def whole(self) -> dict[str, Any]:
        streamed = "".join(self.pieces)
        if self.kind == "text":
            return {"text": streamed}
        if self.kind == "toolUse":  # A call with no arguments streams no text.
            arguments = framing.decoded(streamed.encode(errors="replace") or b"{}")
            return {"toolUse": {**self.start, "input": streamed if arguments is None else arguments}}
        return {self.kind: self.start}


class Events(readers.Events):
    def __init__(self) -> None:
        self._blocks: dict[int | None, _StreamedBlock] = {}  # by index
        self._body: dict[str, Any] = {}
        self._error: Mapping[str, Any] | None = None

    def feed(self, event: object) -> bool:
        event = fields(event)
        if "contentBlockDelta" in event:
            self._add(fields(event["contentBlockDelta"]))
            return False
        if started := fields(event.get("contentBlockStart")):
            for kind, start in fields(started.get("start")).items():
                self._blocks[count(started.get("contentBlockIndex"))] = _StreamedBlock(
                    kind, {**fields(start)}
                )
        elif "messageStop" in event:
            self._body["stopReason"] = fields(event["messageStop"]).get("stopReason")
            self.is_whole = True
        elif "metadata" in event:
            self._body["usage"] = {**fields(fields(event["metadata"]).get("usage"))}
        self._error = stream_error(event) or self._error
        return "metadata" in event or self._error is not None

    def _add(self, event: Mapping[str, Any]) -> None:
        self.has_content = True
        index = count(event.get("contentBlockIndex"))
        for kind, piece in fields(event.get("delta")).items():
            if kind == "citation" or piece == "":
                continue
            if index not in self._blocks:  # Only a tool's block is announced.
                self._blocks[index] = _StreamedBlock(kind)
            self._blocks[index].pieces.append(string(piece) or string(fields(piece).get("input")))

    def reply(self) -> Reply:
        message = {"content": [block.whole() for block in self._blocks.values()]}
        return with_stream_error(
            FORMAT.parse_reply({**self._body, "output": {"message": message}}), self._error
        )


FORMAT = Converse()
